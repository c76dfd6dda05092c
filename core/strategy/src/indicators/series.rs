//! What a formula reads: a field of bars, or plain numbers. Both come as whole counts, so that sums
//! are exact, nothing drifts and flat means flat.

use std::ops::Range;

use picket_trading::StreamBar;

use super::Field;
use super::field::{PriceScale, float};

/// The largest number's count has this many bits, which leaves room for sums with weights.
const COUNT_BITS: i32 = 90;

/// Values, oldest first. Their differences are floats in steps, whose size is the series' own.
pub trait Series: Copy {
    fn len(self) -> usize;
    /// On the same scale.
    fn part(self, range: Range<usize>) -> Self;
    fn value(self, at: usize) -> f64;
    /// In steps, and exactly zero only if the two are equal.
    fn change(self, from: usize, to: usize) -> f64;
    fn highest(self) -> f64;
    fn lowest(self) -> f64;

    fn count(self, at: usize) -> i128;
    /// A difference of counts.
    fn steps(self, count: i128) -> f64;
    /// Turns steps into the values' own measure.
    fn measure(self, steps: f64) -> f64;
    /// The mean of `values` values whose counts add up to `total`.
    fn mean(self, total: i128, values: usize) -> f64;

    fn counts(self) -> impl Iterator<Item = i128> {
        (0..self.len()).map(move |at| self.count(at))
    }

    fn total(self) -> i128 {
        self.counts().sum()
    }

    /// Each value's distance from the mean, in steps, times the number of values.
    fn distances(self) -> impl Iterator<Item = f64> {
        let total = self.total();
        self.counts().map(move |count| self.steps(count * self.len() as i128 - total))
    }
}

#[derive(Clone, Copy)]
pub struct BarSeries<'a> {
    pub bars: &'a [StreamBar],
    pub scale: PriceScale,
}

impl<'a> BarSeries<'a> {
    pub fn new(field: Field, bars: &'a [StreamBar]) -> Self {
        Self { bars, scale: PriceScale::over(field, bars.iter().map(|stored| &stored.bar)) }
    }
}

impl Series for BarSeries<'_> {
    fn len(self) -> usize {
        self.bars.len()
    }

    fn part(self, range: Range<usize>) -> Self {
        Self { bars: &self.bars[range], ..self }
    }

    fn value(self, at: usize) -> f64 {
        self.scale.field.of(&self.bars[at].bar)
    }

    fn change(self, from: usize, to: usize) -> f64 {
        let (from, to) = (&self.bars[from].bar, &self.bars[to].bar);
        let scale = PriceScale::over(self.scale.field, [from, to]);
        scale.steps(scale.count(to) - scale.count(from))
    }

    fn highest(self) -> f64 {
        self.mean(self.counts().fold(i128::MIN, i128::max), 1)
    }

    fn lowest(self) -> f64 {
        self.mean(self.counts().fold(i128::MAX, i128::min), 1)
    }

    #[inline]
    fn count(self, at: usize) -> i128 {
        self.scale.count(&self.bars[at].bar)
    }

    #[inline]
    fn steps(self, count: i128) -> f64 {
        self.scale.steps(count)
    }

    fn measure(self, steps: f64) -> f64 {
        self.scale.measure(steps)
    }

    fn mean(self, total: i128, values: usize) -> f64 {
        self.scale.mean(total, values)
    }
}

/// Finite floats, counted in a power of two. That is exact down to a hundred-billionth of the largest.
#[derive(Clone, Copy)]
pub struct Numbers<'a> {
    numbers: &'a [f64],
    /// A count is a number times two to this power.
    shift: i32,
}

impl<'a> Numbers<'a> {
    pub fn new(numbers: &'a [f64]) -> Self {
        let largest = numbers.iter().fold(0.0, |largest, number| number.abs().max(largest));
        Self { numbers, shift: COUNT_BITS - libm::frexp(largest).1 }
    }
}

impl Series for Numbers<'_> {
    fn len(self) -> usize {
        self.numbers.len()
    }

    fn part(self, range: Range<usize>) -> Self {
        Self { numbers: &self.numbers[range], ..self }
    }

    fn value(self, at: usize) -> f64 {
        self.numbers[at]
    }

    fn change(self, from: usize, to: usize) -> f64 {
        libm::scalbn(self.numbers[to] - self.numbers[from], self.shift)
    }

    fn highest(self) -> f64 {
        self.numbers.iter().copied().fold(f64::MIN, f64::max)
    }

    fn lowest(self) -> f64 {
        self.numbers.iter().copied().fold(f64::MAX, f64::min)
    }

    fn count(self, at: usize) -> i128 {
        libm::scalbn(self.numbers[at], self.shift) as i128
    }

    fn steps(self, count: i128) -> f64 {
        float(count)
    }

    fn measure(self, steps: f64) -> f64 {
        libm::scalbn(steps, -self.shift)
    }

    fn mean(self, total: i128, values: usize) -> f64 {
        let values = values as i128;
        self.measure(float(total / values) + float(total % values) / float(values))
    }
}
