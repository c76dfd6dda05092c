//! Orders, and what becomes of them.

use std::fmt;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use crate::{Bracket, Money, OrderNumber, Position, Price, Quantity, Report, SymbolId, Time, TradeNumber, Trail};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Buy,
    Sell,
}

impl Side {
    pub fn of(quantity: Quantity) -> Self {
        if quantity.is_negative() { Self::Sell } else { Self::Buy }
    }

    pub fn signed(self, size: Quantity) -> Quantity {
        match self {
            Self::Buy => size,
            Self::Sell => -size,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Buy => "buy",
            Self::Sell => "sell",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderRequest {
    pub symbol: SymbolId,
    /// Negative sells.
    pub quantity: Quantity,
    pub limit: Option<Price>,
    pub stop: Option<Price>,
    /// Makes it a trailing stop, which has neither of those.
    pub trail: Option<Trail>,
    /// How many bars the order works for. Without it, the order is good till cancelled.
    pub bars: Option<NonZeroU32>,
    /// Whether it is an exit. Where that is left open, the account settles it as it takes the order.
    pub reduce_only: Option<bool>,
    pub bracket: Bracket,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OrderType {
    Market,
    Limit,
    Stop,
    #[serde(alias = "stop-limit")]
    StopLimit,
    #[serde(alias = "trailing-stop")]
    TrailingStop,
}

impl OrderType {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl OrderRequest {
    pub fn market(symbol: SymbolId, quantity: Quantity) -> Self {
        let (limit, stop, trail, bars, reduce_only, bracket) = Default::default();
        Self { symbol, quantity, limit, stop, trail, bars, reduce_only, bracket }
    }

    /// A market order that only reduces.
    pub(crate) fn exit(symbol: SymbolId, quantity: Quantity) -> Self {
        Self { reduce_only: Some(true), ..Self::market(symbol, quantity) }
    }

    pub fn side(&self) -> Side {
        Side::of(self.quantity)
    }

    pub fn is_market(&self) -> bool {
        self.order_type() == OrderType::Market
    }

    pub fn is_exit(&self) -> bool {
        self.reduce_only == Some(true)
    }

    pub fn order_type(&self) -> OrderType {
        match (self.limit, self.stop) {
            _ if self.trail.is_some() => OrderType::TrailingStop,
            (None, None) => OrderType::Market,
            (Some(_), None) => OrderType::Limit,
            (None, Some(_)) => OrderType::Stop,
            (Some(_), Some(_)) => OrderType::StopLimit,
        }
    }
}

impl fmt::Display for OrderRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.side().name(), self.quantity.abs())?;
        let Bracket { stop_loss, take_profit, trail } = self.bracket;
        for (name, price) in
            [("stop", self.stop), ("limit", self.limit), ("stop loss", stop_loss), ("take profit", take_profit)]
        {
            price.map_or(Ok(()), |price| write!(f, ", {name} {price}"))?;
        }
        self.trail.map_or(Ok(()), |trail| write!(f, ", trailing by {trail}"))?;
        trail.map_or(Ok(()), |trail| write!(f, ", then trailing by {trail}"))?;
        self.bars.map_or(Ok(()), |bars| write!(f, ", for {bars} bars"))?;
        if self.is_exit() { f.write_str(", as an exit") } else { Ok(()) }
    }
}

/// When a trader's order or cancellation reached Picket, by the stream and by the clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    /// The close time of the newest stored bar.
    pub after: Time,
    pub at: Time,
}

/// Why Picket made an order, where the account did not ask for just that one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Rebalance,
    MarginCall,
    CloseOut,
    SymbolEnded,
    /// A split left a part of a lot.
    OddLot,
}

/// How much of an order has filled, and at what average price.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Execution {
    pub quantity: Quantity,
    pub price: Price,
}

impl Execution {
    pub fn after(earlier: Option<Self>, fill: &Fill) -> Self {
        let Some(earlier) = earlier else { return Self { quantity: fill.quantity, price: fill.price } };
        let cost = earlier.quantity * earlier.price + fill.quantity * fill.price;
        let both = Position { quantity: earlier.quantity + fill.quantity, cost };
        Self { quantity: both.quantity, price: both.average_price().unwrap_or(fill.price) }
    }
}

/// An order that is still working.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub number: OrderNumber,
    /// Its quantity is what is still to fill.
    pub request: OrderRequest,
    /// What has filled so far.
    pub earlier: Option<Execution>,
    pub purpose: Option<Purpose>,
    /// A split has changed its quantity and prices.
    pub(crate) rescaled: bool,
    /// Its symbol had no bar in the moment that placed it, so the next may have opened before that closed.
    pub(crate) held_back: bool,
    pub placed: Time,
    /// The order whose bracket made this one.
    pub parent: Option<OrderNumber>,
    /// Where a trailing stop stands now.
    pub(crate) trailed: Option<Price>,
    /// The stop was reached, so a stop-limit order is now a limit order.
    pub(crate) triggered: bool,
    /// Counted only for an order that expires, so that a resting one leaves its account unchanged.
    pub(crate) bars_worked: u32,
    /// Set until a trader's order has met its first bar.
    pub(crate) arrival: Option<Arrival>,
    pub(crate) cancelling: Option<Arrival>,
}

impl Order {
    pub fn stop(&self) -> Option<Price> {
        self.trailed.or(self.request.stop)
    }

    /// The whole order, with what has filled before.
    pub fn whole_request(&self) -> OrderRequest {
        let filled = self.earlier.map_or(Quantity::ZERO, |earlier| earlier.quantity);
        OrderRequest { quantity: self.request.quantity + filled, ..self.request }
    }

