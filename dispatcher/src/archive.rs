//! Letting archived strategies go, so that a bar costs them nothing. The caller holds the feed's lock.

use picket_platform::db::{Db, Session, column};
use picket_platform::{Result, row};
use picket_trading::{AccountId, BarNumber, ChunkId, Command, StreamId};

use crate::commands::{self, Due};
use crate::feed;

/// Takes accounts off every list. With `at_once`, strategies leave their chunks without waiting for their orders.
pub(crate) async fn archive(tx: &mut Session, revision: u64, accounts: &[AccountId], at_once: bool) -> Result<()> {
    const ARCHIVE: &str = "UPDATE qd_accounts SET archived = true, revision = $1 WHERE id = ANY($2) AND NOT archived";
    const DISMISS: &str = "
        WITH dismissed AS (
            UPDATE qd_strategies SET dismissed = true WHERE account_id = ANY($1) AND NOT dismissed RETURNING sweep_id, chunk_id)
        UPDATE qd_subscriptions u SET strategies = u.strategies - d.count
        FROM (SELECT stream_id, chunk_id % 128 AS shard, count(*) FROM dismissed JOIN qd_sweeps ON id = sweep_id GROUP BY 1, 2) d
        WHERE (u.stream_id, u.shard) = (d.stream_id, d.shard)";
    const PRESENT: &str = "
        SELECT s.account_id AS account, s.chunk_id AS chunk, t.id AS stream, t.length AS next_bar
        FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id JOIN qd_streams t ON t.id = w.stream_id
        WHERE s.account_id = ANY($1)
          AND (SELECT retired_bar FROM qd_retired_books WHERE account_id = s.account_id) IS NULL
        ORDER BY s.account_id";
    row! { struct Present { account: AccountId, chunk: ChunkId, stream: StreamId, next_bar: BarNumber } }
    tx.execute(ARCHIVE, &[&revision, &accounts]).await?;
    tx.execute(DISMISS, &[&accounts]).await?;
    let present: Vec<Present> = tx.query(PRESENT, &[&accounts]).await?;
    for together in present.chunk_by(|one, next| one.stream == next.stream) {
        let command = |members: &[Present]| {
            (members[0].chunk, Command::Archive { accounts: column(members, |member| member.account), at_once })
        };
        let commands = together.chunk_by(|one, next| one.chunk == next.chunk).map(command).collect();
        commands::submit(tx, together[0].stream, Due::Bar(together[0].next_bar), commands).await?;
    }
    Ok(())
}

/// Those that format 1 archived have stayed in their chunks.
pub(crate) async fn dismiss_earlier(db: &Db) -> Result<()> {
    const LEFT: &str = "
        SELECT id FROM qd_accounts a WHERE archived AND NOT (SELECT dismissed FROM qd_strategies WHERE account_id = a.id)";
    if db.query::<AccountId>(LEFT, &[]).await?.is_empty() {
        return Ok(());
    }
    let mut tx = db.patient().begin().await?;
    let revision = feed::change(&mut tx).await?.revision;
    let accounts = tx.query(LEFT, &[]).await?;
    archive(&mut tx, revision, &accounts, false).await?;
    tx.commit().await
}

/// Subscriptions whose every strategy has left its chunk, and that have been sent all their commands.
const DESERTED: &str = "
    SELECT u.stream_id, u.shard FROM qd_subscriptions u
    WHERE u.strategies = 0
      AND NOT EXISTS (SELECT FROM qd_commands WHERE batch IS NULL AND from_bar IS NOT NULL AND stream_id = u.stream_id)
      AND NOT EXISTS (SELECT FROM qd_sweeps w JOIN qd_strategies s ON s.sweep_id = w.id
                      WHERE w.stream_id = u.stream_id AND s.chunk_id % 128 = u.shard
                        AND (SELECT retired_bar FROM qd_retired_books WHERE account_id = s.account_id) IS NULL)";

/// Takes the feed's lock only if there is something to do.
pub(crate) async fn tidy(db: &Db) -> Result<()> {
    if db.one(&format!("SELECT EXISTS ({DESERTED})"), &[]).await? {
        let mut tx = db.begin().await?;
        feed::hold(&mut tx).await?;
        unsubscribe(&mut tx).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// A universe without a subscription closes no more moments.
pub(crate) async fn unsubscribe(tx: &mut Session) -> Result<()> {
    const REST: &str = "
        UPDATE qd_universes u SET open_time = NULL, awaited = '{}', due_at = NULL
        WHERE open_time IS NOT NULL AND NOT EXISTS (SELECT FROM qd_subscriptions WHERE stream_id = u.stream_id)";
    let unsubscribe = format!(
        "WITH ended AS (DELETE FROM qd_subscriptions WHERE (stream_id, shard) IN ({DESERTED}) RETURNING stream_id, shard)
         DELETE FROM qd_commands WHERE batch IS NULL AND (stream_id, chunk_id % 128) IN (TABLE ended)"
    );
    tx.execute(&unsubscribe, &[]).await?;
    tx.execute(REST, &[]).await.map(drop)
}
