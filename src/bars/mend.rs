//! `picket bars mend` and `picket bars drop`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use picket_api::{Consent, DropBars, MendBars};
use picket_bar_files::{BarSet, ReadOptions, Source};
use picket_client::Client;
use picket_feeds::{new_bar, patiently, stream_for};
use picket_trading::{Timeframe, WrittenTime};

use super::file::FileArgs;
use crate::output::Output;
use crate::upkeep::{ConsentArgs, describe, describe_settled};

/// As many as a request may hold.
const BARS_AT_ONCE: usize = 10_000;

#[derive(clap::Args)]
pub struct MendArgs {
    /// The right bars: only those that are wrong or missing, or the whole file
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// The symbol that the bars belong to, or the one to pick from several
    #[arg(long)]
    symbol: String,
    #[command(flatten)]
    consent: ConsentArgs,
    /// Return only when the strategies have been recomputed
    #[arg(long, requires = "yes")]
    wait: bool,
    #[command(flatten)]
    format: FileArgs,
}

#[derive(clap::Args)]
pub struct DropArgs {
    /// The stream's symbol
    #[arg(long)]
    symbol: String,
    /// The stream's timeframe, such as 1m, 1h or 1d
    #[arg(long)]
    timeframe: Timeframe,
    /// Only the bar that opened then; UTC unless it has an offset. May be repeated [default: all]
    #[arg(long, value_name = "TIME", value_parser = written_time)]
    at: Vec<WrittenTime>,
    #[command(flatten)]
    consent: ConsentArgs,
}

fn written_time(text: &str) -> Result<WrittenTime, &'static str> {
    serde_json::from_value(text.into()).or_else(|_| crate::strategy::time(text).map(WrittenTime::from))
}

pub async fn mend(args: MendArgs, output: Output) -> Result<()> {
    let options = ReadOptions { keep_written: true, ..args.format.options() };
    let source = Source { symbol: Some(args.symbol), path: args.path };
    let BarSet { timeframe, series } = args.format.load(&[source], None, &options)?;
    let (client, consent) = (Client::from_env()?, args.consent.consent());
    let [series] = &series[..] else { bail!("the file has several symbols; mend one at a time") };
    let timeframe = stream_for(&client, &series.symbol, timeframe, &series.written).await?;
    let mut bars: Vec<_> = (0..series.bars.len()).map(|index| new_bar(series, timeframe, index)).collect();
    bars.retain(|bar| bar.time.end(timeframe) <= picket_platform::now());

    // One act must hold all that changes, so a long file is first narrowed down to that.
    let mut newer = 0;
    if bars.len() > BARS_AT_ONCE {
        let mut changed = BTreeSet::new();
        for piece in bars.chunks(BARS_AT_ONCE) {
            let consent = Consent { apply: false, ..consent.clone() };
            let foreseen = client.mend_bars(&MendBars { bars: piece.to_vec(), consent }).await?;
            changed.extend(foreseen.changes.iter().map(|change| change.time));
            newer += foreseen.extent.newer_bars;
        }
        ensure!(
            changed.len() <= BARS_AT_ONCE,
            "{} bars differ; mend at most {BARS_AT_ONCE} at once, or drop the stream and replay the file",
            changed.len()
        );
        let first = bars[0].clone();
        bars.retain(|bar| changed.contains(&bar.bar().time) || changed.contains(&bar.time.instant));
        bars.extend(bars.is_empty().then_some(first));
    }
    let mut act = client.mend_bars(&MendBars { bars, consent }).await?;
    act.extent.newer_bars = act.extent.newer_bars.max(newer);
    if args.wait {
        patiently(|| client.settle()).await?;
    }
    output.show(&act, if args.wait { describe_settled } else { describe })
}

pub async fn drop(DropArgs { symbol, timeframe, at, consent }: DropArgs, output: Output) -> Result<()> {
    let drop = DropBars { symbol, timeframe, times: (!at.is_empty()).then_some(at), consent: consent.consent() };
    output.show(&Client::from_env()?.drop_bars(&drop).await?, describe)
}
