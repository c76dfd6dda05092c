//! One call of `on_bar`: what it may see and use, and what it leaves behind.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits")]

use std::fmt::{self, Display};
use std::sync::Arc;

use allocative::Allocative;
use anyhow::{anyhow, bail, ensure};
use jiff::tz::TimeZone;
use picket_trading::{Account, Intent, Report};
use starlark::any::ProvidesStaticType;
use starlark::codemap::{FileSpan, FileSpanRef};
use starlark::environment::{GlobalsBuilder, Module};
use starlark::eval::{Arguments, BeforeStmtFunc, Evaluator};
use starlark::values::float::StarlarkFloat;
use starlark::values::none::NoneType;
use starlark::values::tuple::UnpackTuple;
use starlark::values::{NoSerialize, StarlarkValue, Trace, Value, ValueLike, starlark_value};
use starlark::{ErrorKind, starlark_module};

use super::compile::Compiled;
use super::context::Context;
use super::{memory, shorten};
use crate::chunk::{Program, Strategy};
use crate::market::Market;
use crate::sandbox::guard;
use crate::step::Moment;
use crate::{MAX_SOURCE_BYTES, budget};

const PREVIEW_BYTES: usize = 200;
pub(super) const NO_BAR: &str = "this function needs a bar, so it works only inside on_bar";

#[derive(ProvidesStaticType)]
pub struct Call<'a> {
    pub strategy: &'a Arc<Strategy>,
    pub program: &'a Arc<Program>,
    pub now: &'a Moment,
    pub market: &'a mut Market,
    /// Describe a changed `ctx.state`.
    pub preview: bool,
    pub follow_lines: bool,
    pub effects: Effects,
    bars_read: u32,
    /// That of the bars' calendar fields, unless it is UTC.
    pub(super) zone: Option<TimeZone>,
    /// While a side of a crossing is worked out again: how many bars further back every reading is.
    pub(super) shift: Option<u32>,
    /// The bars that a reading needed and did not find.
    pub(super) cold: Option<u32>,
    failed_line: Option<u32>,
}

/// They count only if the call returns.
#[derive(Default)]
pub struct Effects {
    /// The account after the intents, if there are any.
    pub account: Option<Box<Account>>,
    pub intents: Vec<Intent>,
    pub reports: Vec<Report>,
    pub logs: Vec<String>,
    /// `ctx.state`, if it changed, and its preview.
    pub memory: Option<(Vec<u8>, Option<String>)>,
}

pub enum Ending {
    Returned,
    /// The stream has fewer bars than these, and the call had no effect.
    WarmingUp(u32),
    Failed(Failure),
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub reason: String,
    pub line: Option<u32>,
    /// What it counts against the sweep.
    pub weight: u32,
}

impl Failure {
    pub(super) fn at(line: Option<u32>, reason: impl Display) -> Self {
        Self { reason: shorten(format!("{reason:#}"), budget::LINE_BYTES), line, weight: 0 }
    }

    pub fn too_long(source: &str) -> Self {
        Self::at(None, format!("the script is {} bytes long; the limit is {MAX_SOURCE_BYTES}", source.len()))
    }

    pub(super) fn of(error: &starlark::Error, eval: &Evaluator<'_, '_, '_>) -> Self {
        let line = error.span().map(line_of);
        let costly = |reason: String| Self { weight: 1, ..Self::at(line, reason) };
        if eval.get_total_tick_count() > budget::STEPS {
            costly(format!("took more than {} steps (turns of loops and calls)", budget::STEPS))
        } else if eval.heap().peak_allocated_bytes() > budget::HEAP_BYTES {
            costly(format!("used more than {} MiB of memory", budget::HEAP_BYTES >> 20))
        } else if matches!(error.kind(), ErrorKind::StackOverflow(_)) {
            Self::at(line, format!("nested its calls more than {} deep", budget::CALL_DEPTH))
        } else {
            Self::at(line, error.without_diagnostic().to_string())
        }
    }
}

pub(super) fn line_of(span: &FileSpan) -> u32 {
    span.resolve_span().begin.line as u32 + 1
}

