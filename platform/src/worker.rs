//! Fleets, and the heartbeat on which a worker's leases depend.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::Result;
use crate::db::{Db, Session};
use crate::lease::Lease;

/// One consumer group of evaluators.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fleet(String);

#[derive(Debug, thiserror::Error)]
#[error("a fleet's name is up to 40 lower-case letters, digits, `-` and `_`, and starts with a letter or digit")]
pub struct FleetNameError;

impl Fleet {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Gives a new fleet a shadow lease row for every shard.
    pub async fn join(&self, db: &Db) -> Result<()> {
        const JOIN: &str = "
            WITH fleet AS (INSERT INTO qd_fleets (name) VALUES ($1) ON CONFLICT DO NOTHING RETURNING name)
            INSERT INTO qd_strategy_shard_leases (shard, fleet, role)
            SELECT shard, name, 'shadow' FROM fleet, generate_series(0, 127) shard";
        db.execute(JOIN, &[&self.0]).await.map(drop)
    }

    /// Removes the fleet with its leases and its shadow's cursors. The caller has seen that it holds no shard.
    pub async fn remove(&self, tx: &mut Session) -> Result<()> {
        const REMOVE: &str =
            "WITH cursors AS (DELETE FROM qd_hop_cursors WHERE lane = $1) DELETE FROM qd_fleets WHERE name = $1";
        tx.execute(REMOVE, &[&self.0]).await.map(drop)
    }
}

impl FromStr for Fleet {
    type Err = FleetNameError;
    fn from_str(name: &str) -> Result<Self, FleetNameError> {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let valid =
            name.len() <= 40 && name.starts_with(plain) && name.chars().all(|c| plain(c) || c == '-' || c == '_');
        if valid { Ok(Self(name.to_owned())) } else { Err(FleetNameError) }
    }
}

impl fmt::Display for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One evaluator process. A restart is a new worker, even with the same host and pid.
#[derive(Debug, Clone)]
pub struct Worker {
    pub id: String,
    pub fleet: Fleet,
    host: String,
}

impl Worker {
    pub fn new(fleet: Fleet) -> Self {
        let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        Self { id: format!("{fleet}-{:012x}", rand::random::<u64>() >> 16), fleet, host }
    }

    /// Renews all of this worker's leases and returns them. It only reads their rows, so it waits behind no lock.
    pub async fn beat(&self, db: &Db, lease: Duration) -> Result<Vec<Lease>> {
        const BEAT: &str = "
            WITH beat AS (INSERT INTO qd_workers (id, fleet, host, pid, expires_at)
                          VALUES ($1, $2, $3, $4, clock_timestamp() + $5 * interval '1 second')
                          ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at)
            SELECT shard, fencing_token AS token, role FROM qd_strategy_shard_leases WHERE owner = $1";
        db.routine()
            .query(BEAT, &[&self.id, &self.fleet.0, &self.host, &std::process::id(), &lease.as_secs_f64()])
            .await
    }

    /// Ends all of this worker's leases at once, and forgets workers that died without doing so.
    pub async fn leave(&self, db: &Db) -> Result<()> {
        db.execute("DELETE FROM qd_workers WHERE id = $1 OR expires_at < now() - interval '1 hour'", &[&self.id])
            .await
            .map(drop)
    }
}
