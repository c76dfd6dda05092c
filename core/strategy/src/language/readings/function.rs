//! A reading as a script's function: the one way from its arguments to its value.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits")]

use std::fmt;

use allocative::Allocative;
use anyhow::anyhow;
use starlark::any::ProvidesStaticType;
use starlark::environment::GlobalsBuilder;
use starlark::eval::{Arguments, Evaluator, ParametersSpec, ParametersSpecParam};
use starlark::values::tuple::AllocTuple;
use starlark::values::{FrozenValue, NoSerialize, StarlarkValue, Value, starlark_value};

use super::catalogue::{CATALOGUE, Gives, Reading, Reads};
use super::source::Source;
use super::vantage::Vantage;
use crate::indicators::{Field, Indicator, Kind, Values};
use crate::language::Call;

const KEYWORDS: usize = Vantage::KEYWORDS.len();
/// Four parameters and a field, at the most, and the keywords.
const MAX_ARGUMENTS: usize = 5 + KEYWORDS;

#[derive(ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
struct ReadingFunction {
    reading: &'static Reading,
    /// Its parameters, then its series, then the keywords.
    signature: ParametersSpec<FrozenValue>,
}

pub fn functions(builder: &mut GlobalsBuilder) {
    for reading in CATALOGUE {
        let function = builder.frozen_heap().alloc_simple(ReadingFunction { reading, signature: signature(reading) });
        builder.set(reading.name, function);
    }
}

fn signature(reading: &Reading) -> ParametersSpec<FrozenValue> {
    let argument = |name, is_required| {
        (name, if is_required { ParametersSpecParam::Required } else { ParametersSpecParam::Optional })
    };
    let parameters = reading.parameters.iter().map(|parameter| argument(parameter.name, parameter.usual.is_none()));
    let series = reading.reads.series().iter().map(|name| argument(*name, matches!(reading.reads, Reads::Two)));
    let mut by_place: Vec<_> = parameters.chain(series).collect();
    let mut by_name = Vantage::KEYWORDS.into_iter().map(|name| argument(name, false));
    if let Gives::Bar = reading.gives {
        by_place.extend(by_name.next());
    }
    ParametersSpec::new_parts(reading.name, [], by_place, false, by_name, false)
}

#[starlark_value(type = "function")]
impl<'v> StarlarkValue<'v> for ReadingFunction {
    fn invoke(
        &self,
        _: Value<'v>,
        arguments: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let (reading, heap, length) = (self.reading, eval.heap(), self.signature.len());
        let mut given = [None; MAX_ARGUMENTS];
        self.signature.collect(arguments, &mut given[..length], heap)?;

        let mut settings = [1.0; 4];
        for ((setting, parameter), value) in settings.iter_mut().zip(reading.parameters).zip(given) {
            *setting = match value {
                Some(value) => parameter.parse(value)?,
                None => parameter.usual.unwrap_or(1.0),
            };
        }
        let source = |place: usize| match (given[reading.parameters.len() + place], reading.reads) {
            (Some(value), Reads::One(_) | Reads::Two) => Source::parse(value, reading.reads.series()[place]),
            (_, Reads::One(usual)) => Ok(Source::Field(usual)),
            _ => Ok(Source::Field(Field::Close)),
        };
        let (indicator, first) = (reading.indicator(settings), source(0)?);
        let vantage = Vantage::parse(std::array::from_fn(|place| given[length - KEYWORDS + place]))?;

        let lines = match reading.gives {
            Gives::Bar => return Ok(Call::of(eval)?.bar_at(vantage)?.alloc(heap)),
            Gives::History => return Ok(heap.alloc(first.numbers(indicator, vantage, eval)?)),
            Gives::Lines(_, lines) => lines,
        };
        let values = match (first, reading.reads) {
            (_, Reads::Two) => self.work_out(indicator, first, Some(source(1)?), vantage, eval)?,
            (Source::Field(field), _) => Call::of(eval)?.read(indicator.of(field), vantage)?,
            _ => {
                let volume = (indicator.kind == Kind::Vwap).then_some(Source::Field(Field::Volume));
                self.work_out(indicator, first, volume, vantage, eval)?
            }
        };
        Ok(if lines == 1 { heap.alloc(values[0]) } else { heap.alloc(AllocTuple(values[..lines].iter().copied())) })
    }
}

impl ReadingFunction {
    /// For series that only this script has, so that the market cannot share the value.
    #[inline(never)]
    fn work_out<'v>(
        &self,
        indicator: Indicator,
        first: Source<'v>,
        second: Option<Source<'v>>,
        vantage: Vantage,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Values> {
        Call::of(eval)?.charge(indicator.cost())?;
        let first = first.numbers(indicator, vantage, eval)?;
        let values = match second {
            Some(second) => indicator.over_pair(&first, &second.numbers(indicator, vantage, eval)?),
            None => indicator.over_numbers(&first),
        };
        if values.iter().all(|value| value.is_finite()) {
            Ok(values)
        } else {
            Err(anyhow!("these values are too large for {self}").into())
        }
    }
}

impl fmt::Display for ReadingFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reading.name)
    }
}

impl fmt::Debug for ReadingFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
