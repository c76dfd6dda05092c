//! Indicator values, computed once for all the strategies that ask.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use picket_trading::BarNumber;

use crate::history::{History, Track};
use crate::indicators::{Indicator, Kind, Recursion, Values};
use crate::{Library, guard};

const MEMO_SLOTS: usize = 1 << 16;
const MAX_RECURSIONS: usize = 500_000;

/// In a debug build this variable puts `sma` 1% off, so that tests can stage a faulty release.
pub const WRONG_INDICATOR: &str = "PICKET_WRONG_INDICATOR";

pub fn wrong_on_purpose() -> bool {
    static ASKED: LazyLock<bool> = LazyLock::new(|| std::env::var_os(WRONG_INDICATOR).is_some());
    cfg!(debug_assertions) && *ASKED
}

/// Sweeps mostly wait for these to come from memory, so each is one line of the cache.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Memo {
    track: Track,
    indicator: Indicator,
    bar: u32,
    values: Values,
}
const _: () = assert!(size_of::<Option<Memo>>() == 64);

#[derive(Clone, Copy)]
struct Reader {
    track: Track,
    ago: u32,
}

pub struct Market {
    pub history: History,
    /// Each value has one slot, and displaces whatever was there.
    memos: Vec<Option<Memo>>,
    /// One for each `ago`, so that every reader only ever moves its recursion forward. The
    /// fingerprint comes first, since it settles most comparisons.
    recursions: BTreeMap<(u64, Track, Indicator, u32), Recursion>,
}

/// The next bar will ask for the next slot.
#[inline(always)]
fn prefetch(memo: &Option<Memo>) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: it is a hint about a live reference, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(std::ptr::from_ref(memo).cast());
    }
    _ = memo;
}

#[inline(always)]
fn slot_of(track: Track, fingerprint: u64, bar: BarNumber) -> usize {
    let series = (fingerprint ^ track.fingerprint()).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
    series.wrapping_add(bar.0) as usize % MEMO_SLOTS
}

impl Market {
    pub fn new(library: Box<dyn Library>) -> Self {
        Self { history: History::new(library), memos: vec![None; MEMO_SLOTS], recursions: BTreeMap::new() }
    }

    /// `None` while the indicator is warming up.
    #[inline]
    pub fn read(&mut self, track: Track, indicator: Indicator, now: BarNumber, ago: u32) -> Option<&Values> {
        let bar = now.back(ago.into()).filter(|bar| bar.0 >= indicator.warm_up())?;
        Some(self.recall(Reader { track, ago }, indicator, bar))
    }

    /// The value, if it is at hand. `fingerprint` is the indicator's.
    #[inline(always)]
    pub fn kept(&self, track: Track, indicator: Indicator, fingerprint: u64, bar: BarNumber) -> Option<&Values> {
        let slot = slot_of(track, fingerprint, bar);
        prefetch(&self.memos[(slot + 1) % MEMO_SLOTS]);
        let is_wanted = |memo: &&Memo| memo.bar == bar.0 as u32 && memo.track == track && memo.indicator == indicator;
        self.memos[slot].as_ref().filter(is_wanted).map(|memo| &memo.values)
    }

    #[inline]
    fn recall(&mut self, reader: Reader, indicator: Indicator, bar: BarNumber) -> &Values {
        let (track, fingerprint) = (reader.track, indicator.fingerprint());
        let slot = slot_of(track, fingerprint, bar);
        if self.kept(track, indicator, fingerprint, bar).is_none() {
            let mut values = guard::unmetered(|| self.compute(reader, indicator, bar));
            if wrong_on_purpose() && indicator.kind == Kind::Sma {
                values[0] *= 1.01;
            }
            self.memos[slot] = Some(Memo { track, indicator, bar: bar.0 as u32, values });
        }
        &self.memos[slot].as_ref().expect("it was just filled").values
    }

    #[inline(never)]
    fn compute(&mut self, reader: Reader, indicator: Indicator, bar: BarNumber) -> Values {
        let Reader { track, ago } = reader;
        if let Some((inner, count)) = indicator.inner() {
            let values: Vec<_> = (0..count).rev().map(|back| self.recall(reader, inner, bar - back)[0]).collect();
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
