//! Deleting accounts: first they are archived, and once nothing works on them their rows go.

use std::collections::BTreeSet;

use picket_platform::db::{Session, column};
use picket_platform::{Result, schema};
use picket_trading::{AccountId, ChunkId, Command, Member, Start, StreamId};

use crate::{archive, commands, feed, steering};

/// The strategies among them must be stopped. They skip what they still have in arrears.
pub async fn begin(tx: &mut Session, accounts: &[AccountId]) -> Result<()> {
    let revision = feed::rewrite(tx).await?.revision;
    steering::halt(tx, accounts).await?;
    archive::archive(tx, revision, accounts, true).await
}

/// Removes archived accounts, also from their chunks' commands.
pub async fn erase(tx: &mut Session, accounts: &[AccountId]) -> Result<()> {
    // A chunk's accounts are consecutive.
    const STRATEGIES: &str = "
        WITH gone AS (DELETE FROM qd_strategies WHERE account_id = ANY($1) RETURNING account_id, chunk_id),
             halts AS (DELETE FROM qd_halts WHERE (chunk_id, account_id) IN (SELECT chunk_id, account_id FROM gone))
        SELECT chunk_id, min(account_id) FROM gone GROUP BY 1";
    const EMPTY: &str = "
        SELECT chunk FROM unnest($1, $2) w (chunk, member)
        WHERE NOT EXISTS (SELECT FROM qd_strategies WHERE account_id BETWEEN member - $3 AND member + $3 AND chunk_id = chunk)";
    let members = tx.map::<ChunkId, AccountId>(STRATEGIES, &[&accounts]).await?;
    tx.execute("DELETE FROM qd_accounts WHERE id = ANY($1)", &[&accounts]).await?;

    let (chunks, gone) = (column(members.keys(), |chunk| *chunk), BTreeSet::from_iter(accounts));
    let scrub = |command: &mut Command| {
        if let Command::Start(Start { members, .. }) | Command::Update { members, .. } = command {
            members.retain(|Member { account, .. }| !gone.contains(account));
        }
    };
    commands::amend(tx, &chunks, scrub).await?;
    let reach = ChunkId::MAX_MEMBERS as u64;
    let empty: Vec<ChunkId> = tx.query(EMPTY, &[&chunks, &column(members.values(), |member| *member), &reach]).await?;
    tx.execute("DELETE FROM qd_commands WHERE chunk_id = ANY($1)", &[&empty]).await?;
    schema::forget_bases(tx, &empty).await
}

/// Removes the sweeps and universes that have no strategy left, and the scripts that nothing names.
pub async fn finish(tx: &mut Session) -> Result<()> {
    const SWEEPS: &str = "
        WITH gone AS (DELETE FROM qd_sweeps w WHERE NOT EXISTS (SELECT FROM qd_strategies WHERE sweep_id = w.id) RETURNING stream_id)
        SELECT stream_id FROM gone JOIN qd_universes USING (stream_id)";
    const UNIVERSES: &str = "
        WITH moments AS (DELETE FROM qd_moments WHERE stream_id = ANY($1)),
             changes AS (DELETE FROM qd_listing_changes WHERE universe_id = ANY($1)),
             listings AS (DELETE FROM qd_listings WHERE universe_id = ANY($1)),
             universes AS (DELETE FROM qd_universes WHERE stream_id = ANY($1))
        DELETE FROM qd_streams WHERE id = ANY($1)";
    const SCRIPTS: &str = "
        DELETE FROM qd_scripts WHERE hash IN (
            SELECT hash FROM qd_scripts EXCEPT SELECT unnest($1::bytea[]) EXCEPT SELECT script FROM qd_strategies)";
    // The long part of the reading is done before the lock, which holds up bars.
    let mut named = commands::NamedScripts::default();
    named.read_on(tx).await?;
    feed::hold(tx).await?;
    named.read_on(tx).await?;
    archive::unsubscribe(tx).await?;
    let universes: Vec<StreamId> = tx.query(SWEEPS, &[]).await?;
    tx.execute(UNIVERSES, &[&universes]).await?;
    if let Some(scripts) = named.all() {
        tx.execute(SCRIPTS, &[&scripts]).await?;
    }
    Ok(())
}
