//! Scripts, indicators, the step function and the sandbox.

pub mod budget;
mod chunk;
mod guard;
mod history;
mod indicators;
mod job;
mod language;
mod library;
mod market;
mod moment;
mod sandbox;
mod script;
mod state;
mod step;
mod strikes;
pub mod sweep;

pub use self::guard::CountingAllocator;
pub use self::job::{Input, Job, LogLine, Outcome, Quarantine, RunOptions, StateChange, Verdict};
pub use self::library::{Library, LibraryError, MemoryLibrary};
pub use self::sandbox::{Sandbox, SandboxError, serve_if_sandbox};
pub use self::script::{MAX_PARAM_BYTES, MAX_PARAMS, MAX_SOURCE_BYTES, ParamError, Script, ScriptError, script_hash};
pub use self::state::{ChunkState, STATE_FORMAT, Standing, StateError};
pub use self::strikes::Strikes;
