//! Reading a bar file from the command line, and `bars check`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use picket_bar_files::{
    BarFile, ColumnList, DateOrder, DecimalMark, Encoding, Finding, ReadOptions, Series, StatedBar,
};
use picket_trading::{Timeframe, time_zone};

use crate::output::{Output, printable, table};

const MAX_WARNINGS: usize = 10;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Bar file")]
pub struct FileArgs {
    /// The length of a bar, such as 1m, 1h, 1d or 1mo [default: inferred]
    #[arg(long)]
    timeframe: Option<Timeframe>,
    /// Leave out rows that are impossible or unreadable, instead of refusing the file
    #[arg(long)]
    pub skip_invalid: bool,
    /// Stretch a bar's range to take in its open and close, instead of refusing it
    #[arg(long)]
    widen: bool,
    /// The zone of the times that name none, such as America/New_York [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = |name: &str| time_zone(name).ok_or("name a zone, such as America/New_York"))]
    timezone: Option<TimeZone>,
    /// The encoding of a text file that is not UTF-8, such as gbk
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// The columns in order, if the file does not say: date, time, open, high, low, close, volume or skip
    #[arg(long, value_name = "NAMES")]
    columns: Option<ColumnList>,
    /// How to read 01/02/2024, if the file does not show it: dmy, mdy or ymd
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The decimal mark, if the file does not show it: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
}

fn cannot_load(path: &Path) -> String {
    if path == "-" { "cannot load standard input".into() } else { format!("cannot load {}", path.display()) }
}

impl FileArgs {
    fn read(&self, path: &Path) -> Result<BarFile> {
        let Self { timeframe, date_order, decimal, encoding, widen, .. } = *self;
        let (columns, zone) = (self.columns.clone(), self.timezone.clone());
        let options = ReadOptions { columns, date_order, decimal, timeframe, zone, encoding, widen };
        let mut file = picket_bar_files::read_path(path, &options).with_context(|| cannot_load(path))?;
        if let Some((last, timeframe)) = file.written.last().zip(file.timeframe)
            && last.end(timeframe) > picket_platform::now()
        {
            file.notes.push(format!("the last bar is unfinished: it closes at {}", last.end(timeframe)));
        }
        Ok(file)
    }

    /// Warns on standard error of what was skipped or looks wrong.
    pub fn load(&self, path: &Path) -> Result<Series> {
        let file = self.read(path)?;
        if self.skip_invalid {
            warn("skipped", &file.invalid);
        }
        warn("warning:", &file.jumps);
        for note in &file.notes {
            eprintln!("note: {note}");
        }
        file.into_series(self.skip_invalid).with_context(|| cannot_load(path))
    }

    pub(super) fn check(&self, path: &Path, output: Output) -> Result<()> {
        let file = self.read(path)?;
        output.show(&file, describe)?;
        ensure!(
            self.skip_invalid || file.invalid.is_empty(),
            "invalid rows: {}, the first on {}. The file loads only with --skip-invalid",
            file.invalid.len(),
            file.invalid[0],
        );
        Ok(())
    }
}

fn warn(label: &str, findings: &[Finding]) {
    for finding in findings.iter().take(MAX_WARNINGS) {
        eprintln!("{label} {}", printable(&finding.to_string()));
    }
    if findings.len() > MAX_WARNINGS {
        eprintln!("{label} {} more, which `picket bars check` lists", findings.len() - MAX_WARNINGS);
    }
}

fn describe(file: &BarFile) -> String {
    let timeframe = file.timeframe.map_or("unknown".into(), |timeframe| timeframe.to_string());
    let row = |label: &str, bar: &StatedBar| {
        let [open, high, low, close, volume] = [bar.open, bar.high, bar.low, bar.close, bar.volume]
            .map(|amount| amount.map_or("?".into(), |amount| amount.to_string()));
        [label.into(), bar.time.to_string(), open, high, low, close, volume]
    };
    let ends = [("first", &file.first), ("last", &file.last)];
    let mut lines = vec![
        format!("{} rows, {} valid bars, timeframe {timeframe}\n", file.rows, file.bars.len()),
        table(
            ["", "time", "open", "high", "low", "close", "volume"],
            ends.iter().filter_map(|(label, bar)| Some(row(label, bar.as_ref()?))),
        ),
    ];
    lines.extend(file.notes.iter().map(|note| format!("\nNote: {note}.")));
    for (title, findings) in [("Invalid rows", &file.invalid), ("Jumps", &file.jumps)] {
        lines.extend((!findings.is_empty()).then(|| format!("\n{title} ({}):", findings.len())));
        lines.extend(findings.iter().map(|finding| format!("  {finding}")));
    }
    lines.join("\n")
}
