//! `picket bars check`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use picket_bar_files::{Contents, Reading, Source, StatedBar};
use picket_trading::{ColumnName, Price, Split, Time};
use serde::Serialize;

use super::file::{self, FileArgs};
use crate::output::{Output, cells, table};

#[derive(Serialize)]
struct Checked<'a> {
    #[serde(flatten)]
    contents: &'a Contents,
    symbols: Vec<Summary<'a>>,
}

/// Of one symbol's valid bars.
#[derive(Serialize)]
struct Summary<'a> {
    symbol: &'a str,
    bars: usize,
    first: Time,
    last: Time,
    splits: Vec<SplitAt>,
    dividends: Vec<DividendAt>,
    columns: Vec<&'a str>,
}

#[derive(Serialize)]
struct SplitAt {
    time: Time,
    split: Split,
}

#[derive(Serialize)]
struct DividendAt {
    time: Time,
    dividend: Price,
}

impl<'a> Summary<'a> {
    fn of(Reading { symbol, bars, columns, .. }: &'a Reading) -> Self {
        Self {
            symbol,
            bars: bars.len(),
            first: bars[0].time,
            last: bars[bars.len() - 1].time,
            splits: bars.iter().filter_map(|bar| Some(SplitAt { time: bar.time, split: bar.split? })).collect(),
            dividends: bars
                .iter()
                .filter_map(|bar| Some(DividendAt { time: bar.time, dividend: bar.dividend? }))
                .collect(),
            columns: columns.0.keys().map(ColumnName::as_str).collect(),
        }
    }
}

pub fn run(path: PathBuf, format: &FileArgs, output: Output) -> Result<()> {
    let contents = &file::read(&[Source { symbol: None, path }], None, &format.options())?;
    output.show(&Checked { contents, symbols: contents.symbols.iter().map(Summary::of).collect() }, describe)?;
    ensure!(
        format.skip_invalid || contents.invalid.is_empty(),
        "invalid rows: {}, the first on {}. The file loads only with --skip-invalid",
        contents.invalid.len(),
        contents.invalid[0],
    );
    Ok(())
}

fn describe(Checked { contents, symbols }: &Checked<'_>) -> String {
    let timeframe = contents.timeframe.map_or("unknown".into(), |timeframe| timeframe.to_string());
    let row = |label: &str, bar: &StatedBar| {
        let [open, high, low, close, volume] = [bar.open, bar.high, bar.low, bar.close, bar.volume]
            .map(|amount| amount.map_or("?".into(), |amount| amount.to_string()));
        [label.into(), bar.time.to_string(), open, high, low, close, volume]
    };
    let bars: usize = symbols.iter().map(|summary| summary.bars).sum();
    let ends = [("first", &contents.first), ("last", &contents.last)];
    let mut lines = vec![
        format!("{} rows, {} valid bars, timeframe {timeframe}\n", contents.rows, bars),
        table(
            ["", "time", "open", "high", "low", "close", "volume"],
            ends.iter().filter_map(|(label, bar)| Some(row(label, bar.as_ref()?))),
        ),
    ];
    let summary = |Summary { symbol, bars, first, last, splits, dividends, columns }: &Summary<'_>| {
        cells([symbol, bars, first, last, &splits.len(), &dividends.len(), &columns.join(", ")])
    };
    if !symbols.is_empty() {
        let header = ["symbol", "bars", "first", "last", "splits", "dividends", "other columns"];
        lines.push(format!("\n{}", table(header, symbols.iter().map(summary))));
    }
    let splits: Vec<_> = symbols.iter().flat_map(|it| it.splits.iter().map(|split| (it.symbol, split))).collect();
    lines.extend((!splits.is_empty()).then(|| format!("\nSplits ({}):", splits.len())));
    lines.extend(splits.iter().map(|(symbol, SplitAt { time, split })| format!("  {symbol}: {split} for 1 at {time}")));
    lines.extend(contents.notes.iter().map(|note| format!("\nNote: {note}.")));
    for (title, findings) in [("Invalid rows", &contents.invalid), ("Jumps", &contents.jumps)] {
        lines.extend((!findings.is_empty()).then(|| format!("\n{title} ({}):", findings.len())));
        lines.extend(findings.iter().map(|finding| format!("  {finding}")));
    }
    lines.join("\n")
}
