//! What fills and prices come to: P&L, equity curves and statistics. Nothing here does I/O, so a
//! backtest, the ledger and the console show the same figures.

pub mod display;
mod equity;
mod holding;
mod sessions;
mod stake;
mod statistics;

pub use self::equity::{Close, EquityCurve, EquityPoint, Tenure, equity_curve, tenures};
pub use self::holding::{buy_and_hold, held_values};
pub use self::sessions::bars_per_year;
pub use self::stake::Stake;
pub use self::statistics::{Scorecard, Statistics};
