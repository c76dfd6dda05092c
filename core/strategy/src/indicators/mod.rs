//! Indicators, as pure functions of a stream up to one bar. They follow TA-Lib's definitions.

mod field;
mod recursive;
#[cfg(test)]
mod tests;
mod window;

use picket_trading::BarNumber;

pub use self::field::Field;
pub use self::recursive::Recursion;

/// A recursion starts between this many periods back and twice as many.
const PERIODS_TO_CONVERGE: u64 = 25;

/// An indicator's lines. Most have only the first.
pub type Values = [f64; 3];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Sma,
    Wma,
    Stddev,
    Bollinger,
    Highest,
    Lowest,
    Roc,
    Cci,
    Vwap,
    Obv,
    Stochastic,
    Ema,
    Rsi,
    Atr,
    Adx,
    Macd,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Indicator {
    pub kind: Kind,
    field: Field,
    /// Each at least 1.
    periods: [u16; 3],
    /// The bits of a float: how many deviations lie between a Bollinger band and the mean.
    width: u64,
}

impl Indicator {
    pub fn new(kind: Kind, period: u16, field: Field) -> Self {
        Self { kind, field, periods: [period, 1, 1], width: 0 }
    }

    pub fn bollinger(period: u16, width: f64, field: Field) -> Self {
        Self { width: width.to_bits(), ..Self::new(Kind::Bollinger, period, field) }
    }

    pub fn macd(fast: u16, slow: u16, signal: u16, field: Field) -> Self {
        Self { kind: Kind::Macd, field, periods: [fast.max(slow), fast.min(slow), signal], width: 0 }
    }

    pub fn stochastic(period: u16, smooth: u16, signal: u16) -> Self {
        Self { kind: Kind::Stochastic, field: Field::Close, periods: [period, smooth, signal], width: 0 }
    }

    /// How many bars come before the first that has a value.
    pub fn warm_up(self) -> u64 {
        let [period, second, third] = self.periods.map(u64::from);
        match self.kind {
            Kind::Roc | Kind::Rsi | Kind::Atr => period,
            Kind::Adx => 2 * period - 1,
            Kind::Macd => period + third - 2,
            Kind::Stochastic => period + second + third - 3,
            _ => period - 1,
        }
    }

    fn is_recursive(self) -> bool {
        matches!(self.kind, Kind::Ema | Kind::Rsi | Kind::Atr | Kind::Adx | Kind::Macd)
    }

    /// Where a recursive indicator starts from, for its value at `bar`. This depends on nothing
    /// else, so the value needs no checkpoint and is the same for every reader.
    pub fn anchor(self, bar: BarNumber) -> Option<BarNumber> {
        let span = PERIODS_TO_CONVERGE * u64::from(self.periods[0].max(self.periods[2]));
        self.is_recursive().then(|| BarNumber((bar.0 / span).saturating_sub(1) * span))
    }

    /// What a reading takes from a script's budget, in bars.
    pub fn cost(self) -> u32 {
        let [period, second, third] = self.periods.map(u32::from);
        match self.kind {
            Kind::Stochastic => (period + third) * (second + third),
            _ if self.is_recursive() => 10 * period.max(third),
            _ => period.max(10),
        }
    }

    pub fn fingerprint(self) -> u64 {
        let periods = self.periods.iter().fold(0, |packed, period| packed << 13 | u64::from(*period));
        (periods << 8 | (self.kind as u64) << 3 | self.field as u64) ^ self.width.rotate_right(20)
    }
}
