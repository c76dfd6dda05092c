//! The evaluator runs the strategies of the shards that its consumer group assigns to it.
//!
//! Kafka only says which shards to ask for. What a worker may write is decided by its leases, so
//! a worker that was frozen, cut off or replaced can change nothing.

mod authority;
mod build;
mod checkpoint;
mod chunks;
mod congestion;
mod costs;
pub mod erasure;
mod evaluation;
mod heartbeat;
mod inbox;
mod incidents;
mod round;
mod schedule;
mod shadow;
mod shards;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use picket_platform::Role;
use picket_platform::hop::cursor::Cursors;
use picket_platform::hop::{Hop, Receiver};
use picket_platform::lease::LeaseRole;
use picket_platform::probe::Lookout;
use picket_platform::worker::{Fleet, Worker};
use picket_runner::{Error, Runner};
use picket_trading::{Format, Shard};

pub use self::build::{Build, live_builds, this_build};
pub use self::checkpoint::standing;
use self::congestion::Congestion;
use self::costs::Costs;
pub use self::costs::costliest;
use self::heartbeat::Heartbeat;
use self::inbox::Claim;
use self::schedule::Schedule;
pub use self::shadow::{EVIDENCE_KEPT, forget_shadow, interrupt_shadows};
use self::shards::{Restoration, Shards};

/// How soon an idle worker acts on what its heartbeat found.
const IDLE_TURN: Duration = Duration::from_millis(250);
/// For giving up leases on the way out.
const FAREWELL_LIMIT: Duration = Duration::from_secs(2);

struct Evaluator {
    role: Role,
    worker: Worker,
    heartbeat: Heartbeat,
    receiver: Receiver,
    shards: Shards,
    runner: Runner,
    /// Of the history that the runner has cached.
    rewrites: u64,
    schedule: Schedule,
    congestion: Congestion,
    costs: Costs,
    build: Build,
    lookout: Lookout,
    shadow_resumes: Instant,
}

/// `program` is the binary to start as the sandbox.
pub async fn run(role: Role, fleet: Fleet, program: PathBuf) -> Result<(), Error> {
    let worker = Worker::new(fleet.clone());
    let build = Build { id: this_build()?, format: Format::NEWEST.0 };
    tracing::info!(worker = worker.id, %fleet, build = build.id, "joining");
    shadow::register_metrics(&fleet);
    let lookout = Lookout::of_worker(&fleet);
    let heartbeat = Heartbeat::start(&role, &worker, &build);
    let receiver = Receiver::start(&role, Hop::Batches, Some(fleet), heartbeat.presence())?;
    let runner = Runner::new(&role.db.routine(), program);
    let mut evaluator = Evaluator {
        role: role.clone(),
        shards: Shards::new(&worker),
        worker,
        heartbeat,
        receiver,
        runner,
        rewrites: 0,
        schedule: Schedule::new(),
        congestion: Congestion::default(),
        costs: Costs::new(),
        build,
        lookout,
        shadow_resumes: Instant::now(),
    };
    inbox::register_metrics();

    // A batch that shutdown interrupts is abandoned whole, and the next owner takes over its claim.
    role.repeat("evaluate", Duration::ZERO, async || evaluator.turn().await).await;

    evaluator.heartbeat.stop().await;
    let db = role.db.with_timeout(FAREWELL_LIMIT);
    if let Err(error) = evaluator.worker.leave(&db).await {
        tracing::warn!(%error, "leaving the leases to expire");
    }
    tokio::join!(evaluator.receiver.close(), role.kafka.flush());
    Ok(())
}

impl Evaluator {
    async fn turn(&mut self) -> Result<(), Error> {
        self.heartbeat.pulse();
        let seeding =
            self.shards.unrestored().next().map(|_| self.shadow_resumes.saturating_duration_since(Instant::now()));
        let wait = [self.shards.next_attempt(), seeding].into_iter().flatten().fold(IDLE_TURN, Duration::min);
        let ready = self.receiver.ready(wait).await?;
        self.shards.follow(&self.role.db, &mut self.receiver, self.heartbeat.renewal()).await?;
        if std::mem::replace(&mut self.rewrites, self.shards.rewrites()) != self.rewrites {
            self.runner.forget();
        }
        let (mut leading, mut shadowing) = (Cursors::new(), Cursors::new());
        for shard in ready {
            match self.shards.get(shard).map(|held| (held.restoration.clone(), held.lease.role, held.checkpoint.cursor))
            {
                Some((Restoration::Done, LeaseRole::Authoritative, cursor)) => _ = leading.insert(shard, cursor),
                Some((Restoration::Done, LeaseRole::Shadow, cursor)) => _ = shadowing.insert(shard, cursor),
                Some((Restoration::Unreadable(reason), role, _)) => self.set_aside(shard, role, &reason).await?,
                Some((Restoration::Due, ..)) | None => {
                    Claim::Busy.count(1);
                    self.receiver.rest(shard);
                }
            }
        }
        self.schedule.forget(Instant::now());
        match self.lead(&leading).await {
            // Real work comes first: a long round means that more of it is waiting.
            Ok(cost) if Schedule::is_short(cost) => self.shadow(shadowing).await,
            Ok(_) => shadowing.into_keys().for_each(|shard| self.receiver.rest(shard)),
            Err(error) if error.is_about_data() => {
                self.receiver.blame(&Vec::from_iter(leading.into_keys()), &error.to_string()).await?
            }
            Err(error) => return Err(error),
        }
        self.costs.report(&self.role.db, &self.worker).await?;
        let discarded = self.receiver.take_discarded();
        Claim::Completed.count(discarded.repeats);
        Claim::Dead.count(discarded.dead);
        Ok(self.answer_probes().await?)
    }

    /// The shard is acquired and restored again, in case its checkpoint has been mended.
    async fn set_aside(&mut self, shard: Shard, role: LeaseRole, reason: &str) -> Result<(), Error> {
        self.shards.take(shard);
        match role {
            LeaseRole::Authoritative => self.receiver.blame(&[shard], reason).await?,
            LeaseRole::Shadow => {
                tracing::warn!(%shard, "this shard cannot be shadowed: {reason}");
                self.receiver.set_aside(shard);
            }
        }
        Ok(())
    }
}
