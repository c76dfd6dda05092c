//! A round on the shards whose intents this worker sends to the gateway.

use std::collections::BTreeMap;

use picket_platform::hop::cursor::Cursors;
use picket_platform::hop::outbox::{self, Outgoing};
use picket_platform::hop::{Hop, Lane};
use picket_platform::lease::Lease;
use picket_platform::probe::Probes;
use picket_platform::{Result, crash};
use picket_proto::Body;
use picket_runner::Error;
use picket_strategy::{RunOptions, Strikes};

use crate::round::{self, Done};
use crate::{Evaluator, incidents, shadow};

impl Evaluator {
    /// Returns the size of the round, in evaluations.
    pub(crate) async fn lead(&mut self, cursors: &Cursors) -> Result<u64, Error> {
        let mut work = self.gather(&Lane::Authority, cursors, |_| true).await?;
        if work.is_empty() {
            return Ok(0);
        }
        let size = work.iter().map(|work| work.batch.evaluations).sum();
        crash::point("evaluator.received");
        let mut tx = self.claim(&Lane::Authority, &mut work).await?;
        let strikes = incidents::strikes(&mut tx).await?;
        let trace = shadow::is_watched(&mut tx, &self.worker.fleet).await?;
        tx.commit().await?;
        crash::point("evaluator.claimed");
        let options = RunOptions { judge: true, trace, ..RunOptions::default() };
        let (done, struck) = self.evaluate(work, options, strikes.clone(), BTreeMap::new()).await?;
        crash::point("evaluator.evaluated");
        self.commit(done, &strikes, &struck).await?;
        Ok(size)
    }

    async fn commit(&mut self, mut done: Vec<Done>, strikes: &Strikes, struck: &Strikes) -> Result<()> {
        let mut tx = self.fenced(&mut done).await?;
        if done.is_empty() {
            return Ok(());
        }
        let answer = |Done { work, evaluated }: &Done| Outgoing {
            shard: work.message.shard,
            token: Some(work.held.lease.token),
            accepted_at: work.message.accepted_at(),
            body: evaluated.intents.encode(),
        };
        round::complete(&mut tx, &Lane::Authority, &done, |evaluated| {
            evaluated.trace.as_ref().map(|trace| trace.encode(&self.build.id))
        })
        .await?;
        let intents = outbox::store(&mut tx, Hop::Intents, done.iter().map(answer).collect()).await?;
        debug_assert!(intents.ids().eq(done.iter().map(|done| done.work.message.id())), "intents n answer batch n");
        incidents::write(&mut tx, &done.iter().map(|done| &done.evaluated.incidents).collect::<Vec<_>>()).await?;
        incidents::add_strikes(&mut tx, strikes, struck).await?;
        crash::point("evaluator.written");
        tx.commit().await?;
        crash::point("evaluator.committed");
        for Done { work, evaluated } in &done {
            metrics::counter!("picket_evaluations_total").increment(evaluated.evaluations);
            metrics::counter!("picket_quarantines_total").increment(evaluated.incidents.quarantines.len() as u64);
            metrics::histogram!("picket_bar_to_completion_seconds")
                .record(picket_platform::seconds_since(work.message.accepted_at()));
        }
        intents.publish(&self.role.kafka);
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
