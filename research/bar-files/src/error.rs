//! Why bars cannot be loaded.

use std::io;

use picket_trading::{MAX_SYMBOLS, Timeframe};

use crate::{Finding, MAX_LINE_BYTES, MAX_TEXT_BYTES};

const MAX_FAULTS_IN_ERROR: usize = 50;
const MAX_NAMES_IN_LIST: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(io::Error),
    #[error("it holds more than {} GiB of text; split it", MAX_TEXT_BYTES >> 30)]
    TooLarge,
    #[error("line {line} is longer than {} MiB, which no row of bars is", MAX_LINE_BYTES >> 20)]
    LongLine { line: u64 },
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
    #[error("cannot load {file}")]
    InFile { file: String, source: Box<Error> },
    #[error("the folder holds no bar files")]
    EmptyFolder,
    #[error("it holds several symbols, such as {first} and {other}, where one is expected")]
    SeveralSymbols { first: String, other: String },
    #[error("there are more than {MAX_SYMBOLS} symbols; pick some with --symbols")]
    TooManySymbols,
    #[error("{symbol} is given twice, by {first} and by {other}; leave one out, or rename it as in SYMBOL=FILE")]
    RepeatedSymbol { symbol: String, first: String, other: String },
    #[error("there are no bars of {}", list_names(.0))]
    UnknownSymbols(Vec<String>),
    #[error("{} has {} bars, but {} has {} bars; all symbols must have one timeframe", .0.0, .0.1, .1.0, .1.1)]
    MixedTimeframes((String, Timeframe), (String, Timeframe)),
}

/// A reader reports a limit inside an I/O error.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }
}

impl Error {
    pub(crate) fn unreadable(kind: &'static str, cause: impl ToString) -> Self {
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

pub(crate) fn list_names(names: &[String]) -> String {
    let (named, rest) = names.split_at(names.len().min(MAX_NAMES_IN_LIST));
    named.join(", ") + &if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) }
}
