//! The bars, columns and moments that the sandbox has at hand. It fetches them on demand.

mod longer;
mod pages;
mod row;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use picket_trading::{BarNumber, Moment, StreamBar, StreamId, Time, Timeframe, Universe};

pub use self::longer::Grouping;
use self::longer::Longer;
pub use self::pages::PAGE;
use self::pages::{Pages, to_end_of_page};
pub use self::row::Row;
use crate::library::{Library, Ranges};

/// Of each kind of thing kept: 56 MiB of bars, or 6 MiB of seats.
const KEPT: usize = 1 << 19;
/// And so many more bars for each symbol's stream, up to 448 MiB in all.
const KEPT_FOR_STREAM: usize = 512;
const MOST_KEPT: usize = 1 << 22;
/// Bars that are fetched together, for a universe's next moments or to make longer ones.
const BARS_AT_ONCE: u64 = 1 << 17;
/// Bars that have been joined are let go once so many lie before a window.
const JOINED_BEFORE: u64 = 1 << 13;
const LOST: &str = "the sandbox cannot go on without its bars";

/// The bars that a reading goes through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Track {
    pub stream: StreamId,
    /// Unless they are the stream's own: which of the groupings that have been asked for.
    grouping: Option<u16>,
    /// The number of the stream's latest split that the reader knows of. Earlier bars are rescaled.
    last_split: u32,
}

impl Track {
    /// A stream's own bars, with no split applied.
    pub const fn as_stored(stream: StreamId) -> Self {
        Self { stream, grouping: None, last_split: 0 }
    }

    /// A stream's own bars, as they are seen from its bar `now`.
    pub fn of(stream: StreamId, now: &StreamBar) -> Self {
        Self { last_split: now.last_split.0 as u32, ..Self::as_stored(stream) }
    }

    #[inline]
    pub fn fingerprint(self) -> u64 {
        u64::from(self.stream.0) << 40 ^ self.grouping.map_or(0, |index| u64::from(index) + 1) << 28
    }
}

pub struct History {
    library: Box<dyn Library>,
    bars: Pages<StreamBar>,
    rows: Pages<Row>,
    moments: Pages<Arc<Moment>>,
    universes: BTreeMap<StreamId, Arc<Universe>>,
    largest_universe: usize,
    /// How far streams are known to reach, so that a fetch can take the rest of its page.
    ends: BTreeMap<StreamId, BarNumber>,
    /// For each universe, the newest times at which its symbols had bars before it began, and how many were asked for.
    prologues: BTreeMap<StreamId, (Vec<Time>, usize)>,
    groupings: Vec<Grouping>,
    longer: BTreeMap<(StreamId, u16), Longer>,
    /// The longer bars that were kept at the last trim.
    longer_kept: usize,
    joined: Vec<StreamBar>,
    /// Whose bars `joined` holds, and from where. A chunk's windows mostly lie inside them, or end one bar later.
    joined_from: Option<(Track, BarNumber)>,
}

impl History {
    pub fn new(library: Box<dyn Library>) -> Self {
        let (bars, rows, moments, universes, ends, prologues, groupings, longer, joined, joined_from) =
            Default::default();
        Self {
            library,
            bars,
            rows,
            moments,
            universes,
            largest_universe: 1,
            ends,
            prologues,
            groupings,
            longer,
            longer_kept: 0,
            joined,
            joined_from,
        }
    }

    /// Fetches these moments of these streams together. A plain stream's are its bars.
    pub fn expect(&mut self, ranges: &Ranges) {
        self.learn(ranges.iter().map(|(stream, _)| *stream).filter(|it| !self.universes.contains_key(it)).collect());
        let plain: Vec<_> =
            ranges.iter().filter(|(stream, _)| self.universes[stream].is_plain(*stream)).cloned().collect();
        self.load_bars(&plain);
    }

    fn learn(&mut self, mut streams: Vec<StreamId>) {
        streams.dedup();
        if !streams.is_empty() {
            for (stream, listings) in streams.iter().zip(self.library.listings(&streams).expect(LOST)) {
                self.largest_universe = self.largest_universe.max(listings.len());
                self.universes.insert(*stream, Arc::new(Universe::new(listings)));
            }
        }
    }

    fn load_bars(&mut self, ranges: &Ranges) {
        self.bars.load(ranges, |wanted| self.library.bars(wanted).expect(LOST));
    }

    fn load_rows(&mut self, ranges: &Ranges) {
        self.rows.load(ranges, |wanted| self.library.columns(wanted).expect(LOST).into_iter().map(Row::all).collect());
    }

    fn load_moments(&mut self, stream: StreamId, range: Range<BarNumber>) {
        let shared = |moments: Vec<Moment>| moments.into_iter().map(Arc::new).collect();
        self.moments.load(&[(stream, range)], |wanted| {
            self.library.moments(wanted).expect(LOST).into_iter().map(shared).collect()
        });
    }

