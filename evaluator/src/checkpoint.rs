//! `qd_checkpoints`: a shard's chunks as they were after the batch at its cursor, with what they had yet to run.

use std::collections::BTreeMap;

use picket_platform::arrears::{self, Arrear};
use picket_platform::db::{Db, Session, column};
use picket_platform::hop::{Lane, Message, MessageId};
use picket_platform::{Error, Result, format, row};
use picket_runner::{Backlog, SentCommands, sent_commands};
use picket_strategy::{ChunkState, STATE_FORMAT, Standing};
use picket_trading::{AccountId, ChunkId, Shard, StreamId, Waypoint};

use crate::chunks::{Chunk, Chunks};

/// Shards read by one statement, which bounds the copy held while they are decoded.
const SHARDS_AT_ONCE: usize = 16;

#[derive(Default)]
pub(crate) struct Checkpoint {
    pub cursor: u64,
    /// The last batch that the chunks have been given: that at the cursor, or the next.
    pub offered: u64,
    /// Before that one, some still had earlier input to run.
    pub had_arrears: bool,
    pub chunks: Chunks,
}

impl Checkpoint {
    /// Gives the chunks the batch after the cursor, unless they have it.
    pub fn offer(&mut self, message: &Message) -> Result<()> {
        debug_assert_eq!(message.number, self.cursor + 1, "a batch runs on the state before it");
        if self.offered < message.number {
            (self.offered, self.had_arrears) = (message.number, self.chunks.waiting().next().is_some());
            self.chunks.offer(message.body()?);
        }
        Ok(())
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

/// Each shard's checkpoint, or why this build cannot read it.
pub(crate) type Restored = BTreeMap<Shard, Result<Checkpoint, String>>;

/// Reads everything from one snapshot.
pub(crate) async fn restore(db: &Db, lane: &Lane, shards: &[Shard]) -> Result<Restored> {
    const CURSORS: &str =
        "SELECT shard, applied AS number FROM qd_hop_cursors WHERE hop = 'batches' AND lane = $1 AND shard = ANY($2)";
    const CHUNKS: &str =
        "SELECT stream_id, chunk_id, format, state FROM qd_checkpoints WHERE lane = $1 AND shard = ANY($2)";
    if shards.is_empty() {
        return Ok(Restored::new());
    }
    let mut snapshot = db.snapshot().await?;
    let cursors: Vec<MessageId> = snapshot.query(CURSORS, &[&lane.key(), &shards]).await?;
    let empty =
        |id: &MessageId| (id.shard, Ok(Checkpoint { cursor: id.number, offered: id.number, ..Default::default() }));
    let mut restored: Restored = cursors.iter().map(empty).collect();
    for shards in shards.chunks(SHARDS_AT_ONCE) {
        for StoredChunk { stream_id, chunk_id, format, state } in
            snapshot.query(CHUNKS, &[&lane.key(), &shards]).await?
        {
            let chunk = ChunkState::read(format, state).and_then(|state| Chunk::of(stream_id, state));
            amend(&mut restored, chunk_id, |chunks| chunk.map(|chunk| chunks.insert(chunk_id, chunk)));
        }
    }
    restore_arrears(&mut snapshot, lane, &cursors, &mut restored).await?;
    Ok(restored)
}

async fn restore_arrears(
    snapshot: &mut Session,
    lane: &Lane,
    cursors: &[MessageId],
    restored: &mut Restored,
) -> Result<()> {
    let arrears = arrears::after(snapshot, lane, cursors).await?;
    let mut wanted = Vec::new();
    for &Arrear { chunk_id, next, end_bar, commands, .. } in arrears.values() {
        let Some(Ok(Checkpoint { cursor, chunks, .. })) = restored.get_mut(&chunk_id.shard()) else { continue };
        // One whose `Start` is still waiting has no state, and that command makes it.
        if let Some(chunk) = chunks.get_mut(chunk_id) {
            chunk.backlog = Some(Backlog::new(next, Waypoint::before(end_bar)));
        }
        wanted.extend((commands > 0).then_some(SentCommands { chunk: chunk_id, batch: *cursor, last: Some(commands) }));
    }
    for stored in sent_commands(snapshot, &wanted).await? {
        let Arrear { stream_id, end_bar, .. } = arrears[&stored.chunk];
        amend(restored, stored.chunk, |chunks| {
            stored.decode().map(|command| chunks.receive(stream_id, end_bar, command))
        });
    }
    Ok(())
}

/// A failure makes the chunk's whole shard unreadable.
fn amend<E: std::fmt::Display>(
    restored: &mut Restored,
    chunk: ChunkId,
    change: impl FnOnce(&mut Chunks) -> Result<(), E>,
) {
    if let Some(Ok(checkpoint)) = restored.get_mut(&chunk.shard())
        && let Err(error) = change(&mut checkpoint.chunks)
    {
        restored.insert(chunk.shard(), Err(format!("the checkpoint of chunk {chunk}: {error}")));
    }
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

pub(crate) struct NewState {
    pub stream: StreamId,
    pub chunk: ChunkId,
    pub state: ChunkState,
}

/// A chunk that every strategy has left is removed.
pub(crate) fn write(tx: &mut Session, lane: &Lane, changes: &[&NewState]) {
    const WRITE: &str = "
        INSERT INTO qd_checkpoints (lane, format, shard, chunk_id, stream_id, state)
        SELECT $1, $2, unnest($3), unnest($4), unnest($5), unnest($6)
        ON CONFLICT (lane, shard, chunk_id) DO UPDATE SET format = excluded.format, state = excluded.state";
    const REMOVE: &str = "
        DELETE FROM qd_checkpoints WHERE ctid = ANY(ARRAY(
            SELECT (SELECT ctid FROM qd_checkpoints WHERE lane = $1 AND shard = id % 128 AND chunk_id = id) FROM unnest($2) id))";
    let (emptied, changes): (Vec<&NewState>, Vec<_>) = changes.iter().partition(|change| change.state.size() == 0);
    let changes = &changes;
    if !emptied.is_empty() {
        tx.queue(REMOVE, &[&lane.key(), &column(emptied, |change| change.chunk)]);
    }
    if changes.is_empty() {
        return;
    }
    let format = format::written();
    let states: Vec<_> = changes.iter().map(|change| change.state.written_as(format)).collect();
    tx.queue(
        WRITE,
        &[
            &lane.key(),
            &format.version(STATE_FORMAT),
            &column(changes, |change| change.chunk.shard()),
            &column(changes, |change| change.chunk),
            &column(changes, |change| change.stream),
            &column(&states, |state| &state[..]),
        ],
    );
}
