//! Starlark with Picket's functions. Only the sandbox process may load or call a script.

mod bar_view;
mod call;
mod compiled;
mod context;
mod crossing;
mod failure;
mod given;
mod interpreter;
mod loading;
mod maths;
mod memory;
mod orders;
mod print;
mod readings;
mod records;
mod run;
mod source;
mod syntax;

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use picket_trading::{Param, ScriptHash, Timeframe};

pub use self::call::{Call, Effects, unknown_symbol};
pub use self::compiled::{Machine, Obstacle, Outlook};
pub use self::failure::Failure;
pub use self::interpreter::Interpreter;
use self::loading::Loaded;
pub use self::loading::load;
pub use self::memory::preview;
pub use self::run::Ending;
use crate::Library;
use crate::chunk::Program;
use crate::warmth::Needs;

const MAX_CACHED_BYTES: usize = 256 << 20;

/// Loaded scripts, by hash.
pub struct Scripts {
    library: Box<dyn Library>,
    loaded: BTreeMap<ScriptHash, Result<Loaded, Failure>>,
    bytes: usize,
}

impl Scripts {
    pub fn new(library: Box<dyn Library>) -> Self {
        Self { library, loaded: BTreeMap::new(), bytes: 0 }
    }

    fn get(&mut self, hash: ScriptHash) -> &Result<Loaded, Failure> {
        self.loaded.entry(hash).or_insert_with(|| {
            let script = load(&self.library.script(hash).expect("the sandbox cannot go on without its script"));
            self.bytes += script.as_ref().map_or(0, |script| script.bytes);
            script
        })
    }

    /// A script that does not load needs none: its first call says why.
    pub fn needs(&mut self, program: &Program, params: &[Param]) -> Needs {
        self.get(program.script).as_ref().map(|script| script.needs(&program.param_names, params)).unwrap_or_default()
    }

    pub fn zone(&mut self, program: &Program, timeframe: Timeframe) -> Option<TimeZone> {
        self.get(program.script).as_ref().ok()?.zone(timeframe)
    }

    /// For the calls of a chunk of so many strategies, if the script is compiled.
    pub fn machine(&mut self, program: &Program, timeframe: Timeframe, strategies: usize) -> Option<Machine> {
        let script = self.get(program.script).as_ref().ok()?;
        Machine::new(script.routine.clone()?, &program.param_names, script.zone(timeframe), strategies)
    }

    #[inline(never)]
    pub fn interpret(&mut self, call: &mut Call<'_>, interpreter: &mut Interpreter<'_, '_>) -> Ending {
        match self.get(call.program.script) {
            Ok(script) => call.run(script, interpreter),
            Err(failure) => Ending::Failed(Failure { weight: 0, ..failure.clone() }),
        }
    }

    /// Hashes are as good as random, and so is the choice of the scripts that go.
    pub fn trim(&mut self) {
        while self.bytes > MAX_CACHED_BYTES
            && let Some((_, script)) = self.loaded.pop_first()
        {
            self.bytes -= script.map_or(0, |script| script.bytes);
        }
    }
}
