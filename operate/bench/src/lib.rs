//! The benchmark: real scripts through a real stack, from bar accepted to fill in the ledger.

mod latency;
mod leaderboard;
mod load;
mod meter;
mod report;
mod traders;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use picket_api::VerifyQuery;
use picket_stack::{KafkaCluster, Options, Stack};
use serde::Serialize;

use self::latency::Watch;
use self::leaderboard::Ages;
use self::load::Walks;
use self::meter::Meter;
pub use self::report::{BenchReport, Idle, Paced, Spread, Stage, Traders};

/// Fed before anything is measured: the first bars fill caches and open every position.
const WARM_UP_BARS: u64 = 3;
const LOOK_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Serialize, clap::Args)]
pub struct BenchPlan {
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub strategies: u32,
    /// Streams that share the strategies. Their bars close together
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub streams: u32,
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=32))]
    pub workers: u8,
    /// Bars that each stream has before the strategies are added
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    pub history: u64,
    /// Bars sent on a fixed schedule, for latency
    #[arg(long, default_value_t = 20)]
    pub paced: u64,
    /// Between paced bars [default: what makes 100,000 evaluations a second, and at least 100]
    #[arg(long)]
    pub interval_ms: Option<u64>,
    /// Bars sent as fast as they are taken, for throughput
    #[arg(long, default_value_t = 50)]
    pub burst: u64,
    /// Seconds for which to measure the stack at rest
    #[arg(long, default_value_t = 0)]
    pub idle: u64,
    /// Kill a worker and time the takeover
    #[arg(long)]
    pub takeover: bool,
    /// Accounts that place orders over HTTP for ten seconds. The leaderboard's reads are timed too
    #[arg(long, default_value_t = 0)]
    pub traders: usize,
    /// Use the cluster that the KAFKA_* variables name. Its topics stay there
    #[arg(long)]
    pub kafka: bool,
}

pub async fn run(plan: BenchPlan, program: PathBuf) -> Result<BenchReport> {
    ensure!(plan.streams <= plan.strategies, "each stream needs a strategy");
    ensure!(!plan.takeover || plan.workers > 1, "a takeover needs two workers");
    let dir = tempfile::Builder::new().prefix("picket-bench-").tempdir()?;
    let mut options = Options::new(dir.path(), program).workers(plan.workers.into());
    if plan.kafka {
        options = options.on_cluster(&KafkaCluster::from_env()?, "bench");
    }
    let stack = Stack::start(options).await?;
    let report = measure(&stack, plan).await;
    stack.stop().await;
    report
}

async fn measure(stack: &Stack, plan: BenchPlan) -> Result<BenchReport> {
    let client = stack.client();
    let meter = Meter::start(stack).await?;
    let watch = Watch::new(stack).await?;
    let mut walks = Walks::new(plan.streams);
    walks.send(&client, plan.history).await?;
    let empty_bytes = meter.memory().get("evaluator").copied().unwrap_or(0);

    eprintln!("Adding {} strategies", plan.strategies);
    let started = Instant::now();
    load::add_strategies(&client, plan.strategies, plan.streams).await?;
    watch.through(walks.sent(), LOOK_PAUSE).await?;
    let add_seconds = started.elapsed().as_secs_f64();
    walks.send(&client, WARM_UP_BARS).await?;
    watch.through(walks.sent(), LOOK_PAUSE).await?;

    let interval = Duration::from_millis(plan.interval_ms.unwrap_or((u64::from(plan.strategies) / 100).max(100)));
    let mut paced = None;
    if plan.paced > 0 {
        eprintln!("Sending {} bars, one every {interval:?}", plan.paced);
        let before = meter.read().await?;
        let bars = async {
            let delays = watch.paced(&client, &mut walks, plan.paced, interval).await?;
            Ok((delays, Stage::between(&before, &meter.read().await?)))
        };
        let ((delays, stage), age) = Ages::during(stack, bars).await?;
        let [completed, ledger] = [0, 1].map(|stage| Spread::of(delays.iter().map(|delay| delay[stage])));
        let (interval_ms, leaderboard_age_seconds) = (interval.as_millis() as u64, age.as_secs_f64());
        paced = Some(Paced { interval_ms, completed, ledger, leaderboard_age_seconds, stage });
    }

    let mut burst = None;
    if plan.burst > 0 {
        eprintln!("Sending {} bars at once", plan.burst);
        let before = meter.read().await?;
        walks.send(&client, plan.burst).await?;
        watch.through(walks.sent(), LOOK_PAUSE).await?;
        burst = Some(Stage::between(&before, &meter.read().await?));
    }
    let peaks = meter.peaks();

    let mut idle = None;
    if plan.idle > 0 {
        client.settle().await?;
        eprintln!("Resting for {} s", plan.idle);
        let before = meter.read().await?;
        tokio::time::sleep(Duration::from_secs(plan.idle)).await;
        idle = Some(Idle::of(Stage::between(&before, &meter.read().await?)));
    }
    let traders = match plan.traders {
        0 => None,
        accounts => Some(traders::measure(stack, accounts).await?),
    };
    let mut takeover_seconds = None;
    if plan.takeover {
        eprintln!("Killing a worker");
        let started = Instant::now();
        stack.workers().first().context("there is no worker")?.kill().await;
        walks.send(&client, 1).await?;
        let [completed, _] = watch.through(walks.sent(), LOOK_PAUSE).await?;
        takeover_seconds = Some((completed - started).as_secs_f64());
    }

    eprintln!("Verifying");
    watch.through(walks.sent(), LOOK_PAUSE).await?;
    let verification = client.verify(&VerifyQuery { replay: false }).await?;
    let grown = peaks.get("evaluator").copied().unwrap_or(0).saturating_sub(empty_bytes);
    Ok(BenchReport {
        add_seconds,
        paced,
        burst,
        idle,
        takeover_seconds,
        traders,
        peak_memory_bytes: peaks,
        worker_bytes_per_strategy: grown / u64::from(plan.strategies),
        verified: verification.ok,
        plan,
    })
}
