//! A round on the shards that this worker only shadows: it runs a batch that the authority has
//! completed, and compares. It locks none of the authority's rows and sends nothing.

mod comparison;
mod evidence;
mod lane;
mod seed;
mod trace;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use picket_platform::db::{Session, column};
use picket_platform::hop::cursor::Cursors;
use picket_platform::hop::{Hop, Lane, outbox};
use picket_platform::worker::Fleet;
use picket_platform::{Result, arrears, crash, row};
use picket_proto::Intents;
use picket_runner::Error;
use picket_strategy::{Allowance, RunOptions, Strikes};
use picket_trading::Shard;

use self::comparison::Version;
use self::evidence::Compared;
pub use self::evidence::EVIDENCE_KEPT;
pub(crate) use self::evidence::register_metrics;
pub use self::lane::{forget_shadow, interrupt_shadows};
use self::seed::Reason;
pub(crate) use self::trace::Trace;
use crate::Evaluator;
use crate::evaluation::Piece;
use crate::round::{self, Done, Work};
use crate::schedule::Schedule;
use crate::shards::Restoration;

/// Seeded in one turn, so that the shards on which the worker is the authority never wait long.
const SEEDS_AT_ONCE: usize = 32;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

/// What the authority made of a batch.
struct Precedent {
    fleet: String,
    build: String,
    /// That fleet took the shard from this one.
    successor: bool,
    trace: Trace,
    intents: Intents,
}

/// Whether another fleet may want this one's traces. A worker that has just died counts, since it may be back.
pub(crate) async fn is_watched(session: &mut Session, fleet: &Fleet) -> Result<bool> {
    const WATCHED: &str =
        "SELECT EXISTS (SELECT FROM qd_workers WHERE fleet <> $1 AND expires_at > now() - interval '1 minute')";
    session.one(WATCHED, &[&fleet.as_str()]).await
}

impl Evaluator {
    /// A failure here pauses the shadowing alone.
    pub(crate) async fn shadow(&mut self, cursors: Cursors) {
        if Instant::now() < self.shadow_resumes {
            cursors.keys().for_each(|shard| self.receiver.rest(*shard));
        } else if let Err(error) = self.shadow_round(cursors).await {
            tracing::warn!(%error, "will try shadowing again");
            metrics::counter!("picket_retries_total", "task" => "shadow").increment(1);
            self.shadow_resumes = Instant::now() + PAUSE_AFTER_FAILURE;
        }
    }

    fn lane(&self) -> Lane {
        Lane::Shadow(self.worker.fleet.clone())
    }

    async fn shadow_round(&mut self, mut cursors: Cursors) -> Result<(), Error> {
        let mut seeds: BTreeMap<_, _> =
            self.shards.unrestored().take(SEEDS_AT_ONCE).map(|shard| (shard, Reason::Acquired)).collect();
        let mut comparable = Vec::new();
        for (shard, traced) in self.completed_by_authority(&cursors).await? {
            if traced {
                comparable.push(shard);
            } else {
                cursors.remove(&shard);
                seeds.insert(shard, Reason::Behind);
            }
        }
        self.seed(seeds).await?;

        let lane = self.lane();
        let candidates = self.gather(&lane, &cursors, |shard| comparable.contains(&shard)).await?;
        let taken = Schedule::fitting(candidates.iter().map(|it| it.turn.cost));
        let mut work: Vec<_> = candidates.into_iter().take(taken).map(|it| self.begin(it.message)).collect();
        if work.is_empty() {
            return Ok(());
        }
        self.claim(&lane, &mut work).await?.commit().await?;
        let mut snapshot = self.role.db.snapshot().await?;
        let precedents = precedents(&mut snapshot, &self.worker.fleet, &work).await?;
        let lost: Vec<_> = work.extract_if(.., |work| !precedents.contains_key(&work.message.shard)).collect();
        let mut seeds: BTreeMap<_, _> = lost.iter().map(|work| (work.message.shard, Reason::Behind)).collect();
        lost.into_iter().for_each(|work| self.shards.put_back(work.held));

        let batches: Vec<_> = work.iter().map(|work| work.message.id()).collect();
        let left = arrears::after(&mut snapshot, &Lane::Authority, &batches).await?;
        work.iter_mut().for_each(|work| work.pieces = Piece::up_to(&left, &mut work.held.checkpoint.chunks));
        let mut verdicts = picket_runner::verdicts(&mut snapshot, &round::first_bars(&work)).await?;
        drop(snapshot);
        for Piece { job, .. } in work.iter_mut().flat_map(|work| &mut work.pieces) {
            job.verdicts = verdicts.remove(&job.chunk).unwrap_or_default();
        }

        let options = RunOptions { trace: true, allowance: Some(Allowance::UNLIMITED), ..RunOptions::default() };
        let (mut done, _) = self.evaluate(work, options, Strikes::default()).await?;
        let mut tx = self.fenced(&mut done).await?;
        let compared: Vec<_> = done.iter().map(|done| compare(done, &precedents[&done.work.message.shard])).collect();
        round::complete(&mut tx, &lane, &done, |_| None).await?;
        tx.plan_afresh();
        evidence::write(&mut tx, &self.worker, &self.build.id, &compared).await?;
        crash::point("shadow.written");
        tx.commit().await?;
        evidence::count(&self.worker.fleet, &compared);

        let homegrown = done.iter().filter(|done| !done.work.held.inherited);
        seeds.extend(homegrown.map(|done| (done.work.message.shard, Reason::Rehearsal)));
        self.carry_on(done);
        Ok(self.seed(seeds).await?)
    }

