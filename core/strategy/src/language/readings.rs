//! The functions that read the stream: indicators and past bars.

use anyhow::anyhow;
use picket_trading::StreamBar;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::tuple::AllocTuple;

use super::Call;
use super::context::BarView;
use super::maths::{count, number};
use crate::budget::{AGO, PERIOD};
use crate::guard;
use crate::indicators::{Field, Indicator, Kind, Values};

/// An argument that may be left out.
type Given<'v> = Option<Value<'v>>;

/// The periods of those that have usual ones.
const MACD: [u16; 3] = [12, 26, 9];
const BOLLINGER: u16 = 20;
const STOCHASTIC: [u16; 3] = [14, 3, 3];

const OTHERS: [&str; 8] = ["atr", "adx", "obv", "macd", "bollinger", "stochastic", "bar", "history"];

pub fn is_reading(name: &str) -> bool {
    OTHERS.contains(&name) || OF_ONE_FIELD.iter().any(|(own, _)| *own == name)
}

/// The least that a call of this reading needs. `argument` gives the one at a place or of a name, if
/// there is one, with its value if that is known.
pub fn bars_needed(name: &str, argument: impl Fn(usize, &str) -> Option<Option<f64>>) -> u32 {
    // One that is out of range is an error, which should not be kept waiting.
    let within =
        |value: Option<f64>, most: u32| value.filter(|value| *value <= most.into()).map_or(0, |value| value as u32);
    let period =
        |place, own, usual| argument(place, own).map_or(usual, |value| within(value, PERIOD.into()).max(1) as u16);
    let of_kind = |kind| Indicator::new(kind, period(0, "period", 1), Field::Close);
    let indicator = match name {
        "atr" => of_kind(Kind::Atr),
        "adx" => of_kind(Kind::Adx),
        "history" => of_kind(Kind::Sma),
        "bollinger" => Indicator::new(Kind::Bollinger, period(0, "period", BOLLINGER), Field::Close),
        "macd" => Indicator::macd(
            period(0, "fast", MACD[0]),
            period(1, "slow", MACD[1]),
            period(2, "signal", MACD[2]),
            Field::Close,
        ),
        "stochastic" => Indicator::stochastic(
            period(0, "period", STOCHASTIC[0]),
            period(1, "smooth", STOCHASTIC[1]),
            period(2, "signal", STOCHASTIC[2]),
        ),
        _ => OF_ONE_FIELD
            .iter()
            .find(|(own, _)| *own == name)
            .map_or(Indicator::new(Kind::Sma, 1, Field::Close), |(_, kind)| of_kind(*kind)),
    };
    let ago = argument(if name == "bar" { 0 } else { usize::MAX }, "ago").flatten();
    needs(indicator, within(ago, AGO))
}

fn needs(indicator: Indicator, ago: u32) -> u32 {
    indicator.warm_up() as u32 + 1 + ago
}

impl Call<'_> {
    #[inline(always)]
    fn read(&mut self, indicator: Indicator, ago: u32) -> anyhow::Result<Values> {
        self.charge(indicator.cost())?;
        let ago = ago + self.shift.unwrap_or(0);
        let values = self.market.read(self.now.stream, indicator, self.now.number, ago);
        values.ok_or_else(|| self.lack(needs(indicator, ago)))
    }

    pub(super) fn bar_view(&mut self, ago: u32) -> anyhow::Result<BarView> {
        let bar = self.past(1, ago)?[0].bar;
        Ok(BarView::new(&bar, self.now.number - u64::from(ago + self.shift.unwrap_or(0)), self.zone.as_ref()))
    }

    /// The `length` bars that end `ago` bars back.
    fn past(&mut self, length: u16, ago: u32) -> anyhow::Result<&[StreamBar]> {
        self.charge(u32::from(length).max(10))?;
        let (now, needed) = (self.now, ago + self.shift.unwrap_or(0) + u32::from(length));
        let first = (now.number + 1).back(needed.into()).ok_or_else(|| self.lack(needed))?;
        let history = &mut self.market.history;
        Ok(guard::unmetered(move || history.read(now.stream, first..first + u64::from(length), now.number)))
    }
}

fn bars(period: Value<'_>) -> anyhow::Result<u16> {
    Ok(count(period, "a period", 1..=PERIOD.into())? as u16)
}

fn bars_or(period: Given<'_>, usual: u16) -> anyhow::Result<u16> {
    period.map_or(Ok(usual), bars)
}

fn back(ago: Given<'_>) -> anyhow::Result<u32> {
    ago.map_or(Ok(0), |ago| count(ago, "ago", 0..=AGO))
}

fn field_or(name: Option<&str>, usual: Field) -> anyhow::Result<Field> {
    let Some(name) = name else { return Ok(usual) };
    Field::named(name).ok_or_else(|| {
        anyhow!("there is no field {name:?}; the fields are {}", Field::NAMES.map(|(name, _)| name).join(", "))
    })
}

