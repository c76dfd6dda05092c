//! Scripts, indicators, the step function and the sandbox.

mod allowance;
pub mod budget;
mod chunk;
mod guard;
mod history;
mod indicators;
mod job;
mod kept_chunks;
mod language;
mod library;
mod market;
mod now;
mod sandbox;
mod script;
mod state;
mod step;
mod strikes;
pub mod sweep;
mod warmth;

pub use self::allowance::{Allowance, Cost, Usage};
pub use self::guard::CountingAllocator;
pub use self::job::{Input, Job, LogLine, Outcome, Quarantine, Reporting, RunOptions, StateChange, Verdict};
pub use self::language::{Obstacle, unknown_symbol};
pub use self::library::{Library, LibraryError, MemoryLibrary, Ranges};
pub use self::sandbox::{Sandbox, SandboxError, serve_if_sandbox};
pub use self::script::{MAX_PARAM_BYTES, MAX_PARAMS, MAX_SOURCE_BYTES, ParamError, Script, ScriptError, script_hash};
pub use self::state::{ChunkState, STATE_FORMAT, Standing, StateError};
pub use self::strikes::Strikes;
pub use self::warmth::Shortage;
