//! `print`, which writes to the strategy's log.

use anyhow::ensure;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::float::StarlarkFloat;
use starlark::values::none::NoneType;
use starlark::values::tuple::UnpackTuple;
use starlark::values::{Value, ValueLike};

use super::call::Call;
use super::failure::shorten;
use crate::budget;

/// Starlark itself shows only seven digits of a million or more.
fn in_full(value: Value<'_>) -> String {
    value.downcast_ref().map_or_else(|| value.to_str(), |StarlarkFloat(number)| format!("{number:?}"))
}

impl Call<'_> {
    pub(super) fn print(&mut self, words: impl Iterator<Item = String>) -> anyhow::Result<()> {
        let logs = &mut self.effects.logs;
        ensure!(logs.len() < budget::LOG_LINES, "printed more than {} lines on one bar", budget::LOG_LINES);
        logs.push(shorten(words.collect::<Vec<_>>().join(" "), budget::LINE_BYTES));
        Ok(())
    }
}

#[starlark_module]
pub(super) fn functions(builder: &mut GlobalsBuilder) {
    fn print<'v>(
        #[starlark(args)] values: UnpackTuple<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let call = Call::of(eval)?;
        if call.shift.is_none() {
            call.print(values.items.into_iter().map(in_full))?;
        }
        Ok(NoneType)
    }
}
