//! `qd_fence_probes`: a check asks, and the running services each try an old token on their own fence.

use std::time::{Duration, Instant};

use crate::Result;
use crate::db::Db;
use crate::lease::FencingToken;
use crate::worker::Fleet;

/// How often a service looks for probes.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a probe waits for its answers.
const PATIENCE: Duration = Duration::from_secs(8);
const ANSWER_POLL: Duration = Duration::from_millis(50);

/// A service's watch for probes.
pub struct Lookout {
    /// The fleet for a worker, and none for a gateway.
    fleet: Option<Fleet>,
    next_look: Instant,
}

/// The open probes that a service has found.
#[must_use]
pub struct Probes {
    ids: Vec<i64>,
    by_worker: bool,
}

impl Lookout {
    pub fn of_worker(fleet: &Fleet) -> Self {
        Self { fleet: Some(fleet.clone()), next_look: Instant::now() }
    }

    pub fn of_gateway() -> Self {
        Self { fleet: None, next_look: Instant::now() }
    }

    /// Cheap to call on every turn.
    pub async fn look(&mut self, db: &Db) -> Result<Option<Probes>> {
        const OPEN: &str = "
            SELECT id FROM qd_fence_probes WHERE asked_at > now() - $2 * interval '1 second'
               AND CASE WHEN $1 IS NULL THEN gateway_held IS NULL ELSE fleet = $1 AND evaluator_held IS NULL END";
        if Instant::now() < self.next_look {
            return Ok(None);
        }
        self.next_look = Instant::now() + LOOK_INTERVAL;
        let ids = db.routine().query(OPEN, &[&self.fleet.as_ref().map(Fleet::as_str), &PATIENCE.as_secs_f64()]).await?;
        Ok((!ids.is_empty()).then_some(Probes { ids, by_worker: self.fleet.is_some() }))
    }
}

impl Probes {
    /// The token that the sequence gave out just before `current`.
    pub fn older_than(current: FencingToken) -> FencingToken {
        FencingToken(current.0 - 1)
    }

    /// `held` says that the fence refused the old token. One answer that it did not outweighs all others.
    pub async fn answer(self, db: &Db, held: bool) -> Result<()> {
        let column = if self.by_worker { "evaluator_held" } else { "gateway_held" };
        let answer =
            format!("UPDATE qd_fence_probes SET {column} = coalesce({column}, true) AND $2 WHERE id = ANY($1)");
        db.execute(&answer, &[&self.ids, &held]).await.map(drop)
    }
}

/// Returns when a worker of `fleet` and a gateway have answered, or have had their time.
pub async fn send(db: &Db, fleet: &Fleet) -> Result<i64> {
    const ASK: &str = "
        WITH pruned AS (DELETE FROM qd_fence_probes WHERE asked_at < now() - interval '10 minutes')
        INSERT INTO qd_fence_probes (fleet) VALUES ($1) RETURNING id";
    const AWAITED: &str = "
        SELECT gateway_held IS NULL OR evaluator_held IS NULL
                   AND EXISTS (SELECT FROM qd_workers WHERE fleet = p.fleet AND expires_at > clock_timestamp())
        FROM qd_fence_probes p WHERE id = $1";
    let id: i64 = db.one(ASK, &[&fleet.as_str()]).await?;
    let asked = Instant::now();
    while asked.elapsed() < PATIENCE && db.optional(AWAITED, &[&id]).await? == Some(true) {
        tokio::time::sleep(ANSWER_POLL).await;
    }
    Ok(id)
}