    /// The shards whose next batch the authority has completed, and whether its trace is stored.
    async fn completed_by_authority(&self, cursors: &Cursors) -> Result<BTreeMap<Shard, bool>> {
        const COMPLETED: &str = "
            SELECT shard, coalesce((SELECT trace IS NOT NULL FROM qd_event_inbox
                                    WHERE lane = '' AND shard = w.shard AND number = w.cursor + 1), false)
            FROM unnest($1, $2) w (shard, cursor) JOIN qd_hop_cursors a USING (shard)
            WHERE a.hop = 'batches' AND a.lane = '' AND a.applied > w.cursor";
        if cursors.is_empty() {
            return Ok(BTreeMap::new());
        }
        let (shards, numbers) = (column(cursors.keys(), |shard| *shard), column(cursors.values(), |cursor| *cursor));
        self.role.db.map(COMPLETED, &[&shards, &numbers]).await
    }

    /// Copies the authority's checkpoint where the reason calls for it, and restores what has changed.
    async fn seed(&mut self, reasons: BTreeMap<Shard, Reason>) -> Result<()> {
        if reasons.is_empty() {
            return Ok(());
        }
        let mut held: Vec<_> = reasons.keys().filter_map(|shard| self.shards.take(*shard)).collect();
        let mut tx = self.fenced(&mut held).await?;
        let wanted: Vec<_> = held.iter().map(|held| (held.lease.shard, reasons[&held.lease.shard])).collect();
        tx.plan_afresh();
        let seeded = seed::copy(&mut tx, &self.worker.fleet, &self.build.id, &wanted).await?;
        let inherited = seed::inherited(&mut tx, &self.worker, &column(&wanted, |(shard, _)| *shard)).await?;
        crash::point("shadow.seeded");
        tx.commit().await?;
        evidence::count_skipped(&self.worker.fleet, seeded.values().sum());

        let (outdated, current): (Vec<_>, Vec<_>) = held
            .into_iter()
            .partition(|held| held.restoration == Restoration::Due || seeded.contains_key(&held.lease.shard));
        current.into_iter().for_each(|held| self.shards.put_back(held));
        let outdated = outdated.into_iter().map(|mut held| {
            held.inherited = inherited.contains(&held.lease.shard);
            self.receiver.restart(held.lease.shard);
            held
        });
        let outdated = outdated.collect();
        self.shards.restore(&self.role.db, &self.lane(), outdated).await
    }
}

/// A batch is left out if it has been pruned meanwhile, or if this build cannot read its trace.
async fn precedents(session: &mut Session, fleet: &Fleet, work: &[Work]) -> Result<BTreeMap<Shard, Precedent>> {
    const TRACES: &str = "
        SELECT w.shard, i.fleet, i.trace,
               EXISTS (SELECT FROM qd_strategy_shard_leases WHERE shard = w.shard AND fleet = i.fleet AND taken_from = $3) AS successor
        FROM unnest($1, $2) w (shard, number),
            LATERAL (SELECT fleet, trace FROM qd_event_inbox
                     WHERE lane = '' AND shard = w.shard AND number = w.number AND trace IS NOT NULL LIMIT 1) i";
    row! { struct Traced { shard: Shard, fleet: String, trace: Vec<u8>, successor: bool } }
    let batches: Vec<_> = work.iter().map(|work| work.message.id()).collect();
    let answers = outbox::read(session, Hop::Intents, &batches).await?;
    let answers: BTreeMap<_, _> = answers.into_iter().map(|message| (message.shard, message)).collect();
    let rows: Vec<Traced> = session
        .query(TRACES, &[&column(&batches, |id| id.shard), &column(&batches, |id| id.number), &fleet.as_str()])
        .await?;
    let precedent = |Traced { shard, fleet, trace, successor }| {
        let (build, trace) = Trace::decode(&trace)?;
        Some((shard, Precedent { fleet, build, successor, trace, intents: answers.get(&shard)?.body().ok()? }))
    };
    Ok(rows.into_iter().filter_map(precedent).collect())
}

fn compare<'a>(Done { work, evaluated }: &Done, precedent: &'a Precedent) -> Compared<'a> {
    let ours = Version { intents: &evaluated.intents, trace: evaluated.trace.as_ref().expect("a shadow traces") };
    Compared {
        shard: work.message.shard,
        precedent,
        evaluations: evaluated.evaluations,
        restored: work.held.inherited && evaluated.intents.stretches.iter().any(|stretch| !stretch.bars.is_empty()),
        differences: comparison::first_differences(
            Version { intents: &precedent.intents, trace: &precedent.trace },
            ours,
        ),
    }
}
