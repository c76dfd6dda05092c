//! What the ledger holds, and the checks of it.

use picket_trading::{Money, Price, Quantity, Side, Time, TradeNumber};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::OrderId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Fill)]
pub struct FillRecord {
    #[schema(value_type = u64)]
    pub number: TradeNumber,
    #[schema(value_type = String)]
    pub order_id: OrderId,
    /// When the bar that it filled on opened.
    pub time: Time,
    pub symbol: String,
    pub side: Side,
    /// Positive.
    pub quantity: Quantity,
    pub price: Price,
    pub charges: Money,
    /// Before charges.
    pub realised: Money,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pnl {
    pub cash: Money,
    pub opening_cash: Money,
    pub equity: Money,
    /// Before charges.
    pub realised: Money,
    pub unrealised: Money,
    pub charges: Money,
    pub net_pnl: Money,
    pub trades: u64,
    pub closed_out: bool,
    /// Those that are not flat, by symbol.
    pub positions: Vec<PositionRecord>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Position)]
pub struct PositionRecord {
    pub symbol: String,
    /// Negative for a short position, as is the cost.
    pub quantity: Quantity,
    pub cost: Money,
    /// Rounded, and for display only.
    pub average_price: Price,
    pub mark: Price,
    pub unrealised: Money,
}

// Sums over the whole market can outgrow `Money` and `Quantity`, so they stay decimal text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PostTrade {
    /// Messages of trades that the gateway has stored and the ledger has not booked.
    pub lag_messages: u64,
    /// The age of the oldest of them.
    pub lag_seconds: f64,
    pub trades: u64,
    /// Whether every symbol's totals are zero.
    pub balanced: bool,
    /// Of all accounts and the house together.
    #[schema(value_type = Money)]
    pub pnl_before_charges: String,
    #[schema(value_type = Money)]
    pub charges: String,
    pub symbols: Vec<SymbolTotal>,
}

/// Of all accounts and the house together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SymbolTotal {
    pub symbol: String,
    #[schema(value_type = Quantity)]
    pub quantity: String,
    #[schema(value_type = Money)]
    pub pnl_before_charges: String,
}

impl SymbolTotal {
    pub fn is_zero(&self) -> bool {
        self.quantity == "0" && self.pnl_before_charges == "0"
    }
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VerifyQuery {
    /// Also run every strategy again over the stored bars.
    #[serde(default)]
    pub replay: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub ok: bool,
    /// Of all strategies' orders, fills and positions.
    pub digest: String,
    pub checks: Vec<Check>,
    pub counts: Counts,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    /// What was found to hold, or one line for each of the first faults.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub accounts: u64,
    pub strategies: u64,
    pub orders: u64,
    pub trades: u64,
    /// Calls of `on_bar` that the replay made.
    pub evaluations: u64,
}