pub(super) fn budgeted<'v, 'a, 'e>(module: &'a Module<'v>) -> Evaluator<'v, 'a, 'e> {
    let mut eval = Evaluator::new(module);
    eval.set_max_tick_count(budget::STEPS)
        .and_then(|()| eval.set_max_heap_size(budget::HEAP_BYTES))
        // The interpreter takes one frame for itself, and `Entry` another.
        .and_then(|()| eval.set_max_callstack_size(budget::CALL_DEPTH + 2))
        .expect("each limit is positive and set once");
    eval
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

impl<'a> Call<'a> {
    pub fn new(
        strategy: &'a Arc<Strategy>,
        program: &'a Arc<Program>,
        now: &'a Moment,
        market: &'a mut Market,
    ) -> Self {
        let effects = Effects::default();
        Self {
            strategy,
            program,
            now,
            market,
            preview: false,
            follow_lines: false,
            effects,
            bars_read: 0,
            zone: None,
            shift: None,
            cold: None,
            failed_line: None,
        }
    }

    /// The call that a built-in function is part of.
    pub(super) fn of<'b>(eval: &'b mut Evaluator<'_, '_, 'a>) -> anyhow::Result<&'b mut Self> {
        match eval.extra_mut.as_mut().and_then(|extra| extra.downcast_mut()) {
            Some(call) => Ok(call),
            None => bail!(NO_BAR),
        }
    }

    pub(super) fn run(&mut self, script: &Compiled) -> Ending {
        self.zone = script.zone.as_ref().filter(|_| !self.now.timeframe.is_dated()).cloned();
        let (result, usage) = guard::metered(|| Module::with_temp_heap(|module| self.invoke(script, &module)));
        match (result, self.cold) {
            (Ok(()), _) => Ending::Returned,
            // Skipping the call of one that has ordered could drop an order, such as its stop.
            (Err(_), Some(needed)) if self.account().last_order().0 == 0 => Ending::WarmingUp(needed),
            (Err(failure), cold) => {
                let reason = cold.map_or(failure.reason, |needed| {
                    let found = self.now.number + 1;
                    format!(
                        "this reading needs {needed} bars and the stream has {found}, but the strategy has already ordered; \
                         set `WARMUP = {needed}` or more at the top of the script"
                    )
                });
                // However short a call is, one tick of the clock may fall into it.
                let weight = failure.weight + usage.ticks.saturating_sub(1);
                Ending::Failed(Failure { reason, line: failure.line.or(Some(script.line)), weight })
            }
        }
    }

    fn invoke(&mut self, script: &Compiled, module: &Module<'_>) -> Result<(), Failure> {
        let heap = module.heap();
        let context = Context::alloc(self, heap);
        module.set_extra_value(context);
        let mut eval = budgeted(module);
        if self.follow_lines {
            follow_lines(&mut eval);
        }
        eval.extra_mut = Some(self);
        let entry = heap.alloc_complex_no_freeze(Entry { on_bar: heap.access_owned_frozen_value(&script.on_bar) });
        let failure = eval.eval_function(entry, &[context], &[]).err().map(|error| Failure::of(&error, &eval));
        drop(eval);
        if let Some(failure) = failure {
            return Err(Failure { line: self.failed_line, ..failure });
        }
        if let Some(state) = Context::opened_state(context) {
            let memory = memory::encode(state).map_err(|reason| Failure::at(None, reason))?;
            if memory != self.strategy.memory {
                self.effects.memory = Some((memory, self.preview.then(|| shorten(state.to_repr(), PREVIEW_BYTES))));
            }
        }
        Ok(())
    }

    pub(super) fn charge(&mut self, bars: u32) -> anyhow::Result<()> {
        self.bars_read = self.bars_read.saturating_add(bars);
        ensure!(self.bars_read <= budget::BARS_READ, "its indicators read more than {} bars", budget::BARS_READ);
        Ok(())
    }

    /// The error unwinds the script, which cannot catch it.
    pub(super) fn lack(&mut self, bars: u32) -> anyhow::Error {
        self.cold = Some(bars);
        anyhow!("warming up")
    }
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

/// Starlark itself shows only seven digits of a million or more.
fn in_full(value: Value<'_>) -> String {
    value.downcast_ref().map_or_else(|| value.to_str(), |StarlarkFloat(number)| format!("{number:?}"))
}

#[starlark_module]
pub(super) fn functions(builder: &mut GlobalsBuilder) {
    fn print<'v>(
        #[starlark(args)] values: UnpackTuple<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let Call { effects: Effects { logs, .. }, shift: None, .. } = Call::of(eval)? else { return Ok(NoneType) };
        ensure!(logs.len() < budget::LOG_LINES, "printed more than {} lines on one bar", budget::LOG_LINES);
        let words: Vec<_> = values.items.iter().map(|value| in_full(*value)).collect();
        logs.push(shorten(words.join(" "), budget::LINE_BYTES));
        Ok(NoneType)
    }
}
