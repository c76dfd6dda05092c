//! What a batch did to its strategies besides orders, in a form that two fleets can compare.

use picket_strategy::{Job, Outcome, StateChange};
use picket_trading::{AccountId, BarNumber, ChunkId, Format, StreamId};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Past this many bytes of readable state in one batch, only digests are kept.
const PREVIEW_BYTES: usize = 512 << 10;

/// A shadow that cannot read its layout skips the batch, so builds that run side by side must agree on it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Trace {
    pub changes: Vec<StateChange>,
    pub quarantines: Vec<(AccountId, BarNumber, String)>,
    /// A digest of each chunk whose checkpoint changed. It also covers the working copies of the accounts.
    pub checkpoints: Vec<(ChunkId, StreamId, [u8; 8])>,
    /// That of the checkpoints whose digests those are.
    pub format: Format,
    #[serde(skip)]
    preview_bytes: usize,
}

impl Trace {
    pub fn new() -> Self {
        let (changes, quarantines, checkpoints) = Default::default();
        Self { changes, quarantines, checkpoints, format: picket_platform::format::written(), preview_bytes: 0 }
    }

    pub fn add(&mut self, job: &Job, outcome: &mut Outcome) {
        for mut change in outcome.trace.drain(..) {
            self.preview_bytes += change.preview.len();
            if self.preview_bytes > PREVIEW_BYTES {
                change.preview = String::new();
            }
            self.changes.push(change);
        }
        self.quarantines.extend(outcome.quarantines.iter().map(|q| (q.account, q.bar, q.reason.clone())));
        if let Some(state) = &outcome.state {
            let digest = *Sha256::digest(state.written_as(self.format)).first_chunk().expect("a digest has 32 bytes");
            self.checkpoints.push((job.chunk, job.stream, digest));
        }
    }

    /// With the build that made it.
    pub fn encode(&self, build: &str) -> Vec<u8> {
        postcard::to_stdvec(&(build, self)).expect("writing to memory cannot fail")
    }

    pub fn decode(bytes: &[u8]) -> Option<(String, Self)> {
        postcard::from_bytes(bytes).ok()
    }
}
