//! `picket drill`.

mod text;

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use picket_api::DrillResult;
use picket_client::Client;
use picket_drill::{Cluster, DrillPlan, DrillReport, Scope};
use picket_stack::Timing;

use super::Interrupts;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// Decides the order of the faults and their victims [default: a random one]
    #[arg(long, conflicts_with = "seeds")]
    seed: Option<u32>,
    /// Run every seed of a range, against one undisturbed run
    #[arg(long, value_name = "FIRST..LAST", value_parser = seeds)]
    seeds: Option<RangeInclusive<u32>>,
    /// How many seeds run at once
    #[arg(long, default_value = "1")]
    jobs: NonZeroUsize,
    /// A few faults instead of all
    #[arg(long)]
    short: bool,
    /// Only stop, kill and freeze workers, five times each, to time the takeovers
    #[arg(long, conflicts_with_all = ["short", "record", "soak"])]
    takeovers: bool,
    /// Use the cluster that the KAFKA_* variables name, with production timing. Its topics stay there
    #[arg(long)]
    kafka: bool,
    /// Also disturb that cluster's brokers, by running `COMMAND kill|freeze|stop|start ID` in a shell
    #[arg(long, value_name = "COMMAND", requires = "kafka", conflicts_with_all = ["jobs", "takeovers", "soak"])]
    broker_command: Option<String>,
    /// Use the group protocol, session and lease that the roles default to in production
    #[arg(long)]
    production_timing: bool,
    /// Record the result for this build's cutover gate, in the Picket that client commands reach
    #[arg(long, conflicts_with = "soak")]
    record: bool,
    /// Instead of faults, apply a steady load and check that memory and tables stay level
    #[arg(long, value_name = "MINUTES", value_parser = minutes, conflicts_with_all = ["seed", "seeds", "jobs", "short"])]
    soak: Option<Duration>,
}

fn seeds(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let range = text.split_once("..").and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or("write a range such as 1..30")
}

fn minutes(text: &str) -> Result<Duration, &'static str> {
    let minutes = text.parse::<f64>().ok().filter(|minutes| (0.1..=1440.0).contains(minutes));
    minutes.map(|minutes| Duration::from_secs_f64(minutes * 60.0)).ok_or("give between 0.1 and 1440 minutes")
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let mut interrupts = Interrupts::catch()?;
    let seed = args.seed.unwrap_or_else(|| rand::random_range(0..1_000_000));
    let plan = DrillPlan {
        program: std::env::current_exe()?,
        timing: if args.production_timing || args.kafka { Timing::Production } else { Timing::Local },
        seeds: args.seeds.unwrap_or(seed..=seed),
        jobs: args.jobs,
        scope: match (args.short, args.takeovers) {
            (true, _) => Scope::Short,
            (_, true) => Scope::Takeovers,
            _ => Scope::Full,
        },
        cluster: args.kafka.then(|| Cluster::from_env(args.broker_command)).transpose()?,
    };
    if let Some(length) = args.soak {
        let soak = interrupts.unless(picket_drill::soak(&plan, length)).await.context("interrupted")??;
        output.show(&soak, text::soak)?;
        ensure!(soak.ok, "something grew during the soak");
    } else {
        let recorder = args.record.then(Client::from_env).transpose()?;
        if let Some(client) = &recorder {
            client.streams().await.context("the result could not be recorded")?;
        }
        let report = interrupts.unless(picket_drill::run(&plan)).await.context("interrupted")??;
        output.show(&report, text::report)?;
        if let Some(client) = &recorder {
            record(client, &report).await.context("the result was not recorded")?;
        }
        ensure!(report.ok, "the drill failed");
    }
    Ok(())
}

/// A failure is recorded too: it replaces an earlier pass.
async fn record(client: &Client, report: &DrillReport) -> Result<()> {
    let faults: usize = report.runs.iter().map(|run| run.faults.len()).sum();
    let summary = match &report.runs[..] {
        [run] => format!("seed {}, {faults} faults", run.seed),
        runs => format!("{} seeds, {faults} faults", runs.len()),
    };
    let drill = DrillResult { build: picket_evaluator::this_build()?, passed: report.ok, summary };
    client.record_drill(&drill).await?;
    eprintln!("Recorded for build {}", drill.build);
    Ok(())
}
