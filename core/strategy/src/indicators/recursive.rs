//! Indicators whose value follows from the one before, and those of them that take any series.

use picket_trading::{BarNumber, StreamBar};

use super::series::{BarSeries, Series};
use super::{Indicator, Kind, Values, lines, ratio};

/// The weights of exponential averages of 2 and 30 bars, between which KAMA moves.
const KAMA_FAST: f64 = 2.0 / 3.0;
const KAMA_SLOW: f64 = 2.0 / 31.0;

/// An indicator part of the way from its anchor.
#[derive(Debug, Clone, Copy)]
pub struct Recursion {
    pub anchor: BarNumber,
    /// This counts the value that is being taken in.
    pub(super) seen: u32,
    /// What each kind carries from one value to the next.
    pub(super) carried: [f64; 5],
}

/// Takes in the `nth` sample: a plain mean of the first `period`, and `weight` for each later one.
fn smooth(average: &mut f64, sample: f64, nth: u32, period: u32, weight: f64) {
    let gap = sample - *average;
    *average += if nth <= period { gap / f64::from(nth) } else { gap * weight };
}

pub fn exponential(average: &mut f64, sample: f64, nth: u32, period: u32) {
    smooth(average, sample, nth, period, 2.0 / f64::from(period + 1));
}

pub fn wilder(average: &mut f64, sample: f64, nth: u32, period: u32) {
    smooth(average, sample, nth, period, 1.0 / f64::from(period));
}

/// `path` is the sum of the moves that made up `change`, without their signs.
pub fn kama_weight(change: f64, path: f64) -> f64 {
    let efficiency = if path <= change.abs() { 1.0 } else { change.abs() / path };
    let root = KAMA_SLOW + efficiency * (KAMA_FAST - KAMA_SLOW);
    root * root
}

impl Recursion {
    pub fn at(anchor: BarNumber) -> Self {
        Self { anchor, seen: 0, carried: [0.0; 5] }
    }

    pub fn next(&self) -> BarNumber {
        self.anchor + u64::from(self.seen)
    }

    /// The first bar that its next step looks at.
    pub fn first_needed(&self, indicator: Indicator) -> BarNumber {
        let looks_back = if indicator.kind == Kind::Kama { u32::from(indicator.periods[0]) + 1 } else { 1 };
        self.anchor + u64::from(self.seen.saturating_sub(looks_back))
    }

    /// The value at the last of `bars`, which start at `first_needed`.
    pub fn advance(&mut self, indicator: Indicator, bars: &[StreamBar]) -> Values {
        let series = BarSeries::new(indicator.field, bars);
        for at in (self.next() - self.first_needed(indicator)) as usize..bars.len() {
            match indicator.kind {
                Kind::Ema | Kind::Dema | Kind::Tema | Kind::Kama | Kind::Rsi | Kind::Macd => {
                    self.take(indicator, series, at);
                }
                _ => self.take_bar(indicator, &bars[at.saturating_sub(1)].bar, &bars[at].bar),
            }
        }
        self.values(indicator)
    }

    pub(super) fn values(&self, indicator: Indicator) -> Values {
        let [first, second, third, ..] = self.carried;
        match indicator.kind {
            Kind::Ema | Kind::Kama => lines([first]),
            Kind::Dema => lines([first + (first - second)]),
            Kind::Tema => lines([3.0 * (first - second) + third]),
            Kind::Rsi => lines([100.0 * ratio(first, first + second)]),
            Kind::Macd => lines([second - first, third, second - first - third]),
            _ => self.values_of_bars(indicator),
        }
    }

    pub(super) fn take(&mut self, indicator: Indicator, series: impl Series, at: usize) {
        let [period, fast, signal] = indicator.periods.map(u32::from);
        let moves = self.seen;
        self.seen += 1;
        let [first, second, third, ..] = &mut self.carried;
        match indicator.kind {
            Kind::Ema => self.take_averages(series.value(at), period, 1),
            Kind::Dema => self.take_averages(series.value(at), period, 2),
            Kind::Tema => self.take_averages(series.value(at), period, 3),
            Kind::Kama => self.take_adaptively(series, at, period),
            Kind::Macd => {
                let price = series.value(at);
                exponential(first, price, self.seen, period);
                // The fast average starts late, so that both are seeded on the same bar.
                if self.seen > period - fast {
                    exponential(second, price, self.seen - (period - fast), fast);
                }
                if self.seen >= period {
                    exponential(third, *second - *first, self.seen - period + 1, signal);
                }
            }
            Kind::Rsi if moves == 0 => {}
            Kind::Rsi => {
                let change = series.change(at - 1, at);
                wilder(first, change.max(0.0), moves, period);
                wilder(second, (-change).max(0.0), moves, period);
            }
            _ => unreachable!("{indicator:?} is not a recursion over one series"),
        }
    }

    /// Each average is of the one before it, from when that is seeded.
    fn take_averages(&mut self, mut sample: f64, period: u32, averages: usize) {
        let mut nth = self.seen;
        for average in &mut self.carried[..averages] {
            exponential(average, sample, nth, period);
            if nth < period {
                break;
            }
            (sample, nth) = (*average, nth - period + 1);
        }
    }

    fn take_adaptively(&mut self, series: impl Series, at: usize, period: u32) {
        let ([average, path, still, ..], moves) = (&mut self.carried, self.seen - 1);
        let distance = |at: usize| series.change(at - 1, at).abs();
        if moves > 0 {
            let moved = distance(at);
            *path += moved - if moves > period { distance(at - period as usize) } else { 0.0 };
            // What rounding leaves of the running sum must not pass for movement.
            *still = if moved == 0.0 { *still + 1.0 } else { 0.0 };
            if *still >= f64::from(period) {
                *path = 0.0;
            }
        }
        if moves < period {
            *average = series.value(at);
        } else {
            *average += kama_weight(series.change(at - period as usize, at), *path) * (series.value(at) - *average);
        }
    }
}
