//! Indicators of a fixed number of bars. Sums are exact, so nothing drifts and flat means flat.

use picket_trading::StreamBar;

use super::field::{PriceScale, float};
use super::{Indicator, Kind, Values};

/// Lambert's constant, which puts most readings between -100 and 100.
const CCI_SCALE: f64 = 0.015;

impl Indicator {
    /// The value at the last of `bars`, which holds that bar and the warm-up before it.
    pub fn over(self, bars: &[StreamBar]) -> Values {
        let scale = PriceScale::over(self.field, bars.iter().map(|stored| &stored.bar));
        let (count, last) = (bars.len(), &bars[bars.len() - 1]);
        let units = bars.iter().map(|stored| scale.count(&stored.bar));
        let total = || scale.total(bars);
        // Each is `count` times a distance from the mean.
        let distances = |total: i128| units.clone().map(move |units| scale.steps(units * count as i128 - total));
        let deviation = |total| {
            let variance = distances(total).map(|distance| distance * distance).sum::<f64>() / count as f64;
            scale.measure(variance.sqrt() / count as f64)
        };
        let value = match self.kind {
            Kind::Sma => scale.mean(total(), count),
            Kind::Wma => {
                let weighted = units.clone().zip(1..).map(|(units, weight): (i128, i128)| units * weight);
                scale.mean(weighted.sum(), count * (count + 1) / 2)
            }
            Kind::Stddev => deviation(total()),
            Kind::Bollinger => {
                let total = total();
                let (middle, band) = (scale.mean(total, count), f64::from_bits(self.width) * deviation(total));
                return [middle + band, middle, middle - band];
            }
            Kind::Highest => scale.mean(units.fold(i128::MIN, i128::max), 1),
            Kind::Lowest => scale.mean(units.fold(i128::MAX, i128::min), 1),
            Kind::Roc => {
                let first = scale.count(&bars[0].bar);
                100.0 * ratio(float(scale.count(&last.bar) - first), float(first))
            }
            Kind::Cci => {
                let total = total();
                let spread = distances(total).map(f64::abs).sum::<f64>() / count as f64;
                ratio(scale.steps(scale.count(&last.bar) * count as i128 - total), CCI_SCALE * spread)
            }
            Kind::Vwap => vwap(scale, bars).unwrap_or_else(|| scale.mean(total(), count)),
            Kind::Obv => last.obv.to_f64(),
            Kind::Stochastic => return stochastic(scale, self.periods.map(usize::from), bars),
            Kind::Ema | Kind::Rsi | Kind::Atr | Kind::Adx | Kind::Macd => unreachable!("{self:?} is recursive"),
        };
        [value, 0.0, 0.0]
    }
}

/// Zero where there is nothing to divide by.
pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}

/// `None` if nothing was traded.
fn vwap(scale: PriceScale, bars: &[StreamBar]) -> Option<f64> {
    let base = scale.count(&bars[0].bar);
    let (mut moved, mut volume) = (0.0, 0.0);
    for StreamBar { bar, .. } in bars {
        let traded = float(bar.volume.units());
        moved += scale.steps(scale.count(bar) - base) * traded;
        volume += traded;
    }
    (volume > 0.0).then(|| scale.mean(base, 1) + scale.measure(moved / volume))
}

fn stochastic(scale: PriceScale, [period, smooth, _]: [usize; 3], bars: &[StreamBar]) -> Values {
    let place = |bars: &[StreamBar]| {
        let high = bars.iter().map(|stored| scale.price(stored.bar.high)).fold(i128::MIN, i128::max);
        let low = bars.iter().map(|stored| scale.price(stored.bar.low)).fold(i128::MAX, i128::min);
        100.0 * ratio(float(scale.price(bars[period - 1].bar.close) - low), float(high - low))
    };
    let mean =
        |values: &[f64]| values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64;
    let fast: Vec<_> = bars.windows(period).map(place).collect();
    let slow: Vec<_> = fast.windows(smooth).map(mean).collect();
    [slow[slow.len() - 1], mean(&slow), 0.0]
}
