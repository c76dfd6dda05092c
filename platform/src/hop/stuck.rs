//! `qd_shard_faults`: shards that cannot get past their stored data. A row counts until the cursor moves.

use picket_api::StuckShard;
use picket_trading::Shard;

use super::Hop;
use crate::db::{Db, Row};
use crate::{Result, fields};

/// Logs only what is news.
pub async fn record(db: &Db, hop: Hop, shard: Shard, reason: &str) -> Result<()> {
    const RECORD: &str = "
        INSERT INTO qd_shard_faults AS f (hop, shard, applied, reason)
        SELECT hop, shard, applied, $3 FROM qd_hop_cursors WHERE hop = $1 AND lane = '' AND shard = $2
        ON CONFLICT (hop, shard) DO UPDATE SET applied = excluded.applied, reason = excluded.reason, since = now()
        WHERE (f.applied, f.reason) <> (excluded.applied, excluded.reason)";
    if db.execute(RECORD, &[&hop.name(), &shard, &reason]).await? > 0 {
        tracing::error!(hop = hop.name(), %shard, "this shard cannot go on: {reason}");
    }
    Ok(())
}

pub async fn list(db: &Db) -> Result<Vec<StuckShard>> {
    const LIST: &str = "
        SELECT hop::text, shard, reason, since FROM qd_stuck_shards
        UNION ALL SELECT 'traders', a.shard, 'the book of ' || a.name || ' cannot be read; it alone waits', min(m.since)
        FROM qd_missed_bars m JOIN qd_accounts a ON a.id = m.account_id GROUP BY a.id
        ORDER BY since, shard LIMIT 1000";
    db.query_with(LIST, &[], |row: &Row| Ok(fields!(row => StuckShard { hop, shard, reason, since }))).await
}
