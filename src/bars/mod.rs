//! `picket bars`: check a file, replay it, follow a live feed, or mend what is stored.

mod check;
mod feed;
mod file;
mod mend;
mod replay;
mod sources;
mod symbols;

use std::path::PathBuf;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::file::FileArgs;
pub use self::sources::BarsArgs;
pub use self::symbols::SymbolList;
use super::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Describe a bar file, or a folder of them, and name its bad rows. Needs no server
    #[command(after_help = "Example:\n  picket bars check prices.csv")]
    Check {
        /// A folder, or CSV, JSON, Parquet or Feather, plain, gzipped or zipped; - is standard input
        #[arg(value_name = "FILE|DIR")]
        path: PathBuf,
        #[command(flatten)]
        format: FileArgs,
    },
    /// Feed a bar file, or a folder of them, to the fleet. Run again, it carries on where it stopped
    #[command(
        after_help = "Examples:\n  picket bars replay prices.csv --symbol SPY --rate 50 --wait\n  picket bars replay prices/ --wait"
    )]
    Replay(replay::Args),
    /// Follow an exchange's live bars
    #[command(subcommand)]
    Feed(Exchange),
    /// Correct stored bars or fill gaps, and recompute the strategies that read them
    #[command(
        after_help = "Example:\n  picket bars mend right.csv --symbol SPY --yes --reason 'misplaced decimal point'"
    )]
    Mend(mend::MendArgs),
    /// Remove a stream's bars, or some of them, and recompute the strategies that read them
    #[command(after_help = "Example:\n  picket bars drop --symbol SPY --timeframe 1d --at 2024-07-04 --yes")]
    Drop(mend::DropArgs),
}

#[derive(clap::Subcommand)]
pub enum Exchange {
    /// Follow Binance's spot market until interrupted
    #[command(after_help = "Example:\n  picket bars feed binance BTCUSDT ETHUSDT --timeframe 1m")]
    Binance(feed::Args),
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::Check { path, format } => check::run(path, &format, output),
        Command::Replay(args) => replay::run(args, output).await,
        Command::Mend(args) => mend::mend(args, output).await,
        Command::Drop(args) => mend::drop(args, output).await,
        Command::Feed(Exchange::Binance(args)) => feed::run(args, output).await,
    }
}

/// Draws on standard error if that is a terminal, and clears itself when dropped.
pub fn progress_bar(length: u64, unit: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} {msg}, {eta} left");
    ProgressBar::new(length)
        .with_style(style.expect("the template is valid"))
        .with_message(unit)
        .with_finish(ProgressFinish::AndClear)
}
