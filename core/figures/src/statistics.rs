//! The figures of one strategy's run, gathered as it goes, in constant memory.

use std::collections::BTreeMap;

use picket_trading::{AdjustmentKind, Entry, Fill, Money, Position, Price, SymbolId, Time};
use serde::Serialize;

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
    /// Received, less those paid on short positions.
    pub dividends: Money,
    /// Paid.
    pub interest: Money,
}

/// A position that is open.
#[derive(Default)]
struct Trip {
    position: Position,
    /// So far, with charges and dividends.
    pnl: f64,
}

/// What is kept of equity at the closes.
#[derive(Default)]
struct Curve {
    equity: Money,
    peak: Money,
    /// The least since the peak.
    trough: Money,
    max_drawdown: Money,
    max_drawdown_ratio: f64,
    returns: f64,
    squared_returns: f64,
}

impl Curve {
    #[inline(always)]
    fn close(&mut self, equity: Money) {
        if self.equity > Money::ZERO {
            let change = roughly(equity - self.equity) / roughly(self.equity);
            self.returns += change;
            self.squared_returns += change * change;
        }
        self.equity = equity;
        if equity > self.peak {
            (self.peak, self.trough) = (equity, equity);
        } else if equity < self.trough {
            self.trough = equity;
            self.max_drawdown = self.max_drawdown.max(self.peak - equity);
            self.max_drawdown_ratio = self.max_drawdown_ratio.max(ratio(self.peak - equity, self.peak));
        }
    }
}

#[derive(Default)]
pub struct Scorecard {
    opening: Money,
    cash: Money,
    trips: BTreeMap<SymbolId, Trip>,
    curve: Curve,
    exposed_bars: u64,
    trades: u64,
    charges: Money,
    dividends: Money,
    interest: Money,
    round_trips: u64,
    wins: u64,
}

impl Scorecard {
    pub fn new(cash: Money) -> Self {
        let curve = Curve { equity: cash, peak: cash, trough: cash, ..Curve::default() };
        Self { opening: cash, cash, curve, ..Self::default() }
    }

    /// Takes the next moments, by their times, and the entries that they brought. `close` gives a
    /// symbol's last price at one of them.
    pub fn advance(&mut self, times: &[Time], entries: &[Entry], close: impl Fn(SymbolId, usize) -> Price) {
        let mut next = 0;
        for entry in entries {
            let until = next + times[next..].partition_point(|time| *time < entry.time());
            self.hold(next..until, &close);
            self.book(entry);
            next = until;
        }
        self.hold(next..times.len(), &close);
    }

    fn book(&mut self, entry: &Entry) {
        self.cash += entry.cash();
        match entry {
            Entry::Fill(fill) => self.trade(fill),
            Entry::Adjustment(it) if it.kind == AdjustmentKind::Interest => self.interest -= it.cash,
            Entry::Adjustment(it) => {
                let trip = self.trips.entry(it.symbol).or_default();
                trip.position.quantity += it.quantity;
                trip.pnl += it.cash.to_f64();
                self.dividends += it.cash;
            }
        }
    }

    fn trade(&mut self, fill: &Fill) {
        let trip = self.trips.entry(fill.symbol).or_default();
        let (held, closed) = (trip.position.quantity.abs(), trip.position.reduced_by(fill.quantity));
        trip.pnl += trip.position.apply(fill.quantity, fill.price).to_f64();
        let mut charges = fill.charges.to_f64();
        if closed == held && !held.is_zero() {
            // A reversal's charges are shared between the trip that it ends and the one that it starts.
            let closing = charges * (closed.to_f64() / fill.quantity.abs().to_f64());
            self.round_trips += 1;
            self.wins += u64::from(trip.pnl > closing);
            trip.pnl = 0.0;
            charges -= closing;
        }
        trip.pnl -= charges;
        if trip.position.quantity.is_zero() {
            self.trips.remove(&fill.symbol);
        }
        self.charges += fill.charges;
        self.trades += 1;
    }

    fn hold(&mut self, moments: std::ops::Range<usize>, close: &impl Fn(SymbolId, usize) -> Price) {
        let closes = moments.len() as u64;
        match (self.trips.first_key_value(), self.trips.len()) {
            // With no position, only the first close can differ from the one before.
            (None, _) => return moments.take(1).for_each(|_| self.curve.close(self.cash)),
            (Some((&symbol, trip)), 1) => moments.for_each(|moment| {
                self.curve.close(self.cash.saturating_add(trip.position.quantity * close(symbol, moment)))
            }),
            _ => moments.for_each(|moment| {
                let values = self.trips.iter().map(|(symbol, trip)| trip.position.quantity * close(*symbol, moment));
                self.curve.close(values.fold(self.cash, Money::saturating_add));
            }),
        }
        self.exposed_bars += closes;
    }

    /// `bars` is how many moments were given to `advance`, and at least one.
    pub fn finish(&self, bars: usize, bars_per_year: f64) -> Statistics {
        let count = bars as f64;
        let Curve { equity, max_drawdown, max_drawdown_ratio, returns, squared_returns, .. } = self.curve;
        let mean = returns / count;
        let deviation = ((squared_returns - mean * returns) / (count - 1.0)).sqrt();
        Statistics {
            equity,
            net_pnl: equity - self.opening,
            net_return: ratio(equity - self.opening, self.opening),
            max_drawdown,
            max_drawdown_ratio,
            sharpe: Some(mean / deviation * bars_per_year.sqrt()).filter(|sharpe| sharpe.is_finite()),
            trades: self.trades,
            round_trips: self.round_trips,
            win_rate: (self.round_trips > 0).then(|| self.wins as f64 / self.round_trips as f64),
            exposure: self.exposed_bars as f64 / count,
            charges: self.charges,
            dividends: self.dividends,
            interest: self.interest,
        }
    }
}

/// In units, to within a float's last digit. A plain conversion would take as long as all the rest of a close.
#[inline(always)]
fn roughly(money: Money) -> f64 {
    let (high, low) = ((money.units() >> 64) as i64, money.units() as i64);
    // The lower half counts as signed, so that a small loss is no difference of two large numbers.
    (high as f64 + f64::from(low < 0)) * 2f64.powi(64) + low as f64
}

pub(crate) fn ratio(part: Money, whole: Money) -> f64 {
    part.units() as f64 / whole.units() as f64
}

#[cfg(test)]
mod tests {
    use picket_trading::{Bar, Quantity};

    use super::*;
    use crate::equity::tests::{fill, hour, price};

    #[test]
    fn the_figures_of_a_small_run_do_not_depend_on_how_it_is_cut() {
        let bars: Vec<_> = (0..)
            .zip([10, 12, 9, 11, 13, 13, 13, 13].map(price))
            .map(|(at, close)| Bar::new(hour(at), [close; 4], Quantity::ZERO))
            .collect();
        // Equity at the closes: 1000, 1019, 989, 1008, 988, 987, 987, 987.
        let fills = [fill(1, 1, 10, 10), fill(1, 3, -20, 11), fill(1, 5, 10, 13)].map(Entry::Fill);
        let times: Vec<_> = bars.iter().map(|bar| bar.time).collect();
        for cut in 0..bars.len() {
            let mut card = Scorecard::new(Money::whole(1_000));
            let (early, late) = fills.split_at(fills.partition_point(|fill| fill.time() < bars[cut].time));
            card.advance(&times[..cut], early, |_, index| bars[index].close);
            card.advance(&times[cut..], late, |_, index| bars[cut + index].close);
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
