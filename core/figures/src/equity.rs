//! An account's equity and drawdown at every close, from its entries and the bars.

use std::collections::{BTreeMap, VecDeque};

use picket_trading::{Bar, Entry, Money, Price, Quantity, SymbolId, Time, Timeframe};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Stake;
use crate::statistics::ratio;

/// The end of one bar.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Close {
    pub symbol: SymbolId,
    /// When the bar opened.
    pub time: Time,
    pub closed_at: Time,
    pub price: Price,
}

impl Close {
    pub fn of(symbol: SymbolId, timeframe: Timeframe, bar: &Bar) -> Self {
        Self { symbol, time: bar.time, closed_at: bar.time + timeframe, price: bar.close }
    }

    /// For a symbol in which the account is flat, or for [`SymbolId::CASH`]: it makes a point, and needs no price.
    pub fn flat(symbol: SymbolId, timeframe: Timeframe, time: Time) -> Self {
        Self { symbol, time, closed_at: time + timeframe, price: Price::MIN }
    }
}

/// A time in which an account held a symbol. Only its bars' closes bear on equity.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tenure {
    pub symbol: SymbolId,
    pub from: Time,
    /// The time of the entry that left it flat, which needs a [`Close::flat`].
    pub until: Option<Time>,
}

/// `entries` come oldest first, and so do each symbol's tenures. What is `held` before them counts from
/// `since`, and is left as it is after them.
pub fn tenures(held: &mut BTreeMap<SymbolId, Quantity>, since: Time, entries: &[Entry]) -> Vec<Tenure> {
    let mut tenures = Vec::from_iter(held.keys().map(|&symbol| Tenure { symbol, from: since, until: None }));
    let mut open: BTreeMap<_, _> =
        held.iter().zip(0..).map(|((symbol, held), index)| (*symbol, (index, *held))).collect();
    for entry in entries.iter().filter(|entry| !entry.quantity().is_zero()) {
        let (index, held) = open.entry(entry.symbol()).or_insert_with(|| {
            tenures.push(Tenure { symbol: entry.symbol(), from: entry.time(), until: None });
            (tenures.len() - 1, Quantity::ZERO)
        });
        *held += entry.quantity();
        if held.is_zero() {
            tenures[*index].until = Some(entry.time());
            open.remove(&entry.symbol());
        }
    }
    *held = open.into_iter().map(|(symbol, (_, held))| (symbol, held)).collect();
    tenures
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EquityPoint {
    /// The open time of the bar that closed: the latest, if several closed together.
    pub time: Time,
    pub equity: Money,
    /// How far equity lies below its highest value so far, the opening cash included.
    pub drawdown: Money,
}

impl EquityPoint {
    /// The drawdown as a share of the peak before it.
    pub fn drawdown_ratio(&self) -> f64 {
        ratio(self.drawdown, self.equity + self.drawdown)
    }
}

/// One symbol's part of the curve.
#[derive(Default)]
struct Leg {
    waiting: VecDeque<Entry>,
    stake: Stake,
    net_pnl: Money,
}

/// Takes closes a piece at a time, so that a long history can be read in pages.
pub struct EquityCurve {
    equity: Money,
    peak: Money,
    legs: BTreeMap<SymbolId, Leg>,
}

impl EquityCurve {
    /// `entries` come oldest first.
    pub fn new(opening_cash: Money, entries: &[Entry]) -> Self {
        let mut curve = Self::carrying(opening_cash, []);
        curve.extend(entries);
        curve
    }

    /// For a curve that starts after some entries, of which only these sums are left.
    pub fn carrying(opening_cash: Money, stakes: impl IntoIterator<Item = (SymbolId, Stake)>) -> Self {
        let leg = |stake: Stake| {
            let net_pnl = if stake.quantity.is_zero() { -stake.paid } else { Money::ZERO };
            Leg { waiting: VecDeque::new(), stake, net_pnl }
        };
        let legs: BTreeMap<_, _> = stakes.into_iter().map(|(symbol, stake)| (symbol, leg(stake))).collect();
        let equity = opening_cash + legs.values().map(|leg| leg.net_pnl).sum();
        Self { equity, peak: equity, legs }
    }

    /// Takes further entries, before the closes that follow them.
    pub fn extend(&mut self, entries: &[Entry]) {
        for entry in entries {
            self.legs.entry(entry.symbol()).or_default().waiting.push_back(*entry);
        }
    }

    /// `closes` come in the order in which they closed. Those that closed together make one point,
    /// and must not be split between two calls.
    pub fn advance(&mut self, closes: impl IntoIterator<Item = Close>) -> impl Iterator<Item = EquityPoint> {
        let mut closes = closes.into_iter().peekable();
        std::iter::from_fn(move || {
            let first = closes.next()?;
            let mut time = first.time;
            self.mark(first);
            while let Some(close) = closes.next_if(|close| close.closed_at == first.closed_at) {
                time = time.max(close.time);
                self.mark(close);
            }
            self.mark(Close { symbol: SymbolId::CASH, time, ..first });
            self.peak = self.peak.max(self.equity);
            Some(EquityPoint { time, equity: self.equity, drawdown: self.peak - self.equity })
        })
    }

    fn mark(&mut self, close: Close) {
        let Some(leg) = self.legs.get_mut(&close.symbol) else { return };
        while let Some(entry) = leg.waiting.pop_front_if(|entry| entry.time() <= close.time) {
            leg.stake += Stake::from(&entry);
        }
        self.equity -= leg.net_pnl;
        leg.net_pnl = leg.stake.net_pnl(close.price);
        self.equity += leg.net_pnl;
    }
}

/// The whole of an [`EquityCurve`] at once.
pub fn equity_curve(
    opening_cash: Money,
    entries: &[Entry],
    closes: impl IntoIterator<Item = Close>,
) -> Vec<EquityPoint> {
    EquityCurve::new(opening_cash, entries).advance(closes).collect()
}

#[cfg(test)]
pub(crate) mod tests {
    use picket_trading::{Fill, OrderNumber, TradeNumber};

    use super::*;

    pub fn hour(hour: i64) -> Time {
        Time::from_seconds(hour * 3_600)
    }

    pub fn price(price: i64) -> Price {
        price.to_string().parse().unwrap()
    }

    /// Each fill costs 1 in charges.
    pub fn fill(symbol: u32, at: i64, quantity: i64, paid: i64) -> Fill {
        Fill {
            number: TradeNumber(0),
            order: OrderNumber(0),
            symbol: SymbolId(symbol),
            time: hour(at),
            quantity: Quantity::whole(quantity),
            price: price(paid),
            charges: Money::whole(1),
        }
    }

    #[test]
    fn a_fill_counts_from_the_close_of_its_own_bar() {
        let close = |symbol, at, timeframe: &str, last| Close {
            symbol: SymbolId(symbol),
            time: hour(at),
            closed_at: hour(at) + timeframe.parse().unwrap(),
            price: price(last),
        };
        let closes = [close(1, 0, "1h", 12), close(2, 0, "2h", 45), close(1, 1, "1h", 9), close(1, 2, "1h", 30)];
        let fills = [fill(1, 0, 10, 10), fill(2, 0, -2, 50), fill(1, 2, -10, 8)].map(Entry::Fill);
        let expected = [(0, 1_019, 0), (1, 998, 21), (2, 987, 32)].map(|(at, equity, drawdown)| EquityPoint {
            time: hour(at),
            equity: Money::whole(equity),
            drawdown: Money::whole(drawdown),
        });
        assert_eq!(equity_curve(Money::whole(1_000), &fills, closes), expected);
    }
}
