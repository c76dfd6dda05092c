//! Shard leases and their fencing tokens.
//!
//! Whoever depends on a token locks its row first, in (shard, fleet) order, and holds the lock
//! until commit. A takeover needs the same lock, so it cannot slip between check and write.

use std::collections::BTreeMap;
use std::fmt;

use picket_trading::Shard;
use strum::{EnumString, IntoStaticStr};

use crate::db::{Db, Session, column, columns, named_columns};
use crate::worker::{Fleet, Worker};
use crate::{Result, crash, row};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FencingToken(pub u64);

impl fmt::Display for FencingToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum LeaseRole {
    Authoritative,
    Shadow,
}

columns! {
    FencingToken: i64, INT8, INT8_ARRAY, |v| v.0 as i64, |w| w.try_into().ok().map(FencingToken);
}
named_columns!(LeaseRole);

row! {
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Lease {
        pub shard: Shard,
        pub token: FencingToken,
        pub role: LeaseRole,
    }
}

/// A shard's authority passing from one fleet to another.
pub struct Handover<'a> {
    pub shard: Shard,
    pub loser: &'a str,
    pub winner: &'a str,
}

async fn lock(tx: &mut Session, fleet: &Fleet, shards: &[Shard]) -> Result<Vec<Lease>> {
    const LOCK: &str = "
        SELECT shard, fencing_token AS token, role FROM qd_strategy_shard_leases
        WHERE fleet = $1 AND shard = ANY($2) ORDER BY shard FOR NO KEY UPDATE";
    tx.query(LOCK, &[&fleet.as_str(), &shards]).await
}

/// Takes those of `shards` that are free, expired or already this worker's, each under a new token.
pub async fn acquire(tx: &mut Session, worker: &Worker, shards: &[Shard]) -> Result<Vec<Lease>> {
    // A statement of its own, so that expiry is judged after any wait for the lock.
    const TAKE: &str = "
        UPDATE qd_strategy_shard_leases l SET owner = $3, fencing_token = nextval('qd_fencing_tokens')
        WHERE fleet = $1 AND shard = ANY($2)
          AND NOT EXISTS (SELECT FROM qd_workers w WHERE w.id = l.owner AND w.id <> $3 AND w.expires_at > clock_timestamp())
        RETURNING shard, fencing_token AS token, role";
    lock(tx, &worker.fleet, shards).await?;
    let taken: Vec<Lease> = tx.query(TAKE, &[&worker.fleet.as_str(), &shards, &worker.id]).await?;
    stamp_unapplied_intents(tx, &authoritative(&taken)).await?;
    Ok(taken)
}

/// Puts the current token on intents that an earlier owner committed and the gateway has not
/// applied, so that refusing the old token loses no order. The caller holds the lease rows' locks.
async fn stamp_unapplied_intents(tx: &mut Session, shards: &[Shard]) -> Result<()> {
    const STAMP: &str = "
        UPDATE qd_messages m SET stamp = l.fencing_token
        FROM qd_strategy_shard_leases l, qd_hop_cursors c
        WHERE l.shard = ANY($1) AND l.role = 'authoritative' AND c.hop = 'intents' AND c.shard = l.shard
          AND m.hop = 'intents' AND m.shard = l.shard AND m.number > c.applied";
    if !shards.is_empty() && !crash::mistake("unstamped-intents") {
        tx.execute(STAMP, &[&shards]).await?;
    }
    Ok(())
}

/// Locks the leases' rows, and returns those leases that are no longer current.
pub async fn fence(tx: &mut Session, fleet: &Fleet, held: &[Lease]) -> Result<Vec<Lease>> {
    let current = lock(tx, fleet, &column(held, |lease| lease.shard)).await?;
    Ok(held.iter().filter(|lease| !current.contains(lease) && !crash::mistake("no-fence")).copied().collect())
}

