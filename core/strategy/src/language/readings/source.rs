//! Where a reading's series comes from, and its numbers.

use anyhow::{anyhow, bail};
use picket_trading::ColumnName;
use starlark::ErrorKind;
use starlark::eval::Evaluator;
use starlark::values::Value;

use super::vantage::{Vantage, no_field};
use crate::budget::AGO;
use crate::indicators::{Field, Indicator};
use crate::language::Call;
use crate::language::given::number;

/// What a call of a script's function takes from the budget of bars, beside its own readings.
const CALL_COST: u32 = 10;

pub enum Source<'v> {
    Field(Field),
    Column(ColumnName),
    /// The closes of the symbol at this place.
    Symbol(u32),
    /// Takes `ago`.
    Function(Value<'v>),
}

#[derive(Debug, thiserror::Error)]
#[error("this reading needs {needed} values of its function, which returned None for ago={ago}")]
struct RanOut {
    needed: u32,
    ago: u32,
}

impl<'v> Source<'v> {
    /// One of a pair of series may also be a symbol, if `call` is given.
    pub fn parse(value: Value<'v>, argument: &str, call: Option<&Call<'_>>) -> anyhow::Result<Self> {
        match value.unpack_str() {
            Some(name) if let Some(field) = Field::named(name) => Ok(Self::Field(field)),
            Some(name) if let Some(place) = call.and_then(|call| call.place_of_name(name)) => {
                Ok(Self::Symbol(place as u32))
            }
            Some(name) => ColumnName::new(name).map(Self::Column).map_err(|_| no_field(name, None)),
            None if value.get_type() == "function" => Ok(Self::Function(value)),
            None => bail!(
                "`{argument}` must be the name of a field or a function, such as `lambda ago: rsi(14, ago=ago)`, \
                 not a value of type {}",
                value.get_type()
            ),
        }
    }

    /// Those that the indicator takes, oldest first. A field gives just its window, since a recursion over
    /// one is the market's.
    pub fn numbers(
        self,
        indicator: Indicator,
        vantage: Vantage,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Vec<f64>> {
        let needed = indicator.warm_up() as u32 + 1;
        let function = match self {
            Self::Function(function) => function,
            Self::Column(name) => {
                return Ok(Call::of(eval)?.column(&name, needed, indicator.reach() as u32, vantage)?);
            }
            Self::Symbol(symbol) => return Ok(Call::of(eval)?.aligned_closes(symbol, needed, vantage)?),
            Self::Field(field) => {
                return Ok(Call::of(eval)?.past(needed, vantage)?.iter().map(|stored| field.of(&stored.bar)).collect());
            }
        };
        let at = |back: u32, eval: &mut Evaluator<'v, '_, '_>| -> starlark::Result<f64> {
            Call::of(eval)?.charge(CALL_COST)?;
            match vantage.ask(function, back, eval)? {
                value if value.is_none() => Err(anyhow!(RanOut { needed, ago: vantage.ago + back }).into()),
                value => Ok(number(value, "what a function of `ago` returns")?),
            }
        };
        // The oldest comes first, so that a cold reading names all the bars that are needed.
        let mut numbers = (0..needed).rev().map(|back| at(back, eval)).collect::<Result<Vec<_>, _>>()?;
        numbers.reverse();
        for back in needed..(indicator.reach() as u32).min(AGO + 1 - vantage.ago) {
            match at(back, eval) {
                Ok(number) => numbers.push(number),
                Err(error) if Call::of(eval)?.cold.take().is_some() || has_run_out(&error) => break,
                Err(error) => return Err(error),
            }
            if indicator.has_enough(&numbers) {
                break;
            }
        }
        numbers.reverse();
        Ok(numbers)
    }
}

/// Also where the function is made of a reading whose own has.
fn has_run_out(error: &starlark::Error) -> bool {
    matches!(error.kind(), ErrorKind::Native(cause) | ErrorKind::Other(cause) if cause.is::<RanOut>())
}
