//! Processes that die, freeze, come and go.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use picket_api::Standings;
use picket_stack::{Process, RoleKind, procfs};

use super::{Hit, backlog};
use crate::report::{Departure, Takeover};
use crate::schedule::Victim;
use crate::seconds;
use crate::trial::{Trial, rise, until};

/// The shards with strategies that a worker holds, just before it is struck.
pub struct Tenure {
    pub shards: Vec<i16>,
    owner: String,
    since: SystemTime,
}

impl Tenure {
    pub async fn of(trial: &Trial, worker: &Process) -> Result<Self> {
        const HELD: &str = "
            SELECT owner, array_agg(shard::smallint) AS shards
            FROM qd_strategy_shard_leases l JOIN qd_workers w ON w.id = l.owner
            WHERE w.pid = $1 AND role = 'authoritative' AND shard IN (SELECT shard FROM qd_subscriptions) GROUP BY owner";
        let pid = worker.pid().context("the worker has exited")?.cast_signed();
        let row = trial.sql().await?.query_opt(HELD, &[&pid]).await?.context("the worker held no busy shard")?;
        Ok(Self { owner: row.get("owner"), shards: row.get("shards"), since: SystemTime::now() })
    }

    /// Waits until the worker has none of these shards.
    pub async fn passed_on(&self, trial: &Trial) -> Result<()> {
        const KEPT: &str = "
            SELECT count(*) FROM qd_strategy_shard_leases
            WHERE shard = ANY($1::smallint[]) AND role = 'authoritative' AND coalesce(owner, $2) = $2";
        let kept = async || trial.count(KEPT, &[&self.shards, &self.owner]).await;
        until("the leases to pass on", async || Ok((kept().await? == 0).then_some(()))).await
    }

    /// Waits for the first batch that another worker completes on one of these shards.
    async fn taken_over(&self, trial: &Trial, after: Departure) -> Result<Hit> {
        const FIRST: &str = "
            SELECT min(completed_at) FROM qd_event_inbox
            WHERE lane = '' AND shard = ANY($1::smallint[]) AND owner <> $2 AND completed_at > $3";
        let first: SystemTime = until("another worker to complete a batch", async || {
            Ok(trial.sql().await?.query_one(FIRST, &[&self.shards, &self.owner, &self.since]).await?.get(0))
        })
        .await?;
        self.passed_on(trial).await?;
        let takeover = Takeover { after, seconds: seconds(first.duration_since(self.since)?) };
        Ok(Hit { evidence: format!("{} busy shards moved", self.shards.len()), takeover: Some(takeover) })
    }
}

pub async fn kill_worker(trial: &Trial, worker: &Process) -> Result<Hit> {
    let holding = Tenure::of(trial, worker).await?;
    worker.kill().await;
    let hit = holding.taken_over(trial, Departure::Kill).await?;
    worker.start();
    Ok(hit)
}

pub async fn freeze(trial: &Trial, worker: &Process) -> Result<Hit> {
    let holding = Tenure::of(trial, worker).await?;
    worker.freeze();
    let hit = holding.taken_over(trial, Departure::Freeze).await?;
    worker.thaw();
    Ok(hit)
}

pub async fn stop_worker(trial: &Trial, worker: &Process) -> Result<Hit> {
    let hit = retire(trial, worker).await?;
    worker.start();
    Ok(hit)
}

async fn retire(trial: &Trial, worker: &Process) -> Result<Hit> {
    let holding = Tenure::of(trial, worker).await?;
    let (stopped, hit) = tokio::join!(stop(worker), holding.taken_over(trial, Departure::Stop));
    stopped.and(hit)
}

/// Keeps a role down until work waits for it.
pub async fn kill(trial: &Trial, victim: Victim, process: &Process) -> Result<Hit> {
    const UNSENT: &str = "
        SELECT count(*) FROM qd_subscriptions JOIN qd_streams ON id = stream_id WHERE next_bar < length";
    let failed = trial.load.failed_requests();
    process.kill().await;
    let (what, before) = match victim {
        Victim::Api => ("requests failed", failed),
        Victim::Dispatcher => ("shards waited for bars", 0),
        _ => ("messages waited", 0),
    };
    let count = rise("work to pile up", before, async || match victim {
        Victim::Api => Ok(trial.load.failed_requests()),
        Victim::Dispatcher => trial.count(UNSENT, &[]).await,
        Victim::Worker => backlog(trial, "batches").await,
        Victim::Gateway => backlog(trial, "intents").await,
        Victim::Ledger => backlog(trial, "trades").await,
    })
    .await?;
    process.start();
    Ok(format!("{count} {what}").into())
}

/// Adds two workers, then removes an old one and a new one.
pub async fn scale(trial: &Trial, old: &Process) -> Result<Hit> {
    let (new, _) = tokio::try_join!(trial.stack.add(RoleKind::worker()), trial.stack.add(RoleKind::worker()))?;
    trial.recovered().await?;
    trial.scrape().await;
    let hit = retire(trial, old).await?;
    stop(&new).await?;
    trial.stack.remove(old.name()).await;
    trial.stack.remove(new.name()).await;
    Ok(hit)
}

pub async fn roll(trial: &Trial) -> Result<Hit> {
    let roles = trial.stack.roles();
    for role in &roles {
        stop(role).await?;
        role.start();
        role.ready().await?;
    }
    Ok(format!("{} processes stopped cleanly", roles.len()).into())
}

pub async fn stop(process: &Process) -> Result<()> {
    let status = process.stop().await;
    ensure!(status.is_some_and(|status| status.success()), "{} did not stop cleanly", process.name());
    Ok(())
}

pub async fn kill_sandbox(worker: &Process) -> Result<Hit> {
    let sandboxes = || worker.pid().map(procfs::descendants).unwrap_or_default();
    let (old, killed) = (sandboxes(), worker.kill_children());
    ensure!(killed > 0, "the worker had no sandbox");
    until("a new sandbox", async || Ok(sandboxes().into_iter().find(|pid| !old.contains(pid)))).await?;
    Ok(format!("{killed} killed and replaced").into())
}

pub async fn wipe_redis(trial: &Trial) -> Result<Hit> {
    const DOWN_FOR: Duration = Duration::from_millis(500);
    let client = redis::Client::open(trial.stack.env()["REDIS_URL"].as_str())?;
    let ranked = async || {
        let mut connection = client.get_multiplexed_async_connection().await?;
        let mut most = 0;
        for key in redis::cmd("KEYS").arg("*").query_async::<Vec<String>>(&mut connection).await? {
            // A key that is no sorted set ranks nobody.
            most = redis::cmd("ZCARD").arg(key).query_async(&mut connection).await.unwrap_or(0).max(most);
        }
        Ok(most)
    };
    let before = rise("a leaderboard in Redis", 0, ranked).await?;
    let server = trial.stack.process("redis");
    server.kill().await;
    trial
        .stack
        .execute_json::<Standings>(&["leaderboard"])
        .await
        .context("there is no leaderboard while Redis is away")?;
    tokio::time::sleep(DOWN_FOR).await;
    server.start();
    server.ready().await?;
    rise("the leaderboard to be rebuilt", before - 1, ranked).await?;
    Ok(format!("{before} ranks rebuilt").into())
}
