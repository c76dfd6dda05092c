//! The command: its own PostgreSQL, and jobs that take seeds until none is left or one fails.

mod backend;
mod broker;
mod clock;
mod database;
mod events;
mod faults;
mod job;
mod outside;
mod pooler;
mod process;
mod requests;
mod sandbox;
mod trace;
mod workload;
mod world;

use std::ops::RangeInclusive;
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use clap::Parser;
use picket_stack::vault::Vault;

use self::job::Job;
use self::outside::Outside;
use self::trace::{Tally, Trace};

/// A role that spins without a statement or a timer never gives the scheduler its turn back.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
const FAREWELL_LIMIT: Duration = Duration::from_secs(10);

#[global_allocator]
static ALLOCATOR: picket_strategy::CountingAllocator = picket_strategy::CountingAllocator;

/// Runs Picket's roles under seeded faults, and compares the results with an undisturbed run's
#[derive(Parser)]
struct Cli {
    /// One seed, or a range such as 1..10000
    #[arg(value_parser = seeds)]
    seeds: RangeInclusive<u64>,
    /// How many seeds run at once
    #[arg(long, default_value = "1")]
    jobs: std::num::NonZeroUsize,
    /// Print every decision
    #[arg(long)]
    trace: bool,
}

fn seeds(text: &str) -> Result<RangeInclusive<u64>> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    Some(first.parse()?..=last.parse()?).filter(|seeds| !seeds.is_empty()).context("the range is empty")
}

enum News {
    Began(u64),
    Ended(u64, Trace, Result<()>),
}

pub fn main() -> ExitCode {
    picket_strategy::serve_if_sandbox();
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    // Every start of a role would otherwise parse the system's certificates.
    // SAFETY: there is no other thread yet.
    #[allow(unsafe_code)]
    unsafe {
        std::env::set_var("SSL_CERT_FILE", "/dev/null");
    }
    if std::env::var_os("PICKET_LOG").is_some() {
        picket_platform::init_logging();
    }
    events::watch_for_panics();

    let (runtime, folder) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
    let vault = Vault::open(&folder.path().join("stack"))?;
    let server = runtime.block_on(vault.serve_disposable())?;
    let (seeds, (sender, news)) = (Arc::new(Mutex::new(cli.seeds.clone())), mpsc::channel());
    for number in 0..cli.jobs.get() {
        let (outside, url) = (Outside::new(runtime.handle()), server.url().to_owned());
        let (folder, seeds, sender) = (folder.path().to_owned(), seeds.clone(), sender.clone());
        std::thread::spawn(move || match Job::prepare(outside, &url, &folder, number) {
            Ok(job) => work(job, &seeds, cli.trace, &sender),
            Err(error) => _ = sender.send(Err(error)),
        });
    }
    let interruption = runtime.spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            _ = sender.send(Err(anyhow!("interrupted")));
        }
    });
    let outcome = report(&news, cli.seeds.count());
    interruption.abort();
    // After a failure or an interruption, jobs may be in the middle of a seed.
    seeds.lock().expect("no holder panics").by_ref().for_each(drop);
    while news.recv_timeout(FAREWELL_LIMIT).is_ok() {}
    runtime.block_on(server.stop());
    runtime.shutdown_background();
    outcome
}

fn work(mut job: Job, seeds: &Mutex<RangeInclusive<u64>>, printed: bool, news: &Sender<Result<News>>) {
    let next = || seeds.lock().expect("no holder panics").next();
    while let Some(seed) = next().filter(|seed| news.send(Ok(News::Began(*seed))).is_ok()) {
        let mut trace = Trace::new(printed);
        let verdict = job.try_seed(seed, &mut trace);
        _ = news.send(Ok(News::Ended(seed, trace, verdict)));
    }
}

fn report(news: &mpsc::Receiver<Result<News>>, seeds: usize) -> Result<()> {
    let (mut running, mut passed, mut tally, mut started) = (Vec::new(), 0, Tally::new(), None);
    while passed < seeds {
        let news = news.recv_timeout(LONGEST_SILENCE);
        let news = news.context("nothing moves").flatten();
        match news.with_context(|| format!("{passed} passed, and the seeds {running:?} have no verdict"))? {
            News::Began(seed) => {
                started.get_or_insert_with(Instant::now);
                running.push(seed);
            }
            News::Ended(seed, trace, Ok(())) => {
                println!("seed {seed} passed: {trace}");
                running.retain(|other| *other != seed);
                trace.add_to(&mut tally);
                passed += 1;
            }
            News::Ended(seed, trace, Err(error)) => {
                let mistake =
                    picket_platform::setting::<String>("PICKET_MISTAKE")?.map(|name| format!("PICKET_MISTAKE={name} "));
                bail!(
                    "seed {seed} failed, after {passed} had passed: {error:#}\n{trace}\nRepeat it with: {}scripts/simulate {seed} --trace",
                    mistake.unwrap_or_default()
                );
            }
        }
    }
    tally.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
    println!("{passed} passed in {:.1} s", started.map_or(0.0, |at| at.elapsed().as_secs_f64()));
    Ok(())
}
