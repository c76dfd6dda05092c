//! `picket demo`: the example strategies over the sample data, on a stack of its own.

use std::io::{IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use indicatif::ProgressBar;
use picket_api::{Added, Standings, Verification};
use picket_bar_files::Series;
use picket_feeds::Replay;
use picket_samples::{NASDAQ, SP500, Sample};
use picket_stack::{Options, Stack};
use serde_json::json;

use super::{Interrupts, up};
use crate::bars::progress_bar;
use crate::output::Output;

const WORKERS: usize = 3;
const SAMPLES: [Sample; 2] = [SP500, NASDAQ];
/// Replays the sample data in 20 seconds.
const BARS_PER_SECOND: f64 = 250.0;

/// An example script and the parameters to sweep.
struct Example {
    name: &'static str,
    source: &'static str,
    params: &'static [&'static str],
}

/// On both samples together. It invests about as much as the others, which hold ten units.
const PORTFOLIO: Example = Example {
    name: "rotation",
    source: picket_samples::MOMENTUM_ROTATION,
    params: &["period=21,42,63,126,189,252", "top=1,2", "invested=0.2"],
};

/// On each sample.
const SWEEPS: [Example; 6] = [
    Example {
        name: "sma",
        source: picket_samples::SMA_CROSS,
        params: &["fast=5..24", "slow=30,40,50,60,80,100,120,150,200,250"],
    },
    Example {
        name: "rsi",
        source: picket_samples::RSI_REVERSION,
        params: &["period=8..21", "low=20,25,30", "high=70,75,80"],
    },
    Example {
        name: "bollinger",
        source: picket_samples::BOLLINGER_REVERSION,
        params: &["period=15..34", "width=2.0,2.25,2.5"],
    },
    Example { name: "macd", source: picket_samples::MACD_TREND, params: &["fast=8..15", "slow=21,26,34,55"] },
    Example {
        name: "donchian",
        source: picket_samples::DONCHIAN_BREAKOUT,
        params: &["entry=20,30,40,55,70,100", "exit=10..19"],
    },
    Example { name: "dip", source: picket_samples::DIP_BUYER, params: &["trend=50,100,150,200", "patience=10..15"] },
];

#[derive(clap::Args)]
pub struct Args {
    /// Keep the data in this folder [default: a temporary one]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The port of the API and the console [default: 8080, or a free one if that is taken]
    #[arg(long)]
    port: Option<u16>,
    /// Replay only the first BARS bars of each sample
    #[arg(long)]
    bars: Option<NonZeroUsize>,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let mut interrupts = Interrupts::catch()?;
    let scratch = tempfile::Builder::new().prefix("picket-demo-").tempdir()?;
    let dir = args.dir.unwrap_or_else(|| scratch.path().into());
    let mut options = Options::new(dir, std::env::current_exe()?).workers(WORKERS).restarting();
    options.api_port = up::api_port(args.port);
    eprintln!("Starting PostgreSQL, Redis, a broker and {WORKERS} workers in {}", options.dir.display());
    let Some(stack) = interrupts.unless(Stack::start(options)).await.transpose()? else { return Ok(()) };

    let serves = std::io::stdout().is_terminal() && !output.json;
    let show = async {
        let streams = stack.client().streams().await?;
        ensure!(streams.is_empty(), "{} already holds data; open it with `picket up --dir`", stack.dir().display());
        if !output.json {
            writeln!(std::io::stdout(), "{}\n", up::directions(&stack))?;
        }
        trade(&stack, args.bars.map_or(usize::MAX, NonZeroUsize::get)).await?;
        report(&stack, output).await
    };
    let shown = interrupts.unless(show).await;
    if serves && matches!(shown, Some(Ok(()))) {
        writeln!(std::io::stdout(), "{}", up::directions(&stack))?;
        up::serve(&stack, &mut interrupts).await;
    } else {
        interrupts.unless(stack.stop()).await;
    }
    shown.unwrap_or(Ok(()))
}

impl Example {
    /// `symbols` is an option and its value.
    async fn add(&self, stack: &Stack, name: &str, symbols: [&str; 2]) -> Result<()> {
        let script = stack.dir().join(format!("demo-{}.star", self.name));
        std::fs::write(&script, self.source)?;
        let path = script.to_string_lossy();
        let mut add = vec!["strategy", "add", &path, "--name", name, symbols[0], symbols[1], "--timeframe", "1d"];
        add.extend(self.params.iter().flat_map(|param| ["--param", param]));
        stack.execute_json::<Added>(&add).await?;
        Ok(std::fs::remove_file(&script)?)
    }
}

async fn trade(stack: &Stack, most_bars: usize) -> Result<()> {
    for example in SWEEPS {
        for Sample { symbol, .. } in SAMPLES {
            example.add(stack, &format!("{}-{}", symbol.to_lowercase(), example.name), ["--symbol", symbol]).await?;
        }
    }
    PORTFOLIO.add(stack, PORTFOLIO.name, ["--symbols", &SAMPLES.map(|sample| sample.symbol).join(",")]).await?;
    let strategies = stack.client().status().await?.strategies;
    eprintln!("Replaying the S&P 500 and the NASDAQ Composite, from 1999 on, through {strategies} strategies");

    let (client, started) = (stack.client(), Instant::now());
    let replay = async |sample: Sample| {
        let Sample { symbol, file, .. } = sample;
        let mut series = Series { symbol: symbol.into(), ..picket_bar_files::series(file)? };
        series.truncate(most_bars);
        let progress = if symbol == SAMPLES[0].symbol {
            progress_bar(series.bars.len() as u64, "bars")
        } else {
            ProgressBar::hidden()
        };
        let replay = Replay { timeframe: series.timeframe, series: &[series], rate: Some(BARS_PER_SECOND) };
        replay.run(&client, |sent| progress.set_position(sent as u64)).await
    };
    let tallies = try_join_all(SAMPLES.map(replay)).await?;
    client.settle().await?;
    eprintln!("{} bars each reached the ledger in {:.1} s\n", tallies[0].stored, started.elapsed().as_secs_f64());
    Ok(())
}

/// Prints what `picket leaderboard` and `picket verify` do.
async fn report(stack: &Stack, output: Output) -> Result<()> {
    if output.json {
        let (leaderboard, verify): (Standings, Verification) =
            (stack.execute_json(&["leaderboard"]).await?, stack.execute_json(&["verify"]).await?);
        return output.show(&json!({"leaderboard": leaderboard, "verify": verify}), |_| String::new());
    }
    for command in ["leaderboard", "verify"] {
        let run = stack.execute(&[command]).await.with_context(|| format!("cannot run `picket {command}`"))?;
        writeln!(std::io::stdout(), "$ picket {command}\n{}", String::from_utf8_lossy(&run.stdout))?;
        ensure!(run.status.success(), "`picket {command}` failed: {}", String::from_utf8_lossy(&run.stderr).trim());
    }
    Ok(())
}
