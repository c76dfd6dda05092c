//! What chunks have been sent and have not run yet. A worker stores it with each batch that it completes.

use std::collections::BTreeMap;

use picket_trading::{BarNumber, ChunkId, StreamId, SweepId, Waypoint};

use crate::db::{Session, column};
use crate::hop::{Lane, MessageId};
use crate::{Result, row};

row! {
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Arrear {
        pub chunk_id: ChunkId,
        pub sweep_id: SweepId,
        pub stream_id: StreamId,
        pub next: Waypoint,
        pub end_bar: BarNumber,
        /// The last so many of those that it has been sent.
        pub commands: u32,
    }
}

/// A chunk that is not in it has run all that it was sent.
pub type Arrears = BTreeMap<ChunkId, Arrear>;

/// As they stood after each of these batches, which must not have been pruned.
pub async fn after(session: &mut Session, lane: &Lane, batches: &[MessageId]) -> Result<Arrears> {
    const AFTER: &str = "
        SELECT a.* FROM unnest($2, $3) w (shard, number),
            LATERAL (SELECT arrears FROM qd_event_inbox WHERE lane = $1 AND shard = w.shard AND number = w.number LIMIT 1) i,
            unnest(i.arrears) a";
    let (shards, numbers) = (column(batches, |id| id.shard), column(batches, |id| id.number));
    let rows: Vec<Arrear> = session.query(AFTER, &[&lane.key(), &shards, &numbers]).await?;
    Ok(rows.into_iter().map(|arrear| (arrear.chunk_id, arrear)).collect())
}
