//! Tests that run the real binary against real PostgreSQL, Redis and the Kafka protocol.
#![allow(unused_crate_dependencies, reason = "it shares the binary's; scripts/layout.py checks its own")]

mod api;
mod backtest;
mod bars;
mod console;
mod cutover;
mod faults;
mod fleet;
mod kafka;
mod ledger;
mod monitoring;
mod portfolios;
mod scripts;
mod stack;
mod support;
mod upgrade;
mod upkeep;
