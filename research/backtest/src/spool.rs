//! A sweep's entries in a temporary file, so that its memory does not grow with them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use picket_trading::Entry;

use crate::Run;

/// The file has no name, and is gone when this is dropped.
pub struct Spool {
    file: File,
    length: AtomicU64,
}

/// The parts of the file that hold one run's entries, oldest first.
#[derive(Debug, Default)]
pub struct Pieces(Vec<Range<u64>>);

impl Spool {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, length: AtomicU64::new(0) })
    }

    /// Moves the entries that the run holds into the file.
    pub(crate) fn take(&self, run: &mut Run) -> io::Result<()> {
        if run.entries.is_empty() {
            return Ok(());
        }
        let bytes = postcard::to_stdvec(&std::mem::take(&mut run.entries)).map_err(io::Error::other)?;
        let start = self.length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        run.spooled.0.push(start..start + bytes.len() as u64);
        self.file.write_all_at(&bytes, start)
    }

    pub fn entries(&self, pieces: &Pieces) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for piece in &pieces.0 {
            let mut bytes = vec![0; (piece.end - piece.start) as usize];
            self.file.read_exact_at(&mut bytes, piece.start)?;
            entries.extend(postcard::from_bytes::<Vec<Entry>>(&bytes).map_err(io::Error::other)?);
        }
        Ok(entries)
    }
}
