//! What reading gives: the bars of each symbol, and all that there is to say about them.

use std::fmt;

use picket_trading::{Bar, ColumnTable, Money, Time, Timeframe, WrittenTime};
use serde::{Serialize, Serializer};

use crate::Error;
use crate::spacing::Spacing;

/// Something to say about one line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// Where several files were read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub line: u64,
    pub message: String,
}

impl Finding {
    pub(crate) fn new(line: u64, message: impl Into<String>) -> Self {
        Self { file: None, line, message: message.into() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.iter().try_for_each(|file| write!(f, "{file}, "))?;
        write!(f, "line {}: {}", self.line, self.message)
    }
}

/// What the reader did that the user may not expect. Counts add up over symbols and files.
#[derive(Debug, Default)]
pub struct Notes {
    counts: Vec<(&'static str, usize)>,
    remarks: Vec<String>,
}

impl Notes {
    pub fn push(&mut self, remark: impl Into<String>) {
        self.remarks.push(remark.into());
    }

    pub(crate) fn count(&mut self, what: &'static str, more: usize) {
        match self.counts.iter_mut().find(|(counted, _)| *counted == what) {
            Some((_, count)) => *count += more,
            None => self.counts.extend((more > 0).then_some((what, more))),
        }
    }

    /// `about` is the symbol or the file that they concern, if there are several.
    pub(crate) fn append(&mut self, other: Self, about: Option<&str>) {
        other.counts.into_iter().for_each(|(what, count)| self.count(what, count));
        self.remarks.extend(other.remarks.into_iter().map(|remark| concerning(about, remark)));
    }

    pub fn iter(&self) -> impl Iterator<Item = String> {
        self.counts.iter().map(|(what, count)| format!("{what}: {count}")).chain(self.remarks.iter().cloned())
    }
}

impl Serialize for Notes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

pub(crate) fn concerning(name: Option<&str>, message: String) -> String {
    match name {
        Some(name) => format!("{name}: {message}"),
        None => message,
    }
}

/// A row as the file states it, unrounded and perhaps impossible. An unreadable cell is `None`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct StatedBar {
    pub time: Time,
    pub open: Option<Money>,
    pub high: Option<Money>,
    pub low: Option<Money>,
    pub close: Option<Money>,
    pub volume: Option<Money>,
}

/// All that is known of a file, or of several together, whether or not it can be loaded.
#[derive(Debug, Default, Serialize)]
pub struct Contents {
    /// Invalid and repeated rows included.
    pub rows: usize,
    pub timeframe: Option<Timeframe>,
    pub first: Option<StatedBar>,
    pub last: Option<StatedBar>,
    /// Rows that cannot be loaded, by line.
    pub invalid: Vec<Finding>,
    /// Rows that load, but look like a unit error or a split that nothing explains.
    pub jumps: Vec<Finding>,
    pub notes: Notes,
    /// Those that have a valid bar.
    #[serde(skip)]
    pub symbols: Vec<Reading>,
    /// When the newest bar is finished.
    #[serde(skip)]
    pub end: Option<Time>,
    /// Symbols that were asked for, and have no valid bar.
    #[serde(skip)]
    pub(crate) missing: Vec<String>,
    /// Symbols that were not picked count too.
    #[serde(skip)]
    pub(crate) holds_several: bool,
    #[serde(skip)]
    pub(crate) spacing: Option<Spacing>,
}

/// A [`Series`] whose timeframe may be unknown.
#[derive(Debug)]
pub struct Reading {
    pub symbol: String,
    pub bars: Vec<Bar>,
    pub written: Vec<WrittenTime>,
    pub columns: ColumnTable,
}

/// At least one bar, oldest first.
#[derive(Debug, Clone, PartialEq)]
pub struct Series {
    /// Empty if bytes were read that name none.
    pub symbol: String,
    pub timeframe: Timeframe,
    pub bars: Vec<Bar>,
    /// The time of each, as the file has it, if that was asked for. That of a daily bar need not be its open.
    pub written: Vec<WrittenTime>,
    pub columns: ColumnTable,
}

impl Series {
    pub fn truncate(&mut self, bars: usize) {
        self.bars.truncate(bars);
        self.written.truncate(bars);
        self.columns.0.values_mut().for_each(|cells| cells.truncate(bars));
    }
}

/// At least one symbol, each once.
#[derive(Debug, Clone, PartialEq)]
pub struct BarSet {
    pub timeframe: Timeframe,
    pub series: Vec<Series>,
}

impl Contents {
    pub fn into_set(self, skip_invalid: bool) -> Result<BarSet, Error> {
        if !skip_invalid && !self.invalid.is_empty() {
            return Err(Error::Invalid(self.invalid));
        } else if !self.missing.is_empty() {
            return Err(Error::UnknownSymbols(self.missing));
        } else if self.symbols.is_empty() {
            return Err(Error::Empty);
        }
        let timeframe = self.timeframe.ok_or(Error::UnknownTimeframe)?;
        let series = |Reading { symbol, bars, written, columns }| Series { symbol, timeframe, bars, written, columns };
        Ok(BarSet { timeframe, series: self.symbols.into_iter().map(series).collect() })
    }
}
