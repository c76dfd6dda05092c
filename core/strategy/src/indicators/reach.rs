//! How far back an indicator reads, and what that costs.

use picket_trading::BarNumber;

use super::{Indicator, Kind};
use crate::budget::PERIOD;

/// A recursion over bars starts between this many times its memory back and twice as many.
const MEMORIES_TO_CONVERGE: u64 = 25;
/// In so many time constants, a seed's weight falls below 1e-9.
const TIME_CONSTANTS_TO_FORGET: u64 = 21;
/// KAMA's weight can be as small as (2 / 31)², whatever its period.
const KAMA_MEMORY: u64 = 240;
/// Trailing lines forget their start at a reversal that they share, so they need room for many trends.
const TREND_MEMORY: u64 = 50;

impl Indicator {
    /// How many bars come before the first that has a value.
    #[inline(always)]
    pub fn warm_up(self) -> u64 {
        use Kind::*;
        let [period, second, third] = self.periods.map(u64::from);
        match self.kind {
            Roc | PercentRank | Beta | Mfi | Aroon | Kama | Rsi | Atr | PlusDi | MinusDi | Sar | Supertrend => period,
            Hma => period + period.isqrt() - 2,
            Dema => 2 * (period - 1),
            Tema => 3 * (period - 1),
            Adx => 2 * period - 1,
            Macd => period + third - 2,
            Keltner => second.max(period - 1),
            Stochastic => period + second + third - 3,
            StochasticRsi => period + second + third + self.extra - 3,
            Ichimoku => period.max(second).max(third) - 1 + self.extra,
            _ => period - 1,
        }
    }

    /// The bars in which a recursive indicator surely forgets most of its past.
    #[inline(always)]
    fn memory(self) -> Option<u64> {
        use Kind::*;
        let [period, second, third] = self.periods.map(u64::from);
        let of_trend = |bars: f64| (bars as u64).clamp(TREND_MEMORY, PERIOD.into());
        Some(match self.kind {
            Ema | Dema | Tema | Rsi | Macd | Atr | Adx | PlusDi | MinusDi | Keltner => period.max(second).max(third),
            Kama => period.max(KAMA_MEMORY),
            Sar => of_trend(1.0 / self.acceleration()[0]),
            // The time that prices take to wander a distance grows with its square.
            Supertrend => period.max(of_trend(4.0 * self.width() * self.width())),
            // Each bar halves the weight of the seed.
            HeikinAshi => 2,
            _ => return None,
        })
    }

    /// Where a recursive indicator starts from, for its value at `bar`. This depends on nothing
    /// else, so the value needs no checkpoint and is the same for every reader.
    pub fn anchor(self, bar: BarNumber) -> Option<BarNumber> {
        let span = MEMORIES_TO_CONVERGE * self.memory()?;
        Some(BarNumber((bar.0 / span).saturating_sub(1) * span))
    }

    /// The most numbers that `over_numbers` has a use for. It needs one more than the warm-up.
    pub fn reach(self) -> u64 {
        let [period, _, third] = self.periods.map(u64::from);
        // An exponential average's time constant is half of its period. Each further average that is
        // taken of it keeps the seed for about three more.
        let exponential = |period: u64, further: u64| (TIME_CONSTANTS_TO_FORGET + 3 * further) * period / 2;
        let to_forget = match self.kind {
            Kind::Ema => exponential(period, 0),
            Kind::Dema => exponential(period, 1),
            Kind::Tema => exponential(period, 2),
            Kind::Macd => exponential(period.max(third), 1),
            Kind::Rsi | Kind::StochasticRsi => TIME_CONSTANTS_TO_FORGET * period,
            Kind::Kama => TIME_CONSTANTS_TO_FORGET * KAMA_MEMORY,
            _ => 0,
        };
        self.warm_up() + 1 + to_forget
    }

    /// What a reading takes from a script's budget, in bars.
    #[inline(always)]
    pub fn cost(self) -> u32 {
        let [period, second, third] = self.periods.map(u32::from);
        let stochastic = |period: u32, smooth: u32, signal: u32| (period + signal) * (smooth + signal);
        match (self.kind, self.memory()) {
            (_, Some(memory)) => 10 * memory as u32,
            (Kind::Stochastic, _) => stochastic(period, second, third),
            (Kind::StochasticRsi, _) => 10 * period + stochastic(second, third, self.extra as u32),
            (Kind::Hma, _) => (period * period.isqrt()).max(10),
            (Kind::Ichimoku, _) => (self.warm_up() as u32 + 1).max(10),
            _ => period.max(10),
        }
    }
}
