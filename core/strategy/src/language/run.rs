//! Running `on_bar` in the interpreter, within its budgets.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits")]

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
use crate::warmth::Shortage;
use crate::{budget, guard};

pub enum Ending {
    Returned,
    /// A reading lacked this, and the call had no effect.
    WarmingUp(Shortage),
    Failed(Failure),
}

impl Call<'_> {
    pub(super) fn run(&mut self, script: &Loaded) -> Ending {
        (self.zone, self.looks_at_now) = (script.zone(self.now.scene.timeframe), script.looks_at_now);
        let mut warm = Warm::by_bars(self.strategy);
        let (result, usage) = loop {
            let attempt = guard::metered(|| Module::with_temp_heap(|module| self.invoke(script, &module, &mut warm)));
            // Only now is it known that the script has a use for the list, which costs a look at every symbol.
            let (Warm::Wanted, Some(needs)) = (&warm, &self.strategy.warm_up) else { break attempt };
            warm = Warm::Listed(self.warmth().places(needs).into());
            self.rewind();
        };
        match (result, self.cold.take()) {
            (Ok(()), _) => Ending::Returned,
            (Err(_), Some(shortage)) if self.may_skip(&shortage) => Ending::WarmingUp(*shortage),
            (Err(failure), cold) => {
                let reason = cold.map_or(failure.reason, |shortage| self.too_late(&shortage));
                // However short a call is, one tick of the clock may fall into it.
                let weight = failure.weight + usage.ticks.saturating_sub(1);
                Ending::Failed(Failure { reason, line: failure.line.or(Some(script.line)), weight })
            }
        }
    }

    /// Skipping the call of one that has ordered could drop an order, such as its stop. One that waits
    /// for a symbol will make this call's orders again.
    fn may_skip(&self, shortage: &Shortage) -> bool {
        let account = if shortage.symbol.is_some() { &self.strategy.account } else { self.account() };
        account.last_order().0 == 0
    }

    fn too_late(&self, shortage: &Shortage) -> String {
        let (needed, found) = (shortage.needed, self.now.seats()[0].bars);
        if shortage.is_of_bars() {
            format!(
                "this reading needs {needed} bars and the stream has {found}, but the strategy has already ordered; \
                 set `WARMUP = {needed}` or more at the top of the script"
            )
        } else {
            let only_warm = if shortage.symbol.is_some() { "use only those in `ctx.symbols`, or " } else { "" };
            format!(
                "this call needs {shortage}, but the strategy has already ordered and cannot wait; \
                 {only_warm}set `WARMUP` to enough of the stream's bars"
            )
        }
    }

    fn invoke(&mut self, script: &Loaded, module: &Module<'_>, warm: &mut Warm) -> Result<(), Failure> {
        let heap = module.heap();
        let context = Context::alloc(self, warm.clone(), heap);
        module.set_extra_value(context);
        let mut eval = budgeted(module);
        if self.follow_lines {
            follow_lines(&mut eval);
        }
        eval.extra_mut = Some(self);
        let entry = heap.alloc_complex_no_freeze(Entry { on_bar: heap.access_owned_frozen_value(&script.on_bar) });
        let failure = eval.eval_function(entry, &[context], &[]).err().map(|error| Failure::of(&error, &eval));
        drop(eval);
        let refusal = Context::refusal(context);
        if Context::wants_symbols(context) {
            *warm = Warm::Wanted;
        }
        if let Some(failure) = failure {
            let reason = refusal.map_or(failure.reason, String::from);
            return Err(Failure { reason, line: self.failed_line, ..failure });
        }
        if let Some(state) = Context::opened_state(context) {
            let memory = memory::encode(state, budget::state_bytes(self.now.seats().len()))
                .map_err(|reason| Failure::at(None, reason))?;
            self.remember(memory);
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
