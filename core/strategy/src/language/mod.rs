//! Starlark with Picket's functions. Only the sandbox process may compile or call a script.

mod bar_view;
mod call;
mod compile;
mod context;
mod crossing;
mod failure;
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
use self::compile::Compiled;
pub use self::compile::compile;
pub use self::failure::Failure;
pub use self::run::Ending;
use crate::Library;
use crate::chunk::Program;
use crate::warmth::Needs;

const MAX_CACHED_BYTES: usize = 256 << 20;

/// Compiled scripts, by hash.
pub struct Scripts {
    library: Box<dyn Library>,
    compiled: BTreeMap<ScriptHash, Result<Compiled, Failure>>,
    bytes: usize,
}

impl Scripts {
    pub fn new(library: Box<dyn Library>) -> Self {
        Self { library, compiled: BTreeMap::new(), bytes: 0 }
    }

    fn get(&mut self, hash: ScriptHash) -> &Result<Compiled, Failure> {
        self.compiled.entry(hash).or_insert_with(|| {
            let compiled = compile(&self.library.script(hash).expect("the sandbox cannot go on without its script"));
            self.bytes += compiled.as_ref().map_or(0, |compiled| compiled.bytes);
            compiled
        })
    }

    /// A script that does not compile needs none: its first call says why.
    pub fn needs(&mut self, program: &Program, params: &[Param]) -> Needs {
        self.get(program.script)
            .as_ref()
            .map(|compiled| compiled.needs(&program.param_names, params))
            .unwrap_or_default()
    }

    pub fn zone(&mut self, program: &Program, timeframe: Timeframe) -> Option<TimeZone> {
        self.get(program.script).as_ref().ok()?.zone(timeframe)
    }

    pub fn call(&mut self, call: &mut Call<'_>) -> Ending {
        match self.get(call.program.script) {
            Ok(compiled) => call.run(compiled),
            Err(failure) => Ending::Failed(Failure { weight: 0, ..failure.clone() }),
        }
    }

    /// Hashes are as good as random, and so is the choice of the scripts that go.
    pub fn trim(&mut self) {
        while self.bytes > MAX_CACHED_BYTES
            && let Some((_, compiled)) = self.compiled.pop_first()
        {
            self.bytes -= compiled.map_or(0, |compiled| compiled.bytes);
        }
    }
}
