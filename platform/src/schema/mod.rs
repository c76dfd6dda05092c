//! The embedded migrations.

mod runner;

use std::cmp::Ordering;

use picket_trading::ChunkId;
use refinery_core::Migration;

use crate::db::{Db, Session, column};
use crate::hop::{Hop, Horizon};
use crate::{Error, Result};

/// Each with its name in refinery's form, which holds its version.
const MIGRATIONS: [(&str, &str); 2] = [
    ("V1__initial", include_str!("../../../migrations/0001_initial.sql")),
    ("V2__exits_and_portfolios", include_str!("../../../migrations/0002_exits_and_portfolios.sql")),
];
pub const VERSION: i32 = MIGRATIONS.len() as i32;
/// The schema version that came with the last change to the rules of trading or of scripts.
const RULES_SINCE: i32 = 2;

/// "picket" in ASCII. A transaction's lock, not a session's, so it works through PgBouncer.
const MIGRATION_LOCK: i64 = 0x7069_636b_6574;

/// Brings the schema up to date and returns how many migrations that took. Any number of
/// processes may call it at once.
pub async fn migrate(db: &Db) -> Result<i32> {
    let mut tx = db.patient().begin().await?;
    tx.execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK]).await?;
    tx.script("CREATE TABLE IF NOT EXISTS qd_migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())").await?;
    let found = version(&mut tx).await?;
    if found > VERSION {
        return Err(Error::SchemaNewer { found, known: VERSION });
    }
    let migrations = MIGRATIONS.map(|(name, sql)| Migration::unapplied(name, sql).expect("the name is well formed"));
    runner::run(&mut tx, &migrations).await?;
    if (1..RULES_SINCE).contains(&found) {
        store_bases(&mut tx).await?;
    }
    tx.commit().await?;
    Ok(VERSION - found)
}

/// Old rules are not kept, so a replay must start from what they led to.
async fn store_bases(tx: &mut Session) -> Result<()> {
    // A role that is still running must not move a checkpoint between the reads.
    const HOLD: &str =
        "LOCK qd_subscriptions, qd_hop_heads, qd_hop_cursors, qd_checkpoints IN SHARE MODE; TRUNCATE qd_bases";
    const STORE: &str = "
        INSERT INTO qd_bases (chunk_id, batch, next_bar, next_account, commands, format, state)
        SELECT chunk_id, h.batch, coalesce(a.next_bar, h.next_bar), coalesce(a.next_account, 0), coalesce(a.commands, 0),
               c.format, c.state
        FROM qd_checkpoints c JOIN unnest($1, $2, $3, $4) h (shard, stream_id, next_bar, batch) USING (shard, stream_id)
        LEFT JOIN (SELECT one.* FROM qd_shard_arrears, unnest(arrears) one) a USING (chunk_id)
        WHERE c.lane = ''";
    tx.script(HOLD).await?;
    let Horizon { batches, bars, .. } = Horizon::read(tx, Hop::Batches).await?;
    let (shards, streams) = (column(bars.keys(), |(shard, _)| *shard), column(bars.keys(), |(_, stream)| *stream));
    tx.execute(
        STORE,
        &[&shards, &streams, &column(bars.values(), |bar| *bar), &column(&shards, |shard| batches[shard])],
    )
    .await
    .map(drop)
}

/// For chunks that are deleted, or that start again under today's rules.
pub async fn forget_bases(tx: &mut Session, chunks: &[ChunkId]) -> Result<()> {
    tx.execute("DELETE FROM qd_bases WHERE chunk_id = ANY($1)", &[&chunks]).await.map(drop)
}

pub async fn check(db: &Db) -> Result<()> {
    let mut session = db.session().await?;
    let migrated: bool = session.one("SELECT to_regclass('qd_migrations') IS NOT NULL", &[]).await?;
    let found = if migrated { version(&mut session).await? } else { 0 };
    match found.cmp(&VERSION) {
        Ordering::Equal => Ok(()),
        Ordering::Less => Err(Error::SchemaOlder { found, known: VERSION }),
        Ordering::Greater => Err(Error::SchemaNewer { found, known: VERSION }),
    }
}

async fn version(session: &mut Session) -> Result<i32> {
    session.one("SELECT coalesce(max(version), 0) FROM qd_migrations", &[]).await
}
