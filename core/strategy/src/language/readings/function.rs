//! A reading as a script's function: the one way from its arguments to its value.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits")]

use std::fmt;

use allocative::Allocative;
use anyhow::anyhow;
use starlark::any::ProvidesStaticType;
use starlark::environment::GlobalsBuilder;
use starlark::eval::{Arguments, Evaluator, ParametersSpec, ParametersSpecParam};
use starlark::values::tuple::AllocTuple;
use starlark::values::{FrozenValue, Heap, NoSerialize, StarlarkValue, Value, starlark_value};

use super::catalogue::{CATALOGUE, Gives, Reading, Reads};
use super::source::Source;
use super::vantage::Vantage;
use crate::indicators::{Field, Indicator, Kind, Settings, Values};
use crate::language::Call;

const KEYWORDS: usize = Vantage::KEYWORDS.len();
/// Four parameters and a field, at the most, and the keywords.
const MAX_ARGUMENTS: usize = 5 + KEYWORDS;

#[derive(ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
struct ReadingFunction {
    reading: &'static Reading,
    usual: Settings,
    /// Its parameters, then its series, then the keywords.
    signature: ParametersSpec<FrozenValue>,
}

pub fn functions(builder: &mut GlobalsBuilder) {
    for reading in CATALOGUE {
        let function = ReadingFunction { reading, usual: reading.usual_settings(), signature: signature(reading) };
        builder.set(reading.name, builder.frozen_heap().alloc_simple(function));
    }
}

fn signature(reading: &Reading) -> ParametersSpec<FrozenValue> {
    let (arguments, by_place) = reading.arguments();
    let mut by_name = arguments.into_iter().map(|(name, is_required)| {
        (name, if is_required { ParametersSpecParam::Required } else { ParametersSpecParam::Optional })
    });
    let by_place: Vec<_> = by_name.by_ref().take(by_place).collect();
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

        let indicator = reading.indicator_of(self.usual, &given)?;
        let call = Call::of(eval)?;
        call.free_clock();
        let vantage =
            Vantage::parse(given[..length].last_chunk().expect("every signature ends with the keywords"), call)?;
        let series = &given[reading.parameters.len()..length - KEYWORDS];

        Ok(match (reading.gives, series) {
            (Gives::Bar, _) => call.bar_at(vantage)?.alloc(heap),
            (Gives::History, _) => heap.alloc(self.source(series, 0, call)?.numbers(indicator, vantage, eval)?),
            // Most calls name no series, and sweeps spend their time in them.
            (Gives::Lines(_), [] | [None]) => {
                lines(call.read(indicator.of(reading.reads.usual()), vantage)?.values(), heap)
            }
            (Gives::Lines(kind), _) => {
                lines(self.over_series(indicator, series, vantage, eval)?.into_iter().take(kind.lines()), heap)
            }
        })
    }
}

#[inline(always)]
fn lines(mut values: impl ExactSizeIterator<Item = f64>, heap: Heap<'_>) -> Value<'_> {
    match values.len() {
        1 => heap.alloc(values.next().expect("there is one")),
        _ => heap.alloc(AllocTuple(values)),
    }
}

impl ReadingFunction {
    fn source<'v>(&self, series: &[Option<Value<'v>>], place: usize, call: &Call<'_>) -> anyhow::Result<Source<'v>> {
        let (reads, call) = (self.reading.reads, Some(call).filter(|_| series.len() == 2));
        series[place]
            .map_or(Ok(Source::Field(reads.usual())), |value| Source::parse(value, reads.series()[place], call))
    }

    /// The market shares the values of one field. The others are worked out for this call alone.
    #[inline(never)]
    fn over_series<'v>(
        &self,
        indicator: Indicator,
        series: &[Option<Value<'v>>],
        vantage: Vantage,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Values> {
        let first = self.source(series, 0, Call::of(eval)?)?;
        let second = match (&first, self.reading.reads) {
            (_, Reads::Two) => Some(self.source(series, 1, Call::of(eval)?)?),
            (Source::Field(field), _) => {
                let mut lines = Call::of(eval)?.read(indicator.of(*field), vantage)?.values();
                return Ok(std::array::from_fn(|_| lines.next().unwrap_or_default()));
            }
            _ => (indicator.kind == Kind::Vwap).then_some(Source::Field(Field::Volume)),
        };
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
