//! What a script may use. Each limit holds for one call of `on_bar`, unless it says otherwise.
//!
//! A rerun must end every call as the first run did, so changing one of the exact limits changes
//! results. Only `CPU_MILLIS` and `ALLOCATED_BYTES` are inexact; passing them leads to a verdict.

/// Turns of loops and calls of functions.
pub const STEPS: u64 = 1_000_000;
pub const CALL_DEPTH: usize = 50;
/// The values that a call makes.
pub const HEAP_BYTES: usize = 32 << 20;
/// What indicators and past bars cost, charged alike whether or not the answer is cached.
#[inline]
pub fn bars_read(symbols: usize) -> u32 {
    1_000_000 + 10_000 * (symbols as u32 - 1)
}
pub const PERIOD: u16 = 5_000;
pub const AGO: u32 = 100_000;
/// How far a crossing looks back through ties.
pub const TIED_BARS: u32 = 1_000;
/// Orders placed and cancelled.
pub fn order_actions(symbols: usize) -> usize {
    (100 + 4 * (symbols - 1)).min(2_000)
}
/// Each of these may order every symbol.
pub const REBALANCES: usize = 10;
/// Each longer timeframe is made from all of a stream's bars.
pub const TIMEFRAMES: usize = 8;
pub const LOG_LINES: usize = 50;
/// Longer lines and reasons are cut.
pub const LINE_BYTES: usize = 500;
/// A run returns each strategy's newest lines only.
pub const KEPT_LOG_LINES: usize = 1_000;
pub fn state_bytes(symbols: usize) -> usize {
    (16 << 10) + 128 * (symbols - 1)
}
pub const STATE_DEPTH: usize = 16;

/// Catches work inside a single built-in, which counts as one step.
pub const CPU_MILLIS: u32 = 500;
/// Catches what the interpreter's own count misses or sees too late.
pub const ALLOCATED_BYTES: usize = 128 << 20;
