//! Reading bar files from the command line.

use anyhow::Result;
use jiff::tz::TimeZone;
use picket_bar_files::{
    BarSet, ColumnList, Contents, DateOrder, DecimalMark, Encoding, ReadOptions, Source, read_sources,
};
use picket_trading::{Timeframe, time_zone};

use crate::output::printable;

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
    /// The columns in order, if the file does not say: date, time, open, high, low, close, volume, symbol, split, dividend or skip
    #[arg(long, value_name = "NAMES")]
    columns: Option<ColumnList>,
    /// How to read 01/02/2024, if the file does not show it: dmy, mdy or ymd
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The decimal mark, if the file does not show it: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
}

impl FileArgs {
    pub(super) fn options(&self) -> ReadOptions {
        let Self { timeframe, date_order, decimal, encoding, widen, .. } = *self;
        let (columns, zone) = (self.columns.clone(), self.timezone.clone());
        ReadOptions { columns, date_order, decimal, timeframe, zone, encoding, widen, keep_written: false }
    }

    /// Warns on standard error of what was skipped or looks wrong.
    pub(super) fn load(&self, sources: &[Source], picked: Option<&[String]>, options: &ReadOptions) -> Result<BarSet> {
        let contents = read(sources, picked, options)?;
        if self.skip_invalid {
            warn("skipped", &contents.invalid);
        }
        warn("warning:", &contents.jumps);
        warn("note:", &contents.notes.iter().collect::<Vec<_>>());
        contents.into_set(self.skip_invalid).map_err(|error| {
            let what = if let [only] = sources { only.to_string() } else { "the bars".into() };
            anyhow::Error::new(error).context(format!("cannot load {what}"))
        })
    }
}

pub(super) fn read(sources: &[Source], picked: Option<&[String]>, options: &ReadOptions) -> Result<Contents> {
    let mut contents = read_sources(sources, picked, options)?;
    if let Some(end) = contents.end.filter(|end| *end > picket_platform::now()) {
        contents.notes.push(format!("the last bar is unfinished: it closes at {end}"));
    }
    Ok(contents)
}

fn warn(label: &str, findings: &[impl ToString]) {
    for finding in findings.iter().take(MAX_WARNINGS) {
        eprintln!("{label} {}", printable(&finding.to_string()));
    }
    if findings.len() > MAX_WARNINGS {
        eprintln!("{label} {} more, which `picket bars check` lists", findings.len() - MAX_WARNINGS);
    }
}
