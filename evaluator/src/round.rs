//! The steps of a round, alike on the authority's lane and on a shadow's: gather the next batch of
//! each ready shard, claim them, evaluate them, and commit them together.

use std::collections::BTreeMap;
use std::time::Instant;

use picket_platform::Result;
use picket_platform::db::{Session, column};
use picket_platform::hop::cursor::{self, Cursors};
use picket_platform::hop::{Hop, Lane, Message};
use picket_platform::lease::{self, Lease};
use picket_proto::Batch;
use picket_runner::Error;
use picket_strategy::{RunOptions, Strikes, Verdict};
use picket_trading::{ChunkId, Shard};

use crate::evaluation::{self, Evaluated};
use crate::inbox::{self, Claim, Completion};
use crate::shards::{Held, Restoration};
use crate::{Evaluator, checkpoint};

/// A batch in hand. It owns its shard's state: if it is dropped on any path but a known commit,
/// the shard starts again from acquisition.
pub(crate) struct Work {
    pub held: Held,
    pub message: Message,
    pub batch: Batch,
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
    /// The oldest batches after `cursors` that are `wanted` and fit in a round.
    pub(crate) async fn gather(
        &mut self,
        lane: &Lane,
        cursors: &Cursors,
        wanted: impl Fn(Shard) -> bool,
    ) -> Result<Vec<Work>> {
        if cursors.is_empty() {
            return Ok(Vec::new());
        }
        let mut messages = self.receiver.fetch(&mut self.role.db.session().await?, lane, cursors, 1).await?;
        messages.sort_by_key(Message::accepted_at);
        let (mut work, mut evaluations) = (Vec::new(), 0);
        for message in messages {
            if !wanted(message.shard) {
                self.receiver.rest(message.shard);
            } else if self.round_size.has_room_after(evaluations)
                && let Some(mut held) = self.shards.take(message.shard)
            {
                match message.body::<Batch>() {
                    Ok(batch) => {
                        debug_assert_eq!(
                            message.number,
                            held.checkpoint.cursor + 1,
                            "a batch runs on the state before it"
                        );
                        evaluations += batch.evaluations;
                        work.push(Work { held, message, batch });
                    }
                    Err(error) => {
                        tracing::error!(shard = %message.shard, batch = message.number, %error, "this shard cannot go on");
                        held.restoration = Restoration::Unreadable;
                        self.shards.put_back(held);
                    }
                }
            }
        }
        Ok(work)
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
        let mut tx = self.role.db.begin().await?;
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
        mut verdicts: BTreeMap<ChunkId, Vec<Verdict>>,
    ) -> Result<(Vec<Done>, Strikes), Error> {
        let jobs: Vec<_> =
            work.iter().map(|work| evaluation::jobs(&work.batch, &work.held.checkpoint, &mut verdicts)).collect();
        let counts: Vec<_> = jobs.iter().map(Vec::len).collect();
        let (started, run) = (Instant::now(), self.runner.run(jobs.into_iter().flatten().collect(), options, strikes));
        let (results, strikes) = self.heartbeat.during(run).await?;
        self.round_size.learn(work.iter().map(|work| work.batch.evaluations).sum(), started.elapsed());
        let mut results = results.into_iter();
        let gather = |(work, count): (Work, usize)| {
            let evaluated = Evaluated::gather(&work.batch, results.by_ref().take(count), options.trace);
            Done { work, evaluated }
        };
        Ok((work.into_iter().zip(counts).map(gather).collect(), strikes))
    }

    /// Call it after the commit. Brings the state in memory level with the stored one.
    pub(crate) fn carry_on(&mut self, done: Vec<Done>) {
        self.receiver.applied(&messages(&done));
        for Done { work: Work { mut held, message, .. }, evaluated } in done {
            let Lease { token, role, .. } = held.lease;
            tracing::debug!(shard = %message.shard, batch = message.number, %token, ?role, evaluated.evaluations, "completed");
            held.checkpoint.cursor = message.number;
            evaluated.changes.into_iter().for_each(|change| held.checkpoint.apply(change));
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
    checkpoint::write(tx, lane, &done.iter().flat_map(|done| &done.evaluated.changes).collect::<Vec<_>>()).await?;
    let completion = |done: &Done| Completion { batch: done.work.message.id(), trace: trace(&done.evaluated) };
    inbox::complete(tx, lane, &done.iter().map(completion).collect::<Vec<_>>()).await
}

fn messages(done: &[Done]) -> Vec<Message> {
    done.iter().map(|done| done.work.message.clone()).collect()
}
