//! A moment with the prices of just those symbols that its accounts have a use for.

use std::sync::Arc;

use crate::{Bar, BarNumber, Moment, Presence, Price, StreamId, SymbolId, Time, Timeframe, Universe};

#[derive(Debug, Clone)]
pub struct Scene {
    pub universe: Arc<Universe>,
    pub moment: Arc<Moment>,
    pub timeframe: Timeframe,
    pub closed_at: Time,
    /// By symbol.
    quotes: Vec<Quote>,
    eventful: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Quote {
    pub symbol: SymbolId,
    pub place: usize,
    pub presence: Presence,
    pub last: Bar,
    /// The last bar is this moment's own.
    pub is_current: bool,
    /// Those that this moment brought after their own had closed, oldest first.
    pub late: Vec<Bar>,
}

impl Scene {
    pub fn new(universe: Arc<Universe>, moment: Arc<Moment>, timeframe: Timeframe) -> Self {
        Self { closed_at: moment.time + timeframe, universe, moment, timeframe, quotes: Vec::new(), eventful: false }
    }

    /// Takes a scene that covers a plain stream to another of its bars.
    pub fn move_to(&mut self, number: BarNumber, bar: Bar) {
        let moment = Arc::make_mut(&mut self.moment);
        (moment.time, moment.seats[0].bars) = (bar.time, number.stream_length() as u32);
        (self.closed_at, self.eventful) = (bar.time + self.timeframe, bar.changes_holdings());
        self.quotes[0].last = bar;
    }

    #[inline]
    pub fn covers_all(&self) -> bool {
        self.quotes.len() == self.moment.seats.len()
    }

    pub fn covers(&self, symbol: SymbolId) -> bool {
        self.find(symbol).is_some()
    }

    /// Looks up those of `symbols` that it lacks and that have had a bar. None may be named twice.
    pub fn cover(&mut self, symbols: &[SymbolId], mut bar: impl FnMut(StreamId, BarNumber) -> Bar) {
        let known = self.quotes.len();
        for &symbol in symbols {
            if self.quotes[..known].binary_search_by_key(&symbol, |quote| quote.symbol).is_ok() {
                continue;
            }
            let Some(place) = self.universe.place_of(symbol) else { continue };
            let seat = self.moment.seats.get(place).copied().unwrap_or_default();
            let (stream, Some(number)) = (self.universe.listings()[place].stream, seat.last()) else { continue };
            let last = bar(stream, number);
            let is_current = seat.fresh > 0 && last.time == self.moment.time;
            let late = number + 1 - u64::from(seat.fresh)..number + u64::from(!is_current);
            let late: Vec<_> = BarNumber::each(&late).map(|number| bar(stream, number)).collect();
            self.eventful |= seat.presence == Presence::Ending
                || late.iter().chain(is_current.then_some(&last)).any(Bar::changes_holdings);
            self.quotes.push(Quote { symbol, place, presence: seat.presence, last, is_current, late });
        }
        if self.quotes.len() > known {
            self.quotes.sort_by_key(|quote| quote.symbol);
        }
    }

    #[inline]
    fn find(&self, symbol: SymbolId) -> Option<&Quote> {
        self.quotes.binary_search_by_key(&symbol, |quote| quote.symbol).ok().map(|index| &self.quotes[index])
    }

    #[inline]
    pub(crate) fn quote(&self, symbol: SymbolId) -> &Quote {
        self.find(symbol).expect("a scene covers the symbols of its accounts")
    }

    /// The last close of a symbol that it covers.
    #[inline]
    pub fn price(&self, symbol: SymbolId) -> Price {
        self.quote(symbol).last.close
    }

    pub fn is_trading(&self, symbol: SymbolId) -> bool {
        self.find(symbol).is_some_and(|quote| quote.presence == Presence::Trading)
    }

    /// Whether a symbol that it covers has a split or a dividend, or ends.
    pub fn is_eventful(&self) -> bool {
        self.eventful
    }
}

impl Quote {
    /// The price for an account that has met only the bars from before `time`.
    pub fn price_before(&self, time: Time) -> Price {
        let next = self.late.iter().chain(self.is_current.then_some(&self.last)).find(|bar| bar.time >= time);
        next.map_or(self.last.close, |bar| bar.split.map_or(bar.open, |split| split.reversed().price(bar.open)))
    }
}
