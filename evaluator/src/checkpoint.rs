//! `qd_checkpoints`: a shard's chunks as they were after the batch at its cursor.

use std::collections::BTreeMap;

use picket_platform::db::{Db, Session, column};
use picket_platform::hop::Lane;
use picket_platform::{Error, Result, row};
use picket_strategy::{ChunkState, STATE_FORMAT, Standing};
use picket_trading::{AccountId, ChunkId, Shard, StreamId};

/// Shards read by one statement, which bounds the copy held while they are decoded.
const SHARDS_AT_ONCE: usize = 16;

#[derive(Default)]
pub(crate) struct Checkpoint {
    pub cursor: u64,
    pub streams: BTreeMap<StreamId, BTreeMap<ChunkId, ChunkState>>,
}

pub(crate) struct NewState {
    pub stream: StreamId,
    pub chunk: ChunkId,
    pub state: ChunkState,
}

impl Checkpoint {
    pub fn apply(&mut self, change: NewState) {
        self.streams.entry(change.stream).or_default().insert(change.chunk, change.state);
    }
}

row! {
    struct StoredChunk {
        stream_id: StreamId,
        chunk_id: ChunkId,
        format: u16,
        state: Vec<u8>,
    }
}

/// Reads cursors and chunks from one snapshot. A shard that this build cannot read is left out.
pub(crate) async fn restore(db: &Db, lane: &Lane, shards: &[Shard]) -> Result<BTreeMap<Shard, Checkpoint>> {
    const CURSORS: &str =
        "SELECT shard, applied FROM qd_hop_cursors WHERE hop = 'batches' AND lane = $1 AND shard = ANY($2)";
    const CHUNKS: &str =
        "SELECT stream_id, chunk_id, format, state FROM qd_checkpoints WHERE lane = $1 AND shard = ANY($2)";
    if shards.is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut snapshot = db.snapshot().await?;
    let cursors = snapshot.map::<Shard, u64>(CURSORS, &[&lane.key(), &shards]).await?;
    let mut restored: BTreeMap<_, _> =
        cursors.into_iter().map(|(shard, cursor)| (shard, Checkpoint { cursor, ..Checkpoint::default() })).collect();
    for shards in shards.chunks(SHARDS_AT_ONCE) {
        for StoredChunk { stream_id: stream, chunk_id: chunk, format, state } in
            snapshot.query(CHUNKS, &[&lane.key(), &shards]).await?
        {
            let Some(checkpoint) = restored.get_mut(&chunk.shard()) else { continue };
            match ChunkState::read(format, state) {
                Ok(state) => checkpoint.apply(NewState { stream, chunk, state }),
                Err(error) => {
                    tracing::error!(shard = %chunk.shard(), %chunk, "this shard cannot go on: {error}");
                    restored.remove(&chunk.shard());
                }
            }
        }
    }
    Ok(restored)
}

/// One strategy as its chunk's checkpoint has it, once there is one.
pub async fn standing(db: &Db, account: AccountId) -> Result<Option<Standing>> {
    const STATE: &str = "
        SELECT c.stream_id, c.chunk_id, c.format, c.state
        FROM qd_strategies s JOIN qd_checkpoints c ON (c.lane, c.shard, c.chunk_id) = ('', s.chunk_id % 128, s.chunk_id)
        WHERE s.account_id = $1";
    let Some(StoredChunk { format, state, .. }) = db.optional(STATE, &[&account]).await? else { return Ok(None) };
    let members = ChunkState::read(format, state).and_then(|state| state.members());
    let members =
        members.map_err(|error| Error::Inconsistent(format!("the checkpoint of strategy {account}: {error}")))?;
    Ok(members.into_iter().find(|member| member.account == account))
}

pub(crate) async fn write(tx: &mut Session, lane: &Lane, changes: &[&NewState]) -> Result<()> {
    const WRITE: &str = "
        INSERT INTO qd_checkpoints (lane, format, shard, chunk_id, stream_id, state) SELECT $1, $2, * FROM unnest($3, $4, $5, $6)
        ON CONFLICT (lane, shard, chunk_id) DO UPDATE SET format = excluded.format, state = excluded.state";
    if changes.is_empty() {
        return Ok(());
    }
    tx.execute(
        WRITE,
        &[
            &lane.key(),
            &STATE_FORMAT,
            &column(changes, |change| change.chunk.shard()),
            &column(changes, |change| change.chunk),
            &column(changes, |change| change.stream),
            &column(changes, |change| change.state.as_bytes()),
        ],
    )
    .await
    .map(drop)
}
