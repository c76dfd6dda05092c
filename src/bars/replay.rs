//! `picket bars replay`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use picket_api::{Tally, check_name};
use picket_bar_files::{BarSet, ReadOptions, STANDARD_INPUT, Series, Source};
use picket_client::Client;
use picket_feeds::{Replay, patiently, stream_for};
use picket_trading::Timeframe;
use serde::Serialize;

use super::file::FileArgs;
use super::{SymbolList, progress_bar};
use crate::output::Output;

const MIN_RATE: f64 = 0.0001;

#[derive(clap::Args)]
pub struct Args {
    /// A folder, or CSV, JSON, Parquet or Feather, plain, gzipped or zipped; - is standard input
    #[arg(value_name = "FILE|DIR")]
    path: PathBuf,
    /// The symbol that the bars belong to, or the one to pick from several [default: all, as the files name them]
    #[arg(long)]
    symbol: Option<String>,
    /// Send only these
    #[arg(long, value_name = "A,B,C|@FILE", conflicts_with = "symbol")]
    symbols: Option<SymbolList>,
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

#[derive(Serialize)]
struct Replayed<'a> {
    /// If there is only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    symbol: Option<&'a str>,
    symbols: Vec<&'a str>,
    timeframe: Timeframe,
    #[serde(flatten)]
    tally: Tally,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let is_named = args.symbol.is_some();
    let (source, picked) = (Source { symbol: args.symbol, path: args.path }, args.symbols.as_ref().map(|it| &it.0[..]));
    let options = ReadOptions { keep_written: true, ..args.format.options() };
    let BarSet { mut timeframe, mut series } = args.format.load(&[source], picked, &options)?;
    for Series { symbol, .. } in &series {
        ensure!(is_named || symbol != STANDARD_INPUT, "standard input names no symbol; pass --symbol");
        check_name("symbol", symbol)?;
    }
    stop_before_unfinished(&mut series, args.format.skip_invalid)?;

    let client = Client::from_env()?;
    if let [only] = &series[..] {
        timeframe = stream_for(&client, &only.symbol, timeframe, &only.written).await?;
    }
    let progress = progress_bar(series.iter().map(|series| series.bars.len() as u64).sum(), "bars");
    let replay = Replay { timeframe, series: &series, rate: args.rate };
    let tally = replay.run(&client, |sent| progress.set_position(sent as u64)).await?;
    drop(progress);
    if args.wait {
        patiently(|| client.settle()).await?;
    }
    let symbols: Vec<_> = series.iter().map(|series| series.symbol.as_str()).collect();
    let symbol = if let [only] = symbols[..] { Some(only) } else { None };
    let what = symbol.map_or_else(|| format!("{} symbols,", symbols.len()), String::from);
    output.show(&Replayed { symbol, symbols, timeframe, tally }, |_| {
        format!("{what} {timeframe}: {} bars stored, {} already there", tally.stored, tally.repeated)
    })
}

/// A file downloaded today often ends in today's bar. Finding that out last would leave it half loaded.
/// All symbols stop there, or the replay would pass a time of which a bar is still to come.
fn stop_before_unfinished(all: &mut [Series], skip_invalid: bool) -> Result<()> {
    let now = picket_platform::now();
    let unfinished = all.iter().filter_map(|Series { symbol, timeframe, bars, written, .. }| {
        Some((bars.get(written.partition_point(|time| time.end(*timeframe) <= now))?.time, symbol, timeframe))
    });
    if let Some((time, symbol, timeframe)) = unfinished.min() {
        let fault = format!("the {symbol} {timeframe} bar at {time} has not closed yet");
        ensure!(skip_invalid, "{fault}; pass --skip-invalid to stop before it");
        eprintln!("note: {fault}, so the replay stops before it");
        all.iter_mut().for_each(|series| series.truncate(series.bars.partition_point(|bar| bar.time < time)));
    }
    Ok(())
}
