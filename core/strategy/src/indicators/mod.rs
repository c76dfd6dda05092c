//! Indicators, as pure functions of a stream up to one bar. They follow TA-Lib's definitions.

mod bar_recursive;
mod bar_window;
mod field;
mod numbers;
mod reach;
mod recursive;
mod series;
#[cfg(test)]
mod tests;
mod window;

use picket_trading::Time;

pub use self::field::Field;
pub use self::recursive::Recursion;

/// The parts of one in which the steps of a Parabolic SAR are kept.
const BILLION: f64 = 1e9;
const DAY_MICROS: u64 = 86_400_000_000;

/// An indicator's lines. Most have only the first.
pub type Values = [f64; 4];

/// A period or a factor. The indicator's kind says which.
#[derive(Clone, Copy)]
pub struct Setting(u64);

impl Setting {
    /// For those that a kind does not have.
    pub const UNUSED: Self = Self::period(1);

    pub const fn period(bars: u16) -> Self {
        Self(bars as u64)
    }

    pub const fn factor(factor: f64) -> Self {
        Self(factor.to_bits())
    }
}

/// In the order in which a script gives them.
pub type Settings = [Setting; 4];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    // Of a window of one series.
    Sma,
    Wma,
    Hma,
    Stddev,
    Bollinger,
    Highest,
    Lowest,
    Roc,
    Cci,
    LinearRegression,
    PercentRank,
    // Of a window of two.
    Vwap,
    Correlation,
    Beta,
    // Of a window of whole bars.
    Obv,
    Stochastic,
    WilliamsR,
    Mfi,
    Aroon,
    Donchian,
    Ichimoku,
    // Of a window of another indicator.
    StochasticRsi,
    // Recursive, of one series.
    Ema,
    Dema,
    Tema,
    Kama,
    Rsi,
    Macd,
    // Recursive, of whole bars.
    Atr,
    Adx,
    PlusDi,
    MinusDi,
    Keltner,
    Sar,
    Supertrend,
    HeikinAshi,
    SessionVwap,
}

impl Kind {
    /// How many of its [`Values`] it has.
    #[inline]
    pub fn lines(self) -> usize {
        use Kind::*;
        match self {
            LinearRegression | Stochastic | StochasticRsi | Aroon | Supertrend => 2,
            Macd | Bollinger | Keltner | Donchian => 3,
            Ichimoku | HeikinAshi => 4,
            _ => 1,
        }
    }
}

/// Every reading compares one of these, so it is kept to 16 bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Indicator {
    pub kind: Kind,
    field: Field,
    /// Each at least 1.
    periods: [u16; 3],
    /// By its kind: a band's width, a fourth period, a SAR's two steps, or when a session began.
    extra: u64,
}

impl Indicator {
    /// Of the close.
    #[inline(always)]
    pub fn new(kind: Kind, settings: Settings) -> Self {
        let (first, second, third) = (settings[0].0 as u16, settings[1].0 as u16, settings[2].0 as u16);
        let billionths = |place: usize| (f64::from_bits(settings[place].0) * BILLION).round() as u64;
        let (periods, extra) = match kind {
            Kind::Bollinger | Kind::Keltner | Kind::Supertrend => ([first, third, 1], settings[1].0),
            Kind::Macd => ([first.max(second), first.min(second), third], 0),
            Kind::Ichimoku | Kind::StochasticRsi => ([first, second, third], settings[3].0),
            Kind::Sar => ([1; 3], billionths(0).min(billionths(1)) << 32 | billionths(1)),
            _ => ([first, second, third], 0),
        };
        Self { kind, field: Field::Close, periods, extra }
    }

    pub fn of(self, field: Field) -> Self {
        Self { field, ..self }
    }

    /// For the session that began at this time.
    pub fn since(self, start: Time) -> Self {
        Self { extra: start.micros().cast_unsigned(), ..self }
    }

    pub fn session_start(self) -> Option<Time> {
        (self.kind == Kind::SessionVwap).then(|| Time::from_micros(self.extra.cast_signed()))
    }

    /// The same for all the sessions of one zone, so that each takes over the recursion of the last.
    pub fn on_any_day(self) -> Self {
        if self.kind == Kind::SessionVwap { Self { extra: self.extra % DAY_MICROS, ..self } } else { self }
    }

    /// The indicator whose values this one is made of, and how many of them it takes.
    pub fn inner(self) -> Option<(Self, u64)> {
        (self.kind == Kind::StochasticRsi).then(|| {
            let rsi = Self { kind: Kind::Rsi, periods: [self.periods[0], 1, 1], extra: 0, ..self };
            (rsi, u64::from(self.periods[1]) + u64::from(self.periods[2]) + self.extra - 2)
        })
    }

    fn width(self) -> f64 {
        f64::from_bits(self.extra)
    }

    /// A SAR's step, and the most that its steps add up to.
    fn acceleration(self) -> [f64; 2] {
        [self.extra >> 32, self.extra & u64::from(u32::MAX)].map(|billionths| billionths as f64 / BILLION)
    }

    #[inline]
    pub fn fingerprint(self) -> u64 {
        let periods = self.periods.iter().fold(0, |packed, period| packed << 13 | u64::from(*period));
        (periods << 9 | (self.kind as u64) << 3 | self.field as u64) ^ self.extra.rotate_right(16)
    }
}

fn lines<const N: usize>(values: [f64; N]) -> Values {
    std::array::from_fn(|line| if line < N { values[line] } else { 0.0 })
}

/// Zero where there is nothing to divide by.
fn ratio(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}
