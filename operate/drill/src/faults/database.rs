//! PostgreSQL, and the connections to it.

use std::time::Duration;

use anyhow::{Result, ensure};
use picket_stack::{Process, TrapEffect, TrapPoint};

use super::Hit;
use super::processes::{self, Tenure};
use crate::schedule::Victim;
use crate::trial::{Trial, rise, within};

/// Longer than a lease of the local stack, after which a silent holder of locks is evicted.
const SILENCE: Duration = Duration::from_secs(3);

pub async fn kill(trial: &Trial) -> Result<Hit> {
    let retries = async || Ok(trial.metric("picket_retries_total", &[]).await);
    let before = retries().await?;
    let server = trial.stack.process("postgres");
    server.kill().await;
    let failed = rise("a role to notice", before, retries).await?;
    server.start();
    Ok(format!("{failed} attempts failed").into())
}

pub fn cut(trial: &Trial) -> Result<Hit> {
    let cut: usize = trial.stack.roles().iter().map(|role| trial.stack.proxy(role.name()).cut()).sum();
    ensure!(cut > 0, "no connection was open");
    Ok(format!("{cut} connections cut").into())
}

pub async fn black_hole(trial: &Trial, process: &Process) -> Result<Hit> {
    let proxy = trial.stack.proxy(process.name());
    let before = proxy.hits() as u64;
    proxy.black_hole();
    tokio::time::sleep(SILENCE).await;
    let held = rise("a message to be held", before, async || Ok(proxy.hits() as u64)).await?;
    proxy.heal();
    Ok(format!("{held} messages held").into())
}

/// Breaks the transaction in which the victim does its main work.
pub async fn trap(
    trial: &Trial,
    victim: Victim,
    process: &Process,
    point: TrapPoint,
    effect: TrapEffect,
) -> Result<Hit> {
    let statement = match victim {
        Victim::Dispatcher | Victim::Worker => "INSERT INTO qd_messages",
        Victim::Gateway => "UPDATE qd_hop_cursors",
        Victim::Ledger => "INSERT INTO qd_trades",
        Victim::Api => "INSERT INTO qd_orders",
    };
    let proxy = trial.stack.proxy(process.name());
    proxy.arm(point, effect, statement);
    within("a transaction to catch", proxy.sprung()).await?;
    if effect == TrapEffect::Stall {
        tokio::time::sleep(SILENCE).await;
    }
    proxy.heal();
    Ok(format!("caught at {statement}").into())
}

/// Holds the gateway back until the worker whose intents it has received has lost its leases.
pub async fn delay_intents(trial: &Trial, worker: &Process) -> Result<Hit> {
    const WAITING: &str = "
        SELECT count(*) FROM qd_hop_heads JOIN qd_hop_cursors USING (hop, shard)
        WHERE hop = 'intents' AND sent > applied + 1 AND shard = ANY($1::smallint[])";
    let before = trial.stale_tokens().await;
    let holding = Tenure::of(trial, worker).await?;
    let gateway = trial.stack.proxy("order-gateway");
    // Just after a commit it holds no lock that the takeover needs.
    gateway.arm(TrapPoint::AfterCommit, TrapEffect::Stall, "UPDATE qd_hop_cursors");
    within("the gateway to commit", gateway.sprung()).await?;
    rise("intents to wait", 0, async || trial.count(WAITING, &[&holding.shards]).await).await?;
    processes::stop(worker).await?;
    holding.passed_on(trial).await?;
    gateway.heal();
    let refused = rise("a stale token to be refused", before, async || Ok(trial.stale_tokens().await)).await?;
    worker.start();
    Ok(format!("{refused} stale tokens refused").into())
}
