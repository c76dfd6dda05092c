//! `crossed_above` and `crossed_below`.
//!
//! They are given plain numbers but need the earlier values too, so `syntax` hands each side its
//! past. A crossing then needs no state: it is right on a strategy's first bar, and after bars on
//! which the script did not ask.

use std::cmp::Ordering;

use anyhow::anyhow;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::tuple::TupleRef;

use super::Call;
use super::call::NO_BAR;
use super::context::Context;
use super::given::number;
use super::readings::Vantage;
use crate::budget::TIED_BARS;

const SIDE: &str = "each side of a crossing";

/// How to have a value at an earlier bar.
#[derive(Clone, Copy)]
enum Past<'v> {
    /// Written `False`: it is the same at every bar.
    Level,
    /// Written `(doubtful, function, *inputs)`: the function works it out at the bar that is shown.
    Replay { doubtful: bool, function: Value<'v>, inputs: &'v [Value<'v>] },
    /// Written as the reason, or left out where the call could not be followed.
    Untold(&'v str),
}

impl<'v> Past<'v> {
    fn of(written: Option<Value<'v>>) -> Self {
        let parts = written.and_then(TupleRef::from_value).map(TupleRef::content);
        match (written, parts) {
            (_, Some([doubtful, function, inputs @ ..])) => {
                Self::Replay { doubtful: doubtful.to_bool(), function: *function, inputs }
            }
            (Some(level), _) if level.unpack_bool().is_some() => Self::Level,
            _ => Self::Untold(
                written.and_then(Value::unpack_str).unwrap_or("it came through a call that cannot be followed"),
            ),
        }
    }
}

fn untold(why: impl std::fmt::Display) -> starlark::Error {
    anyhow!(
        "a crossing cannot tell the earlier values of a side, since {why}; pass a function, such as \
         `lambda ago: sma(20, ago=ago) * 1.02` or `lambda ago: level`"
    )
    .into()
}

enum Operand<'v> {
    Number(f64, Past<'v>),
    /// Takes `ago`.
    Function(Value<'v>),
}

impl<'v> Operand<'v> {
    fn of(value: Value<'v>, past: Option<Value<'v>>) -> starlark::Result<Self> {
        match Past::of(past) {
            _ if value.get_type() == "function" => Ok(Self::Function(value)),
            Past::Untold(why) => Err(untold(why)),
            past => Ok(Self::Number(number(value, SIDE)?, past)),
        }
    }

    fn is_level(&self) -> bool {
        matches!(self, Self::Number(_, Past::Level))
    }

    fn at(&self, back: u32, eval: &mut Evaluator<'v, '_, '_>) -> starlark::Result<f64> {
        match *self {
            Self::Function(function) => Ok(number(Vantage::default().ask(function, back, eval)?, SIDE)?),
            Self::Number(now, Past::Replay { doubtful, function, inputs }) if back > 0 => {
                let mut replay = |back| replay(back, function, inputs, doubtful, eval);
                if doubtful && back == 1 && replay(0)? != now {
                    return Err(untold("it is not the same when it is worked out again"));
                }
                replay(back)
            }
            Self::Number(now, _) => Ok(now),
        }
    }
}

fn replay<'v>(
    back: u32,
    function: Value<'v>,
    inputs: &[Value<'v>],
    doubtful: bool,
    eval: &mut Evaluator<'v, '_, '_>,
) -> starlark::Result<f64> {
    let (heap, context) = (eval.heap(), Context::of_call(eval).ok_or_else(|| anyhow!(NO_BAR))?);
    let changeable =
        || doubtful.then(|| (context.state_text(heap), inputs.iter().map(|input| input.to_repr()).collect::<Vec<_>>()));
    let before = changeable();
    let call = Call::of(eval)?;
    let earlier = if call.looks_at_now { Some(call.shown(back)?) } else { call.reach_back(back).map(|()| None)? };
    let shift = call.shift.replace(call.shift.unwrap_or(0) + back);
    let shown = earlier.map(|earlier| context.show(Some(earlier)));
    let value = eval.eval_function(function, inputs, &[]);
    if let Some(shown) = shown {
        context.show(shown);
    }
    Call::of(eval)?.shift = shift;
    match value {
        Ok(_) if changeable() != before => Err(untold("working it out changes ctx.state or a list")),
        Ok(value) => Ok(number(value, SIDE)?),
        // Its own line is not one of the script's.
        Err(error) => Err(untold(format_args!("{back} bars back it fails ({})", error.without_diagnostic()))),
    }
}

/// Whether `over` is above `under` now, and was below it when they last differed.
fn crossed<'v>(over: &Operand<'v>, under: &Operand<'v>, eval: &mut Evaluator<'v, '_, '_>) -> starlark::Result<bool> {
    if over.is_level() && under.is_level() {
        return Err(anyhow!("two fixed levels never cross; pass an indicator, a price or a function of `ago`").into());
    }
    Call::of(eval)?.free_clock();
    for back in 0..=TIED_BARS {
        match over.at(back, eval).and_then(|over| Ok(over.partial_cmp(&under.at(back, eval)?))) {
            Ok(Some(Ordering::Greater)) if back == 0 => {}
            Ok(Some(Ordering::Equal)) if back > 0 => {}
            Ok(order) => return Ok(back > 0 && order == Some(Ordering::Less)),
            // The two have tied ever since they had values.
            Err(_) if back > 1 && Call::of(eval)?.cold.take().is_some() => break,
            Err(error) => return Err(error),
        }
    }
    Ok(false)
}

#[starlark_module]
pub(super) fn functions(builder: &mut GlobalsBuilder) {
    fn crossed_above<'v>(
        #[starlark(require = pos)] a: Value<'v>,
        #[starlark(require = pos)] b: Value<'v>,
        #[starlark(require = pos)] past_of_a: Option<Value<'v>>,
        #[starlark(require = pos)] past_of_b: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<bool> {
        crossed(&Operand::of(a, past_of_a)?, &Operand::of(b, past_of_b)?, eval)
    }

    fn crossed_below<'v>(
        #[starlark(require = pos)] a: Value<'v>,
        #[starlark(require = pos)] b: Value<'v>,
        #[starlark(require = pos)] past_of_a: Option<Value<'v>>,
        #[starlark(require = pos)] past_of_b: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<bool> {
        crossed(&Operand::of(b, past_of_b)?, &Operand::of(a, past_of_a)?, eval)
    }

    /// `syntax::EARLIER`.
    fn _picket_earlier<'v>(
        #[starlark(require = pos)] now: Value<'v>,
        #[starlark(require = pos)] past: Value<'v>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        // Without a word from the caller, only what can hardly have come from the bars is a level.
        let is_plain = past.is_none() && !["float", "bar", "list", "tuple", "dict"].contains(&now.get_type());
        match Past::of(Some(past)) {
            Past::Replay { function, inputs, .. } => eval.eval_function(function, inputs, &[]),
            Past::Untold(why) if !is_plain => Err(anyhow!("{why}").into()),
            _ => Ok(now),
        }
    }
}
