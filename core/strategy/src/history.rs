//! The bars that the sandbox has at hand, in pages that it fetches on demand.

use std::collections::BTreeMap;
use std::ops::Range;

use picket_trading::{BarNumber, StreamBar, StreamId, Time};

use crate::Library;

const PAGE_BARS: u64 = 64;
/// 160 MiB when all are full.
const MAX_PAGES: usize = 32_768;

/// The page's first bars, without gaps.
#[derive(Default)]
struct BarPage {
    bars: Vec<StreamBar>,
    used: u64,
}

pub struct History {
    library: Box<dyn Library>,
    pages: BTreeMap<(StreamId, u64), BarPage>,
    /// Counts reads, to tell which pages were used last.
    reads: u64,
    joined: Vec<StreamBar>,
    /// What `joined` holds. The strategies of a chunk tend to ask for the same bars, one after another.
    last_read: Option<(StreamId, Range<BarNumber>)>,
}

fn pages_of(range: &Range<BarNumber>) -> Range<u64> {
    range.start.0 / PAGE_BARS..range.end.0.div_ceil(PAGE_BARS)
}

impl History {
    pub fn new(library: Box<dyn Library>) -> Self {
        Self { library, pages: BTreeMap::new(), reads: 0, joined: Vec::new(), last_read: None }
    }

    /// Fetches whatever is missing of these ranges, in one call.
    pub fn load(&mut self, ranges: &[(StreamId, Range<BarNumber>)]) {
        let mut missing = BTreeMap::<_, Range<BarNumber>>::new();
        for (stream, range) in ranges {
            for page in pages_of(range) {
                let held = self.pages.get(&(*stream, page)).map_or(0, |page| page.bars.len() as u64);
                let first = BarNumber(page * PAGE_BARS);
                let lacking = first + held..range.end.min(first + PAGE_BARS);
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
        if wanted.is_empty() {
            return;
        }
        let answers = self.library.bars(&wanted).expect("the sandbox cannot go on without its bars");
        for ((stream, range), bars) in wanted.into_iter().zip(answers) {
            for (number, bar) in BarNumber::each(&range).zip(bars) {
                let page = self.pages.entry((stream, number.0 / PAGE_BARS)).or_default();
                page.bars.push(bar);
                page.used = self.reads;
            }
        }
    }

    /// `newest` is a bar that is known to exist, at or after the end of the range.
    pub fn read(&mut self, stream: StreamId, range: Range<BarNumber>, newest: BarNumber) -> &[StreamBar] {
        let wanted = Some((stream, range.clone()));
        if self.last_read != wanted {
            self.reads += 1;
            while !self.join(stream, &range) {
                self.load(&[(stream, range.start..BarNumber(range.end.0.next_multiple_of(PAGE_BARS)).min(newest + 1))]);
            }
            self.last_read = wanted;
        }
        &self.joined
    }

    /// The first bar that opens at or after `time`, as `last` does.
    pub fn first_since(&mut self, stream: StreamId, time: Time, last: BarNumber, newest: BarNumber) -> BarNumber {
        let mut is_since = |bar: BarNumber| self.read(stream, bar..bar + 1, newest)[0].bar.time >= time;
        // Strides double and then halve, so that no page far before the answer is fetched.
        let (mut first, mut stride, mut is_growing) = (last, 1, true);
        while stride > 0 {
            match first.back(stride).filter(|bar| is_since(*bar)) {
                Some(earlier) => first = earlier,
                None => is_growing = false,
            }
            stride = if is_growing { stride * 2 } else { stride / 2 };
        }
        first
    }

    fn join(&mut self, stream: StreamId, range: &Range<BarNumber>) -> bool {
        self.joined.clear();
        let pages = pages_of(range);
        for ((_, number), page) in self.pages.range_mut((stream, pages.start)..(stream, pages.end)) {
            let first = number * PAGE_BARS;
            let part = range.start.0.saturating_sub(first) as usize..(range.end.0 - first).min(PAGE_BARS) as usize;
            self.joined.extend_from_slice(page.bars.get(part).unwrap_or_default());
            page.used = self.reads;
        }
        self.joined.len() as u64 == range.end - range.start
    }

    /// When there are too many pages, drops the half that has gone unused the longest.
    pub fn trim(&mut self) {
        if self.pages.len() > MAX_PAGES {
            let mut uses: Vec<_> = self.pages.values().map(|page| page.used).collect();
            let median = *uses.select_nth_unstable(self.pages.len() / 2).1;
            self.pages.retain(|_, page| page.used > median);
        }
    }
}
