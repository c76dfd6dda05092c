//! Backtests, their statistics and their report. The API and the console share its equity curve
//! and its charts.

pub mod chart;
mod equity;
pub mod figures;
mod report;
mod run;
mod sessions;
mod statistics;
pub mod sweep;

pub use equity::{Close, EquityCurve, EquityPoint, equity_curve};
pub use report::{Grid, Report};
pub use run::{Backtest, Detail, Run};
pub use statistics::{Statistics, buy_and_hold};
