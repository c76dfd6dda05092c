//! Indicators' values, kept in strips of neighbouring bars. A sweep reads each strip from one end to the other.

use picket_trading::BarNumber;

use crate::history::Track;
use crate::indicators::Indicator;

const FLOATS: usize = 64;
/// 9 MiB. Past that, the oldest strip makes room.
const MAX_STRIPS: usize = 1 << 14;
const SLOTS: usize = 1 << 17;

/// An indicator, with what finding its values takes.
#[derive(Clone, Copy)]
pub struct Plot {
    pub indicator: Indicator,
    hash: u32,
    lines: u8,
    /// A bar takes two to this power of a strip's floats.
    width: u8,
}

impl Plot {
    #[inline]
    pub fn of(indicator: Indicator) -> Self {
        let (hash, lines) = (scatter(indicator.fingerprint()), indicator.kind.lines());
        Self { indicator, hash, lines: lines as u8, width: lines.next_power_of_two().ilog2() as u8 }
    }

    /// The number of the bar's strip, and its first float there.
    #[inline(always)]
    fn place_of(self, bar: BarNumber) -> (u32, usize) {
        let float = bar.0 << self.width;
        ((float / FLOATS as u64) as u32, float as usize % FLOATS)
    }

    /// The first bar after this one's strip.
    pub fn end_of_strip(self, bar: BarNumber) -> BarNumber {
        BarNumber((bar.0 + 1).next_multiple_of(FLOATS as u64 >> self.width))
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

#[repr(C)]
struct Strip {
    indicator: Indicator,
    track: Track,
    number: u32,
    /// A bit for the first float of each bar that has been worked out.
    known: u64,
    floats: [f64; FLOATS],
}

impl Strip {
    #[inline(always)]
    fn is(&self, track: Track, plot: Plot, number: u32) -> bool {
        self.number == number && self.track == track && self.indicator == plot.indicator
    }
}

pub struct Strips {
    /// Each strip has one, and displaces whichever had it.
    slots: Box<[u16; SLOTS]>,
    strips: Vec<Strip>,
    made: usize,
}

impl Strips {
    pub fn new() -> Self {
        let slots = vec![0; SLOTS].try_into().expect("it has that length");
        Self { slots, strips: Vec::with_capacity(MAX_STRIPS), made: 0 }
    }

    /// One for each line.
    #[inline(always)]
    pub fn get(&self, track: Track, plot: Plot, bar: BarNumber) -> Option<&[f64]> {
        let (number, first) = plot.place_of(bar);
        let strip = self.strips.get(usize::from(self.slots[plot.slot(track, number)]))?;
        let is_known = strip.is(track, plot, number) && strip.known >> first & 1 == 1;
        strip.floats.get(first..first + usize::from(plot.lines)).filter(|_| is_known)
    }

    /// The values of bars from `first` on, all in one strip.
    pub fn put(
        &mut self,
        track: Track,
        plot: Plot,
        first: BarNumber,
        bars: impl IntoIterator<Item = impl AsRef<[f64]>>,
    ) {
        let ((number, first), lines) = (plot.place_of(first), usize::from(plot.lines));
        let slot = &mut self.slots[plot.slot(track, number)];
        if !self.strips.get(usize::from(*slot)).is_some_and(|strip| strip.is(track, plot, number)) {
            let blank = Strip { indicator: plot.indicator, track, number, known: 0, floats: [0.0; FLOATS] };
            *slot = (self.made % MAX_STRIPS) as u16;
            self.made += 1;
            match self.strips.get_mut(usize::from(*slot)) {
                Some(oldest) => *oldest = blank,
                None => self.strips.push(blank),
            }
        }
        let strip = &mut self.strips[usize::from(*slot)];
        for (values, float) in bars.into_iter().zip((first..).step_by(1 << plot.width)) {
            strip.floats[float..float + lines].iter_mut().zip(values.as_ref()).for_each(|(to, value)| *to = *value);
            strip.known |= 1 << float;
        }
    }
}
