//! Where the sandbox gets scripts and bars from.

use std::collections::BTreeMap;
use std::ops::Range;

use picket_trading::{Bar, BarNumber, ScriptHash, StreamBar, StreamId};

use crate::script_hash;

pub type LibraryError = Box<dyn std::error::Error + Send + Sync>;

/// A sandbox caches the answers, so it must be used with one library only.
pub trait Library {
    fn script(&mut self, hash: ScriptHash) -> Result<String, LibraryError>;

    /// Every bar of each range. No range reaches past the bars that the jobs name.
    fn bars(&mut self, wanted: &[(StreamId, Range<BarNumber>)]) -> Result<Vec<Vec<StreamBar>>, LibraryError>;
}

/// A shared reference is a [`Library`] too, so that several threads can read one copy.
#[derive(Debug, Clone, Default)]
pub struct MemoryLibrary {
    scripts: BTreeMap<ScriptHash, String>,
    streams: BTreeMap<StreamId, Vec<StreamBar>>,
}

impl MemoryLibrary {
    pub fn add_script(&mut self, source: &str) -> ScriptHash {
        let hash = script_hash(source);
        self.scripts.insert(hash, source.to_owned());
        hash
    }

    /// Appends to the stream.
    pub fn add_bars(&mut self, stream: StreamId, bars: impl IntoIterator<Item = Bar>) {
        let stored = self.streams.entry(stream).or_default();
        for bar in bars {
            stored.push(StreamBar::after(stored.last(), bar));
        }
    }
}

impl Library for &MemoryLibrary {
    fn script(&mut self, hash: ScriptHash) -> Result<String, LibraryError> {
        Ok(self.scripts.get(&hash).ok_or_else(|| format!("there is no script {}", hex::encode(hash.0)))?.clone())
    }

    fn bars(&mut self, wanted: &[(StreamId, Range<BarNumber>)]) -> Result<Vec<Vec<StreamBar>>, LibraryError> {
        let read = |(stream, range): &(StreamId, Range<BarNumber>)| {
            let bars = self.streams.get(stream).and_then(|bars| bars.get(range.start.0 as usize..range.end.0 as usize));
            Ok(bars.ok_or_else(|| format!("stream {stream} has no bars {}..{}", range.start, range.end))?.to_vec())
        };
        wanted.iter().map(read).collect()
    }
}

impl Library for MemoryLibrary {
    fn script(&mut self, hash: ScriptHash) -> Result<String, LibraryError> {
        (&*self).script(hash)
    }

    fn bars(&mut self, wanted: &[(StreamId, Range<BarNumber>)]) -> Result<Vec<Vec<StreamBar>>, LibraryError> {
        (&*self).bars(wanted)
    }
}
