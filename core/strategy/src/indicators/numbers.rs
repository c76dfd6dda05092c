//! Indicators of plain numbers, which are finite and come oldest first.

use picket_trading::BarNumber;

use super::recursive::kama_weight;
use super::series::Numbers;
use super::window::{beta, correlation, vwap};
use super::{Indicator, Kind, Recursion, Values, lines};

/// A seed with less weight than this no longer matters.
const FORGOTTEN: f64 = 1e-9;
/// How many numbers KAMA takes, at least, between two looks at whether it has enough.
const KAMA_STRIDE: usize = 32;

impl Indicator {
    /// The value at the last number, of an indicator that takes a field. There must be more numbers than
    /// its warm-up. A recursion is seeded from the first ones; those beyond its `reach` make no difference.
    pub fn over_numbers(self, numbers: &[f64]) -> Values {
        let numbers = self.reached(numbers);
        if let Some((inner, count)) = self.inner() {
            let values = inner.recur(numbers).skip(numbers.len() - count as usize);
            return self.over_inner(&values.map(|recursion| recursion.values(inner)[0]).collect::<Vec<_>>());
        }
        match self.anchor(BarNumber::FIRST).and_then(|_| self.recur(numbers).last()) {
            Some(recursion) => recursion.values(self),
            None => self.over_window(Numbers::new(numbers)),
        }
    }

    /// The same for an indicator of two series that end together. A VWAP's second is the volume.
    pub fn over_pair(self, first: &[f64], second: &[f64]) -> Values {
        let (first, second) = (Numbers::new(self.reached(first)), self.reached(second));
        lines([match self.kind {
            Kind::Vwap => vwap(first, second.iter().copied()),
            Kind::Correlation => correlation(first, Numbers::new(second)),
            Kind::Beta => beta(first, Numbers::new(second)),
            _ => unreachable!("{self:?} is not of two series"),
        }])
    }

    /// Whether numbers before these are of no use, though its `reach` is longer. KAMA's reach is for its
    /// slowest weight, and it mostly forgets far sooner.
    pub fn has_enough(self, newest_first: &[f64]) -> bool {
        let period = usize::from(self.periods[0]);
        if self.kind != Kind::Kama || !newest_first.len().is_multiple_of(period.max(KAMA_STRIDE)) {
            return false;
        }
        let distance = |at: usize| (newest_first[at] - newest_first[at + 1]).abs();
        let (mut path, mut seed_weight) = ((0..period - 1).map(distance).sum::<f64>(), 1.0);
        for at in 0..newest_first.len() - period {
            path += distance(at + period - 1);
            seed_weight *= 1.0 - kama_weight(newest_first[at] - newest_first[at + period], path);
            path -= distance(at);
        }
        seed_weight < FORGOTTEN
    }

    fn reached(self, numbers: &[f64]) -> &[f64] {
        debug_assert!(numbers.len() as u64 > self.warm_up());
        &numbers[numbers.len().saturating_sub(self.reach() as usize)..]
    }

    /// The recursion after each number.
    fn recur(self, numbers: &[f64]) -> impl Iterator<Item = Recursion> {
        let series = Numbers::new(numbers);
        (0..numbers.len()).scan(Recursion::at(BarNumber::FIRST), move |recursion, at| {
            recursion.take(self, series, at);
            Some(*recursion)
        })
    }
}