    pub(crate) fn working_state(&self) -> OrderState {
        if self.cancelling.is_some() { OrderState::Cancelling } else { OrderState::Open }
    }

    pub(crate) fn report(&self, state: OrderState) -> OrderReport {
        let Self { number, placed, parent, earlier, purpose, rescaled, .. } = *self;
        OrderReport { number, request: self.whole_request(), placed, parent, earlier, purpose, rescaled, state }
    }

    pub(crate) fn change(&self, state: OrderState) -> Report {
        Report::Order(self.report(state))
    }
}

/// An order has one fill, unless the account's share of the volume spreads it over several bars.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fill {
    pub number: TradeNumber,
    pub order: OrderNumber,
    pub symbol: SymbolId,
    /// The open time of the bar that it filled on.
    pub time: Time,
    pub quantity: Quantity,
    pub price: Price,
    pub charges: Money,
}

/// An order's new state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderReport {
    pub number: OrderNumber,
    pub request: OrderRequest,
    pub placed: Time,
    pub parent: Option<OrderNumber>,
    /// What had filled before this change.
    pub earlier: Option<Execution>,
    pub purpose: Option<Purpose>,
    /// A split has changed its quantity and prices.
    pub rescaled: bool,
    pub state: OrderState,
}

impl OrderReport {
    /// With this change's fill.
    pub fn filled(&self) -> Option<Execution> {
        self.state.fill().map(|fill| Execution::after(self.earlier, &fill)).or(self.earlier)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum OrderState {
    Open,
    Cancelling,
    /// The rest is still open, or still cancelling.
    PartlyFilled {
        fill: Fill,
        cancelling: bool,
    },
    Filled(Fill),
    /// With the part that filled, if any.
    Cancelled(Cancellation, Option<Fill>),
    Expired,
    Rejected(Rejection),
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OrderStatus {
    Open,
    Cancelling,
    Filled,
    Cancelled,
    Expired,
    Rejected,
}

impl OrderStatus {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_working(self) -> bool {
        matches!(self, Self::Open | Self::Cancelling)
    }
}

impl OrderState {
    /// Without the fill or the reason.
    pub fn status(&self) -> OrderStatus {
        match self {
            Self::Open | Self::PartlyFilled { cancelling: false, .. } => OrderStatus::Open,
            Self::Cancelling | Self::PartlyFilled { cancelling: true, .. } => OrderStatus::Cancelling,
            Self::Filled(_) => OrderStatus::Filled,
            Self::Cancelled(..) => OrderStatus::Cancelled,
            Self::Expired => OrderStatus::Expired,
            Self::Rejected(_) => OrderStatus::Rejected,
        }
    }

    pub fn fill(&self) -> Option<Fill> {
        match *self {
            Self::Filled(fill) | Self::PartlyFilled { fill, .. } => Some(fill),
            Self::Cancelled(_, fill) => fill,
            _ => None,
        }
    }

    /// The code of a cancellation or a rejection.
    pub fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Cancelled(reason, _) => Some(reason.code()),
            Self::Rejected(reason) => Some(reason.code()),
            _ => None,
        }
    }
}

macro_rules! reasons {
    ($name:ident { $($variant:ident = $code:literal, $sentence:literal;)* }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            $($variant,)*
        }

        impl $name {
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$variant => $code,)*
                }
            }

            pub fn sentence(self) -> &'static str {
                match self {
                    $(Self::$variant => $sentence,)*
                }
            }

            pub fn from_code(code: &str) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

reasons!(Rejection {
    ZeroQuantity = "zero_quantity", "The quantity is zero at 8 decimals, or less than one lot.";
    TooLarge = "too_large", "The order would take the account past the largest holding, value or balance.";
    TooManyOpenOrders = "too_many_open_orders", "The account would have more than 500 open orders, counting the exits of their brackets. A strategy may have 500 in each symbol, and 20,000 in all.";
    InsufficientEquity = "insufficient_equity", "With its open orders, this order would raise the account's exposure above its equity.";
    ClosedOut = "closed_out", "The account's equity reached zero and it was closed out.";
    OutOfStep = "out_of_step", "The strategy's position or cash differed from the gateway's book, so it was paused.";
    ExitOnWrongSide = "exit_on_wrong_side", "The stop loss lies on the gaining side of the order's price, or the take profit on the losing side. Both are prices.";
    OddLot = "odd_lot", "The quantity is not a multiple of the account's lot.";
    NotTrading = "not_trading", "The symbol has ended, or was removed from the universe.";
});

reasons!(Cancellation {
    Requested = "requested", "The account cancelled the order.";
    InsufficientEquity = "insufficient_equity", "At the fill price, the rest would have raised the account's exposure above its equity.";
    ClosedOut = "closed_out", "The account's equity reached zero and it was closed out.";
    OutOfStep = "out_of_step", "The strategy's position or cash differed from the gateway's book, so it was paused.";
    PositionClosed = "position_closed", "The order was an exit, and no position was left for it to reduce.";
    BracketClosed = "bracket_closed", "An exit of the same bracket filled.";
    TooLarge = "too_large", "The fill would have taken the account past the largest value or balance.";
    Replaced = "replaced", "A later rebalance took its place.";
    MarginCall = "margin_call", "The account's equity fell below its maintenance margin.";
    SymbolEnded = "symbol_ended", "The symbol has ended, or was removed from the universe.";
    Split = "split", "After a split, the order was for less than one lot.";
});
