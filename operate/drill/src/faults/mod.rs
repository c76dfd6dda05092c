//! Striking a fault. Each one waits for evidence that it hit something, and fails without it.

mod brokers;
mod cutover;
mod database;
mod messages;
mod processes;

use anyhow::Result;
use picket_stack::Process;

use super::DrillPlan;
use super::report::Takeover;
use super::schedule::{Blow, Fault, Victim};
use super::trial::Trial;

pub struct Hit {
    pub evidence: String,
    pub takeover: Option<Takeover>,
}

impl From<String> for Hit {
    fn from(evidence: String) -> Self {
        Self { evidence, takeover: None }
    }
}

/// Returns once the fault is over and the system flows again.
pub async fn strike(plan: &DrillPlan, trial: &Trial, blow: Blow) -> Result<Hit> {
    let workers = trial.stack.workers();
    let worker = &workers[blow.choice % workers.len()];
    let process = |victim| -> Process {
        trial.stack.process(match victim {
            Victim::Dispatcher => "dispatcher",
            Victim::Worker => worker.name(),
            Victim::Gateway => "order-gateway",
            Victim::Ledger => "ledger",
            Victim::Api => "api",
        })
    };
    trial.scrape().await;
    let hit = match blow.fault {
        Fault::Kill(Victim::Worker) => processes::kill_worker(trial, worker).await?,
        Fault::Kill(victim) => processes::kill(trial, victim, &process(victim)).await?,
        Fault::FreezeWorker => processes::freeze(trial, worker).await?,
        Fault::StopWorker => processes::stop_worker(trial, worker).await?,
        Fault::ScaleUpAndDown => processes::scale(trial, worker).await?,
        Fault::RollingRestart => processes::roll(trial).await?,
        Fault::KillSandbox => processes::kill_sandbox(worker).await?,
        Fault::WipeRedis => processes::wipe_redis(trial).await?,
        Fault::KillPostgres => database::kill(trial).await?,
        Fault::CutConnections => database::cut(trial)?,
        Fault::BlackHole(victim) => database::black_hole(trial, &process(victim)).await?,
        Fault::Trap(victim, point, effect) => database::trap(trial, victim, &process(victim), point, effect).await?,
        Fault::LateIntents => database::delay_intents(trial, worker).await?,
        Fault::WipeKafka => messages::wipe(trial).await?,
        Fault::OneBroker(outage) => brokers::in_turn(plan, trial, outage, Some(blow.choice)).await?,
        Fault::EachBroker(outage) => brokers::in_turn(plan, trial, outage, None).await?,
        Fault::RepeatMessages => messages::repeat(trial).await?,
        Fault::ReorderMessages => messages::reorder(trial).await?,
        Fault::LoseMessages => messages::lose(trial).await?,
        Fault::Cutover => cutover::there_and_back(trial).await?,
        Fault::Garbage => messages::garbage(trial).await?,
    };
    trial.recovered().await?;
    Ok(hit)
}

/// Messages that a hop's receiver has yet to apply.
async fn backlog(trial: &Trial, hop: &str) -> Result<u64> {
    const BACKLOG: &str = "
        SELECT sum(sent - applied)::bigint FROM qd_hop_heads JOIN qd_hop_cursors USING (hop, shard)
        WHERE hop = $1::text AND lane = ''";
    trial.count(BACKLOG, &[&hop]).await
}