    /// Makes the first of `moments` ready to run, as many as are worth fetching together, and returns their end.
    pub fn prepare(&mut self, stream: StreamId, moments: Range<BarNumber>) -> BarNumber {
        self.trim();
        self.expect(&[(stream, moments.clone())]);
        if self.universes[&stream].is_plain(stream) {
            self.ends.insert(stream, moments.end);
            return moments.end;
        }

        let end =
            moments.end.min(moments.start + (BARS_AT_ONCE / self.universes[&stream].listings().len() as u64).max(1));
        self.load_moments(stream, moments.start..end);
        let (first, last) = (self.moment(stream, moments.start), self.moment(stream, end - 1));
        if last.seats.len() > self.universes[&stream].listings().len() {
            self.learn(vec![stream]);
        }
        // What has been read will be read on. A symbol that no script has looked at costs nothing.
        let (universe, mut bars, mut rows) = (self.universes[&stream].clone(), Vec::new(), Vec::new());
        for ((listing, from), to) in universe.listings().iter().zip(&first.seats).zip(&last.seats) {
            let new = BarNumber((from.bars - from.fresh).into())..BarNumber(to.bars.into());
            self.ends.insert(listing.stream, new.end);
            bars.extend(
                self.bars.has(listing.stream, new.start.previous_or_first()).then(|| (listing.stream, new.clone())),
            );
            rows.extend(self.rows.has(listing.stream, new.start.previous_or_first()).then_some((listing.stream, new)));
        }
        self.load_bars(&bars);
        self.load_rows(&rows);
        end
    }

    /// How far the track's bars are known to reach.
    pub fn known_end(&self, track: Track) -> BarNumber {
        self.ends.get(&track.stream).filter(|_| track.grouping.is_none()).copied().unwrap_or_default()
    }

    /// That of a stream that has been prepared.
    pub fn universe(&self, stream: StreamId) -> &Arc<Universe> {
        &self.universes[&stream]
    }

    /// Of a universe that is not plain.
    pub fn moment(&mut self, stream: StreamId, number: BarNumber) -> Arc<Moment> {
        if let Some(moment) = self.moments.get(stream, number) {
            return moment.clone();
        }
        self.load_moments(stream, number..number + 1);
        self.moment(stream, number)
    }

    /// The time of the moment that a universe would have had, `back` before its first, had it begun earlier.
    pub fn time_before(&mut self, stream: StreamId, back: usize) -> Option<Time> {
        if self.prologues.get(&stream).is_none_or(|(_, depth)| *depth < back) {
            let (depth, first, mut times) =
                (back.next_power_of_two(), self.moment(stream, BarNumber::FIRST), BTreeSet::new());
            let last_bars = self.universes[&stream].listings().iter().zip(&first.seats).map(|(listing, seat)| {
                let end = BarNumber((seat.bars - seat.fresh).into());
                (listing.stream, end.back(depth as u64).unwrap_or_default()..end)
            });
            let ranges: Vec<_> = last_bars.filter(|(_, range)| !range.is_empty()).collect();
            for ranges in ranges.chunks((BARS_AT_ONCE as usize / depth).max(1)) {
                for ((_, range), bars) in ranges.iter().zip(self.library.bars(ranges).expect(LOST)) {
                    times.extend(bars[..(range.end - range.start) as usize].iter().map(|stored| stored.bar.time));
                }
            }
            self.prologues.insert(stream, (times.into_iter().rev().take(depth).collect(), depth));
        }
        self.prologues[&stream].0.get(back - 1).copied()
    }

    /// How many of the track's first `bars` opened no later than `time`.
    pub fn count_until(&mut self, track: Track, time: Time, bars: u64) -> u64 {
        match BarNumber(bars).back(1).filter(|last| self.time_of(track, *last) > time) {
            Some(last) => self.first_since(track, Time::from_micros(time.micros() + 1), last).0,
            None => bars,
        }
    }

    fn around(&self, stream: StreamId, range: &Range<BarNumber>) -> [(StreamId, Range<BarNumber>); 1] {
        [(stream, to_end_of_page(range, self.ends.get(&stream).copied().unwrap_or_default()))]
    }

    /// As it is stored.
    pub fn bar(&mut self, stream: StreamId, number: BarNumber) -> StreamBar {
        if let Some(bar) = self.bars.get(stream, number) {
            return *bar;
        }
        self.load_bars(&self.around(stream, &(number..number + 1)));
        self.bar(stream, number)
    }

    /// The other columns at a bar of a track.
    pub fn row(&mut self, track: Track, number: BarNumber) -> Row {
        let own = self.last_of(track, number);
        if let Some(row) = self.rows.get(track.stream, own) {
            return row.clone();
        }
        self.load_rows(&self.around(track.stream, &(own..own + 1)));
        self.row(track, number)
    }

