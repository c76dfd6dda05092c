//! Money, bars, orders and the paper account. Nothing here does I/O or reads a clock, so the
//! backtest, the evaluators and the gateway all get the same answers from it.

mod account;
mod adjustments;
mod amount;
mod bar;
mod columns;
mod execution;
mod exits;
mod fill_order;
mod format;
pub mod format1;
mod funds;
mod ids;
mod intent;
mod journal;
mod lifecycle;
mod load;
mod margin;
mod matching;
mod order;
mod passage;
mod position;
mod price;
mod ratio;
mod rebalance;
mod scene;
mod schema;
mod split;
mod terms;
mod universe;
mod waypoint;
pub use self::columns::{ColumnError, ColumnName, ColumnTable, Columns, MAX_COLUMNS, carry_columns};
pub use self::format::Format;
pub use self::journal::{Adjustment, AdjustmentKind, Entry, Journal, Report};
pub use self::load::Load;
pub use self::order::{Execution, Purpose};
pub use self::ratio::Ratio;
pub use self::rebalance::Weight;
pub use self::scene::Scene;
pub use self::split::Split;
pub use self::universe::{Lineup, Listing, MAX_SYMBOLS, Moment, Presence, Seat, Supply, Universe};
pub use self::waypoint::Waypoint;

#[cfg(test)]
mod tests;
mod time;

pub use self::account::{Account, CancelAnswer, ClosedBar, MAX_OPEN_ORDERS};
pub use self::amount::{AmountError, Money, Quantity};
pub use self::bar::{Bar, BarError, BarNumber, StreamBar};
pub use self::exits::{Bracket, Trail};
pub use self::ids::{AccountId, ChunkId, OrderNumber, Shard, StreamId, SweepId, SymbolId, TradeNumber};
pub use self::intent::{Action, Belief, Intent};
pub use self::lifecycle::{Command, HALTED, Member, Param, Params, ScriptHash, Start, params_json};
pub use self::order::{
    Arrival, Cancellation, Fill, Order, OrderReport, OrderRequest, OrderState, OrderStatus, OrderType, Rejection, Side,
};
pub use self::position::Position;
pub use self::price::{MAX_VALUE, Price};
pub use self::terms::{MAX_OPENING_CASH, Terms, TermsError, check_opening_cash};
pub use self::time::{Time, Timeframe, TimeframeError, WrittenTime, time_zone};
