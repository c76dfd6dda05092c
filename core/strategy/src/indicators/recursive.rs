//! Indicators whose value follows from the one before.

use picket_trading::{Bar, BarNumber, StreamBar};

use super::field::PriceScale;
use super::window::ratio;
use super::{Field, Indicator, Kind, Values};

/// An indicator part of the way from its anchor.
#[derive(Debug, Clone, Copy)]
pub struct Recursion {
    pub anchor: BarNumber,
    seen: u32,
    averages: [f64; 3],
}

/// Takes in the `nth` sample: a plain mean of the first `period`, and `weight` for each later one.
fn smooth(average: &mut f64, sample: f64, nth: u32, period: u32, weight: f64) {
    let gap = sample - *average;
    *average += if nth <= period { gap / f64::from(nth) } else { gap * weight };
}

fn exponential(average: &mut f64, sample: f64, nth: u32, period: u32) {
    smooth(average, sample, nth, period, 2.0 / f64::from(period + 1));
}

fn wilder(average: &mut f64, sample: f64, nth: u32, period: u32) {
    smooth(average, sample, nth, period, 1.0 / f64::from(period));
}

fn true_range(before: &Bar, bar: &Bar) -> f64 {
    let scale = PriceScale::over(Field::Close, [before, bar]);
    scale.steps(scale.price(bar.high.max(before.close)) - scale.price(bar.low.min(before.close)))
}

impl Recursion {
    pub fn at(anchor: BarNumber) -> Self {
        Self { anchor, seen: 0, averages: [0.0; 3] }
    }

    pub fn next(&self) -> BarNumber {
        self.anchor + u64::from(self.seen)
    }

    /// The value at the last of `bars`. They start with the last bar seen, or else at the anchor.
    pub fn advance(&mut self, indicator: Indicator, bars: &[StreamBar]) -> Values {
        if self.seen == 0 {
            self.take(indicator, &bars[0].bar, &bars[0].bar);
        }
        for pair in bars.windows(2) {
            self.take(indicator, &pair[0].bar, &pair[1].bar);
        }
        let [first, second, third] = self.averages;
        match indicator.kind {
            Kind::Rsi => [100.0 * ratio(first, first + second), 0.0, 0.0],
            Kind::Atr => [PriceScale::over(Field::Close, []).measure(first), 0.0, 0.0],
            Kind::Macd => [second - first, third, second - first - third],
            _ => [first, 0.0, 0.0],
        }
    }

    fn take(&mut self, indicator: Indicator, before: &Bar, bar: &Bar) {
        let Indicator { kind, field, .. } = indicator;
        let [period, fast, signal] = indicator.periods.map(u32::from);
        let [first, second, third] = &mut self.averages;
        let moves = self.seen;
        self.seen += 1;
        match kind {
            Kind::Ema => exponential(first, field.of(bar), self.seen, period),
            Kind::Macd => {
                let price = field.of(bar);
                exponential(first, price, self.seen, period);
                // The fast average starts late, so that both are seeded on the same bar.
                if self.seen > period - fast {
                    exponential(second, price, self.seen - (period - fast), fast);
                }
                if self.seen >= period {
                    exponential(third, *second - *first, self.seen - period + 1, signal);
                }
            }
            _ if moves == 0 => {}
            Kind::Rsi => {
                let scale = PriceScale::over(field, [before, bar]);
                let change = scale.steps(scale.count(bar) - scale.count(before));
                wilder(first, change.max(0.0), moves, period);
                wilder(second, (-change).max(0.0), moves, period);
            }
            Kind::Atr => wilder(first, true_range(before, bar), moves, period),
            Kind::Adx => self.take_direction(before, bar, moves, period),
            _ => unreachable!("{indicator:?} is not recursive"),
        }
    }

    fn take_direction(&mut self, before: &Bar, bar: &Bar, moves: u32, period: u32) {
        let [index, rising, falling] = &mut self.averages;
        let scale = PriceScale::over(Field::Close, [before, bar]);
        let (up, down) =
            (scale.price(bar.high) - scale.price(before.high), scale.price(before.low) - scale.price(bar.low));
        for (sum, own, other) in [(&mut *rising, up, down), (&mut *falling, down, up)] {
            if moves >= period {
                *sum -= *sum / f64::from(period);
            }
            if own > other.max(0) {
                *sum += scale.steps(own);
            }
        }
        // Both directional indicators divide by the true range, so it cancels out.
        let total = *rising + *falling;
        if moves >= period && (total > 0.0 || moves < 2 * period) {
            wilder(index, 100.0 * ratio((*rising - *falling).abs(), total), moves - period + 1, period);
        }
    }
}
