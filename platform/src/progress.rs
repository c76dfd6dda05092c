//! How far the work has come, read from the stored counters. These survive restarts and count no
//! duplicate, so dispatched minus completed is the true backlog.

use std::collections::BTreeMap;

use picket_api::{FleetProgress, HopBacklog, SweepArrears, WorkerProgress};

use crate::db::{Db, Row};
use crate::{Result, fields};

pub async fn fleets(db: &Db) -> Result<Vec<FleetProgress>> {
    const FLEETS: &str = "
        SELECT l.fleet AS name, count(*) FILTER (WHERE l.role = 'authoritative') AS authoritative_shards,
               count(*) FILTER (WHERE l.role = 'authoritative' AND w.id IS NULL) AS unowned_shards,
               sum(h.sent)::bigint AS dispatched, coalesce(sum(c.applied), 0)::bigint AS completed,
               coalesce(extract(epoch FROM clock_timestamp() - min(
                   (SELECT stored_at FROM qd_messages
                    WHERE h.sent > coalesce(c.applied, 0) AND hop = 'batches' AND shard = l.shard AND number > coalesce(c.applied, 0)
                    ORDER BY number LIMIT 1))), 0)::float8 AS backlog_seconds
        FROM qd_strategy_shard_leases l
        JOIN qd_hop_heads h ON h.hop = 'batches' AND h.shard = l.shard
        LEFT JOIN qd_hop_cursors c ON c.hop = 'batches' AND c.shard = l.shard
                                  AND c.lane = CASE l.role WHEN 'shadow' THEN l.fleet ELSE '' END
        LEFT JOIN qd_workers w ON w.id = l.owner AND w.expires_at > clock_timestamp()
        GROUP BY l.fleet ORDER BY l.fleet";
    const WORKERS: &str = "
        SELECT w.fleet, w.id, w.host, w.pid, (SELECT count(*) FROM qd_strategy_shard_leases WHERE owner = w.id) AS shards
        FROM qd_workers w WHERE w.expires_at > clock_timestamp() ORDER BY w.id";
    let mut session = db.session().await?;
    let mut workers = BTreeMap::<String, Vec<_>>::new();
    let note = |row: &Row| {
        workers.entry(row.get("fleet")?).or_default().push(fields!(row => WorkerProgress { id, host, pid, shards }));
        Ok(())
    };
    session.query_with(WORKERS, &[], note).await?;
    let fleet = |row: &Row| {
        Ok(fields!(row => FleetProgress {
            name, authoritative_shards, unowned_shards, dispatched, completed, backlog_seconds,
            workers: workers.remove(&row.get::<String>("name")?).unwrap_or_default(),
        }))
    };
    session.query_with(FLEETS, &[], fleet).await
}

/// What waits for the evaluators that answer for it, for the gateway, and for the ledger.
pub async fn hops(db: &Db) -> Result<Vec<HopBacklog>> {
    const BACKLOGS: &str = "
        SELECT hop::text, sum(h.sent - c.applied)::bigint AS messages,
               coalesce(extract(epoch FROM clock_timestamp() - min(
                   (SELECT stored_at FROM qd_messages m
                    WHERE h.sent > c.applied AND m.hop = h.hop AND m.shard = h.shard AND m.number = c.applied + 1))), 0)::float8 AS seconds
        FROM qd_hop_heads h JOIN qd_hop_cursors c USING (hop, shard) WHERE c.lane = '' GROUP BY hop ORDER BY hop";
    db.query_with(BACKLOGS, &[], |row: &Row| Ok(fields!(row => HopBacklog { hop, messages, seconds }))).await
}

/// The sweeps that have waited longest for bars that their workers already have.
pub async fn arrears(db: &Db, limit: u32) -> Result<Vec<SweepArrears>> {
    const ARREARS: &str = "
        SELECT (SELECT name FROM qd_sweeps WHERE id = s.sweep_id) AS sweep, s.end_bar - s.next_bar AS bars,
               coalesce(extract(epoch FROM clock_timestamp() - (SELECT accepted_at FROM qd_stream_times
                                                                WHERE stream_id = s.stream_id AND number = s.next_bar)), 0)::float8 AS seconds
        FROM (SELECT sweep_id, stream_id, min(next_bar) AS next_bar, max(end_bar) AS end_bar
              FROM qd_shard_arrears, unnest(arrears) GROUP BY 1, 2) s
        ORDER BY seconds DESC, sweep LIMIT $1";
    let sweep = |row: &Row| Ok(fields!(row => SweepArrears { sweep, bars, seconds }));
    db.snapshot().await?.query_with(ARREARS, &[&limit], sweep).await
}

/// Whether every accepted bar and command has been through to the ledger.
pub async fn settled(db: &Db) -> Result<bool> {
    const SETTLED: &str = "
        SELECT NOT EXISTS (SELECT FROM qd_hop_heads h JOIN qd_hop_cursors c USING (hop, shard) WHERE c.lane = '' AND c.applied < h.sent)
           AND NOT EXISTS (SELECT FROM qd_subscriptions WHERE next_bar < (SELECT length FROM qd_streams WHERE id = stream_id))
           AND NOT EXISTS (SELECT FROM qd_shard_arrears)
           AND NOT EXISTS (SELECT FROM qd_missed_bars)
           AND NOT EXISTS (SELECT FROM qd_commands WHERE batch IS NULL AND from_bar IS NOT NULL)
           AND NOT EXISTS (SELECT FROM qd_match_cursors c WHERE closed_at < (SELECT max(taped_until) FROM qd_streams WHERE symbol_id = c.symbol_id))";
    db.routine().one(SETTLED, &[]).await
}
