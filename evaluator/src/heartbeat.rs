//! Renews a worker's leases from a task of its own, so that a long evaluation does not lose them.

use std::time::{Duration, Instant};

use picket_platform::backoff::Backoff;
use picket_platform::db::Db;
use picket_platform::kafka::Presence;
use picket_platform::lease::Lease;
use picket_platform::worker::Worker;
use picket_platform::{Result, Role};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::Build;

/// A turn's waits are all bounded well below this. One that takes longer is stuck, and renewal stops.
const STUCK: Duration = Duration::from_secs(120);
/// Short enough to notice a cutover promptly, whatever the lease's length.
const LONGEST_INTERVAL: Duration = Duration::from_millis(500);

/// The leases that named this worker, read no earlier than `at`.
#[derive(Clone)]
pub(crate) struct Renewal {
    pub at: Instant,
    pub leases: Vec<Lease>,
}

pub(crate) struct Heartbeat {
    turning: Presence,
    renewed: Presence,
    renewals: watch::Receiver<Option<Renewal>>,
    task: JoinHandle<()>,
}

impl Heartbeat {
    pub fn start(role: &Role, worker: &Worker, build: &Build) -> Self {
        let (turning, renewed) = (Presence::lapsed(), Presence::lapsed());
        turning.extend(STUCK);
        let (sender, renewals) = watch::channel(None);
        let lease = role.settings.lease;
        let (db, worker, build) = (role.db.with_timeout(lease), worker.clone(), build.clone());
        let presences = (turning.clone(), renewed.clone());
        let task = tokio::spawn(async move {
            let (turning, renewed) = presences;
            let mut backoff = Backoff::new("heartbeat");
            while backoff.after(enrol(&db, &worker, &build).await).await.is_none() {}
            loop {
                if turning.holds()
                    && let Some(renewal) = backoff.after(renew(&db, &worker, &build, lease).await).await
                {
                    // A worker that cannot renew leaves its group, or its shards would have no owner.
                    renewed.extend(lease + LONGEST_INTERVAL);
                    sender.send_replace(Some(renewal));
                }
                tokio::time::sleep(LONGEST_INTERVAL.min(lease / 4)).await;
            }
        });
        Self { turning, renewed, renewals, task }
    }

    /// Holds while renewals succeed.
    pub fn presence(&self) -> Presence {
        self.renewed.clone()
    }

    /// Shows that the worker's loop is turning.
    pub fn pulse(&self) {
        self.turning.extend(STUCK);
    }

    /// Keeps pulsing for as long as an evaluation takes. The sandbox has its own watchdog, and a
    /// slow batch that lost its lease would only be as slow for the next owner.
    pub async fn during<T>(&self, evaluation: impl Future<Output = T>) -> T {
        extend_during(&self.turning, STUCK, evaluation).await
    }

    /// The latest renewal, once.
    pub fn renewal(&mut self) -> Option<Renewal> {
        let latest = self.renewals.borrow_and_update();
        latest.has_changed().then(|| latest.clone()).flatten()
    }

    pub async fn stop(self) {
        self.task.abort();
        _ = self.task.await;
    }
}

async fn extend_during<T>(presence: &Presence, by: Duration, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        presence.extend(by);
        if let Ok(outcome) = tokio::time::timeout(by / 4, &mut work).await {
            return outcome;
        }
    }
}

async fn enrol(db: &Db, worker: &Worker, build: &Build) -> Result<()> {
    worker.fleet.join(db).await?;
    build.register(db, worker).await
}

async fn renew(db: &Db, worker: &Worker, build: &Build, lease: Duration) -> Result<Renewal> {
    let at = Instant::now();
    let leases = worker.beat(db, lease).await?;
    // The fleet may have been retired while this worker was frozen or cut off.
    if leases.is_empty() {
        enrol(db, worker, build).await?;
    }
    Ok(Renewal { at, leases })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_evaluation_is_never_taken_for_a_stuck_loop() {
        let turning = Presence::lapsed();
        let evaluation = async {
            for _ in 0..3 {
                turning.extend(Duration::ZERO);
                while !turning.holds() {
                    tokio::task::yield_now().await;
                }
            }
        };
        let pulsed = extend_during(&turning, Duration::from_millis(40), evaluation);
        tokio::time::timeout(Duration::from_secs(60), pulsed).await.expect("the pulse comes again each time");
    }
}
