//! Chunks as the sandbox last left them, so that their next job need not decode them.

use std::collections::BTreeMap;

use picket_trading::ChunkId;

use crate::ChunkState;
use crate::chunk::Chunk;

const MAX_BYTES: usize = 128 << 20;
/// About what a decoded strategy takes, beside a few times its stored bytes.
const STRATEGY_BYTES: usize = 512;

#[derive(Default)]
pub struct KeptChunks {
    chunks: BTreeMap<ChunkId, (ChunkState, Chunk)>,
    bytes: usize,
}

fn bytes((state, chunk): &(ChunkState, Chunk)) -> usize {
    4 * state.as_bytes().len() + STRATEGY_BYTES * chunk.strategies.len()
}

impl KeptChunks {
    /// Only the bytes say whether it is still the same: the last job may not have been committed.
    pub fn open(&mut self, id: ChunkId, state: &ChunkState) -> postcard::Result<Chunk> {
        match self.remove(id) {
            Some((kept, chunk)) if kept == *state => Ok(chunk),
            _ => state.decode(),
        }
    }

    /// Jobs come round in order, so when there is no room for all, always dropping the first keeps the rest.
    pub fn keep(&mut self, id: ChunkId, state: ChunkState, chunk: Chunk) {
        let entry = (state, chunk);
        self.remove(id);
        self.bytes += bytes(&entry);
        self.chunks.insert(id, entry);
        while self.bytes > MAX_BYTES
            && let Some((_, first)) = self.chunks.pop_first()
        {
            self.bytes -= bytes(&first);
        }
    }

    fn remove(&mut self, id: ChunkId) -> Option<(ChunkState, Chunk)> {
        self.chunks.remove(&id).inspect(|entry| self.bytes -= bytes(entry))
    }
}
