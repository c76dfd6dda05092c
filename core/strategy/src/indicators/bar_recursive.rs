//! Recursive indicators that take whole bars.

use picket_trading::Bar;

use super::field::{PriceScale, float};
use super::recursive::{Recursion, exponential, wilder};
use super::{Field, Indicator, Kind, Values, lines, ratio};

/// In steps.
fn true_range(before: &Bar, bar: &Bar) -> f64 {
    let scale = PriceScale::over(Field::Close, [before, bar]);
    scale.steps(scale.price(bar.high.max(before.close)) - scale.price(bar.low.min(before.close)))
}

/// How far the high rose and the low fell, in steps. Only the larger counts.
fn directional_moves(before: &Bar, bar: &Bar) -> [f64; 2] {
    let scale = PriceScale::over(Field::Close, [before, bar]);
    let (up, down) = (scale.price(bar.high) - scale.price(before.high), scale.price(before.low) - scale.price(bar.low));
    [(up, down), (down, up)].map(|(own, other)| if own > other.max(0) { scale.steps(own) } else { 0.0 })
}

fn as_price(steps: f64) -> f64 {
    PriceScale::over(Field::Close, []).measure(steps)
}

impl Recursion {
    pub(super) fn values_of_bars(&self, indicator: Indicator) -> Values {
        let [first, second, third, fourth, _] = self.carried;
        match indicator.kind {
            Kind::Atr => lines([as_price(first)]),
            Kind::PlusDi => lines([100.0 * ratio(second, fourth)]),
            Kind::MinusDi => lines([100.0 * ratio(third, fourth)]),
            Kind::Keltner => {
                let band = indicator.width() * as_price(second);
                lines([first + band, first, first - band])
            }
            // The lines come first in what the others carry.
            _ => [first, second, third, fourth],
        }
    }

    /// The first bar comes as the one before itself.
    pub(super) fn take_bar(&mut self, indicator: Indicator, before: &Bar, bar: &Bar) {
        let (period, moves) = (u32::from(indicator.periods[0]), self.seen);
        self.seen += 1;
        match indicator.kind {
            Kind::Keltner => self.take_keltner(indicator, before, bar),
            Kind::HeikinAshi => self.take_candle(bar),
            Kind::SessionVwap => self.take_trade(bar),
            _ if moves == 0 => {}
            Kind::Atr => wilder(&mut self.carried[0], true_range(before, bar), moves, period),
            Kind::Adx | Kind::PlusDi | Kind::MinusDi => self.take_direction(before, bar, moves, period),
            Kind::Sar => self.take_parabola(indicator.acceleration(), before, bar),
            Kind::Supertrend => self.take_supertrend(indicator.width(), before, bar, moves, period),
            _ => unreachable!("{indicator:?} is not recursive"),
        }
    }

    fn take_direction(&mut self, before: &Bar, bar: &Bar, moves: u32, period: u32) {
        let [index, rising, falling, range, _] = &mut self.carried;
        let [up, down] = directional_moves(before, bar);
        for (sum, sample) in [(&mut *rising, up), (&mut *falling, down), (range, true_range(before, bar))] {
            if moves >= period {
                *sum -= *sum / f64::from(period);
            }
            *sum += sample;
        }
        // Both directional indicators divide by the true range, so it cancels out.
        let total = *rising + *falling;
        if moves >= period && (total > 0.0 || moves < 2 * period) {
            wilder(index, 100.0 * ratio((*rising - *falling).abs(), total), moves - period + 1, period);
        }
    }

    fn take_keltner(&mut self, indicator: Indicator, before: &Bar, bar: &Bar) {
        let ([middle, range, ..], [period, range_period, _]) = (&mut self.carried, indicator.periods.map(u32::from));
        // The shorter average starts late, so that both are seeded on the same bar.
        let nth = |period: u32| (self.seen + period).checked_sub(indicator.warm_up() as u32 + 1).filter(|nth| *nth > 0);
        if let Some(nth) = nth(period) {
            exponential(middle, Field::Hlc3.of(bar), nth, period);
        }
        if let Some(nth) = nth(range_period) {
            wilder(range, true_range(before, bar), nth, range_period);
        }
    }

    fn take_candle(&mut self, bar: &Bar) {
        let [open, high, low, close, _] = &mut self.carried;
        if self.seen == 1 {
            (*open, *close) = (bar.open.to_f64(), bar.close.to_f64());
        }
        (*open, *close) = ((*open + *close) / 2.0, Field::Ohlc4.of(bar));
        (*high, *low) = (bar.high.to_f64().max(*open), bar.low.to_f64().min(*open));
    }

    fn take_trade(&mut self, bar: &Bar) {
        let [mean, volume, ..] = &mut self.carried;
        let (price, traded) = (Field::Hlc3.of(bar), float(bar.volume.units()));
        *volume += traded;
        // Until something is traded, it is the plain mean.
        let share = if *volume > 0.0 { traded / *volume } else { 1.0 / f64::from(self.seen) };
        *mean = if share == 1.0 { price } else { *mean + share * (price - *mean) };
    }

    /// A short trend is a long one of the negated prices, so `stop` and `best` are kept times `side`.
    fn take_parabola(&mut self, [step, most]: [f64; 2], before: &Bar, bar: &Bar) {
        let [line, side, stop, best, speed] = &mut self.carried;
        let worst_of = |bar: &Bar, side: f64| if side > 0.0 { bar.low.to_f64() } else { -bar.high.to_f64() };
        let best_of = |bar: &Bar, side: f64| -worst_of(bar, -side);
        if self.seen == 2 {
            *side = if directional_moves(before, bar)[1] > 0.0 { -1.0 } else { 1.0 };
            (*stop, *best, *speed) = (worst_of(before, *side), best_of(bar, *side), step);
        }
        // As in TA-Lib, the first bar gives the first stop and bounds no later one.
        let before = if self.seen == 2 { bar } else { before };
        let bound = |side: f64| worst_of(before, side).min(worst_of(bar, side));
        if worst_of(bar, *side) <= *stop {
            *side = -*side;
            (*stop, *best, *speed) = ((-*best).min(bound(*side)), best_of(bar, *side), step);
        } else if best_of(bar, *side) > *best {
            (*best, *speed) = (best_of(bar, *side), most.min(*speed + step));
        }
        *line = *side * *stop;
        *stop = (*stop + *speed * (*best - *stop)).min(bound(*side));
    }

    fn take_supertrend(&mut self, width: f64, before: &Bar, bar: &Bar, moves: u32, period: u32) {
        let [line, direction, range, upper, lower] = &mut self.carried;
        wilder(range, true_range(before, bar), moves, period);
        let (middle, band) = (Field::Hl2.of(bar), width * as_price(*range));
        let (last_close, close, is_seed) = (before.close.to_f64(), bar.close.to_f64(), moves <= period);
        // A band only tightens, until a close has gone through it.
        *upper = if is_seed || last_close > *upper { middle + band } else { upper.min(middle + band) };
        *lower = if is_seed || last_close < *lower { middle - band } else { lower.max(middle - band) };
        let is_up = is_seed || if *direction > 0.0 { close >= *lower } else { close > *upper };
        (*line, *direction) = if is_up { (*lower, 1.0) } else { (*upper, -1.0) };
    }
}
