//! One evaluator for many calls. Setting one up costs more than most calls do.
//!
//! Its counts of steps and memory run on from call to call, so they are a call's own only for the first.
//! A later call that fails, or comes near a limit, is made again as the first of another.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits, and a call is lent to it")]

use std::fmt::{self, Display};

use allocative::Allocative;
use starlark::any::ProvidesStaticType;
use starlark::codemap::FileSpanRef;
use starlark::environment::Module;
use starlark::eval::{Arguments, BeforeStmtFunc, Evaluator};
use starlark::values::{NoSerialize, StarlarkValue, Trace, Value, ValueLike, starlark_value};

use super::call::Call;
use super::context::{Context, Warm};
use super::failure::{Failure, line_of};
use super::loading::{Loaded, budgeted};
use super::memory;
use crate::{budget, guard};

/// Past this, a new heap is faster, since it reuses memory that is still in the cache.
const STALE_BYTES: usize = 64 << 10;
/// Past these it takes no further call. A heavy call thus leaves the next one an evaluator of its own.
const WORN_BYTES: usize = budget::HEAP_BYTES / 32;
const WORN_STEPS: u64 = budget::STEPS / 32;
/// A heap grows by doubling, so below this a call would surely have fitted into one of its own.
const SAFE_BYTES: usize = budget::HEAP_BYTES / 4;

pub struct Interpreter<'v, 'm> {
    module: &'m Module<'v>,
    /// With `ctx`, from the first call on.
    eval: Option<(Evaluator<'v, 'm, 'static>, Value<'v>)>,
    bytes: usize,
    is_worn: bool,
}

impl<'v> Interpreter<'v, '_> {
    pub fn with<T>(calls: impl FnOnce(&mut Interpreter<'_, '_>) -> T) -> T {
        Module::with_temp_heap(|module| {
            calls(&mut Interpreter { module: &module, eval: None, bytes: 0, is_worn: false })
        })
    }

    /// Whether further calls would be faster in a new one.
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.is_worn || self.bytes > STALE_BYTES
    }

    /// Runs `on_bar` once. It also gives the ticks of the clock that fell into the attempt that counts.
    pub(super) fn invoke(
        &mut self,
        call: &mut Call<'_>,
        script: &Loaded,
        warm: &mut Warm,
    ) -> (Result<(), Failure>, u32) {
        let is_first = self.eval.is_none();
        if !self.is_worn && (is_first || !call.follow_lines) {
            let (result, usage) = guard::metered(|| self.attempt(call, script, warm));
            if is_first || matches!(warm, Warm::Wanted) || result.is_ok() && self.bytes < SAFE_BYTES {
                return (result, usage.ticks);
            }
            call.rewind();
        }
        Self::with(|own| own.invoke(call, script, warm))
    }

    fn attempt(&mut self, call: &mut Call<'_>, script: &Loaded, warm: &mut Warm) -> Result<(), Failure> {
        let (module, heap) = (self.module, self.module.heap());
        let (eval, context) = self.eval.get_or_insert_with(|| (budgeted(module), Context::alloc(module)));
        if call.follow_lines {
            follow_lines(eval);
        }
        let entry = heap.alloc_complex_no_freeze(Entry { on_bar: heap.access_owned_frozen_value(&script.on_bar) });
        // SAFETY: the evaluator and `ctx` hold the call only until they give it back below, and it is not used meanwhile.
        // The built-ins that reach it are generic over its lifetime, so none can keep anything that it borrows.
        let lent = unsafe { &mut *std::ptr::from_mut(call).cast::<Call<'static>>() };
        Context::of(*context).begin(lent, warm.clone());
        eval.extra_mut = Some(lent);
        let ended = eval.eval_function(entry, &[*context], &[]);
        eval.extra_mut = None;

        let left = Context::of(*context).end();
        self.bytes = heap.peak_allocated_bytes();
        self.is_worn =
            ended.is_err() || call.follow_lines || self.bytes > WORN_BYTES || eval.get_total_tick_count() > WORN_STEPS;
        if left.wants_symbols {
            *warm = Warm::Wanted;
        }
        if let Err(error) = ended {
            let failure = Failure::of(&error, eval);
            let reason = left.refusal.map_or(failure.reason, String::from);
            return Err(Failure { reason, line: call.failed_line, ..failure });
        }
        if let Some(state) = left.state {
            let memory = memory::encode(state, budget::state_bytes(call.now.seats().len()));
            call.remember(memory.map_err(|reason| Failure::at(None, reason))?);
        }
        Ok(())
    }
}

/// Lets the guard name the line, should it have to end the process. This is slow.
fn follow_lines(eval: &mut Evaluator<'_, '_, '_>) {
    fn record(span: FileSpanRef<'_>, _continued: bool, eval: &mut Evaluator<'_, '_, '_>) {
        // A crossing's replay runs lines that the script does not have.
        if Call::of(eval).is_ok_and(|call| call.shift.is_none()) {
            guard::reach_line(span.file.find_line(span.span.begin()) as u32 + 1);
        }
    }
    eval.before_stmt_for_dap(BeforeStmtFunc::Fn(&record));
}

/// Calls `on_bar` and notes the line of its error. When a budget is spent, the interpreter goes on
/// to replace that error with one that has no line.
#[derive(Debug, Trace, ProvidesStaticType, NoSerialize, Allocative)]
struct Entry<'v> {
    on_bar: Value<'v>,
}

#[starlark_value(type = "entry")]
impl<'v> StarlarkValue<'v> for Entry<'v> {
    fn invoke(
        &self,
        _: Value<'v>,
        args: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        ValueLike::invoke(self.on_bar, args, eval).inspect_err(|error| {
            if let Ok(call) = Call::of(eval) {
                call.failed_line = error.span().map(line_of);
            }
        })
    }
}

impl Display for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.on_bar.fmt(f)
    }
}
