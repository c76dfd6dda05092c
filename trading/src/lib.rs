//! Money, bars, orders and the paper account. Nothing here does I/O or reads a clock, so the
//! backtest, the evaluators and the gateway all get the same answers from it.

mod account;
mod amount;
mod bar;
mod exits;
pub mod format1;
mod funds;
mod ids;
mod intent;
mod lifecycle;
mod matching;
mod moment;
mod order;
mod position;
mod price;
mod terms;
#[cfg(test)]
mod tests;
mod time;

pub use account::{Account, CancelAnswer, ClosedBar, MAX_OPEN_ORDERS};
pub use amount::{AmountError, Money, Quantity};
pub use bar::{Bar, BarError, BarNumber, StreamBar};
pub use exits::{Bracket, Trail};
pub use ids::{AccountId, ChunkId, OrderNumber, Shard, StreamId, SweepId, SymbolId, TradeNumber};
pub use intent::{Action, Belief, Intent};
pub use lifecycle::{Command, Member, Param, Params, ScriptHash, Start};
pub use order::{Arrival, Cancellation, Fill, Order, OrderRequest, OrderType, Rejection, Report, Side, Status};
pub use position::Position;
pub use price::{MAX_VALUE, Price};
pub use terms::{MAX_OPENING_CASH, Terms, TermsError, check_opening_cash};
pub use time::{Time, Timeframe, TimeframeError, WrittenTime, time_zone};
