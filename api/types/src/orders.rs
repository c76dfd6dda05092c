//! Orders, as traders place them and as every account reads them.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use picket_trading::{AccountId, OrderNumber, OrderStatus, OrderType, Price, Purpose, Quantity, Side, Time, Trail};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::amount::Amount;

/// Written `ACCOUNT-NUMBER`, so that one account's id never names another's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct OrderId {
    pub account: AccountId,
    pub number: OrderNumber,
}

#[derive(Debug, thiserror::Error)]
#[error("an order's id looks like 12-345")]
pub struct OrderIdError;

impl fmt::Display for OrderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.account, self.number)
    }
}

impl FromStr for OrderId {
    type Err = OrderIdError;
    fn from_str(text: &str) -> Result<Self, OrderIdError> {
        let (account, number) = text.split_once('-').ok_or(OrderIdError)?;
        let part = |part: &str| part.parse().map_err(|_| OrderIdError);
        Ok(Self { account: AccountId(part(account)?), number: OrderNumber(part(number)?) })
    }
}

impl TryFrom<String> for OrderId {
    type Error = OrderIdError;
    fn try_from(text: String) -> Result<Self, OrderIdError> {
        text.parse()
    }
}

impl From<OrderId> for String {
    fn from(id: OrderId) -> Self {
        id.to_string()
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"symbol": "SPY", "side": "buy", "type": "limit", "quantity": "7", "limit_price": "99.5"}))]
pub struct OrderForm {
    pub symbol: String,
    pub side: Side,
    pub r#type: OrderType,
    // As it was written, so that the server can refuse what a `Quantity` would round.
    /// Above zero, with at most 8 decimals.
    #[schema(value_type = Amount)]
    pub quantity: Value,
    /// For `limit` and `stop_limit` orders.
    #[schema(value_type = Option<Amount>)]
    pub limit_price: Option<Price>,
    /// For `stop` and `stop_limit` orders.
    #[schema(value_type = Option<Amount>)]
    pub stop_price: Option<Price>,
    /// The order expires after working this many bars. Without it, it is good till cancelled.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub bars: Option<NonZeroU32>,
    /// Whether it is an exit. Without it, it is one if it fits the position.
    pub reduce_only: Option<bool>,
    /// Makes a stop at this price when the order fills.
    #[schema(value_type = Option<Amount>)]
    pub stop_loss: Option<Price>,
    /// Makes a limit order at this price when the order fills.
    #[schema(value_type = Option<Amount>)]
    pub take_profit: Option<Price>,
    /// A fraction: the distance of a `trailing_stop`, or of the one to make when the order fills.
    #[schema(value_type = Option<Amount>)]
    pub trail: Option<Trail>,
}

impl OrderForm {
    pub fn market(symbol: &str, side: Side, quantity: Quantity) -> Self {
        Self {
            symbol: symbol.into(),
            side,
            r#type: OrderType::Market,
            quantity: quantity.to_string().into(),
            limit_price: None,
            stop_price: None,
            bars: None,
            reduce_only: None,
            stop_loss: None,
            take_profit: None,
            trail: None,
        }
    }
}

/// An order as its account sees it. Quantities are positive.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Order)]
pub struct OrderRecord {
    #[schema(value_type = String)]
    pub id: OrderId,
    pub placed_at: Time,
    pub symbol: String,
    pub side: Side,
    pub r#type: OrderType,
    pub quantity: Quantity,
    pub limit_price: Option<Price>,
    /// For an open trailing stop, where it stands now.
    pub stop_price: Option<Price>,
    pub bars: Option<u64>,
    /// Whether it is an exit.
    pub reduce_only: bool,
    pub stop_loss: Option<Price>,
    pub take_profit: Option<Price>,
    /// A trailing stop's own, and otherwise that of the exit that it makes.
    pub trail: Option<Trail>,
    /// The order whose bracket made this one.
    #[schema(value_type = Option<String>)]
    pub parent_id: Option<OrderId>,
    /// Why Picket made it, where the account did not ask for just this order.
    pub purpose: Option<Purpose>,
    pub status: OrderStatus,
    /// Why it was cancelled or rejected.
    pub code: Option<String>,
    /// The same in a sentence.
    pub reason: Option<String>,
    pub filled_quantity: Quantity,
    /// The average, if it filled in parts.
    pub fill_price: Option<Price>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OrderQuery {
    /// Statuses, with commas between them.
    #[param(example = "open,cancelling", nullable = false)]
    pub status: Option<String>,
    /// The `id` of the last order of the page before.
    #[param(pattern = "^([0-9]{1,15}-)?[0-9]{1,15}$", nullable = false)]
    pub after: Option<String>,
    #[param(minimum = 1, maximum = 10000, default = 100, nullable = false)]
    pub limit: Option<u32>,
    #[serde(default)]
    pub newest_first: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    /// Without `Last-Event-ID`, start now instead of at the account's first event.
    #[serde(default)]
    pub only_new: bool,
    /// Also send each change of cash and positions, as an event named `portfolio`. Ids then count both kinds.
    #[serde(default)]
    pub portfolio: bool,
}
