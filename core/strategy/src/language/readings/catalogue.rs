//! Every reading that a script can call. Its function, and the warm-up that is foreseen for it, follow from its entry.

use anyhow::ensure;

use crate::budget::PERIOD;
use crate::indicators::{Field, Kind, Setting};
use crate::language::given::{Given, count, number};

pub struct Reading {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    pub reads: Reads,
    pub gives: Gives,
}

pub struct Parameter {
    pub name: &'static str,
    pub measure: Measure,
    /// Without one, it must be given.
    pub usual: Option<Setting>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Period,
    /// A multiple of a deviation or a range.
    Width,
    /// A share of a distance, to be covered in one bar.
    Step,
}

#[derive(Clone, Copy)]
pub enum Reads {
    Bars,
    /// One series, with the field that it usually is.
    One(Field),
    Two,
}

#[derive(Clone, Copy)]
pub enum Gives {
    /// A number, or a tuple of the indicator's lines if it has more.
    Lines(Kind),
    History,
    Bar,
}

impl Reads {
    #[inline]
    pub fn usual(self) -> Field {
        if let Self::One(usual) = self { usual } else { Field::Close }
    }

    /// The names of the arguments that follow the parameters.
    pub fn series(self) -> &'static [&'static str] {
        match self {
            Self::Bars => &[],
            Self::One(_) => &["field"],
            Self::Two => &["a", "b"],
        }
    }
}

impl Parameter {
    #[inline]
    pub fn parse(&self, value: impl Given) -> anyhow::Result<Setting> {
        if self.measure == Measure::Period {
            return Ok(Setting::period(count(value, "a period", 1..=PERIOD.into())? as u16));
        }
        let (given, least) = (number(value, self.name)?, 1.0 / f64::from(PERIOD));
        let is_allowed = self.measure == Measure::Width || (least..=1.0).contains(&given);
        ensure!(is_allowed, "{} must be from {least} to 1, not {value}", self.name);
        Ok(Setting::factor(given))
    }
}

const ANY_PERIOD: Parameter = Parameter { name: "period", measure: Measure::Period, usual: None };

const fn bars(name: &'static str, usual: u16) -> Parameter {
    Parameter { name, measure: Measure::Period, usual: Some(Setting::period(usual)) }
}

const fn period(usual: u16) -> Parameter {
    bars("period", usual)
}

const fn width(usual: f64) -> Parameter {
    Parameter { name: "width", measure: Measure::Width, usual: Some(Setting::factor(usual)) }
}

const fn step(name: &'static str, usual: f64) -> Parameter {
    Parameter { name, measure: Measure::Step, usual: Some(Setting::factor(usual)) }
}

const fn indicator(name: &'static str, kind: Kind, parameters: &'static [Parameter], reads: Reads) -> Reading {
    Reading { name, parameters, reads, gives: Gives::Lines(kind) }
}

const BARS: Reads = Reads::Bars;
const CLOSE: Reads = Reads::One(Field::Close);

#[rustfmt::skip]
pub static CATALOGUE: &[Reading] = &[
    Reading { name: "bar", parameters: &[], reads: BARS, gives: Gives::Bar },
    Reading { name: "history", parameters: &[ANY_PERIOD], reads: CLOSE, gives: Gives::History },

    indicator("sma", Kind::Sma, &[ANY_PERIOD], CLOSE),
    indicator("ema", Kind::Ema, &[ANY_PERIOD], CLOSE),
    indicator("wma", Kind::Wma, &[ANY_PERIOD], CLOSE),
    indicator("dema", Kind::Dema, &[period(30)], CLOSE),
    indicator("tema", Kind::Tema, &[period(30)], CLOSE),
    indicator("kama", Kind::Kama, &[period(30)], CLOSE),
    indicator("hma", Kind::Hma, &[period(20)], CLOSE),
    indicator("linear_regression", Kind::LinearRegression, &[period(14)], CLOSE),

    indicator("rsi", Kind::Rsi, &[ANY_PERIOD], CLOSE),
    indicator("roc", Kind::Roc, &[ANY_PERIOD], CLOSE),
    indicator("cci", Kind::Cci, &[ANY_PERIOD], Reads::One(Field::Hlc3)),
    indicator("macd", Kind::Macd, &[bars("fast", 12), bars("slow", 26), bars("signal", 9)], CLOSE),
    indicator("stochastic", Kind::Stochastic, &[period(14), bars("smooth", 3), bars("signal", 3)], BARS),
    indicator("stochastic_rsi", Kind::StochasticRsi,
        &[period(14), bars("window", 14), bars("smooth", 3), bars("signal", 3)], CLOSE),
    indicator("williams_r", Kind::WilliamsR, &[period(14)], BARS),

    indicator("adx", Kind::Adx, &[ANY_PERIOD], BARS),
    indicator("plus_di", Kind::PlusDi, &[period(14)], BARS),
    indicator("minus_di", Kind::MinusDi, &[period(14)], BARS),
    indicator("aroon", Kind::Aroon, &[period(14)], BARS),
    indicator("sar", Kind::Sar, &[step("step", 0.02), step("maximum", 0.2)], BARS),
    indicator("supertrend", Kind::Supertrend, &[period(10), width(3.0)], BARS),
    indicator("ichimoku", Kind::Ichimoku,
        &[bars("conversion", 9), bars("base", 26), bars("span", 52), bars("displacement", 26)], BARS),
    indicator("heikin_ashi", Kind::HeikinAshi, &[], BARS),

    indicator("highest", Kind::Highest, &[ANY_PERIOD], Reads::One(Field::High)),
    indicator("lowest", Kind::Lowest, &[ANY_PERIOD], Reads::One(Field::Low)),
    indicator("atr", Kind::Atr, &[ANY_PERIOD], BARS),
    indicator("bollinger", Kind::Bollinger, &[period(20), width(2.0)], CLOSE),
    indicator("keltner", Kind::Keltner, &[period(20), width(2.0), bars("atr_period", 10)], BARS),
    indicator("donchian", Kind::Donchian, &[period(20)], BARS),

    indicator("vwap", Kind::Vwap, &[ANY_PERIOD], Reads::One(Field::Hlc3)),
    indicator("session_vwap", Kind::SessionVwap, &[], BARS),
    indicator("obv", Kind::Obv, &[], BARS),
    indicator("mfi", Kind::Mfi, &[period(14)], BARS),

    indicator("stddev", Kind::Stddev, &[ANY_PERIOD], CLOSE),
    indicator("percent_rank", Kind::PercentRank, &[period(100)], CLOSE),
    indicator("correlation", Kind::Correlation, &[ANY_PERIOD], Reads::Two),
    indicator("beta", Kind::Beta, &[ANY_PERIOD], Reads::Two),
];
