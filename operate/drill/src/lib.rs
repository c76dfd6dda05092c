//! The drill: one workload, run undisturbed and under faults, must give the same fills.

mod bars;
mod cluster;
mod faults;
mod fills;
mod report;
mod schedule;
mod soak;
mod traders;
mod trial;
mod workload;

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{FutureExt, StreamExt};
use picket_stack::Timing;

pub use self::cluster::Cluster;
pub use self::fills::FillChanges;
pub use self::report::{Departure, DrillReport, RunEnd, SeedRun, Struck, Takeover, Takeovers, Undisturbed};
pub use self::schedule::Scope;
pub use self::soak::{Gauge, Soak, Unit, soak};
use self::trial::{Trial, in_scratch_folder};
use self::workload::Books;

/// The undisturbed run keeps the faults' pace for this many bars, then takes the rest at once.
const PACED_BARS: usize = 40;
/// Reading from PostgreSQL would otherwise hide a broken path through Kafka.
const MAX_STORED_SHARE: f64 = 0.01;

pub struct DrillPlan {
    pub program: PathBuf,
    pub timing: Timing,
    pub seeds: RangeInclusive<u32>,
    pub jobs: NonZeroUsize,
    pub scope: Scope,
    /// Takes the place of the embedded broker.
    pub cluster: Option<Cluster>,
}

impl DrillPlan {
    /// Bars per stream: enough to outlast the faults.
    fn bars(&self) -> usize {
        let bars = if self.scope == Scope::Short { 600 } else { 1_500 };
        if self.timing == Timing::Production { bars * 3 } else { bars }
    }
}

/// Tells of each fault on standard error, as it happens.
pub async fn run(plan: &DrillPlan) -> Result<DrillReport> {
    eprintln!("Running the workload undisturbed");
    let (books, undisturbed) = in_scratch_folder(async |dir| undisturbed(plan, Trial::start(plan, dir).await?).await)
        .await
        .context("the undisturbed run failed")?;
    let runs = futures::stream::iter(plan.seeds.clone()).map(|seed| disturbed(plan, seed, &books));
    let mut runs: Vec<_> = runs.buffer_unordered(plan.jobs.get()).collect().await;
    runs.sort_by_key(|run| run.seed);
    Ok(DrillReport::new(plan.timing, undisturbed, runs))
}

async fn undisturbed(plan: &DrillPlan, trial: Trial) -> Result<(Books, Undisturbed)> {
    let books = trial.under_load(plan.bars(), trial.load.bars_fed(PACED_BARS).map(Ok)).await?;
    let (stored, kafka) = (trial.messages("stored").await, trial.messages("kafka").await);
    let summary = Undisturbed {
        digest: books.digest.clone(),
        fills: books.fills.len(),
        messages: stored + kafka,
        read_from_postgres: stored,
    };
    ensure!(summary.fills > 0, "no strategy traded");
    ensure!(
        summary.stored_share() < MAX_STORED_SHARE,
        "{stored} of {} messages were read from PostgreSQL instead of Kafka",
        summary.messages
    );
    Ok((books, summary))
}

async fn disturbed(plan: &DrillPlan, seed: u32, expected: &Books) -> SeedRun {
    let (mut faults, mut outcome) = (Vec::new(), None);
    let started = Instant::now();
    let verdict = in_scratch_folder(async |dir| {
        let trial = Trial::start(plan, dir).await?;
        let strike_all = async {
            trial.recovered().await?;
            for step in schedule::draw(seed, plan.scope, plan.cluster.as_ref()) {
                tokio::time::sleep(step.pause).await;
                eprintln!("seed {seed} {:5.1} s  {}", started.elapsed().as_secs_f64(), step.fault);
                let hit = faults::strike(plan, &trial, step).await.with_context(|| step.fault.to_string())?;
                faults.push(Struck { fault: step.fault.to_string(), hit: hit.evidence, takeover: hit.takeover });
            }
            Ok(())
        };
        let books = trial.under_load(plan.bars(), strike_all).await?;
        let changes = fills::compare(&expected.fills, &books.fills);
        outcome = Some(RunEnd {
            digest: books.digest.clone(),
            fills: changes,
            duplicates_absorbed: trial.messages("repeat").await,
            stale_tokens_refused: trial.stale_tokens().await,
            trader_orders: books.trader_orders,
        });
        ensure!(changes.is_none(), "the fills differ from those of the undisturbed run");
        ensure!(books.digest == expected.digest, "the digest differs from that of the undisturbed run");
        Ok(())
    })
    .await;
    let failure = verdict.err().map(|error| format!("{error:#}"));
    eprintln!("seed {seed} {}", failure.as_ref().map_or("passed".into(), |failure| format!("FAILED: {failure}")));
    SeedRun { seed, ok: failure.is_none(), failure, seconds: seconds(started.elapsed()), faults, outcome }
}

fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}
