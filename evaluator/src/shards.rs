//! The shards that a worker holds: for each a lease, and the checkpoint restored under it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use picket_platform::db::Db;
use picket_platform::hop::{Lane, Receiver};
use picket_platform::lease::{self, Lease, LeaseRole};
use picket_platform::worker::Worker;
use picket_platform::{Result, crash, market};
use picket_trading::Shard;

use crate::checkpoint::{self, Checkpoint};
use crate::heartbeat::Renewal;

/// Between attempts on a lease that another worker still holds.
const ACQUIRE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Restoration {
    /// The checkpoint has not been read under this lease. A shadow's may need seeding first.
    Due,
    Done,
    /// Why this build cannot read the checkpoint. The shard waits until it is mended, or for a build that can.
    Unreadable(String),
}

/// Only a restored one is given work, so no token is ever used without a restore.
pub(crate) struct Held {
    pub lease: Lease,
    pub checkpoint: Checkpoint,
    pub restoration: Restoration,
    /// For a shadow: its state goes back to a checkpoint that another worker wrote.
    pub inherited: bool,
    /// When it last had a turn.
    pub served: Instant,
    acquired: Instant,
}

pub(crate) struct Shards {
    worker: Worker,
    held: BTreeMap<Shard, Held>,
    /// Set while an assigned shard is not held.
    next_attempt: Option<Instant>,
    rewrites: u64,
}

impl Shards {
    pub fn new(worker: &Worker) -> Self {
        Self { worker: worker.clone(), held: BTreeMap::new(), next_attempt: None, rewrites: 0 }
    }

    pub fn get(&self, shard: Shard) -> Option<&Held> {
        self.held.get(&shard)
    }

    /// [`market::rewrites`], as of the last acquisition. Mending ends every lease, so no held one is older than that.
    pub fn rewrites(&self) -> u64 {
        self.rewrites
    }

    pub fn any_lease(&self) -> Option<Lease> {
        self.held.values().next().map(|held| held.lease)
    }

    pub fn unrestored(&self) -> impl Iterator<Item = Shard> {
        self.held.values().filter(|held| held.restoration == Restoration::Due).map(|held| held.lease.shard)
    }

    /// Reads the checkpoints of `held` from `lane`, and puts the shards back.
    pub async fn restore(&mut self, db: &Db, lane: &Lane, held: Vec<Held>) -> Result<()> {
        let shards: Vec<_> = held.iter().map(|held| held.lease.shard).collect();
        let mut restored = checkpoint::restore(db, lane, &shards).await?;
        for held in held {
            let Lease { shard, token, role } = held.lease;
            let (checkpoint, restoration) = match restored.remove(&shard).unwrap_or(Err("it has no cursor".into())) {
                Ok(checkpoint) => (checkpoint, Restoration::Done),
                Err(reason) => (Checkpoint::default(), Restoration::Unreadable(reason)),
            };
            tracing::debug!(%shard, %token, batch = checkpoint.cursor, ?role, "restored");
            self.put_back(Held { checkpoint, restoration, ..held });
        }
        Ok(())
    }

    /// A shard that is not put back starts again from acquisition.
    pub fn take(&mut self, shard: Shard) -> Option<Held> {
        self.held.remove(&shard)
    }

    pub fn put_back(&mut self, held: Held) {
        self.held.insert(held.lease.shard, held);
    }

    pub fn next_attempt(&self) -> Option<Duration> {
        self.next_attempt.map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// Makes the held shards match the assignment and what the last renewal found.
    pub async fn follow(&mut self, db: &Db, receiver: &mut Receiver, renewal: Option<Renewal>) -> Result<()> {
        let assigned: BTreeSet<_> = receiver.assigned().collect();
        let mut unwanted: Vec<_> =
            self.held.extract_if(.., |shard, _| !assigned.contains(shard)).map(|(_, held)| held.lease).collect();
        if let Some(Renewal { at, leases }) = renewal {
            self.held.retain(|_, held| held.acquired > at || leases.contains(&held.lease));
            // These include leases whose state was dropped before the assignment was lost.
            unwanted.extend(leases.iter().filter(|lease| !assigned.contains(&lease.shard)));
        }
        if !unwanted.is_empty() {
            lease::release(db, &self.worker.fleet, &unwanted).await?;
        }

        let wanted: Vec<_> = assigned.iter().filter(|shard| !self.held.contains_key(shard)).copied().collect();
        if !wanted.is_empty() && self.next_attempt().is_none_or(|wait| wait.is_zero()) {
            for shard in self.acquire(db, &wanted).await? {
                receiver.restart(shard);
            }
            self.next_attempt = Some(Instant::now() + ACQUIRE_INTERVAL);
        }
        self.next_attempt = self.next_attempt.filter(|_| self.held.len() < assigned.len());
        metrics::gauge!("picket_leases_held", "fleet" => self.worker.fleet.to_string()).set(self.held.len() as f64);
        metrics::counter!("picket_lease_acquisitions_total", "fleet" => self.worker.fleet.to_string()).increment(0);
        Ok(())
    }

    async fn acquire(&mut self, db: &Db, wanted: &[Shard]) -> Result<Vec<Shard>> {
        let mut tx = db.begin().await?;
        let leases = lease::acquire(&mut tx, &self.worker, wanted).await?;
        if leases.is_empty() {
            return Ok(Vec::new());
        }
        self.rewrites = market::rewrites(&mut tx).await?;
        crash::point("evaluator.acquiring");
        tx.commit().await?;
        crash::point("evaluator.acquired");
        let acquired = Instant::now();
        let unrestored = |&lease| Held {
            lease,
            checkpoint: Checkpoint::default(),
            restoration: Restoration::Due,
            inherited: false,
            served: acquired,
            acquired,
        };
        let (shadowed, led): (Vec<_>, _) =
            leases.iter().map(unrestored).partition(|held| held.lease.role == LeaseRole::Shadow);
        self.restore(db, &Lane::Authority, led).await?;
        shadowed.into_iter().for_each(|held| self.put_back(held));
        crash::point("evaluator.restored");
        tracing::info!(shards = leases.len(), "acquired leases");
        metrics::counter!("picket_lease_acquisitions_total", "fleet" => self.worker.fleet.to_string())
            .increment(leases.len() as u64);
        Ok(leases.iter().map(|lease| lease.shard).collect())
    }
}
