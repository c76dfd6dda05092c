//! Indicators' values, kept in strips of neighbouring bars. A sweep reads each strip from one end to the other.

use picket_trading::BarNumber;

use crate::history::Track;
use crate::indicators::Indicator;

/// The bars of a strip.
pub const STRIP: usize = 64;
/// 9 MiB for each line that indicators have. Past that, the oldest strip makes room.
const MAX_STRIPS: usize = 1 << 14;
const SLOTS: usize = 1 << 17;

/// An indicator, with what finding its values takes.
#[derive(Clone, Copy)]
pub struct Plot {
    pub indicator: Indicator,
    hash: u32,
}

impl Plot {
    #[inline]
    pub fn of(indicator: Indicator) -> Self {
        Self { indicator, hash: scatter(indicator.fingerprint()) }
    }

    pub fn lines(self) -> usize {
        self.indicator.kind.lines()
    }

    #[inline(always)]
    fn slot(self, track: Track, strip: u32) -> usize {
        (self.hash ^ scatter(track.fingerprint())).wrapping_add(strip) as usize % SLOTS
    }
}

#[inline(always)]
fn scatter(fingerprint: u64) -> u32 {
    (fingerprint.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as u32
}

/// The number of a bar's strip, and its place there.
#[inline(always)]
pub fn place_of(bar: BarNumber) -> (u32, usize) {
    ((bar.0 / STRIP as u64) as u32, bar.0 as usize % STRIP)
}

#[repr(align(64))]
pub struct Strip {
    indicator: Indicator,
    track: Track,
    number: u32,
    /// A bit for each bar that has been worked out.
    pub known: u64,
    pub lines: Box<[[f64; STRIP]]>,
}

/// An indicator's lines at one bar.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    lines: &'a [[f64; STRIP]],
    place: usize,
}

impl Lines<'_> {
    #[inline(always)]
    pub fn values(self) -> impl ExactSizeIterator<Item = f64> {
        self.lines.iter().map(move |line| line[self.place])
    }

    #[inline(always)]
    pub fn first(self) -> f64 {
        self.lines[0][self.place]
    }
}

/// Where one bar's lines are, until the next [`Strips::put`].
pub struct Found {
    strip: usize,
    place: usize,
}

pub struct Strips {
    /// Each strip has one, and displaces whichever had it.
    slots: Box<[u16; SLOTS]>,
    strips: Vec<Strip>,
    made: usize,
}

impl Strips {
    pub fn new() -> Self {
        Self { slots: vec![0; SLOTS].try_into().expect("it has that length"), strips: Vec::new(), made: 0 }
    }

    #[inline(always)]
    fn index_of(&self, track: Track, plot: Plot, number: u32) -> Option<usize> {
        let index = usize::from(self.slots[plot.slot(track, number)]);
        let strip = self.strips.get(index)?;
        (strip.number == number && strip.track == track && strip.indicator == plot.indicator).then_some(index)
    }

    #[inline(always)]
    pub fn strip(&self, track: Track, plot: Plot, number: u32) -> Option<&Strip> {
        self.index_of(track, plot, number).map(|index| &self.strips[index])
    }

    #[inline(always)]
    pub fn find(&self, track: Track, plot: Plot, bar: BarNumber) -> Option<Found> {
        let (number, place) = place_of(bar);
        let strip = self.index_of(track, plot, number)?;
        (self.strips[strip].known >> place & 1 == 1).then_some(Found { strip, place })
    }

    #[inline(always)]
    pub fn lines(&self, Found { strip, place }: Found) -> Lines<'_> {
        Lines { lines: &self.strips[strip].lines, place }
    }

    /// The values of bars from `first` on, all in one strip.
    pub fn put<const N: usize>(
        &mut self,
        track: Track,
        plot: Plot,
        first: BarNumber,
        bars: impl IntoIterator<Item = [f64; N]>,
    ) {
        let (number, first) = place_of(first);
        let slot = plot.slot(track, number);
        if self.strip(track, plot, number).is_none() {
            let lines = vec![[0.0; STRIP]; plot.lines()].into();
            let blank = Strip { indicator: plot.indicator, track, number, known: 0, lines };
            self.slots[slot] = (self.made % MAX_STRIPS) as u16;
            match self.strips.get_mut(self.made % MAX_STRIPS) {
                Some(oldest) => *oldest = blank,
                None => self.strips.push(blank),
            }
            self.made += 1;
        }
        let strip = &mut self.strips[usize::from(self.slots[slot])];
        for (values, place) in bars.into_iter().zip(first..) {
            strip.lines.iter_mut().zip(values).for_each(|(line, value)| line[place] = value);
            strip.known |= 1 << place;
        }
    }
}
