//! The steps of a round, alike on the authority's lane and on a shadow's: gather the next batch of
//! each ready shard, claim those whose turn it is, evaluate them, and commit them together.

use std::collections::BTreeMap;
use std::time::Instant;

use picket_platform::Result;
use picket_platform::db::{Session, column};
use picket_platform::hop::cursor::{self, Cursors};
use picket_platform::hop::{Hop, Lane, Message};
use picket_platform::lease::{self, Lease};
use picket_runner::Error;
use picket_strategy::{RunOptions, Strikes};
use picket_trading::{BarNumber, ChunkId, Shard};

use crate::evaluation::{Evaluated, Piece};
use crate::inbox::{self, Claim, Completion};
use crate::schedule::Turn;
use crate::shards::Held;
use crate::{Evaluator, checkpoint};

/// A shard's next batch, which is in its backlogs.
pub(crate) struct Candidate {
    pub message: Message,
    pub turn: Turn,
    /// Another batch is waiting behind it.
    pub overtaken: bool,
}

/// A batch in hand. It owns its shard's state: if it is dropped on any path but a known commit,
/// the shard starts again from acquisition.
pub(crate) struct Work {
    pub held: Held,
    pub message: Message,
    pub pieces: Vec<Piece>,
}

/// The chunks that are to run, each with its first bar.
pub(crate) fn first_bars(work: &[Work]) -> BTreeMap<ChunkId, BarNumber> {
    work.iter().flat_map(|work| &work.pieces).map(|piece| (piece.job.chunk, piece.from.bar)).collect()
}

pub(crate) struct Done {
    pub work: Work,
    pub evaluated: Evaluated,
}

/// Something that may be written only under a lease.
pub(crate) trait Leased {
    fn lease(&self) -> Lease;
}

impl Leased for Lease {
    fn lease(&self) -> Lease {
        *self
    }
}

impl Leased for Held {
    fn lease(&self) -> Lease {
        self.lease
    }
}

impl Leased for Work {
    fn lease(&self) -> Lease {
        self.held.lease
    }
}

impl Leased for Done {
    fn lease(&self) -> Lease {
        self.work.held.lease
    }
}

impl Evaluator {
    /// The batches after `cursors` that are `wanted`, in the order in which their shards should have a turn.
    pub(crate) async fn gather(
        &mut self,
        lane: &Lane,
        cursors: &Cursors,
        wanted: impl Fn(Shard) -> bool,
    ) -> Result<Vec<Candidate>> {
        if cursors.is_empty() {
            return Ok(Vec::new());
        }
        let messages = self.receiver.fetch(&mut self.role.db.routine().session().await?, lane, cursors).await?;
        let (mut messages, mut candidates) = (messages.into_iter().peekable(), Vec::new());
        while let Some(message) = messages.next() {
            let shard = message.shard;
            let overtaken = std::iter::from_fn(|| messages.next_if(|next| next.shard == shard)).count() > 0;
            if !wanted(shard) {
                self.receiver.rest(shard);
            } else if let Some(mut held) = self.shards.take(shard) {
                held.checkpoint.offer(&message)?;
                let turn = self.schedule.turn(&held.checkpoint.chunks);
                candidates.push(((turn.rank, held.served), Candidate { message, turn, overtaken }));
                self.shards.put_back(held);
            }
        }
        candidates.sort_by_key(|(place, _)| *place);
        Ok(candidates.into_iter().map(|(_, candidate)| candidate).collect())
    }

    /// Takes the shard's state in hand, with nothing to run yet.
    pub(crate) fn begin(&mut self, message: Message) -> Work {
        Work { held: self.shards.take(message.shard).expect("it has just been gathered"), message, pieces: Vec::new() }
    }

    /// Begins a transaction behind the fence: locks the items' lease rows, and drops the items
    /// whose lease has passed on. Every write of a worker starts here.
    pub(crate) async fn fenced(&self, items: &mut Vec<impl Leased>) -> Result<Session> {
        let (tx, stale) = self.fence(items).await?;
        if !stale.is_empty() {
            tracing::warn!(shards = ?column(&stale, |lease| u32::from(lease.shard.0)), "fenced: the leases have passed on");
            metrics::counter!("picket_fenced_writes_total").increment(stale.len() as u64);
        }
        Ok(tx)
    }

