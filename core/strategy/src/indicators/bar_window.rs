//! Indicators of a fixed number of bars.

use picket_trading::{Bar, StreamBar};

use super::field::float;
use super::series::{BarSeries, Series};
use super::window::{slow_stochastic, vwap};
use super::{Field, Indicator, Kind, Values, lines, ratio};

impl Indicator {
    /// The value at the last of `bars`, which holds that bar and the warm-up before it.
    pub fn over_bars(self, bars: &[StreamBar]) -> Values {
        let series = BarSeries::new(self.field, bars);
        let [period, second, _] = self.periods.map(usize::from);
        match self.kind {
            Kind::Vwap => lines([vwap(series, bars.iter().map(|stored| float(stored.bar.volume.units())))]),
            Kind::Obv => lines([bars[bars.len() - 1].obv.to_f64()]),
            Kind::Stochastic => {
                let place = |bars| {
                    let Channel { high, low, close } = Channel::of(BarSeries { bars, ..series });
                    100.0 * ratio(float(close - low), float(high - low))
                };
                slow_stochastic(bars.windows(period).map(place), second)
            }
            Kind::WilliamsR => {
                let Channel { high, low, close } = Channel::of(series);
                lines([100.0 * ratio(float(close - high), float(high - low))])
            }
            Kind::Donchian => {
                let Channel { high, low, .. } = Channel::of(series);
                lines([series.mean(high, 1), series.mean(high + low, 2), series.mean(low, 1)])
            }
            Kind::Ichimoku => self.ichimoku(series),
            Kind::Mfi => lines([money_flow(BarSeries::new(Field::Hlc3, bars))]),
            Kind::Aroon => lines([recency(bars, |bar| -bar.low.units()), recency(bars, |bar| bar.high.units())]),
            _ => self.over_window(series),
        }
    }

    /// The simple average at each of `bars` after the warm-up. The sums are exact, so each is what its window gives.
    pub fn averages(self, bars: &[StreamBar]) -> impl Iterator<Item = f64> {
        let (series, period) = (BarSeries::new(self.field, bars), usize::from(self.periods[0]));
        let mut total = series.part(0..period - 1).total();
        (period - 1..bars.len()).map(move |last| {
            let window = total + series.count(last);
            total = window - series.count(last + 1 - period);
            series.mean(window, period)
        })
    }

    fn ichimoku(self, series: BarSeries<'_>) -> Values {
        let [conversion, base, span] = self.periods.map(usize::from);
        let (now, then) = (series.len(), series.len() - self.extra as usize);
        let ends = |end: usize, period: usize| {
            let Channel { high, low, .. } = Channel::of(series.part(end - period..end));
            high + low
        };
        [
            series.mean(ends(now, conversion), 2),
            series.mean(ends(now, base), 2),
            series.mean(ends(then, conversion) + ends(then, base), 4),
            series.mean(ends(then, span), 2),
        ]
    }
}

/// The extremes of some bars and their last close, as counts.
struct Channel {
    high: i128,
    low: i128,
    close: i128,
}

impl Channel {
    fn of(BarSeries { bars, scale }: BarSeries<'_>) -> Self {
        Self {
            high: bars.iter().map(|stored| scale.price(stored.bar.high)).fold(i128::MIN, i128::max),
            low: bars.iter().map(|stored| scale.price(stored.bar.low)).fold(i128::MAX, i128::min),
            close: scale.price(bars[bars.len() - 1].bar.close),
        }
    }
}

fn money_flow(typical: BarSeries<'_>) -> f64 {
    let flow = |direction: i128| {
        let moved = (1..typical.len()).filter(|at| (typical.count(*at) - typical.count(at - 1)).signum() == direction);
        moved.fold(0.0, |flow, at| flow + float(typical.count(at)) * float(typical.bars[at].bar.volume.units()))
    };
    let (rising, falling) = (flow(1), flow(-1));
    100.0 * ratio(rising, rising + falling)
}

/// From 0, if the first bar ranks highest, to 100, if the last does. The later one wins a tie.
fn recency(bars: &[StreamBar], rank: impl Fn(&Bar) -> i128) -> f64 {
    let best = (0..bars.len()).max_by_key(|at| rank(&bars[*at].bar)).unwrap_or_default();
    100.0 * best as f64 / (bars.len() - 1) as f64
}
