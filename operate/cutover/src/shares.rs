//! What each fleet holds, and how it is doing with it.

use picket_api::Share;
use picket_platform::db::{Db, Row};
use picket_platform::{Result, fields};

use crate::plan;

pub async fn shares(db: &Db) -> Result<Vec<Share>> {
    // The dispatcher cuts only a little ahead of a fleet, so most of a backlog is in arrears, or in no batch yet.
    const SHARES: &str = "
        WITH held AS (SELECT shard, fleet FROM qd_strategy_shard_leases WHERE role = 'authoritative'),
        waiting AS (
            SELECT shard, (SELECT stored_at FROM qd_messages WHERE hop = 'batches' AND shard = c.shard AND number = c.applied + 1) AS since
            FROM qd_hop_cursors c WHERE hop = 'batches' AND lane = ''
            UNION ALL
            SELECT shard, (SELECT accepted_at FROM qd_stream_times WHERE stream_id = a.stream_id AND number = a.next_bar)
            FROM (SELECT shard, stream_id, min(next_bar) AS next_bar FROM qd_shard_arrears, unnest(arrears) GROUP BY 1, 2) a
            UNION ALL
            SELECT shard, (SELECT accepted_at FROM qd_stream_times WHERE stream_id = u.stream_id AND number = u.next_bar)
            FROM qd_subscriptions u JOIN qd_streams s ON s.id = u.stream_id WHERE u.next_bar < s.length)
        SELECT f.name AS fleet, (SELECT count(*) FROM held WHERE fleet = f.name) AS shards,
               (SELECT coalesce(sum(strategies), 0) FROM qd_subscriptions JOIN held USING (shard) WHERE fleet = f.name) AS strategies,
               (SELECT count(*) FROM qd_workers WHERE fleet = f.name AND expires_at > clock_timestamp()) AS workers,
               (SELECT coalesce(string_agg(build, ' ' ORDER BY build), '') FROM qd_current_builds WHERE fleet = f.name) AS builds,
               (SELECT coalesce(extract(epoch FROM clock_timestamp() - min(since)), 0)::float8
                FROM waiting JOIN held USING (shard) WHERE fleet = f.name) AS lag_seconds,
               (SELECT count(*) FROM qd_standing_differences WHERE concerns = f.name) AS differences,
               (SELECT coalesce(sum(skipped), 0)::bigint FROM qd_shadow_shards JOIN qd_current_builds USING (fleet, build)
                WHERE fleet = f.name) AS skipped
        FROM qd_fleets f ORDER BY f.name";
    let share = |row: &Row| {
        Ok(fields!(row => Share {
            fleet, shards, strategies, workers, lag_seconds, differences, skipped,
            percent: plan::percent_of(row.get("shards")?),
            builds: row.get::<String>("builds")?.split_whitespace().map(Into::into).collect(),
        }))
    };
    db.snapshot().await?.query_with(SHARES, &[], share).await
}
