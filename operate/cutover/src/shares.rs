//! What each fleet holds, and how it is doing with it.

use metrics::gauge;
use picket_platform::Result;
use picket_platform::db::Db;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::plan;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub fleet: String,
    /// Those on which the fleet is authoritative.
    pub shards: u64,
    pub percent: u64,
    pub strategies: u64,
    pub workers: u64,
    pub builds: Vec<String>,
    /// The age of the oldest bar or batch that waits on its authoritative shards.
    pub lag_seconds: f64,
    pub differences: u64,
    /// Batches that the current build fell too far behind to compare.
    pub skipped: u64,
}

pub async fn shares(db: &Db) -> Result<Vec<Share>> {
    // The dispatcher cuts only a little ahead of a fleet, so most of a backlog is bars that are in no batch yet.
    const SHARES: &str = "
        WITH held AS (SELECT shard, fleet FROM qd_strategy_shard_leases WHERE role = 'authoritative'),
        waiting AS (
            SELECT shard, (SELECT stored_at FROM qd_messages WHERE hop = 'batches' AND shard = c.shard AND number = c.applied + 1) AS since
            FROM qd_hop_cursors c WHERE hop = 'batches' AND lane = ''
            UNION ALL
            SELECT shard, (SELECT accepted_at FROM qd_bars WHERE stream_id = u.stream_id AND number = u.next_bar)
            FROM qd_subscriptions u JOIN qd_streams s ON s.id = u.stream_id WHERE u.next_bar < s.length)
        SELECT f.name, (SELECT count(*) FROM held WHERE fleet = f.name),
               (SELECT coalesce(sum(strategies), 0) FROM qd_subscriptions JOIN held USING (shard) WHERE fleet = f.name),
               (SELECT count(*) FROM qd_workers WHERE fleet = f.name AND expires_at > clock_timestamp()),
               (SELECT coalesce(string_agg(build, ' ' ORDER BY build), '') FROM qd_current_builds WHERE fleet = f.name),
               (SELECT coalesce(extract(epoch FROM clock_timestamp() - min(since)), 0)::float8
                FROM waiting JOIN held USING (shard) WHERE fleet = f.name),
               (SELECT count(*) FROM qd_standing_differences WHERE concerns = f.name),
               (SELECT coalesce(sum(skipped), 0)::bigint FROM qd_shadow_shards JOIN qd_current_builds USING (fleet, build)
                WHERE fleet = f.name)
        FROM qd_fleets f ORDER BY f.name";
    let rows: Vec<(_, _, _, _, String, _, _, _)> = db.snapshot().await?.query(SHARES, &[]).await?;
    let share = |(fleet, shards, strategies, workers, builds, lag_seconds, differences, skipped): (
        _,
        _,
        _,
        _,
        String,
        _,
        _,
        _,
    )| {
        let builds = builds.split_whitespace().map(Into::into).collect();
        let percent = plan::percent_of(shards);
        Share { fleet, shards, percent, strategies, workers, builds, lag_seconds, differences, skipped }
    };
    Ok(rows.into_iter().map(share).collect())
}

pub async fn refresh_gauges(db: &Db) -> Result<()> {
    const EVIDENCE: &str = "
        SELECT name, (SELECT count(*) FROM qd_standing_differences WHERE concerns = name),
               (SELECT coalesce(sum(skipped), 0)::bigint FROM qd_shadow_shards JOIN qd_current_builds USING (fleet, build)
                WHERE fleet = name), false
        FROM qd_fleets
        UNION SELECT fleet, 0, 0, true FROM qd_cutovers
        WHERE action = 'retire' AND at > now() - interval '1 hour' AND fleet NOT IN (SELECT name FROM qd_fleets)";
    for (fleet, differences, skipped, retired) in db.query::<(String, u64, u64, bool)>(EVIDENCE, &[]).await? {
        let label = [("fleet", fleet)];
        gauge!("picket_shadow_differences", &label).set(differences as f64);
        gauge!("picket_shadow_skipped_batches", &label).set(skipped as f64);
        // A series outlives its fleet, and must not keep an alert firing.
        if retired {
            gauge!("picket_backlog_age_seconds", &label).set(0);
            gauge!("picket_workers", &label).set(0);
        }
    }
    Ok(())
}
