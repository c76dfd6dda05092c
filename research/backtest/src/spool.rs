//! A sweep's entries in a temporary file, so that its memory does not grow with them.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use picket_trading::Entry;
use tempfile::SpooledTempFile;

use crate::Run;

/// Up to here they stay in memory, so most sweeps need no folder to write to.
const MEMORY_BYTES: usize = 16 << 20;

/// The file has no name, and is gone when this is dropped.
pub struct Spool(Mutex<SpooledTempFile>);

impl Default for Spool {
    fn default() -> Self {
        Self(Mutex::new(SpooledTempFile::new(MEMORY_BYTES)))
    }
}

/// The parts of the file that hold one run's entries, oldest first.
#[derive(Debug, Default)]
pub struct Pieces(Vec<Range<u64>>);

impl Spool {
    fn file(&self) -> MutexGuard<'_, SpooledTempFile> {
        self.0.lock().expect("no holder panics")
    }

    /// Moves the entries that the run holds into the file.
    pub(crate) fn take(&self, run: &mut Run) -> io::Result<()> {
        if run.entries.is_empty() {
            return Ok(());
        }
        let bytes = postcard::to_stdvec(&std::mem::take(&mut run.entries)).map_err(io::Error::other)?;
        let mut file = self.file();
        let start = file.seek(SeekFrom::End(0))?;
        run.spooled.0.push(start..start + bytes.len() as u64);
        file.write_all(&bytes)
    }

    pub fn entries(&self, pieces: &Pieces) -> io::Result<Vec<Entry>> {
        let (mut entries, mut file) = (Vec::new(), self.file());
        for piece in &pieces.0 {
            let mut bytes = vec![0; (piece.end - piece.start) as usize];
            file.seek(SeekFrom::Start(piece.start))?;
            file.read_exact(&mut bytes)?;
            entries.extend(postcard::from_bytes::<Vec<Entry>>(&bytes).map_err(io::Error::other)?);
        }
        Ok(entries)
    }
}
