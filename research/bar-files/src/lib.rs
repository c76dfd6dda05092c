//! Reads bar files as exchanges, brokers and spreadsheets write them.
//!
//! `packing` and `tables` make delimited text of any file, within `bounds`. `layout`, `header` and `wide` find the
//! separator and the columns, and `conventions` how dates and numbers are written. `number`, `time` and `row` read
//! the cells, and `gathering` sorts them into `rows` by symbol. `spacing` finds the timeframe, and `sequence` orders and
//! judges each symbol's bars, with `actions` and `adjusted` for splits and dividends and `others` for the
//! remaining columns. `sources`, `folder` and `join` read several files as one.

mod actions;
mod adjusted;
mod bounds;
mod contents;
mod conventions;
mod error;
mod folder;
mod gathering;
mod header;
mod join;
mod layout;
mod number;
mod others;
mod packing;
mod records;
mod row;
mod rows;
mod sequence;
mod sources;
mod spacing;
mod tables;
mod time;
mod wide;

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Read;
use std::str::FromStr;

use jiff::tz::TimeZone;
use picket_trading::Timeframe;

pub use self::contents::{BarSet, Contents, Finding, Notes, Reading, Series, StatedBar};
pub use self::error::Error;
pub use self::layout::ColumnList;
pub use self::number::DecimalMark;
pub use self::sources::{STANDARD_INPUT, Source, read_sources};
pub use self::time::DateOrder;

/// After unpacking. Ten million rows of a Binance archive take about 1.5 GiB.
pub const MAX_TEXT_BYTES: u64 = 2 << 30;
/// Of a line, or a candle in JSON. A row with 5,000 symbols side by side takes about 1 MiB.
pub const MAX_LINE_BYTES: usize = 4 << 20;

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
    /// Fills `written`, which only a replay needs.
    pub keep_written: bool,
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

/// The symbols to take from a file that holds several. `None` takes all.
type Picks<'a> = Option<&'a HashSet<&'a str>>;

/// Reads a file of one symbol that needs no options and has no invalid row, such as the sample data.
pub fn series(bytes: &[u8]) -> Result<Series, Error> {
    let options = ReadOptions { keep_written: true, ..ReadOptions::default() };
    let mut series = read(bytes, &options)?.into_set(false)?.series;
    match &series[..] {
        [first, other, ..] => Err(Error::SeveralSymbols { first: first.symbol.clone(), other: other.symbol.clone() }),
        _ => series.pop().ok_or(Error::Empty),
    }
}

pub fn read(input: impl Read, options: &ReadOptions) -> Result<Contents, Error> {
    read_picked(Cow::Owned(packing::of_stream(input, options)?), options, None)
}

fn read_picked(text: Cow<packing::Text>, options: &ReadOptions, picks: Picks<'_>) -> Result<Contents, Error> {
    let layout = layout::find(&text, options.columns.as_ref());
    let layout = layout.map_err(|error| if text.is_garbled { Error::Garbled(error.into()) } else { error })?;
    let reader = row::RowReader::new(&text.text, &layout, options)?;
    let mut table = gathering::read(&reader, picks)?;
    let mut spacing = sequence::order(&mut table, options)?;
    // A sparse symbol has its file's timeframe, also when it is picked alone.
    if picks.is_some() && table.holds_several && !table.symbols.is_empty() && !spacing.is_some_and(|it| it.is_regular) {
        let whole = gathering::read(&reader, None).and_then(|mut whole| sequence::order(&mut whole, options));
        spacing = whole.unwrap_or(spacing);
    }
    drop(text);
    sequence::arrange(table, spacing, &layout, options)
}
