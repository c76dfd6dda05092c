//! `picket bars`: check a file, replay it, or follow a live feed.

mod feed;
mod file;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use picket_api::Tally;
use picket_client::Client;
use picket_feeds::{Replay, patiently, stream_for};
use picket_trading::Timeframe;
use serde::Serialize;

pub use self::file::FileArgs;
use super::Output;

const MIN_RATE: f64 = 0.0001;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Describe a bar file and name its bad rows. Needs no server
    #[command(after_help = "Example:\n  picket bars check prices.csv")]
    Check {
        /// CSV, JSON, Parquet or Feather, plain, gzipped or zipped; - is standard input
        file: PathBuf,
        #[command(flatten)]
        format: FileArgs,
    },
    /// Feed a bar file to the fleet. Run again, it carries on where it stopped
    #[command(after_help = "Example:\n  picket bars replay prices.csv --symbol SPY --rate 50 --wait")]
    Replay(ReplayArgs),
    /// Follow an exchange's live bars
    #[command(subcommand)]
    Feed(Exchange),
}

#[derive(clap::Subcommand)]
pub enum Exchange {
    /// Follow Binance's spot market until interrupted
    #[command(after_help = "Example:\n  picket bars feed binance BTCUSDT ETHUSDT --timeframe 1m")]
    Binance(feed::Args),
}

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// CSV, JSON, Parquet or Feather, plain, gzipped or zipped; - is standard input
    file: PathBuf,
    /// The symbol that the bars belong to
    #[arg(long)]
    symbol: String,
    /// Pace the replay [default: as fast as the fleet takes them]
    #[arg(long, value_name = "BARS_PER_SECOND", value_parser = rate)]
    rate: Option<f64>,
    /// Return only when the ledger has caught up
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    format: FileArgs,
}

fn rate(text: &str) -> Result<f64, String> {
    let rate = text.parse().ok().filter(|rate: &f64| rate.is_finite() && *rate >= MIN_RATE);
    rate.ok_or_else(|| format!("write a number of bars a second, at least {MIN_RATE}"))
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::Check { file, format } => format.check(&file, output),
        Command::Replay(args) => replay(args, output).await,
        Command::Feed(Exchange::Binance(args)) => feed::run(args, output).await,
    }
}

async fn replay(args: ReplayArgs, output: Output) -> Result<()> {
    #[derive(Serialize)]
    struct Replayed<'a> {
        symbol: &'a str,
        timeframe: Timeframe,
        #[serde(flatten)]
        tally: Tally,
    }
    let series = args.format.load(&args.file)?;
    let (symbol, timeframe) = (args.symbol.as_str(), series.timeframe);

    // A file downloaded today often ends in today's bar. Finding that out last would leave it half loaded.
    let (now, written) = (picket_platform::now(), &series.written[..]);
    let (bars, unfinished) = series.bars.split_at(written.partition_point(|time| time.end(timeframe) <= now));
    if let Some(bar) = unfinished.first() {
        let fault = format!("the {timeframe} bar at {} has not closed yet", bar.time);
        ensure!(args.format.skip_invalid, "{fault}; pass --skip-invalid to stop before it");
        eprintln!("note: {fault}, so the replay stops before it");
    }

    let client = Client::from_env()?;
    let timeframe = stream_for(&client, symbol, timeframe, written).await?;
    let progress = progress_bar(bars.len() as u64, "bars");
    let replay = Replay { symbol, timeframe, bars, written, rate: args.rate };
    let tally = replay.run(&client, |sent| progress.set_position(sent as u64)).await?;
    drop(progress);
    if args.wait {
        patiently(|| client.settle()).await?;
    }
    output.show(&Replayed { symbol, timeframe, tally }, |_| {
        format!("{symbol} {timeframe}: {} bars stored, {} already there", tally.stored, tally.repeated)
    })
}

/// Draws on standard error if that is a terminal, and clears itself when dropped.
pub fn progress_bar(length: u64, unit: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} {msg}, {eta} left");
    ProgressBar::new(length)
        .with_style(style.expect("the template is valid"))
        .with_message(unit)
        .with_finish(ProgressFinish::AndClear)
}
