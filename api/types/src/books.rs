//! What the ledger holds, and the checks of it.

use picket_figures::EquityPoint;
use picket_trading::{AdjustmentKind, Entry, Money, Price, Quantity, Side, Split, Time, TradeNumber};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EntryKind {
    Fill,
    Split,
    Dividend,
    Interest,
}

impl EntryKind {
    pub fn of(entry: &Entry) -> Self {
        match entry.adjustment().map(|adjustment| adjustment.kind) {
            None => Self::Fill,
            Some(AdjustmentKind::Split(_)) => Self::Split,
            Some(AdjustmentKind::Dividend(_)) => Self::Dividend,
            Some(AdjustmentKind::Interest) => Self::Interest,
        }
    }
}

/// A split, a dividend or interest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Adjustment)]
pub struct AdjustmentRecord {
    /// Fills and adjustments share one numbering.
    #[schema(value_type = u64)]
    pub number: TradeNumber,
    /// When the bar that it came before opened.
    pub time: Time,
    pub kind: EntryKind,
    /// Interest has none.
    pub symbol: Option<String>,
    pub split: Option<Split>,
    /// For each share.
    pub dividend: Option<Price>,
    /// What it added to the position.
    pub quantity: Quantity,
    /// What it added to cash.
    pub cash: Money,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EquityRecord {
    /// Counts the curve's points from 1.
    pub number: u64,
    #[serde(flatten)]
    pub point: EquityPoint,
}

/// A change of a trader's cash or positions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PortfolioChange {
    pub cause: EntryKind,
    /// When the bar that brought it opened.
    pub time: Time,
    /// Interest has none.
    pub symbol: Option<String>,
    /// Of a fill.
    #[schema(value_type = Option<String>)]
    pub order_id: Option<OrderId>,
    pub quantity_change: Quantity,
    /// After charges.
    pub cash_change: Money,
    /// In the symbol, afterwards. Negative when short.
    pub position: Quantity,
    /// Afterwards.
    pub cash: Money,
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
    /// Received, less those paid on short positions.
    pub dividends: Money,
    /// Paid.
    pub interest: Money,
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