/// Frees leases. One from an earlier term frees nothing.
pub async fn release(db: &Db, fleet: &Fleet, held: &[Lease]) -> Result<()> {
    const RELEASE: &str = "
        UPDATE qd_strategy_shard_leases SET owner = NULL
        WHERE (shard, fleet) IN (SELECT shard, fleet FROM qd_strategy_shard_leases
                                 WHERE fleet = $1 AND fencing_token = ANY($2) ORDER BY shard FOR NO KEY UPDATE)";
    db.execute(RELEASE, &[&fleet.as_str(), &column(held, |lease| lease.token)]).await.map(drop)
}

/// Ends every lease, or those with this role. Each worker finds its token gone, and acquires and restores afresh.
pub async fn end_all(tx: &mut Session, role: Option<LeaseRole>) -> Result<()> {
    const END: &str = "
        UPDATE qd_strategy_shard_leases SET owner = NULL, fencing_token = nextval('qd_fencing_tokens')
        WHERE (shard, fleet) IN (SELECT shard, fleet FROM qd_strategy_shard_leases WHERE coalesce(role = $1, true)
                                 ORDER BY shard, fleet FOR NO KEY UPDATE)
        RETURNING shard, fencing_token AS token, role";
    let ended: Vec<Lease> = tx.query(END, &[&role]).await?;
    stamp_unapplied_intents(tx, &authoritative(&ended)).await
}

fn authoritative(leases: &[Lease]) -> Vec<Shard> {
    column(leases.iter().filter(|lease| lease.role == LeaseRole::Authoritative), |lease| lease.shard)
}

/// Locks the shards' authoritative rows and returns their tokens. A shard whose authority moved
/// during the wait for its lock is left out.
pub async fn lock_authority(tx: &mut Session, shards: &[Shard]) -> Result<BTreeMap<Shard, FencingToken>> {
    const LOCK: &str = "
        SELECT shard, fencing_token FROM qd_strategy_shard_leases
        WHERE shard = ANY($1) AND role = 'authoritative' ORDER BY shard FOR NO KEY UPDATE";
    tx.map(LOCK, &[&shards]).await
}

/// Swaps the fleets' roles and ends both leases. No worker takes part: each finds its token gone and
/// acquires afresh. With `remember`, each winner notes where its shard came from.
///
/// Returns false, and must then not be committed, if a loser was not its shard's authority.
pub async fn hand_over(tx: &mut Session, handovers: &[Handover<'_>], remember: bool) -> Result<bool> {
    const LOCK: &str = "
        SELECT FROM qd_strategy_shard_leases
        WHERE (shard, fleet) IN (SELECT * FROM unnest($1, $2) UNION ALL SELECT * FROM unnest($1, $3))
        ORDER BY shard, fleet FOR NO KEY UPDATE";
    const DEMOTE: &str = "
        UPDATE qd_strategy_shard_leases
        SET role = 'shadow', owner = NULL, fencing_token = nextval('qd_fencing_tokens'),
            taken_from = CASE WHEN $3 THEN taken_from END
        WHERE (shard, fleet) IN (SELECT * FROM unnest($1, $2)) AND role = 'authoritative'";
    const PROMOTE: &str = "
        UPDATE qd_strategy_shard_leases l
        SET role = 'authoritative', owner = NULL, fencing_token = nextval('qd_fencing_tokens'),
            taken_from = CASE WHEN $4 THEN t.loser ELSE taken_from END
        FROM unnest($1, $2, $3) t (shard, loser, winner) WHERE l.shard = t.shard AND l.fleet = t.winner";
    let shards = column(handovers, |handover| handover.shard);
    let (losers, winners) =
        (column(handovers, |handover| handover.loser), column(handovers, |handover| handover.winner));
    tx.execute(LOCK, &[&shards, &losers, &winners]).await?;
    let demoted = tx.execute(DEMOTE, &[&shards, &losers, &remember]).await?;
    let promoted = tx.execute(PROMOTE, &[&shards, &losers, &winners, &remember]).await?;
    stamp_unapplied_intents(tx, &shards).await?;
    Ok([demoted, promoted] == [shards.len() as u64; 2])
}
