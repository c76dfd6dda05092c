//! A round on the shards whose intents this worker sends to the gateway.

use std::collections::BTreeMap;
use std::time::Duration;

use picket_platform::db::{Session, column};
use picket_platform::hop::cursor::Cursors;
use picket_platform::hop::outbox::{self, Outgoing};
use picket_platform::hop::{Hop, Lane};
use picket_platform::lease::Lease;
use picket_platform::probe::Probes;
use picket_platform::{Result, crash};
use picket_runner::Error;
use picket_strategy::{RunOptions, Strikes};
use picket_trading::{BarNumber, Shard, Time};

use crate::evaluation::Piece;
use crate::round::{self, Candidate, Done, Work};
use crate::schedule::{ALLOWANCE, Choice};
use crate::{Evaluator, congestion, incidents, shadow};

impl Evaluator {
    /// Returns what the round was planned to cost.
    pub(crate) async fn lead(&mut self, cursors: &Cursors) -> Result<Duration, Error> {
        let candidates = self.gather(&Lane::Authority, cursors, |_| true).await?;
        let (mut work, cost) = self.plan(candidates).await?;
        if work.is_empty() {
            return Ok(cost);
        }
        crash::point("evaluator.received");
        let mut tx = self.claim(&Lane::Authority, &mut work).await?;
        let strikes = incidents::strikes(&mut tx).await?;
        let mut halts = incidents::halts(&mut tx, &round::first_bars(&work)).await?;
        let trace = shadow::is_watched(&mut tx, &self.worker.fleet).await?;
        let oldest = oldest_arrears(&mut tx, &work).await?;
        tx.commit().await?;
        crash::point("evaluator.claimed");
        for Piece { job, .. } in work.iter_mut().flat_map(|work| &mut work.pieces) {
            job.halted = halts.remove(&job.chunk).unwrap_or_default();
        }
        let options = RunOptions { judge: true, trace, allowance: Some(ALLOWANCE), ..RunOptions::default() };
        let (done, struck) = self.evaluate(work, options, strikes.clone()).await?;
        crash::point("evaluator.evaluated");
        self.commit(done, &oldest, &strikes, &struck).await?;
        Ok(cost)
    }

    async fn plan(&mut self, candidates: Vec<Candidate>) -> Result<(Vec<Work>, Duration)> {
        let has_room = candidates.is_empty() || self.congestion.has_room(&self.role.db).await?;
        let choices = match has_room {
            true => self.schedule.choose(&Vec::from_iter(candidates.iter().map(|it| (it.turn.cost, it.overtaken)))),
            false => candidates.iter().map(|it| Choice::without_turn(it.overtaken)).collect(),
        };
        let (mut round, mut cost) = (Vec::new(), Duration::ZERO);
        for (Candidate { message, turn, .. }, choice) in candidates.into_iter().zip(choices) {
            match choice {
                Choice::Run => {
                    let mut work = self.begin(message);
                    work.pieces = Piece::of_turn(&turn, &mut work.held.checkpoint.chunks);
                    cost += turn.cost;
                    round.push(work);
                }
                Choice::Pass => round.push(self.begin(message)),
                Choice::Wait if has_room => {}
                Choice::Wait => self.receiver.rest_for(message.shard, congestion::REST),
            }
        }
        Ok((round, cost))
    }

    async fn commit(
        &mut self,
        mut done: Vec<Done>,
        oldest: &BTreeMap<Shard, Time>,
        strikes: &Strikes,
        struck: &Strikes,
    ) -> Result<()> {
        let mut tx = self.fenced(&mut done).await?;
        if done.is_empty() {
            return Ok(());
        }
        let accepted_at =
            |Work { message, .. }: &Work| oldest.get(&message.shard).copied().unwrap_or(message.accepted_at());
        let answer = |Done { work, evaluated }: &mut Done| Outgoing {
            shard: work.message.shard,
            token: Some(work.held.lease.token),
            accepted_at: accepted_at(work),
            load: evaluated.load,
            body: std::mem::take(&mut evaluated.intents),
        };
        round::complete(&mut tx, &Lane::Authority, &done, |evaluated| {
            evaluated.trace.as_ref().map(|trace| trace.encode(&self.build.id))
        })
        .await?;
        let intents = outbox::store(&mut tx, Hop::Intents, done.iter_mut().map(answer).collect()).await?;
        debug_assert!(intents.ids().eq(done.iter().map(|done| done.work.message.id())), "intents n answer batch n");
        incidents::write(&mut tx, &done.iter().map(|done| &done.evaluated.incidents).collect::<Vec<_>>()).await?;
        incidents::add_strikes(&mut tx, strikes, struck).await?;
        crash::point("evaluator.written");
        tx.commit().await?;
        crash::point("evaluator.committed");
        for Done { work, evaluated } in done.iter().filter(|done| done.evaluated.load > Default::default()) {
            self.congestion.note(evaluated.load);
            metrics::counter!("picket_evaluations_total").increment(evaluated.evaluations);
            metrics::counter!("picket_quarantines_total").increment(evaluated.incidents.quarantines.len() as u64);
            metrics::histogram!("picket_bar_to_completion_seconds")
                .record(picket_platform::seconds_since(accepted_at(work)));
        }
        intents.publish(&self.role.kafka);
        if done.iter().any(|done| done.work.held.checkpoint.chunks.waiting().next().is_some()) {
            self.role.kafka.wake_dispatcher();
        }
        crash::point("evaluator.published");
        self.carry_on(done);
        Ok(())
    }

    /// Takes an old token up to the fence of a commit, beside the real one. Nothing is written.
    pub(crate) async fn answer_probes(&mut self) -> Result<()> {
        let Some(real) = self.shards.any_lease() else { return Ok(()) };
        let Some(probes) = self.lookout.look(&self.role.db).await? else { return Ok(()) };
        let old = Lease { token: Probes::older_than(real.token), ..real };
        let mut passing = vec![old, real];
        self.fence(&mut passing).await?;
        // If neither passed the lease has moved, and the refusal shows nothing.
        if passing.is_empty() { Ok(()) } else { probes.answer(&self.role.db, !passing.contains(&old)).await }
    }
}

/// For the latency metrics: when the first bars were accepted that shards in arrears are about to run.
async fn oldest_arrears(tx: &mut Session, work: &[Work]) -> Result<BTreeMap<Shard, Time>> {
    const OLDEST: &str = "
        SELECT w.shard, min(t.accepted_at) FROM unnest($1, $2, $3) w (shard, stream_id, number),
            LATERAL (SELECT accepted_at FROM qd_stream_times WHERE stream_id = w.stream_id AND number >= w.number
                     ORDER BY number LIMIT 1) t
        GROUP BY 1";
    let mut firsts = BTreeMap::<_, BarNumber>::new();
    for Piece { from, job, .. } in
        work.iter().filter(|work| work.held.checkpoint.had_arrears).flat_map(|work| &work.pieces)
    {
        firsts.entry((job.chunk.shard(), job.stream)).and_modify(|bar| *bar = from.bar.min(*bar)).or_insert(from.bar);
    }
    if firsts.is_empty() {
        return Ok(BTreeMap::new());
    }
    let (shards, streams) = (column(firsts.keys(), |(shard, _)| *shard), column(firsts.keys(), |(_, stream)| *stream));
    tx.map(OLDEST, &[&shards, &streams, &column(firsts.values(), |bar| *bar)]).await
}