    /// [`Self::fenced`] without the alarm. Also returns the stale leases.
    pub(crate) async fn fence(&self, items: &mut Vec<impl Leased>) -> Result<(Session, Vec<Lease>)> {
        let mut tx = self.role.db.routine().begin().await?;
        let stale =
            lease::fence(&mut tx, &self.worker.fleet, &items.iter().map(Leased::lease).collect::<Vec<_>>()).await?;
        items.retain(|item| !stale.contains(&item.lease()));
        Ok((tx, stale))
    }

    /// Keeps the work that could be claimed. The caller may read more in the transaction, and commits it.
    pub(crate) async fn claim(&self, lane: &Lane, work: &mut Vec<Work>) -> Result<Session> {
        let mut tx = self.fenced(work).await?;
        let batches: Vec<_> = work.iter().map(|work| (work.held.lease, work.message.number)).collect();
        let claimed = inbox::claim(&mut tx, lane, &self.worker, &batches).await?;
        Claim::Acquired.count(claimed.len() as u64);
        Claim::Completed.count((work.len() - claimed.len()) as u64);
        work.retain(|work| claimed.contains(&work.message.shard));
        Ok(tx)
    }

    /// Returns the strikes as they stand afterwards.
    pub(crate) async fn evaluate(
        &mut self,
        work: Vec<Work>,
        options: RunOptions,
        strikes: Strikes,
    ) -> Result<(Vec<Done>, Strikes), Error> {
        let begun = |work: Work| (work.message.shard, Done { work, evaluated: Evaluated::new(options.trace) });
        let mut done: BTreeMap<_, _> = work.into_iter().map(begun).collect();
        let mut pieces: Vec<_> = done.values_mut().flat_map(|done| std::mem::take(&mut done.work.pieces)).collect();
        // The allowance may not last for all. Of equals, those that are furthest behind go first.
        pieces.sort_by_key(|piece| (piece.rank, piece.from.bar));
        let (starts, jobs): (Vec<_>, _) = pieces.into_iter().map(|piece| (piece.from, piece.job)).unzip();
        let (results, strikes) = self.heartbeat.during(self.runner.run(jobs, options, strikes)).await?;
        for (from, (job, outcome)) in starts.into_iter().zip(results) {
            let Done { work, evaluated } = done.get_mut(&job.chunk.shard()).expect("the job came from it");
            let chunk = work.held.checkpoint.chunks.get_mut(job.chunk).expect("the job came from it");
            if outcome.rest != job.inputs {
                work.held.served = Instant::now();
            }
            self.schedule.learn(chunk, &outcome.usage);
            if options.judge {
                self.costs.add(&outcome.usage.costs);
            }
            evaluated.add(chunk, from, &job, outcome);
            if chunk.size == 0 {
                work.held.checkpoint.chunks.remove(job.chunk);
            }
        }
        Ok((done.into_values().collect(), strikes))
    }

    /// Call it after the commit, which has brought the stored state level with that in memory.
    pub(crate) fn carry_on(&mut self, done: Vec<Done>) {
        self.receiver.applied(&messages(&done));
        for Done { work: Work { mut held, message, .. }, evaluated } in done {
            let Lease { token, role, .. } = held.lease;
            tracing::debug!(shard = %message.shard, batch = message.number, %token, ?role, evaluated.evaluations, "completed");
            held.checkpoint.cursor = message.number;
            self.shards.put_back(held);
        }
    }
}

/// Writes the lane's cursors and checkpoints, and completes the claims. `trace` is stored beside each.
pub(crate) async fn complete(
    tx: &mut Session,
    lane: &Lane,
    done: &[Done],
    trace: impl Fn(&Evaluated) -> Option<Vec<u8>>,
) -> Result<()> {
    cursor::advance(tx, Hop::Batches, lane, &messages(done)).await?;
    checkpoint::write(tx, lane, &done.iter().flat_map(|done| &done.evaluated.changes).collect::<Vec<_>>());
    let completion = |done: &Done| Completion { batch: done.work.message.id(), trace: trace(&done.evaluated) };
    let arrears: Vec<_> = done.iter().flat_map(|done| done.work.held.checkpoint.chunks.arrears()).collect();
    inbox::complete(tx, lane, &done.iter().map(completion).collect::<Vec<_>>(), &arrears);
    Ok(())
}

fn messages(done: &[Done]) -> Vec<Message> {
    done.iter().map(|done| done.work.message.clone()).collect()
}
