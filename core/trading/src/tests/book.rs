//! An account on a universe of daily bars, driven as a strategy drives it.

use std::sync::Arc;

use super::*;

pub const A: SymbolId = SymbolId(1);
pub const B: SymbolId = SymbolId(2);
pub const C: SymbolId = SymbolId(3);

pub fn flat(close: i64) -> Bar {
    ranged([close; 4])
}

/// With a volume of 1,000. [`Book::day`] gives it its time.
pub fn ranged(prices: [i64; 4]) -> Bar {
    Bar::new(Time::from_seconds(0), prices.map(price), Quantity::whole(1_000))
}

pub fn split(ratio: &str, bar: Bar) -> Bar {
    Bar { split: Some(ratio.parse().unwrap()), ..bar }
}

pub fn paying(dividend: i64, bar: Bar) -> Bar {
    Bar { dividend: Some(price(dividend)), ..bar }
}

pub fn ratio(text: &str) -> Ratio {
    text.parse().unwrap()
}

fn time(day: i64) -> Time {
    Time::from_seconds(day * 86_400)
}

pub struct Book {
    pub account: Account,
    pub entries: Vec<Entry>,
    universe: Arc<Universe>,
    bars: Vec<Vec<Bar>>,
    pub removed: Vec<SymbolId>,
    moment: Arc<Moment>,
}

impl Book {
    /// A, B and C, which have each closed at 100 on day 0.
    pub fn new(cash: i64, terms: Terms) -> Self {
        Self::of(&[A, B, C], cash, terms)
    }

    pub fn of(symbols: &[SymbolId], cash: i64, terms: Terms) -> Self {
        let listing = |(place, symbol): (u32, &SymbolId)| Listing {
            symbol: *symbol,
            stream: StreamId(place),
            name: char::from(b'A' + place as u8).into(),
        };
        let seats = vec![Seat { bars: 1, fresh: 1, presence: Presence::Trading }; symbols.len()];
        Self {
            account: Account::open(Money::whole(cash), terms),
            entries: Vec::new(),
            universe: Arc::new(Universe::new((0..).zip(symbols).map(listing).collect())),
            bars: vec![vec![flat(100)]; symbols.len()],
            removed: Vec::new(),
            moment: Arc::new(Moment { time: time(0), seats }),
        }
    }

    pub fn scene(&self) -> Scene {
        let mut scene = Scene::new(self.universe.clone(), self.moment.clone(), Timeframe::DAY);
        let symbols: Vec<_> = self.universe.listings().iter().map(|listing| listing.symbol).collect();
        scene.cover(&symbols, |stream, number| self.bars[stream.0 as usize][number.0 as usize]);
        scene
    }

    /// A bar that no moment has taken yet.
    pub fn send(&mut self, day: i64, symbol: SymbolId, bar: Bar) {
        self.bars[self.universe.place_of(symbol).unwrap()].push(Bar { time: time(day), ..bar });
    }

    pub fn day(&mut self, day: i64, bars: &[(SymbolId, Bar)]) -> Vec<String> {
        bars.iter().for_each(|(symbol, bar)| self.send(day, *symbol, *bar));
        let supply = |(place, listing): (usize, &Listing)| Supply {
            seat: self.moment.seats[place],
            removed: self.removed.contains(&listing.symbol),
            times: self.bars[place].iter().map(|bar| bar.time).collect(),
            first: BarNumber::FIRST,
        };
        let supplies = self.universe.listings().iter().enumerate().map(supply).collect();
        self.moment = Arc::new(Lineup::new(Timeframe::DAY, Some(self.moment.time), supplies).close(time(day)));
        self.record(Account::pass)
    }

    pub fn act(&mut self, action: Action) -> Vec<String> {
        self.record(|account, scene, journal| account.act(&action, scene, journal))
    }

    pub fn place(&mut self, symbol: SymbolId, request: OrderRequest) -> Vec<String> {
        self.act(Action::Place(OrderRequest { symbol, ..request }))
    }

    pub fn rebalance(&mut self, shares: &[(SymbolId, f64)]) -> Vec<String> {
        self.act(Action::Rebalance(shares.iter().map(|(symbol, share)| (*symbol, Weight::from_f64(*share))).collect()))
    }

    pub fn held(&self, symbol: SymbolId) -> String {
        self.account.position(symbol).quantity.to_string()
    }

    pub fn equity(&self) -> Money {
        let scene = self.scene();
        self.account.equity(&|symbol| scene.price(symbol))
    }

    /// Such as `A 1 filled 5 at 200`, `A 2 open -20` and `A Dividend(2) 0 10`.
    fn record(&mut self, change: impl FnOnce(&mut Account, &Scene, &mut Journal)) -> Vec<String> {
        let (scene, mut journal) = (self.scene(), Journal::new());
        change(&mut self.account, &scene, &mut journal);
        self.entries.extend(journal.iter().filter_map(Report::entry));
        let name = |symbol| self.universe.name(symbol);
        let words = |report: &Report| match report {
            Report::Order(it) if it.state == OrderState::Open => {
                format!("{} {} {}", name(it.request.symbol), describe(it), it.request.quantity)
            }
            Report::Order(it) => format!("{} {}", name(it.request.symbol), describe(it)),
            Report::Adjustment(it) if it.symbol == SymbolId::CASH => format!("interest {}", it.cash),
            Report::Adjustment(it) => format!("{} {:?} {} {}", name(it.symbol), it.kind, it.quantity, it.cash),
        };
        journal.iter().map(words).collect()
    }
}
