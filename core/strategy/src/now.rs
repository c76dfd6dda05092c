//! Where a strategy stands when it acts.

use std::sync::Arc;

use picket_trading::{
    Account, AccountId, Action, BarNumber, Intent, Journal, Listing, Moment, Scene, Seat, StreamBar, StreamId,
    SymbolId, Time, Timeframe,
};

use crate::history::{History, Row, Track};

/// The close of a moment, where scripts run and commands apply.
#[derive(Debug)]
pub struct Now {
    pub stream: StreamId,
    pub number: BarNumber,
    pub scene: Arc<Scene>,
    /// Unless the universe has had several symbols.
    pub sole: Option<Sole>,
}

#[derive(Debug)]
pub struct Sole {
    pub track: Track,
    /// That of its last bar.
    pub number: BarNumber,
    pub last: StreamBar,
    pub row: Option<Row>,
    /// Each of its bars is a moment.
    pub is_plain: bool,
}

impl Sole {
    fn at(history: &mut History, own: StreamId, number: BarNumber, is_plain: bool) -> Self {
        let last = history.bar(own, number);
        let track = Track::of(own, &last);
        Self { track, number, last, row: last.has_columns.then(|| history.row(track, number)), is_plain }
    }
}

impl Now {
    /// The moment must have been prepared.
    pub fn at(history: &mut History, stream: StreamId, timeframe: Timeframe, number: BarNumber) -> Self {
        let universe = history.universe(stream).clone();
        let (&Listing { symbol, stream: own, .. }, is_plain) = (&universe.listings()[0], universe.is_plain(stream));
        let moment = match is_plain {
            true => Arc::new(Moment::of_bar(number, history.bar(stream, number).bar.time)),
            false => history.moment(stream, number),
        };
        let last = moment.seats[0].last().filter(|_| moment.seats.len() == 1);
        let sole = last.map(|number| Sole::at(history, own, number, is_plain));
        let mut scene = Scene::new(universe, moment, timeframe);
        if sole.is_some() {
            scene.cover(&[symbol], |stream, number| history.bar(stream, number).bar);
        }
        Self { stream, number, scene: Arc::new(scene), sole }
    }

    /// Moves to a plain stream's next bar, which must have been prepared, and allocates nothing. It says whether it could.
    pub fn advance(&mut self, history: &mut History) -> bool {
        let Some(sole) = self.sole.as_mut().filter(|sole| sole.is_plain) else { return false };
        self.number = self.number + 1;
        *sole = Sole::at(history, self.stream, self.number, true);
        Arc::make_mut(&mut self.scene).move_to(self.number, sole.last.bar);
        true
    }

    #[inline]
    pub fn seats(&self) -> &[Seat] {
        &self.scene.moment.seats
    }

    pub fn listing(&self, place: usize) -> &Listing {
        &self.scene.universe.listings()[place]
    }

    /// A symbol's own bars, if it has had any.
    pub fn track(&self, place: usize, history: &mut History) -> Option<Track> {
        let stream = self.listing(place).stream;
        self.seats()[place].last().map(|last| Track::of(stream, &history.bar(stream, last)))
    }

    /// The time of the moment so many back. Before the first, it is what the symbols' history would have made.
    pub fn time_back(&self, back: u32, history: &mut History) -> Option<Time> {
        match self.number.back(back.into()) {
            Some(number) => Some(history.moment(self.stream, number).time),
            None => history.time_before(self.stream, (u64::from(back) - self.number.0) as usize),
        }
    }

    /// How many bars a symbol had, so many moments ago.
    pub fn bars_back(&self, place: usize, back: u32, history: &mut History) -> u32 {
        let bars = self.seats()[place].bars;
        if back == 0 || self.sole.as_ref().is_some_and(|sole| sole.is_plain) {
            return bars.saturating_sub(back);
        }
        let seat = self
            .number
            .back(back.into())
            .and_then(|number| history.moment(self.stream, number).seats.get(place).copied());
        // A symbol that the universe did not have then may have brought its history since.
        seat.filter(|seat| seat.is_trading()).map_or_else(
            || {
                let track = Track::as_stored(self.listing(place).stream);
                self.time_back(back, history).map_or(0, |time| history.count_until(track, time, bars.into()) as u32)
            },
            |seat| seat.bars,
        )
    }

    pub fn cover(&mut self, symbols: &[SymbolId], history: &mut History) {
        if !self.scene.covers_all() && !symbols.iter().all(|symbol| self.scene.covers(*symbol)) {
            Arc::make_mut(&mut self.scene).cover(symbols, |stream, number| history.bar(stream, number).bar);
        }
    }

    #[inline]
    pub fn cover_account(&mut self, account: &Account, history: &mut History) {
        if self.sole.is_none() {
            self.cover(&account.symbols(), history);
        }
    }

    /// The one way in which a strategy changes its account, since the gateway repeats exactly this.
    /// The scene must cover the account and the action.
    pub fn act(&self, id: AccountId, account: &mut Account, action: Action, journal: &mut Journal) -> Intent {
        let believed = account.belief(&self.scene.universe);
        account.act(&action, &self.scene, journal);
        Intent { account: id, from_bar: self.number + 1, believed, action }
    }
}
