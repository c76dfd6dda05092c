//! Starting a shadow lane from the authority's checkpoint. The caller has fenced the shards.

use std::collections::BTreeMap;

use picket_platform::db::{Session, column};
use picket_platform::hop::{KEPT_MESSAGES, cursor};
use picket_platform::worker::{Fleet, Worker};
use picket_platform::{Result, row};
use picket_trading::Shard;

#[derive(Debug, Clone, Copy)]
pub(super) enum Reason {
    /// Seeds only a lane that is new, was written by another build, or stood still while its fleet was the authority.
    Acquired,
    /// The authority's answer to the next batch is gone, so batches are skipped.
    Behind,
    /// The worker built the state itself, so it has yet to show that it can restore another's.
    /// Seeds only a lane that is level with the authority, which skips nothing.
    Rehearsal,
}

impl Reason {
    fn name(self) -> &'static str {
        match self {
            Self::Acquired => "acquired",
            Self::Behind => "behind",
            Self::Rehearsal => "rehearsal",
        }
    }
}

/// Returns the shards that were seeded, each with the number of batches that count as skipped.
pub(super) async fn copy(
    tx: &mut Session,
    fleet: &Fleet,
    build: &str,
    shards: &[(Shard, Reason)],
) -> Result<BTreeMap<Shard, u64>> {
    // One statement, so that chunks, arrears and cursor come from one snapshot. A batch that the authority
    // began before it knew of the shadow has no trace: missing that one, straight after a seeding, is no skip.
    const COPY: &str = "
        WITH source AS (
            SELECT w.shard, w.reason, a.applied,
                   CASE WHEN w.reason = 'behind' AND (s.compared > 0 OR a.applied - own.applied > $5)
                        THEN a.applied - own.applied ELSE 0 END AS skipped
            FROM unnest($3, $4) w (shard, reason)
            JOIN qd_hop_cursors a ON a.hop = 'batches' AND a.lane = '' AND a.shard = w.shard
            LEFT JOIN qd_hop_cursors own ON own.hop = 'batches' AND own.lane = $1 AND own.shard = w.shard
            LEFT JOIN qd_shadow_shards s ON s.fleet = $1 AND s.shard = w.shard
            WHERE CASE w.reason WHEN 'acquired' THEN (s.build = $2 AND s.in_step) IS NOT TRUE
                                WHEN 'rehearsal' THEN a.applied = own.applied ELSE true END),
        chunks AS (
            INSERT INTO qd_checkpoints (lane, shard, chunk_id, stream_id, format, state)
            SELECT $1, shard, chunk_id, stream_id, format, state FROM qd_checkpoints
            WHERE lane = '' AND shard = ANY(ARRAY(SELECT shard FROM source))
            ON CONFLICT (lane, shard, chunk_id) DO UPDATE SET format = excluded.format, state = excluded.state),
        emptied AS (
            DELETE FROM qd_checkpoints WHERE lane = $1 AND shard = ANY(ARRAY(SELECT shard FROM source))
               AND chunk_id NOT IN (SELECT chunk_id FROM qd_checkpoints WHERE lane = '' AND shard = ANY(ARRAY(SELECT shard FROM source)))),
        inbox AS (DELETE FROM qd_event_inbox i USING source s WHERE i.lane = $1 AND i.shard = s.shard AND i.number <> s.applied),
        arrears AS (
            INSERT INTO qd_event_inbox (lane, shard, number, status, fleet, owner, fencing_token, completed_at, arrears)
            SELECT $1, i.* FROM source s, LATERAL (
                SELECT shard, number, status, fleet, owner, fencing_token, completed_at, arrears FROM qd_event_inbox
                WHERE lane = '' AND shard = s.shard AND number = s.applied LIMIT 1) i
            ON CONFLICT (lane, shard, number) DO UPDATE
            SET status = excluded.status, owner = excluded.owner, completed_at = excluded.completed_at, arrears = excluded.arrears),
        evidence AS (
            INSERT INTO qd_shadow_shards AS s (fleet, build, shard, skipped, skipped_at)
            SELECT $1, $2, shard, skipped, CASE WHEN skipped > 0 THEN now() END FROM source WHERE reason <> 'rehearsal'
            ON CONFLICT (fleet, shard) DO UPDATE
            SET build = $2, in_step = true, compared = 0, restored = s.restored AND s.build = $2,
                skipped = CASE WHEN s.build = $2 THEN s.skipped + excluded.skipped ELSE 0 END,
                skipped_at = CASE WHEN s.build = $2 THEN coalesce(excluded.skipped_at, s.skipped_at) END)
        SELECT shard, applied, skipped FROM source";
    row! { struct Seeded { shard: Shard, applied: u64, skipped: u64 } }
    let (numbers, reasons) = (column(shards, |(shard, _)| *shard), column(shards, |(_, reason)| reason.name()));
    let seeded: Vec<Seeded> = tx.query(COPY, &[&fleet.as_str(), &build, &numbers, &reasons, &KEPT_MESSAGES]).await?;
    cursor::place_shadow(tx, fleet, &seeded.iter().map(|it| (it.shard, it.applied)).collect()).await?;
    Ok(seeded.iter().map(|it| (it.shard, it.skipped)).collect())
}

/// The shards whose lane holds some state, last written by another worker.
pub(super) async fn inherited(tx: &mut Session, worker: &Worker, shards: &[Shard]) -> Result<Vec<Shard>> {
    const INHERITED: &str = "
        SELECT shard FROM qd_hop_cursors c
        WHERE hop = 'batches' AND lane = $1 AND shard = ANY($3)
          AND EXISTS (SELECT FROM qd_checkpoints WHERE lane = $1 AND shard = c.shard)
          AND NOT EXISTS (SELECT FROM qd_event_inbox WHERE lane IN ('', $1) AND shard = c.shard AND number = c.applied AND owner = $2)";
    tx.query(INHERITED, &[&worker.fleet.as_str(), &worker.id, &shards]).await
}
