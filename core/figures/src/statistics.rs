//! The figures of one strategy's run, gathered as it goes, in constant memory.

use picket_trading::{Bar, Fill, Money, Position};
use serde::Serialize;

use crate::Stake;

/// Ratios are fractions: 0.05 is 5%.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Statistics {
    pub equity: Money,
    pub net_pnl: Money,
    #[serde(rename = "return")]
    pub net_return: f64,
    /// The deepest fall from a peak of equity.
    pub max_drawdown: Money,
    /// The deepest fall as a share of its peak.
    pub max_drawdown_ratio: f64,
    /// Annualised, with no risk-free rate. `None` if the returns never varied.
    pub sharpe: Option<f64>,
    /// The number of fills.
    pub trades: u64,
    /// Positions that were opened and then closed or reversed.
    pub round_trips: u64,
    /// The share of round trips that gained, after charges.
    pub win_rate: Option<f64>,
    /// The share of closes with a position.
    pub exposure: f64,
    pub charges: Money,
}

/// The return of buying at the first open and holding to the last close.
pub fn buy_and_hold(bars: &[Bar]) -> f64 {
    bars.first().zip(bars.last()).map_or(0.0, |(first, last)| last.close.to_f64() / first.open.to_f64() - 1.0)
}

#[derive(Default)]
pub struct Scorecard {
    opening: Money,
    stake: Stake,
    position: Position,
    equity: Money,
    peak: Money,
    max_drawdown: Money,
    max_drawdown_ratio: f64,
    returns: f64,
    squared_returns: f64,
    exposed_bars: u64,
    trades: u64,
    charges: Money,
    trip_pnl: f64,
    round_trips: u64,
    wins: u64,
}

impl Scorecard {
    pub fn new(cash: Money) -> Self {
        Self { opening: cash, equity: cash, peak: cash, ..Self::default() }
    }

    /// Takes the next bars, and the fills that happened on them.
    pub fn advance(&mut self, mut bars: &[Bar], fills: &[Fill]) {
        for fill in fills {
            let before;
            (before, bars) = bars.split_at(bars.partition_point(|bar| bar.time < fill.time));
            self.hold(before);
            self.trade(fill);
        }
        self.hold(bars);
    }

    fn trade(&mut self, fill: &Fill) {
        let (held, closed) = (self.position.quantity.abs(), self.position.reduced_by(fill.quantity));
        self.trip_pnl += self.position.apply(fill.quantity, fill.price).to_f64();
        let mut charges = fill.charges.to_f64();
        if closed == held && !held.is_zero() {
            // A reversal's charges are shared between the trip that it ends and the one that it starts.
            let closing = charges * (closed.to_f64() / fill.quantity.abs().to_f64());
            self.round_trips += 1;
            self.wins += u64::from(self.trip_pnl > closing);
            self.trip_pnl = 0.0;
            charges -= closing;
        }
        self.trip_pnl -= charges;
        self.stake += Stake::from(fill);
        self.charges += fill.charges;
        self.trades += 1;
    }

    fn hold(&mut self, bars: &[Bar]) {
        let quantity = self.position.quantity;
        // With no position, only the first close can differ from the one before.
        let moving = if quantity.is_zero() { &bars[..bars.len().min(1)] } else { bars };
        self.exposed_bars += if quantity.is_zero() { 0 } else { bars.len() as u64 };
        for bar in moving {
            let equity = self.opening + self.stake.net_pnl(bar.close);
            if self.equity > Money::ZERO {
                let change = ratio(equity - self.equity, self.equity);
                self.returns += change;
                self.squared_returns += change * change;
            }
            self.equity = equity;
            self.peak = self.peak.max(equity);
            self.max_drawdown = self.max_drawdown.max(self.peak - equity);
            self.max_drawdown_ratio = self.max_drawdown_ratio.max(ratio(self.peak - equity, self.peak));
        }
    }

    /// `bars` is how many were given to `advance`, and at least one.
    pub fn finish(&self, bars: usize, bars_per_year: f64) -> Statistics {
        let count = bars as f64;
        let mean = self.returns / count;
        let deviation = ((self.squared_returns - mean * self.returns) / (count - 1.0)).sqrt();
        Statistics {
            equity: self.equity,
            net_pnl: self.equity - self.opening,
            net_return: ratio(self.equity - self.opening, self.opening),
            max_drawdown: self.max_drawdown,
            max_drawdown_ratio: self.max_drawdown_ratio,
            sharpe: Some(mean / deviation * bars_per_year.sqrt()).filter(|sharpe| sharpe.is_finite()),
            trades: self.trades,
            round_trips: self.round_trips,
            win_rate: (self.round_trips > 0).then(|| self.wins as f64 / self.round_trips as f64),
            exposure: self.exposed_bars as f64 / count,
            charges: self.charges,
        }
    }
}

pub(crate) fn ratio(part: Money, whole: Money) -> f64 {
    part.units() as f64 / whole.units() as f64
}

#[cfg(test)]
mod tests {
    use picket_trading::Quantity;

    use super::*;
    use crate::equity::tests::{fill, hour, price};

    #[test]
    fn the_figures_of_a_small_run_do_not_depend_on_how_it_is_cut() {
        let bars: Vec<_> = (0..)
            .zip([10, 12, 9, 11, 13, 13, 13, 13].map(price))
            .map(|(at, close)| Bar::new(hour(at), [close; 4], Quantity::ZERO))
            .collect();
        // Equity at the closes: 1000, 1019, 989, 1008, 988, 987, 987, 987.
        let fills = [fill(0, 1, 10, 10), fill(0, 3, -20, 11), fill(0, 5, 10, 13)];
        for cut in 0..bars.len() {
            let mut card = Scorecard::new(Money::whole(1_000));
            let (early, late) = fills.split_at(fills.partition_point(|fill| fill.time < bars[cut].time));
            card.advance(&bars[..cut], early);
            card.advance(&bars[cut..], late);
            let figures = card.finish(bars.len(), 365.25 * 24.0);
            assert_eq!([figures.net_pnl, figures.max_drawdown, figures.charges], [-13, 32, 3].map(Money::whole));
            assert_eq!(
                (figures.trades, figures.round_trips, figures.win_rate, figures.exposure),
                (3, 2, Some(0.5), 0.5)
            );
            assert!((figures.max_drawdown_ratio - 32.0 / 1019.0).abs() < 1e-12);
            assert!((figures.sharpe.unwrap() + 8.4222944).abs() < 1e-6, "{figures:?}");
        }
    }
}
