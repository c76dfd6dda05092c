//! Numbered things of many streams, kept in pages.

use std::collections::BTreeMap;
use std::ops::Range;

use picket_trading::{BarNumber, StreamId};

use crate::library::Ranges;

pub const PAGE: u64 = 64;
/// Larger answers would each need fresh memory from the system.
const RANGES_AT_ONCE: usize = 512;

/// The page's first items, without gaps.
struct Page<T> {
    items: Vec<T>,
    used: u64,
}

pub struct Pages<T> {
    pages: BTreeMap<(StreamId, u64), Page<T>>,
    /// Counts reads, to tell which pages were used last.
    reads: u64,
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self { pages: BTreeMap::new(), reads: 0 }
    }
}

fn pages_of(range: &Range<BarNumber>) -> Range<u64> {
    range.start.0 / PAGE..range.end.0.div_ceil(PAGE)
}

/// The range with the rest of its last page, as far as that is known to exist.
pub fn to_end_of_page(range: &Range<BarNumber>, known_end: BarNumber) -> Range<BarNumber> {
    range.start..BarNumber(range.end.0.next_multiple_of(PAGE)).min(known_end).max(range.end)
}

impl<T: Clone> Pages<T> {
    /// Fetches whatever is missing of these ranges, in few calls.
    pub fn load(&mut self, ranges: &Ranges, mut fetch: impl FnMut(&Ranges) -> Vec<Vec<T>>) {
        let mut missing = BTreeMap::<_, Range<BarNumber>>::new();
        for (stream, range) in ranges {
            for page in pages_of(range) {
                let held = self.pages.get(&(*stream, page)).map_or(0, |page| page.items.len() as u64);
                let first = BarNumber(page * PAGE);
                let lacking = first + held..range.end.min(first + PAGE);
                if !lacking.is_empty() {
                    let end = &mut missing.entry((*stream, page)).or_insert(lacking.clone()).end;
                    *end = lacking.end.max(*end);
                }
            }
        }
        let mut wanted: Vec<(StreamId, Range<BarNumber>)> = Vec::new();
        for ((stream, _), range) in missing {
            match wanted.last_mut() {
                Some((last, run)) if *last == stream && run.end == range.start => run.end = range.end,
                _ => wanted.push((stream, range)),
            }
        }
        for ((stream, range), items) in wanted.iter().cloned().zip(wanted.chunks(RANGES_AT_ONCE).flat_map(&mut fetch)) {
            let mut items = items.into_iter();
            for number in pages_of(&range) {
                let page = self.pages.entry((stream, number)).or_insert_with(|| Page { items: Vec::new(), used: 0 });
                page.items.extend(items.by_ref().take(PAGE as usize - page.items.len()));
                page.used = self.reads;
            }
        }
    }

    pub fn has(&self, stream: StreamId, number: BarNumber) -> bool {
        self.pages.contains_key(&(stream, number.0 / PAGE))
    }

    pub fn get(&mut self, stream: StreamId, number: BarNumber) -> Option<&T> {
        let page = self.pages.get_mut(&(stream, number.0 / PAGE))?;
        self.reads += 1;
        page.used = self.reads;
        page.items.get((number.0 % PAGE) as usize)
    }

    /// Appends the range to `into` if it is all there, and says whether it was.
    pub fn join(&mut self, stream: StreamId, range: &Range<BarNumber>, into: &mut Vec<T>) -> bool {
        let before = into.len();
        self.reads += 1;
        let pages = pages_of(range);
        for ((_, number), page) in self.pages.range_mut((stream, pages.start)..(stream, pages.end)) {
            let first = number * PAGE;
            let part = range.start.0.saturating_sub(first) as usize..(range.end.0 - first).min(PAGE) as usize;
            into.extend_from_slice(page.items.get(part).unwrap_or_default());
            page.used = self.reads;
        }
        let is_whole = (into.len() - before) as u64 == range.end - range.start;
        into.truncate(if is_whole { into.len() } else { before });
        is_whole
    }

    /// Above `most` items, drops the half of the pages that has gone unused the longest.
    pub fn trim(&mut self, most: usize) {
        if self.pages.len() * PAGE as usize > most {
            let mut uses: Vec<_> = self.pages.values().map(|page| page.used).collect();
            let median = *uses.select_nth_unstable(self.pages.len() / 2).1;
            self.pages.retain(|_, page| page.used > median);
        }
    }
}
