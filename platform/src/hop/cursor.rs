//! The receiver's side: `qd_hop_cursors`.

use std::collections::BTreeMap;
use std::ops::Range;

use picket_trading::Shard;

use super::{Hop, KEPT_MESSAGES, Lane, Message};
use crate::db::{Session, column};
use crate::worker::Fleet;
use crate::{Error, Result, crash};

/// The number of the last message applied, for each shard.
pub type Cursors = BTreeMap<Shard, u64>;

/// Locks the cursors until commit, so that two receivers cannot apply the same message.
pub async fn lock(tx: &mut Session, hop: Hop, lane: &Lane, shards: &[Shard]) -> Result<Cursors> {
    const LOCK: &str = "
        SELECT shard, applied FROM qd_hop_cursors WHERE hop = $1 AND lane = $2 AND shard = ANY($3)
        ORDER BY shard FOR NO KEY UPDATE";
    tx.map(LOCK, &[&hop.name(), &lane.key(), &shards]).await
}

/// Every shard's cursor on the authority's lane, without a lock.
pub async fn read(session: &mut Session, hop: Hop) -> Result<Cursors> {
    session.map("SELECT shard, applied FROM qd_hop_cursors WHERE hop = $1 AND lane = ''", &[&hop.name()]).await
}

/// Moves cursors past `applied`, which must follow them directly. On the authority's lane it also
/// prunes as many old messages as it passed, so storage stays level and pruning shares the
/// caller's fence.
pub async fn advance(tx: &mut Session, hop: Hop, lane: &Lane, applied: &[Message]) -> Result<()> {
    const ADVANCE: &str = "
        WITH pruned AS (DELETE FROM qd_messages WHERE ctid = ANY(ARRAY(
            SELECT (SELECT ctid FROM qd_messages WHERE hop = $1 AND shard = old.shard AND number = old.number - $8)
            FROM unnest($6, $7) old (shard, number) WHERE $2 = '' AND old.number > $8)))
        UPDATE qd_hop_cursors SET applied = ($5)[array_position($3, shard::smallint)]
        WHERE hop = $1 AND lane = $2 AND shard = ANY($3) AND applied = ($4)[array_position($3, shard::smallint)] - 1";
    let mut runs = BTreeMap::<Shard, Range<u64>>::new();
    for Message { shard, number, .. } in applied {
        let run = runs.entry(*shard).or_insert(*number..*number);
        debug_assert_eq!(run.end, *number, "the messages of shard {shard} are applied in order, without a gap");
        run.end = number + 1;
    }
    let moved = tx
        .execute(
            ADVANCE,
            &[
                &hop.name(),
                &lane.key(),
                &column(runs.keys(), |shard| *shard),
                &column(runs.values(), |run| run.start),
                &column(runs.values(), |run| run.end - 1),
                &column(applied, |message| message.shard),
                &column(applied, |message| message.number),
                &KEPT_MESSAGES,
            ],
        )
        .await?;
    if hop == Hop::Intents && crash::mistake("early-cursor") {
        tx.script("COMMIT AND CHAIN").await?;
    }
    if moved == runs.len() as u64 { Ok(()) } else { Err(Error::Overtaken(hop.name())) }
}

/// Puts a shadow's cursors where the authority's were when its checkpoints were copied.
pub async fn place_shadow(tx: &mut Session, fleet: &Fleet, cursors: &Cursors) -> Result<()> {
    const PLACE: &str = "
        INSERT INTO qd_hop_cursors (hop, lane, shard, applied) SELECT 'batches', $1, * FROM unnest($2, $3)
        ON CONFLICT (hop, lane, shard) DO UPDATE SET applied = excluded.applied";
    let (shards, applied) = (column(cursors.keys(), |shard| *shard), column(cursors.values(), |applied| *applied));
    tx.execute(PLACE, &[&fleet.as_str(), &shards, &applied]).await.map(drop)
}
