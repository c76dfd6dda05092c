//! What fills and prices come to: P&L, equity curves and statistics. Nothing here does I/O, so a
//! backtest, the ledger and the console show the same figures.

pub mod display;
mod equity;
mod sessions;
mod stake;
mod statistics;

pub use self::equity::{Close, EquityCurve, EquityPoint, equity_curve};
pub use self::sessions::bars_per_year;
pub use self::stake::Stake;
pub use self::statistics::{Scorecard, Statistics, buy_and_hold};
