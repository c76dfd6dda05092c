//! `qd_leaderboard_writer`: which ledger writes the leaderboard, and in which term.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use picket_platform::Result;
use picket_platform::db::Db;

const FAREWELL_LIMIT: Duration = Duration::from_secs(2);

pub(super) struct Election {
    db: Db,
    lease: Duration,
    candidate: String,
    /// 0 while another ledger writes.
    term: AtomicU64,
    /// The highest term for which Redis has turned this ledger away.
    rival: AtomicU64,
}

impl Election {
    pub fn new(db: &Db, lease: Duration) -> Self {
        let candidate = format!("{:016x}", rand::random::<u64>());
        Self { db: db.routine(), lease, candidate, term: 0.into(), rival: 0.into() }
    }

    pub fn term(&self) -> Option<u64> {
        Some(self.term.load(Relaxed)).filter(|term| *term > self.rival.load(Relaxed))
    }

    /// If the lease proves to be this ledger's after all, its next term will be a later one.
    pub fn superseded_by(&self, term: u64) {
        self.rival.fetch_max(term, Relaxed);
    }

    /// Takes or renews the lease. A term starts from the clock, so it also rises when the row has
    /// been lost in a crash or restored from a backup.
    pub async fn stand(&self) -> Result<()> {
        const STAND: &str = "
            INSERT INTO qd_leaderboard_writer AS w (owner, term, expires_at)
            VALUES ($1, greatest((extract(epoch FROM clock_timestamp()) * 1000000)::bigint, $2 + 1),
                    clock_timestamp() + $3 * interval '1 second')
            ON CONFLICT (only_row) DO UPDATE SET owner = $1, expires_at = excluded.expires_at,
                term = CASE WHEN w.owner = $1 AND w.term > $2 THEN w.term ELSE greatest(excluded.term, w.term + 1) END
            WHERE w.owner = $1 OR w.expires_at < clock_timestamp()
            RETURNING term";
        let (rival, lease) = (self.rival.load(Relaxed), self.lease.as_secs_f64());
        let term: Option<u64> = self.db.optional(STAND, &[&self.candidate, &rival, &lease]).await?;
        metrics::gauge!("picket_leaderboard_writer").set(u8::from(term.is_some()));
        self.term.store(term.unwrap_or(0), Relaxed);
        Ok(())
    }

    /// If this fails, the lease expires instead.
    pub async fn resign(&self) {
        const RESIGN: &str = "UPDATE qd_leaderboard_writer SET expires_at = '-infinity' WHERE owner = $1";
        _ = self.db.with_timeout(FAREWELL_LIMIT).execute(RESIGN, &[&self.candidate]).await;
    }
}
