//! Universes and their moments. A stream of one symbol is the universe of one, and each bar is a moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{BarNumber, StreamId, SymbolId, Time, Timeframe};

/// The most that a universe holds at once.
pub const MAX_SYMBOLS: usize = 5_000;
/// A symbol has ended after more than this many days without a bar or, above a day, this many bars.
const SILENCE: i64 = 14;

/// A symbol of a universe, and the stream of its bars.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub symbol: SymbolId,
    pub stream: StreamId,
    pub name: String,
}

/// Every symbol that a universe has had. The list only grows, so a place in it is for good.
#[derive(Debug)]
pub struct Universe {
    listings: Vec<Listing>,
    by_id: BTreeMap<SymbolId, usize>,
    by_name: BTreeMap<String, usize>,
}

impl Universe {
    pub fn new(listings: Vec<Listing>) -> Self {
        let by_id = listings.iter().map(|listing| listing.symbol).zip(0..).collect();
        let by_name = listings.iter().map(|listing| listing.name.clone()).zip(0..).collect();
        Self { listings, by_id, by_name }
    }

    pub fn listings(&self) -> &[Listing] {
        &self.listings
    }

    /// Whether `stream`, whose universe this is, is just one symbol's bars. Its moments are not stored.
    pub fn is_plain(&self, stream: StreamId) -> bool {
        self.listings[0].stream == stream
    }

    pub fn place_of(&self, symbol: SymbolId) -> Option<usize> {
        self.by_id.get(&symbol).copied()
    }

    pub fn place_named(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// It must be one of the universe's.
    pub fn name(&self, symbol: SymbolId) -> &str {
        &self.listings[self.by_id[&symbol]].name
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Presence {
    /// It has not begun, or it has ended.
    #[default]
    Absent,
    Trading,
    /// It has been silent for too long, or was removed. Positions in it are closed in this moment.
    Ending,
}

/// Where one symbol stands at a moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    /// How many of its bars have closed.
    pub bars: u32,
    /// How many of those this moment brought. All but one of its own time are late.
    pub fresh: u32,
    pub presence: Presence,
}

impl Seat {
    pub fn last(self) -> Option<BarNumber> {
        BarNumber(self.bars.into()).back(1)
    }

    pub fn is_trading(self) -> bool {
        self.presence == Presence::Trading
    }
}

/// The bars of a universe that share an open time. A change of fields is a new [`Moment::FORMAT`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub time: Time,
    /// One for each symbol that the universe has had so far.
    pub seats: Vec<Seat>,
}

impl Moment {
    pub const FORMAT: u16 = 2;

    /// A bar of a plain stream.
    pub fn of_bar(number: BarNumber, time: Time) -> Self {
        Self { time, seats: vec![Seat { bars: number.stream_length() as u32, fresh: 1, presence: Presence::Trading }] }
    }
}

/// What a [`Lineup`] knows of one symbol.
#[derive(Debug, Default)]
pub struct Supply {
    /// At the last moment.
    pub seat: Seat,
    pub removed: bool,
    /// The open times of consecutive bars. They start no later than the last bar before the next moment.
    pub times: Vec<Time>,
    /// The number of the first of them.
    pub first: BarNumber,
}

/// Lines a universe's bars up into moments. The backtest and the dispatcher both do that here.
pub struct Lineup {
    timeframe: Timeframe,
    /// Each with the count of its times that lie before the next moment.
    supplies: Vec<(Supply, usize)>,
}

impl Lineup {
    /// Bars that opened at or before `after` make no moment: they are history, or late.
    pub fn new(timeframe: Timeframe, after: Option<Time>, supplies: Vec<Supply>) -> Self {
        let with_past = |supply: Supply| {
            let past = supply.times.partition_point(|time| Some(*time) <= after);
            (supply, past)
        };
        Self { timeframe, supplies: supplies.into_iter().map(with_past).collect() }
    }

    /// The time of the next moment, by the bars that are known.
    pub fn next_time(&self) -> Option<Time> {
        let listed = self.supplies.iter().filter(|(supply, _)| !supply.removed);
        listed.filter_map(|(supply, past)| supply.times.get(*past).copied()).min()
    }

    pub fn seat(&self, place: usize) -> Seat {
        self.supplies[place].0.seat
    }

    /// Closes the moment of [`Self::next_time`].
    pub fn close(&mut self, time: Time) -> Moment {
        let longest_silence = SILENCE * self.timeframe.max(Timeframe::DAY).micros();
        let seat = |(supply, past): &mut (Supply, usize)| {
            *past += supply.times[*past..].iter().take_while(|next| **next <= time).count();
            let (before, last) = (supply.seat, past.checked_sub(1).map(|last| supply.times[last]));
            let bars = (supply.first.0 + *past as u64) as u32;
            let goes_on = !supply.removed && last.is_some_and(|last| time.micros() - last.micros() <= longest_silence);
            supply.seat = match (before.is_trading(), goes_on) {
                (true, true) => Seat { bars, fresh: bars - before.bars, presence: Presence::Trading },
                (true, false) => Seat { bars, fresh: bars - before.bars, presence: Presence::Ending },
                // No account has anything in it, so its earlier bars are only history.
                (false, true) => Seat { bars, fresh: (last == Some(time)).into(), presence: Presence::Trading },
                (false, false) if supply.removed => Seat { bars: before.bars, ..Seat::default() },
                (false, false) => Seat { bars, ..Seat::default() },
            };
            supply.seat
        };
        Moment { time, seats: self.supplies.iter_mut().map(seat).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_begins_skips_ends_and_comes_back() {
        let day = |day: i64| Time::from_seconds(day * 86_400);
        let supply = |days: &[i64]| Supply { times: days.iter().copied().map(day).collect(), ..Supply::default() };
        let supplies = vec![supply(&[0, 1, 2, 3, 16, 17, 18, 30]), supply(&[2, 30])];
        let mut lineup = Lineup::new(Timeframe::DAY, Some(day(0)), supplies);
        let moments = std::iter::from_fn(|| lineup.next_time().map(|time| lineup.close(time)));
        let seats: Vec<_> = moments.map(|it| (it.seats[0].bars, it.seats[1].fresh, it.seats[1].presence)).collect();

        use Presence::{Absent, Ending, Trading};
        let expected = [
            (2, 0, Absent),
            (3, 1, Trading),
            (4, 0, Trading),
            (5, 0, Trading),
            (6, 0, Ending),
            (7, 0, Absent),
            (8, 1, Trading),
        ];
        assert_eq!(seats, expected);
    }
}