fn lines<'v, const N: usize>(
    indicator: Indicator,
    ago: Given<'v>,
    eval: &mut Evaluator<'v, '_, '_>,
) -> anyhow::Result<[Value<'v>; N]> {
    let ago = back(ago)?;
    let values = Call::of(eval)?.read(indicator, ago)?;
    Ok(std::array::from_fn(|line| eval.heap().alloc(values[line])))
}

fn line<'v>(
    kind: Kind,
    period: u16,
    field: Field,
    ago: Given<'v>,
    eval: &mut Evaluator<'v, '_, '_>,
) -> anyhow::Result<Value<'v>> {
    lines(Indicator::new(kind, period, field), ago, eval).map(|[value]| value)
}

fn tuple<'v, const N: usize>(
    indicator: Indicator,
    ago: Given<'v>,
    eval: &mut Evaluator<'v, '_, '_>,
) -> anyhow::Result<Value<'v>> {
    Ok(eval.heap().alloc(AllocTuple(lines::<N>(indicator, ago, eval)?)))
}

/// Defines the indicators that take a period and a field, each with its usual field.
macro_rules! of_one_field {
    ($($name:ident: $kind:ident, $usual:ident;)*) => {
        const OF_ONE_FIELD: &[(&str, Kind)] = &[$((stringify!($name), Kind::$kind)),*];

        #[starlark_module]
        fn of_one_field(builder: &mut GlobalsBuilder) {$(
            fn $name<'v>(
                period: Value<'v>,
                field: Option<&str>,
                #[starlark(require = named)] ago: Option<Value<'v>>,
                eval: &mut Evaluator<'v, '_, '_>,
            ) -> anyhow::Result<Value<'v>> {
                line(Kind::$kind, bars(period)?, field_or(field, Field::$usual)?, ago, eval)
            }
        )*}
    };
}

of_one_field! {
    sma: Sma, Close;
    ema: Ema, Close;
    wma: Wma, Close;
    rsi: Rsi, Close;
    roc: Roc, Close;
    stddev: Stddev, Close;
    highest: Highest, High;
    lowest: Lowest, Low;
    cci: Cci, Hlc3;
    vwap: Vwap, Hlc3;
}

pub fn functions(builder: &mut GlobalsBuilder) {
    of_one_field(builder);
    others(builder);
}

#[starlark_module]
fn others(builder: &mut GlobalsBuilder) {
    fn atr<'v>(
        period: Value<'v>,
        #[starlark(require = named)] ago: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        line(Kind::Atr, bars(period)?, Field::Close, ago, eval)
    }

    fn adx<'v>(
        period: Value<'v>,
        #[starlark(require = named)] ago: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        line(Kind::Adx, bars(period)?, Field::Close, ago, eval)
    }

    fn obv<'v>(
        #[starlark(require = named)] ago: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        line(Kind::Obv, 1, Field::Close, ago, eval)
    }

    fn macd<'v>(
        fast: Option<Value<'v>>,
        slow: Option<Value<'v>>,
        signal: Option<Value<'v>>,
        field: Option<&str>,
        #[starlark(require = named)] ago: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let field = field_or(field, Field::Close)?;
        tuple::<3>(
            Indicator::macd(bars_or(fast, MACD[0])?, bars_or(slow, MACD[1])?, bars_or(signal, MACD[2])?, field),
            ago,
            eval,
        )
    }

    fn bollinger<'v>(
        period: Option<Value<'v>>,
        width: Option<Value<'v>>,
        field: Option<&str>,
        #[starlark(require = named)] ago: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let width = width.map_or(Ok(2.0), |width| number(width, "width"))?;
        tuple::<3>(Indicator::bollinger(bars_or(period, BOLLINGER)?, width, field_or(field, Field::Close)?), ago, eval)
    }

    fn stochastic<'v>(
        period: Option<Value<'v>>,
        smooth: Option<Value<'v>>,
        signal: Option<Value<'v>>,
        #[starlark(require = named)] ago: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        tuple::<2>(
            Indicator::stochastic(
                bars_or(period, STOCHASTIC[0])?,
                bars_or(smooth, STOCHASTIC[1])?,
                bars_or(signal, STOCHASTIC[2])?,
            ),
            ago,
            eval,
        )
    }

    fn bar<'v>(ago: Option<Value<'v>>, eval: &mut Evaluator<'v, '_, '_>) -> anyhow::Result<Value<'v>> {
        Ok(Call::of(eval)?.bar_view(back(ago)?)?.alloc(eval.heap()))
    }

    fn history<'v>(
        period: Value<'v>,
        field: Option<&str>,
        #[starlark(require = named)] ago: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Vec<f64>> {
        let field = field_or(field, Field::Close)?;
        Ok(Call::of(eval)?.past(bars(period)?, back(ago)?)?.iter().map(|stored| field.of(&stored.bar)).collect())
    }
}
