//! The embedded migrations.

mod runner;

use std::cmp::Ordering;

use picket_trading::{ChunkId, Format};
use refinery_core::Migration;

use crate::backoff::Backoff;
use crate::db::{Db, Session, column};
use crate::hop::{Hop, Horizon};
use crate::{Error, Result};

struct Step {
    /// In refinery's form, which holds its version.
    name: &'static str,
    sql: &'static str,
    /// The oldest schema version whose builds may go on running after it. One that only adds keeps that of the step before.
    runs_from: i32,
}

const MIGRATIONS: &[Step] = &[
    Step { name: "V1__initial", sql: include_str!("../../../migrations/0001_initial.sql"), runs_from: 1 },
    Step {
        name: "V2__exits_and_portfolios",
        sql: include_str!("../../../migrations/0002_exits_and_portfolios.sql"),
        runs_from: 2,
    },
];
pub const VERSION: i32 = MIGRATIONS.len() as i32;
/// The schema version that came with the last change to the rules of trading or of scripts.
const RULES_SINCE: i32 = 2;

/// "picket" in ASCII. A transaction's lock, not a session's, so it works through PgBouncer.
const MIGRATION_LOCK: i64 = 0x7069_636b_6574;

/// Brings the schema up to date and returns how many migrations that took. Any number of
/// processes may call it at once, and roles may be running.
pub async fn migrate(db: &Db) -> Result<i32> {
    let mut backoff = Backoff::new("migrate");
    loop {
        match try_migrate(db).await {
            blocked @ Err(Error::MigrationBlocked) => _ = backoff.after(blocked).await,
            outcome => return outcome,
        }
    }
}

async fn try_migrate(db: &Db) -> Result<i32> {
    const DECLARE: &str = "
        WITH ranges AS (UPDATE qd_migrations SET runs_from = ($1)[version])
        UPDATE qd_installation SET format = greatest(format, $2)";
    let mut tx = db.patient().begin().await?;
    tx.execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK]).await?;
    tx.script("CREATE TABLE IF NOT EXISTS qd_migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())").await?;
    let found = version(&mut tx).await?;
    if found > VERSION {
        return check_newer(&mut tx, found).await.map(|()| 0);
    }
    // While it waits for a table, every running role waits behind it.
    tx.script("SET LOCAL lock_timeout = '2s'").await?;
    let unapplied = |step: &Step| Migration::unapplied(step.name, step.sql).expect("the name is well formed");
    runner::run(&mut tx, &Vec::from_iter(MIGRATIONS.iter().map(unapplied))).await?;
    tx.script("SET LOCAL lock_timeout = 0").await?;
    if (1..RULES_SINCE).contains(&found) {
        store_bases(&mut tx).await?;
    }
    let format = if found == 0 { Format::NEWEST } else { Format::OLDEST_WRITTEN };
    tx.execute(DECLARE, &[&column(MIGRATIONS, |step| step.runs_from), &format.0]).await?;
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

/// Whether this build runs on the database's schema.
pub async fn check(db: &Db) -> Result<()> {
    let mut session = db.session().await?;
    let migrated: bool = session.one("SELECT to_regclass('qd_migrations') IS NOT NULL", &[]).await?;
    let found = if migrated { version(&mut session).await? } else { 0 };
    match found.cmp(&VERSION) {
        Ordering::Equal => Ok(()),
        Ordering::Less => Err(Error::SchemaOlder { found, known: VERSION }),
        Ordering::Greater => check_newer(&mut session, found).await,
    }
}

/// A later migration must itself say that this build may run on it.
async fn check_newer(session: &mut Session, found: i32) -> Result<()> {
    const ALLOWED: &str = "SELECT bool_and(coalesce(runs_from, version) <= $1) FROM qd_migrations";
    if session.one(ALLOWED, &[&VERSION]).await? { Ok(()) } else { Err(Error::SchemaNewer { found, known: VERSION }) }
}

async fn version(session: &mut Session) -> Result<i32> {
    session.one("SELECT coalesce(max(version), 0) FROM qd_migrations", &[]).await
}