    /// The last of the stream's own bars in a bar of a track.
    fn last_of(&self, track: Track, number: BarNumber) -> BarNumber {
        track.grouping.map_or(number, |index| self.longer[&(track.stream, index)].last_of(number))
    }

    /// A track of longer bars, made from the first `bars` of a stream whose timeframe is `own`.
    pub fn group(&mut self, track: Track, grouping: Grouping, own: Timeframe, bars: u64) -> Track {
        let index = self.groupings.iter().position(|known| *known == grouping).unwrap_or_else(|| {
            self.groupings.push(grouping);
            self.groupings.len() - 1
        });
        let key = (track.stream, index as u16);
        let mut next = self.longer.entry(key).or_default().next;
        while next.0 < bars {
            let range = next..BarNumber(bars).min(next + BARS_AT_ONCE);
            // A long past is read once, and would only push other bars out.
            let taken = match range.end - range.start {
                BARS_AT_ONCE => self.library.bars(&[(track.stream, range.clone())]).expect(LOST).remove(0),
                _ => self.read(Track::as_stored(track.stream), range.clone()).to_vec(),
            };
            let longer = self.longer.get_mut(&key).expect("it was just made");
            taken
                .iter()
                .take((range.end - range.start) as usize)
                .for_each(|bar| longer.take(&self.groupings[index], own, bar));
            next = range.end;
        }
        Track { grouping: Some(key.1), ..track }
    }

    /// How many bars the track had when its stream had `bars`.
    pub fn count(&self, track: Track, bars: u64) -> u64 {
        track.grouping.map_or(bars, |index| self.longer[&(track.stream, index)].count(bars))
    }

    pub fn read(&mut self, track: Track, range: Range<BarNumber>) -> &[StreamBar] {
        let reaches = |(own, first): &(Track, BarNumber)| {
            *own == track && (*first..=*first + JOINED_BEFORE.min(self.joined.len() as u64)).contains(&range.start)
        };
        let first = self.joined_from.filter(reaches).map(|(_, first)| first).unwrap_or_else(|| {
            self.joined.clear();
            range.start
        });
        self.joined_from = Some((track, first));

        let more = first + self.joined.len() as u64..range.end;
        if !more.is_empty() {
            if let Some(index) = track.grouping {
                self.joined.extend(self.longer[&(track.stream, index)].bars(&more));
            } else {
                while !self.bars.join(track.stream, &more, &mut self.joined) {
                    self.load_bars(&self.around(track.stream, &more));
                }
            }
            self.rescale(track, &more);
        }
        &self.joined[(range.start - first) as usize..(range.end - first) as usize]
    }

    /// Applies each split to those of the newly joined bars that came before it, oldest first.
    fn rescale(&mut self, track: Track, range: &Range<BarNumber>) {
        let (mut splits, mut number) = (Vec::new(), BarNumber(track.last_split.into()));
        while number > self.last_of(track, range.start) {
            splits.extend(self.bar(track.stream, number).bar.split.map(|split| (number, split)));
            number = self.bar(track.stream, number - 1).last_split;
        }
        for (number, split) in splits.into_iter().rev() {
            let earlier = BarNumber::each(range).take_while(|bar| self.last_of(track, *bar) < number).count();
            let new = self.joined.len() - (range.end - range.start) as usize;
            self.joined[new..new + earlier].iter_mut().for_each(|stored| *stored = stored.rescaled(split));
        }
    }

    /// When a bar of the track opened.
    pub fn time_of(&mut self, track: Track, number: BarNumber) -> Time {
        self.read(Track { last_split: 0, ..track }, number..number + 1)[0].bar.time
    }

    /// The first bar that opens at or after `time`, as `last` does.
    pub fn first_since(&mut self, track: Track, time: Time, last: BarNumber) -> BarNumber {
        // Strides double and then halve, so that no page far before the answer is fetched.
        let (mut first, mut stride, mut is_growing) = (last, 1, true);
        while stride > 0 {
            match first.back(stride).filter(|bar| self.time_of(track, *bar) >= time) {
                Some(earlier) => first = earlier,
                None => is_growing = false,
            }
            stride = if is_growing { stride * 2 } else { stride / 2 };
        }
        first
    }

    /// Only between calls: a track of longer bars does not outlive it.
    fn trim(&mut self) {
        let most = (KEPT + KEPT_FOR_STREAM * self.ends.len()).min(MOST_KEPT);
        self.bars.trim(most);
        self.rows.trim(most);
        self.moments.trim((KEPT / self.largest_universe.max(16)).max(256));
        // Making them again reads whole streams, so they go only once they have doubled.
        let longer = self.longer.values().map(Longer::size).sum();
        if longer > most.max(2 * self.longer_kept) {
            (self.longer_kept, self.longer) = (longer, BTreeMap::new());
        }
    }
}
