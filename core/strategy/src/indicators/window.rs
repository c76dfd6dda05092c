//! Indicators of a fixed number of values of any series.

use super::field::float;
use super::series::{Numbers, Series};
use super::{Indicator, Kind, Values, lines, ratio};

/// Lambert's constant, which puts most readings between -100 and 100.
const CCI_SCALE: f64 = 0.015;
/// An RSI that moves by less than this stands still but for rounding.
const STILL_RSI: f64 = 1e-8;

impl Indicator {
    /// The value at the last of `series`, which holds that one and the warm-up before it.
    pub(super) fn over_window(self, series: impl Series) -> Values {
        let (count, last) = (series.len(), series.len() - 1);
        let value = match self.kind {
            Kind::Sma => average(series),
            Kind::Wma => weighted_average(series),
            Kind::Hma => hull_average(series, self.periods[0].into()),
            Kind::Stddev => deviation(series),
            Kind::Bollinger => {
                let (middle, band) = (average(series), self.width() * deviation(series));
                return lines([middle + band, middle, middle - band]);
            }
            Kind::Highest => series.highest(),
            Kind::Lowest => series.lowest(),
            Kind::Roc => 100.0 * growth(series, 0, last),
            Kind::Cci => {
                let spread = series.distances().map(f64::abs).sum::<f64>() / count as f64;
                ratio(series.steps(series.count(last) * count as i128 - series.total()), CCI_SCALE * spread)
            }
            Kind::LinearRegression => return regression(series),
            Kind::PercentRank => {
                100.0 * (0..last).filter(|at| series.change(*at, last) > 0.0).count() as f64 / last as f64
            }
            _ => unreachable!("{self:?} is not of a window of one series"),
        };
        lines([value])
    }

    /// The value at the last of those of its `inner` indicator.
    pub fn over_inner(self, rsi: &[f64]) -> Values {
        let place = |window: &[f64]| {
            let series = Numbers::new(window);
            let (low, range) = (series.lowest(), series.highest() - series.lowest());
            if range < STILL_RSI { 0.0 } else { 100.0 * ((window[window.len() - 1] - low) / range) }
        };
        slow_stochastic(rsi.windows(self.periods[1].into()).map(place), self.periods[2].into())
    }
}

fn average(series: impl Series) -> f64 {
    series.mean(series.total(), series.len())
}

fn weighted_total(series: impl Series) -> i128 {
    series.counts().zip(1..).map(|(count, weight): (i128, i128)| count * weight).sum()
}

fn weighted_average(series: impl Series) -> f64 {
    series.mean(weighted_total(series), series.len() * (series.len() + 1) / 2)
}

fn hull_average(series: impl Series, period: usize) -> f64 {
    let before = |end: usize, length: usize| weighted_average(series.part(end - length..end));
    let ends = period..=series.len();
    let leading: Vec<_> = ends.map(|end| 2.0 * before(end, (period / 2).max(1)) - before(end, period)).collect();
    if leading.iter().all(|value| value.is_finite()) { weighted_average(Numbers::new(&leading)) } else { f64::INFINITY }
}

fn deviation(series: impl Series) -> f64 {
    let count = series.len() as f64;
    let variance = series.distances().map(|distance| distance * distance).sum::<f64>() / count;
    series.measure(variance.sqrt() / count)
}

/// As a share of the earlier value.
fn growth(series: impl Series, from: usize, to: usize) -> f64 {
    ratio(float(series.count(to) - series.count(from)), float(series.count(from)))
}

/// The least-squares line at the last value, and its slope.
fn regression(series: impl Series) -> Values {
    let count = series.len() as i128;
    let tilt = series.steps(2 * weighted_total(series) - (count + 1) * series.total());
    let slope = series.measure(ratio(6.0 * tilt, float(count * (count * count - 1))));
    lines([average(series) + slope * float(count - 1) / 2.0, slope])
}

/// `(k, d)`, from the fast values that go into the last `d`.
pub fn slow_stochastic(fast: impl Iterator<Item = f64>, smooth: usize) -> Values {
    let mean =
        |values: &[f64]| values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64;
    let slow: Vec<_> = fast.collect::<Vec<_>>().windows(smooth).map(mean).collect();
    lines([slow[slow.len() - 1], mean(&slow)])
}

/// The plain mean if nothing was traded.
pub fn vwap(series: impl Series, volumes: impl Iterator<Item = f64>) -> f64 {
    let base = series.count(0);
    let (mut moved, mut volume) = (0.0, 0.0);
    for (count, traded) in series.counts().zip(volumes) {
        moved += series.steps(count - base) * traded;
        volume += traded;
    }
    if volume > 0.0 { series.mean(base, 1) + series.measure(moved / volume) } else { average(series) }
}

/// In the steps of both, and times a factor that depends only on their length.
fn covariance(a: impl Series, b: impl Series) -> f64 {
    a.distances().zip(b.distances()).map(|(a, b)| a * b).sum()
}

pub fn correlation(a: impl Series, b: impl Series) -> f64 {
    ratio(covariance(a, b), (covariance(a, a) * covariance(b, b)).sqrt()).clamp(-1.0, 1.0)
}

/// The slope of `a`'s returns on `b`'s.
pub fn beta(a: impl Series, b: impl Series) -> f64 {
    fn returns(series: impl Series) -> Vec<f64> {
        (1..series.len()).map(|at| growth(series, at - 1, at)).collect()
    }
    let (a, b) = (returns(a), returns(b));
    let (a, b) = (Numbers::new(&a), Numbers::new(&b));
    ratio(a.measure(covariance(a, b)), b.measure(covariance(b, b)))
}
