//! How far the work has come, read from the stored counters. These survive restarts and count no
//! duplicate, so dispatched minus completed is the true backlog.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::db::Db;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FleetProgress {
    pub name: String,
    pub authoritative_shards: u64,
    /// Authoritative shards without a live lease.
    pub unowned_shards: u64,
    pub dispatched: u64,
    /// On a shard that it shadows, a fleet has completed what it has compared or skipped.
    pub completed: u64,
    /// The age of the oldest stored batch that the fleet has not completed.
    pub backlog_seconds: f64,
    pub workers: Vec<WorkerProgress>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WorkerProgress {
    pub id: String,
    pub host: String,
    pub pid: u32,
    /// The number of live leases.
    pub shards: u64,
}

pub async fn fleets(db: &Db) -> Result<Vec<FleetProgress>> {
    const FLEETS: &str = "
        SELECT l.fleet, count(*) FILTER (WHERE l.role = 'authoritative'),
               count(*) FILTER (WHERE l.role = 'authoritative' AND w.id IS NULL),
               sum(h.sent)::bigint, coalesce(sum(c.applied), 0)::bigint,
               coalesce(extract(epoch FROM clock_timestamp() - min(
                   (SELECT stored_at FROM qd_messages
                    WHERE h.sent > coalesce(c.applied, 0) AND hop = 'batches' AND shard = l.shard AND number > coalesce(c.applied, 0)
                    ORDER BY number LIMIT 1))), 0)::float8
        FROM qd_strategy_shard_leases l
        JOIN qd_hop_heads h ON h.hop = 'batches' AND h.shard = l.shard
        LEFT JOIN qd_hop_cursors c ON c.hop = 'batches' AND c.shard = l.shard
                                  AND c.lane = CASE l.role WHEN 'shadow' THEN l.fleet ELSE '' END
        LEFT JOIN qd_workers w ON w.id = l.owner AND w.expires_at > clock_timestamp()
        GROUP BY l.fleet ORDER BY l.fleet";
    const WORKERS: &str = "
        SELECT w.fleet, w.id, w.host, w.pid, (SELECT count(*) FROM qd_strategy_shard_leases WHERE owner = w.id)
        FROM qd_workers w WHERE w.expires_at > clock_timestamp() ORDER BY w.id";
    let mut session = db.session().await?;
    let workers: Vec<(String, String, String, u32, u64)> = session.query(WORKERS, &[]).await?;
    let fleets = session.query(FLEETS, &[]).await?.into_iter();
    Ok(fleets
        .map(|(name, authoritative_shards, unowned_shards, dispatched, completed, backlog_seconds)| {
            let own = workers.iter().filter(|worker| worker.0 == name).cloned();
            let workers = own.map(|(_, id, host, pid, shards)| WorkerProgress { id, host, pid, shards }).collect();
            FleetProgress {
                name,
                authoritative_shards,
                unowned_shards,
                dispatched,
                completed,
                backlog_seconds,
                workers,
            }
        })
        .collect())
}

/// Whether every accepted bar and command has been through to the ledger.
pub async fn settled(db: &Db) -> Result<bool> {
    const SETTLED: &str = "
        SELECT NOT EXISTS (SELECT FROM qd_hop_heads h JOIN qd_hop_cursors c USING (hop, shard) WHERE c.lane = '' AND c.applied < h.sent)
           AND NOT EXISTS (SELECT FROM qd_subscriptions u JOIN qd_streams s ON s.id = u.stream_id WHERE u.next_bar < s.length)
           AND NOT EXISTS (SELECT FROM qd_commands WHERE batch IS NULL AND from_bar IS NOT NULL)
           AND NOT EXISTS (SELECT FROM qd_match_cursors c JOIN qd_streams s USING (symbol_id) WHERE c.closed_at < s.taped_until)";
    db.one(SETTLED, &[]).await
}
