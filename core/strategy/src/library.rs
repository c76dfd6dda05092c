//! Where the sandbox gets scripts and bars from.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use picket_trading::{Bar, BarNumber, ColumnTable, Columns, Listing, Moment, ScriptHash, StreamBar, StreamId};

use crate::history::PAGE;
use crate::script_hash;

pub type LibraryError = Box<dyn std::error::Error + Send + Sync>;
pub type Ranges = [(StreamId, Range<BarNumber>)];

/// A sandbox caches the answers, so it must be used with one library only. No range reaches past
/// what the jobs' moments hold. Each is answered in full, and perhaps with what follows it.
pub trait Library {
    fn script(&mut self, hash: ScriptHash) -> Result<String, LibraryError>;

    /// Every symbol that each stream has had so far. A plain stream lists itself.
    fn listings(&mut self, streams: &[StreamId]) -> Result<Vec<Vec<Listing>>, LibraryError>;

    fn moments(&mut self, wanted: &Ranges) -> Result<Vec<Vec<Moment>>, LibraryError>;

    fn bars(&mut self, wanted: &Ranges) -> Result<Vec<Vec<StreamBar>>, LibraryError>;

    /// With the last value that each column had by then.
    fn columns(&mut self, wanted: &Ranges) -> Result<Vec<Vec<Columns>>, LibraryError>;
}

/// A copy shares the streams, so that each thread can have one.
#[derive(Debug, Clone, Default)]
pub struct MemoryLibrary {
    scripts: BTreeMap<ScriptHash, String>,
    listings: BTreeMap<StreamId, Arc<[Listing]>>,
    moments: BTreeMap<StreamId, Arc<[Moment]>>,
    streams: BTreeMap<StreamId, Arc<Stream>>,
}

/// The sums that run through a stream are kept at every so many bars, which saves a third of the memory.
const STRIDE: usize = PAGE as usize;

#[derive(Debug)]
struct Stream {
    bars: Vec<Bar>,
    strides: Vec<StreamBar>,
    columns: ColumnTable,
}

impl Stream {
    /// Goes on from `known`, the bar with the first of these numbers.
    fn walk(&self, mut known: StreamBar, numbers: Range<usize>, mut visit: impl FnMut(usize, &StreamBar)) {
        for number in numbers.clone() {
            if number > numbers.start {
                known = StreamBar::after(Some(&known), BarNumber(number as u64), self.bars[number], false);
            }
            visit(number, &known);
        }
    }
}

impl MemoryLibrary {
    pub fn add_script(&mut self, source: &str) -> ScriptHash {
        let hash = script_hash(source);
        self.scripts.insert(hash, source.to_owned());
        hash
    }

    pub fn add_stream(&mut self, listing: Listing, bars: Vec<Bar>, mut columns: ColumnTable) {
        for cells in columns.0.values_mut() {
            (1..cells.len()).for_each(|index| cells[index] = cells[index].or(cells[index - 1]));
        }
        let first = bars.first().map(|bar| StreamBar::after(None, BarNumber::FIRST, *bar, !columns.0.is_empty()));
        let mut stream = Stream { bars, strides: Vec::new(), columns };
        if let Some(first) = first {
            let mut strides = Vec::with_capacity(stream.bars.len().div_ceil(STRIDE));
            stream
                .walk(first, 0..stream.bars.len(), |number, bar| strides.extend((number % STRIDE == 0).then_some(bar)));
            stream.strides = strides;
        }
        self.streams.insert(listing.stream, Arc::new(stream));
        self.listings.insert(listing.stream, Arc::new([listing]));
    }

    /// Of streams that have been added.
    pub fn add_universe(&mut self, stream: StreamId, listings: Vec<Listing>, moments: Arc<[Moment]>) {
        self.listings.insert(stream, listings.into());
        self.moments.insert(stream, moments);
    }

    pub fn bars_of(&self, stream: StreamId) -> &[Bar] {
        &self.streams[&stream].bars
    }

    fn each<T>(
        &self,
        wanted: &Ranges,
        read: impl Fn(&Stream, Range<usize>) -> Vec<T>,
    ) -> Result<Vec<Vec<T>>, LibraryError> {
        each_range(wanted, |stream, range| {
            let stream = self.streams.get(&stream).filter(|stream| range.end <= stream.bars.len())?;
            // The rest of the page spares a wide universe many small questions.
            Some(read(stream, range.start..range.end.next_multiple_of(STRIDE).min(stream.bars.len())))
        })
    }
}

fn each_range<T>(
    wanted: &Ranges,
    read: impl Fn(StreamId, Range<usize>) -> Option<Vec<T>>,
) -> Result<Vec<Vec<T>>, LibraryError> {
    let one = |(stream, range): &(StreamId, Range<BarNumber>)| {
        let found = read(*stream, range.start.0 as usize..range.end.0 as usize);
        Ok(found.ok_or_else(|| format!("stream {stream} has no bars {}..{}", range.start, range.end))?)
    };
    wanted.iter().map(one).collect()
}

impl Library for MemoryLibrary {
    fn script(&mut self, hash: ScriptHash) -> Result<String, LibraryError> {
        Ok(self.scripts.get(&hash).ok_or_else(|| format!("there is no script {}", hex::encode(hash.0)))?.clone())
    }

    fn listings(&mut self, streams: &[StreamId]) -> Result<Vec<Vec<Listing>>, LibraryError> {
        let one =
            |stream| Ok(self.listings.get(stream).ok_or_else(|| format!("there is no stream {stream}"))?.to_vec());
        streams.iter().map(one).collect()
    }

    fn moments(&mut self, wanted: &Ranges) -> Result<Vec<Vec<Moment>>, LibraryError> {
        each_range(wanted, |stream, range| Some(self.moments.get(&stream)?.get(range)?.to_vec()))
    }

    fn bars(&mut self, wanted: &Ranges) -> Result<Vec<Vec<StreamBar>>, LibraryError> {
        self.each(wanted, |stream, range| {
            let (stride, mut bars) = (range.start / STRIDE, Vec::with_capacity(range.len()));
            let keep = |number, bar: &StreamBar| bars.extend((number >= range.start).then_some(bar));
            stream.walk(stream.strides[stride], stride * STRIDE..range.end, keep);
            bars
        })
    }

    fn columns(&mut self, wanted: &Ranges) -> Result<Vec<Vec<Columns>>, LibraryError> {
        self.each(wanted, |stream, range| range.map(|bar| stream.columns.row(bar)).collect())
    }
}
