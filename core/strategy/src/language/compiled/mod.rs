//! Runs ordinary calls of `on_bar` without the interpreter.
//!
//! The interpreter is the definition. This path never reports a failure: where a call meets anything
//! that it does not do, or that would fail, it forgets the call's effects and hands it over. So
//! errors, lines and budgets are the interpreter's, and nothing that is stored shows which path ran.

mod lanes;
mod lowering;
mod machine;
mod readings;
mod routine;
mod scalar;
mod scout;
mod state;

pub use self::lowering::{Obstacle, lower};
pub use self::machine::Machine;
pub use self::routine::Routine;
pub use self::scout::Outlook;

/// What a call may do before it is handed over, in nodes of the syntax tree. No node costs the interpreter
/// more than a few steps or 512 bytes, so a call that stays below this is far from every exact budget.
const FUEL: u32 = 20_000;
const _: () = assert!(FUEL as u64 * 10 < crate::budget::STEPS && FUEL as usize * 1_024 < crate::budget::HEAP_BYTES);
