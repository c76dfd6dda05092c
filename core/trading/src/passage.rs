//! Takes an account through a moment: interest, splits and dividends, symbols that end, fills, and the margin.

use smallvec::SmallVec;

use crate::scene::Quote;
use crate::{Account, Bar, ClosedBar, Journal, Money, Order, OrderNumber, Presence, Price, Scene, SymbolId};

/// Where a symbol comes among an account's. Ids differ between installations, so a strategy's never decide.
pub(crate) type Places<'a> = &'a dyn Fn(SymbolId) -> usize;

/// One for each of an account's symbols. Most have one, and sweeps of those spend their time here.
pub(crate) type Few<T> = SmallVec<[T; 1]>;

/// `bars` are in the order of their symbols.
pub(crate) fn bar_of<'a>(bars: &'a [ClosedBar<'a>], symbol: SymbolId) -> Option<&'a ClosedBar<'a>> {
    bars.binary_search_by_key(&symbol, |closed| closed.symbol).ok().map(|index| &bars[index])
}

impl Account {
    /// Whether [`Self::pass`] would surely leave it as it is. The scene must cover its symbols.
    #[inline(always)]
    pub fn ignores(&self, scene: &Scene) -> bool {
        self.orders.iter().all(|order| order.request.bars.is_none()) && self.only_waits_through(scene)
    }

    /// Whether the moment would surely do no more than count towards its orders' expiry.
    #[inline(always)]
    fn only_waits_through(&self, scene: &Scene) -> bool {
        match self.positions[..] {
            _ if !self.orders.is_empty() => self.all_rest_through(scene),
            [] => self.is_at_rest(),
            _ if scene.is_eventful() => false,
            _ if self.is_at_rest() => true,
            // With no margin and no interest, a close can only find the equity gone.
            [(symbol, held)] if self.terms.margin().is_none() && self.terms.interest.is_zero() => {
                self.cash + held.quantity * scene.price(symbol) > Money::ZERO
            }
            _ => false,
        }
    }

    fn all_rest_through(&self, scene: &Scene) -> bool {
        let rests = |order: &Order| {
            let quote = scene.quote(order.request.symbol);
            quote.is_current && quote.late.is_empty() && !order.held_back && self.rests_through(order, &quote.last)
        };
        !scene.is_eventful() && self.orders.iter().all(rests) && self.owes_nothing()
    }

    /// A strategy's moment. Its working copy and the gateway's book both go through here.
    pub fn pass(&mut self, scene: &Scene, journal: &mut Journal) {
        if !self.only_waits_through(scene) {
            return self.go_through(scene, journal);
        }
        let in_full = cfg!(debug_assertions).then(|| self.clone());
        self.orders.iter_mut().for_each(|order| order.bars_worked += u32::from(order.request.bars.is_some()));
        if let Some(mut in_full) = in_full {
            let mut reports = Journal::new();
            in_full.go_through(scene, &mut reports);
            assert!(in_full == *self && reports.is_empty(), "a short cut leaves what the whole way would");
        }
    }

    fn go_through(&mut self, scene: &Scene, journal: &mut Journal) {
        let mut quotes = Few::new();
        for symbol in self.each_symbol() {
            if quotes.last().is_none_or(|last: &&Quote| last.symbol != symbol) {
                quotes.push(scene.quote(symbol));
            }
        }
        quotes.sort_by_key(|quote| quote.symbol);
        quotes.dedup_by_key(|quote| quote.symbol);
        let (closes, places) = (|symbol| scene.price(symbol), |symbol| scene.quote(symbol).place);
        self.pay_interest(scene.moment.time, journal);
        if quotes.iter().any(|quote| !quote.late.is_empty()) {
            self.meet_late_bars(scene, &quotes, journal);
        }

        let current = quotes.iter().filter(|quote| quote.is_current);
        let bars: Few<_> = current.map(|quote| ClosedBar::of(quote.symbol, scene.timeframe, &quote.last)).collect();
        if scene.is_eventful() {
            self.adjust(&bars, &places, journal);
            let mut ending: Vec<_> = quotes.iter().filter(|quote| quote.presence == Presence::Ending).collect();
            ending.sort_unstable_by_key(|quote| quote.place);
            for Quote { symbol, last, is_current, .. } in ending {
                self.leave(*symbol, scene.moment.time, if *is_current { last.open } else { last.close }, journal);
            }
        }
        self.work_orders(&bars, &closes, journal);
        let known = self.last_order;
        self.review(scene.moment.time, scene.closed_at, &closes, &places, journal);
        self.hold_back(known, scene);
    }

    /// Keeps the orders that are newer than `known` from any price that came before them.
    pub(crate) fn hold_back(&mut self, known: OrderNumber, scene: &Scene) {
        for order in self.orders.iter_mut().rev().take_while(|order| order.number > known) {
            order.held_back = !scene.quote(order.request.symbol).is_current;
        }
    }

    fn meet_late_bars(&mut self, scene: &Scene, quotes: &[&Quote], journal: &mut Journal) {
        let closed = |symbol, bar| ClosedBar::of(symbol, scene.timeframe, bar);
        let mut late: Vec<_> = quotes.iter().flat_map(|it| it.late.iter().map(|bar| closed(it.symbol, bar))).collect();
        late.sort_by_key(|closed| closed.bar.time);
        for bars in late.chunk_by(|one, other| one.bar.time == other.bar.time) {
            self.adjust(bars, &|symbol| scene.quote(symbol).place, journal);
            self.work_orders(bars, &|symbol| scene.quote(symbol).price_before(bars[0].bar.time), journal);
        }
    }

    /// A trader's moment: bars that closed together, in the order of their symbols. `marks` are from before them.
    pub fn match_bars(&mut self, bars: &[ClosedBar<'_>], marks: &impl Fn(SymbolId) -> Price, journal: &mut Journal) {
        debug_assert!(bars.is_sorted_by(|one, next| one.symbol < next.symbol), "bars are found by bisection");
        let Some(ClosedBar { bar: &Bar { time, .. }, closed_at, .. }) =
            bars.iter().max_by_key(|it| it.bar.time).copied()
        else {
            return;
        };
        let closes = |symbol| bar_of(bars, symbol).map_or_else(|| marks(symbol), |closed| closed.bar.close);
        let places = |symbol: SymbolId| symbol.0 as usize;
        self.pay_interest(time, journal);
        self.adjust(bars, &places, journal);
        self.work_orders(bars, marks, journal);
        self.review(time, closed_at, &closes, &places, journal);
    }
}
