//! Indicator values, computed once for all the strategies that ask.

mod strips;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use picket_trading::BarNumber;

pub use self::strips::{Lines, Plot, STRIP};
use self::strips::{Strips, place_of};
use crate::history::{History, Track};
use crate::indicators::{Indicator, Kind, Recursion, Values};
use crate::{Library, guard};

const MAX_RECURSIONS: usize = 500_000;

/// In a debug build this variable puts `sma` 1% off, so that tests can stage a faulty release.
pub const WRONG_INDICATOR: &str = "PICKET_WRONG_INDICATOR";

pub fn wrong_on_purpose() -> bool {
    static ASKED: LazyLock<bool> = LazyLock::new(|| std::env::var_os(WRONG_INDICATOR).is_some());
    cfg!(debug_assertions) && *ASKED
}

#[derive(Clone, Copy)]
struct Reader {
    track: Track,
    ago: u32,
}

pub struct Market {
    pub history: History,
    strips: Strips,
    /// One for each `ago`, so that every reader only ever moves its recursion forward. The
    /// fingerprint comes first, since it settles most comparisons.
    recursions: BTreeMap<(u64, Track, Indicator, u32), Recursion>,
}

impl Market {
    pub fn new(library: Box<dyn Library>) -> Self {
        Self { history: History::new(library), strips: Strips::new(), recursions: BTreeMap::new() }
    }

    /// The indicator's lines at a bar, if they are at hand.
    #[inline(always)]
    pub fn kept(&self, track: Track, plot: Plot, bar: BarNumber) -> Option<Lines<'_>> {
        self.strips.find(track, plot, bar).map(|found| self.strips.lines(found))
    }

    /// The indicator must be warm at that bar.
    #[inline]
    pub fn read(&mut self, track: Track, indicator: Indicator, now: BarNumber, ago: u32) -> Lines<'_> {
        self.recall(Reader { track, ago }, Plot::of(indicator), now - u64::from(ago))
    }

    /// Works out the values `ago` before each of these bars, where they are warm. It leaves no gap, since a
    /// recursion cannot go back to fill one.
    pub fn work_out_all(&mut self, track: Track, plot: Plot, bars: Range<BarNumber>, ago: u32) {
        let [first, end] = [bars.start, bars.end].map(|bar| bar.back(ago.into()).unwrap_or_default());
        let mut bar = first.max(BarNumber(plot.indicator.warm_up()));
        while bar < end {
            let (number, place) = place_of(bar);
            let known = self.strips.strip(track, plot, number).map_or(0, |strip| strip.known >> place).trailing_ones();
            if known == 0 {
                guard::unmetered(|| self.work_out(Reader { track, ago }, plot, bar));
            }
            bar = bar + u64::from(known.max(1));
        }
    }

    /// Copies one line from bar `first` on, which may lie before the stream. It returns a bit for each value that it had.
    pub fn copy(&self, track: Track, plot: Plot, line: usize, first: i64, into: &mut [f64; STRIP]) -> u64 {
        let (number, place) = (first.div_euclid(STRIP as i64), first.rem_euclid(STRIP as i64) as usize);
        let strip = |number: i64| self.strips.strip(track, plot, number.try_into().ok()?);
        let (early, late) = into.split_at_mut(STRIP - place);
        let mut known = 0;
        if let Some(strip) = strip(number) {
            early.copy_from_slice(&strip.lines[line][place..]);
            known |= strip.known >> place;
        }
        if let Some(strip) = strip(number + 1).filter(|_| place > 0) {
            late.copy_from_slice(&strip.lines[line][..place]);
            known |= strip.known << (STRIP - place);
        }
        known
    }

    #[inline]
    fn recall(&mut self, reader: Reader, plot: Plot, bar: BarNumber) -> Lines<'_> {
        let found = self.strips.find(reader.track, plot, bar).unwrap_or_else(|| {
            guard::unmetered(|| self.work_out(reader, plot, bar));
            self.strips.find(reader.track, plot, bar).expect("it was just put there")
        });
        self.strips.lines(found)
    }

    #[inline(never)]
    fn work_out(&mut self, reader: Reader, plot: Plot, bar: BarNumber) {
        let (track, indicator) = (reader.track, plot.indicator);
        if indicator.kind == Kind::Sma {
            // Each follows from the one before at little cost, so those that are about to be read come with it.
            let end =
                self.history.known_end(track).clamp(bar + 1, BarNumber((bar.0 + 1).next_multiple_of(STRIP as u64)));
            let averages = indicator.averages(self.history.read(track, bar - indicator.warm_up()..end));
            let factor = if wrong_on_purpose() { 1.01 } else { 1.0 };
            self.strips.put(track, plot, bar, averages.map(|average| [average * factor]));
        } else {
            let values = self.compute(reader, indicator, bar);
            self.strips.put(track, plot, bar, [values]);
        }
    }

    fn compute(&mut self, reader: Reader, indicator: Indicator, bar: BarNumber) -> Values {
        let Reader { track, ago } = reader;
        if let Some((inner, count)) = indicator.inner() {
            let values: Vec<_> =
                (0..count).rev().map(|back| self.recall(reader, Plot::of(inner), bar - back).first()).collect();
            return indicator.over_inner(&values);
        }
        // A ranking asks this of every symbol, over long periods, and it has no use for the bars between.
        if indicator.kind == Kind::Roc {
            let ends = [bar - indicator.warm_up(), bar].map(|end| self.history.read(track, end..end + 1)[0]);
            return indicator.over_bars(&ends);
        }
        let session = indicator.session_start().map(|start| self.history.first_since(track, start, bar));
        let Some(anchor) = session.or_else(|| indicator.anchor(bar)) else {
            return indicator.over_bars(self.history.read(track, bar - indicator.warm_up()..bar + 1));
        };
        if self.recursions.len() > MAX_RECURSIONS {
            self.recursions.pop_first();
        }
        let series = indicator.on_any_day();
        let recursion = self
            .recursions
            .entry((series.fingerprint() ^ track.fingerprint(), track, series, ago))
            .or_insert(Recursion::at(anchor));
        if recursion.anchor != anchor || recursion.next() > bar + 1 {
            *recursion = Recursion::at(anchor);
        }
        recursion.advance(indicator, self.history.read(track, recursion.first_needed(indicator)..bar + 1))
    }
}
