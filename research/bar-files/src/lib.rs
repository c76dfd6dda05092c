//! Reads bar files as exchanges, brokers and spreadsheets write them.
//!
//! `packing` and `tables` make delimited text of any file. `layout` and `header` find the separator
//! and the columns, `number` and `time` read the cells, and `rows` makes bars of them. `spacing` finds
//! the timeframe, and `sequence` orders and judges the whole.

mod header;
mod layout;
mod number;
mod packing;
mod records;
mod rows;
mod sequence;
mod spacing;
mod tables;
mod time;

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::str::FromStr;

use jiff::tz::TimeZone;
use picket_trading::{Bar, Money, Time, Timeframe, WrittenTime};
use serde::Serialize;

pub use self::layout::ColumnList;
pub use self::number::DecimalMark;
pub use self::time::DateOrder;

/// After unpacking. Ten million rows of a Binance archive take about 1.5 GiB.
pub const MAX_TEXT_BYTES: u64 = 2 << 30;
const MAX_FAULTS_IN_ERROR: usize = 50;

/// Each of these settles something that a file may leave open.
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    pub columns: Option<ColumnList>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<DecimalMark>,
    pub timeframe: Option<Timeframe>,
    /// That of the times that name none. Without it they are UTC.
    pub zone: Option<TimeZone>,
    pub encoding: Option<Encoding>,
    /// Stretches a bar's range to take in its open and close.
    pub widen: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(label: &str) -> Result<Self, Self::Err> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            .map(Self)
            .ok_or("name an encoding, such as gbk, shift_jis or windows-1251")
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it holds more than {} GiB of text; split it", MAX_TEXT_BYTES >> 30)]
    TooLarge,
    #[error("it is a workbook; save it as CSV")]
    Workbook,
    #[error("the archive holds several files, such as {first:?} and {other:?}; unpack it and name one")]
    SeveralFiles { first: String, other: String },
    #[error("it cannot be read as {kind}: {cause}")]
    Unreadable { kind: &'static str, cause: String },
    #[error("it is not UTF-8, so name its encoding, as in --encoding gbk. As it was read, {0}")]
    Garbled(Box<Error>),
    #[error("it holds no bars")]
    Empty,
    #[error("no header names time, open, high, low and close, and the rows have no known shape; {NAME_COLUMNS}")]
    UnknownShape,
    #[error("the header on line {line} has no {column} column; add one, or {NAME_COLUMNS}")]
    MissingColumn { line: u64, column: &'static str },
    #[error("the header on line {line} has several {column} columns; keep one, or {NAME_COLUMNS}")]
    RepeatedColumn { line: u64, column: &'static str },
    #[error("it holds several symbols: {first} and, on line {line}, {other}; a file holds one symbol")]
    SeveralSymbols { line: u64, first: String, other: String },
    #[error("line {line}: {cell:?} may have the day or the month first; pass --date-order dmy or --date-order mdy")]
    AmbiguousDate { line: u64, cell: String },
    #[error("its two-digit years leave the dates out of order; pass --date-order dmy, mdy or ymd")]
    AmbiguousYear,
    #[error("line {line}: {cell:?} may hold decimals or thousands; pass --decimal point or --decimal comma")]
    AmbiguousNumber { line: u64, cell: String },
    #[error("its bars do not show their timeframe; pass --timeframe")]
    UnknownTimeframe,
    #[error("its bars are {found} apart, so they cannot be {given} bars; correct --timeframe or leave it out")]
    WrongTimeframe { given: Timeframe, found: Timeframe },
    #[error("{}", list_faults(.0))]
    Invalid(Vec<Finding>),
}

impl Error {
    fn unreadable(kind: &'static str, cause: impl ToString) -> Self {
        Self::Unreadable { kind, cause: cause.to_string() }
    }
}

const NAME_COLUMNS: &str = "name the columns in order, as in --columns time,open,high,low,close,volume";

fn list_faults(faults: &[Finding]) -> String {
    let mut text = format!("invalid rows: {}. Correct them, or pass --skip-invalid to leave them out", faults.len());
    text.extend(faults.iter().take(MAX_FAULTS_IN_ERROR).map(|fault| format!("\n  {fault}")));
    if faults.len() > MAX_FAULTS_IN_ERROR {
        text.push_str("\n  `picket bars check` lists the rest");
    }
    text
}

/// Something to say about one line of the file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub line: u64,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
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

/// All that is known of a file, whether or not it can be loaded.
#[derive(Debug, Serialize)]
pub struct BarFile {
    /// Invalid and repeated rows included.
    pub rows: usize,
    pub timeframe: Option<Timeframe>,
    pub first: Option<StatedBar>,
    pub last: Option<StatedBar>,
    /// Rows that cannot be loaded, by line.
    pub invalid: Vec<Finding>,
    /// Rows that load, but look like a split or a unit error.
    pub jumps: Vec<Finding>,
    /// What the reader did that the user may not expect.
    pub notes: Vec<String>,
    /// The valid bars, oldest first.
    #[serde(skip)]
    pub bars: Vec<Bar>,
    /// The time of each, as the file has it.
    #[serde(skip)]
    pub written: Vec<WrittenTime>,
}

/// At least one bar, oldest first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Series {
    pub timeframe: Timeframe,
    pub bars: Vec<Bar>,
    /// The time of each, as the file has it. That of a daily bar need not be its open.
    pub written: Vec<WrittenTime>,
}

impl BarFile {
    pub fn into_series(self, skip_invalid: bool) -> Result<Series, Error> {
        if !skip_invalid && !self.invalid.is_empty() {
            Err(Error::Invalid(self.invalid))
        } else if self.bars.is_empty() {
            Err(Error::Empty)
        } else {
            Ok(Series {
                timeframe: self.timeframe.ok_or(Error::UnknownTimeframe)?,
                bars: self.bars,
                written: self.written,
            })
        }
    }
}

/// Reads a file that needs no options and has no invalid row, such as the sample data.
pub fn series(bytes: &[u8]) -> Result<Series, Error> {
    read(bytes, &ReadOptions::default())?.into_series(false)
}

/// `-` is standard input.
pub fn read_path(path: &Path, options: &ReadOptions) -> Result<BarFile, Error> {
    if path == "-" { read(io::stdin().lock(), options) } else { read(std::fs::File::open(path)?, options) }
}

pub fn read(input: impl Read, options: &ReadOptions) -> Result<BarFile, Error> {
    let text = packing::text(input, options)?;
    let layout = layout::find(&text, options.columns.as_ref());
    let layout = layout.map_err(|error| if text.is_garbled { Error::Garbled(error.into()) } else { error })?;
    let table = rows::read(&text.text, &layout, options)?;
    drop(text);
    sequence::arrange(table, options)
}
