//! Finds the separator, the first row of data and what each column holds.

use std::str::FromStr;

use csv::StringRecord;

use crate::header::Header;
use crate::packing::Text;
use crate::records::{Place, Records, cell};
use crate::{Error, number, time};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header and the first bar must lie within this much of the start.
const HEAD_BYTES: usize = 256 << 10;
const HEAD_RECORDS: usize = 200;

pub const PRICES: [&str; 4] = ["open", "high", "low", "close"];

#[derive(Debug, Clone)]
pub struct Columns {
    pub time: usize,
    /// The time of day, where it has a column of its own.
    pub clock: Option<usize>,
    pub prices: [usize; 4],
    pub volume: Option<usize>,
    pub symbol: Option<usize>,
}

pub struct Layout {
    pub separator: u8,
    pub columns: Columns,
    /// A value beyond this many cells means that the row's cells have shifted.
    pub width: usize,
    pub start: Place,
}

/// The user's names for a file's columns, in order.
#[derive(Debug, Clone)]
pub struct ColumnList(StringRecord);

impl FromStr for ColumnList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names: Vec<_> = text.split(',').map(|name| name.trim().to_lowercase()).collect();
        let count = |name: &str| names.iter().filter(|given| *given == name).count();
        let known = |name: &str| PRICES.contains(&name) || ["date", "time", "volume", "skip", ""].contains(&name);
        if let Some(unknown) = names.iter().find(|name| !known(name)) {
            Err(format!("{unknown:?} is not one of date, time, open, high, low, close, volume and skip"))
        } else if PRICES.iter().any(|price| count(price) != 1) || count("date") + count("time") == 0 {
            Err("name a date or time, and each of open, high, low and close once".into())
        } else {
            Ok(Self(names.into()))
        }
    }
}

type Head = Vec<(Place, StringRecord)>;

pub fn find(Text { text, first_line, .. }: &Text, given: Option<&ColumnList>) -> Result<Layout, Error> {
    let start = &text.as_bytes()[..text.floor_char_boundary(HEAD_BYTES)];
    let heads = SEPARATORS.map(|separator| {
        let mut records = Records::new(start, separator, Place::start(*first_line));
        let owned = std::iter::from_fn(|| records.advance().map(|(place, record)| (place, record.clone())));
        (separator, owned.take(HEAD_RECORDS).collect::<Head>())
    });
    if heads.iter().any(|(_, head)| head.is_empty()) {
        return Err(Error::Empty);
    }
    if given.is_none() {
        // The row that names the most prices is the header, even if it lacks some.
        let rows = heads.iter().flat_map(|(separator, head)| (0..head.len()).map(move |at| (*separator, head, at)));
        let rows = rows.map(|(separator, head, at)| (Header::new(&head[at].1, head[at].0.line), separator, head, at));
        if let Some((header, separator, head, at)) = rows
            .rev()
            .filter(|(header, ..)| header.prices_named() >= 2)
            .max_by_key(|(header, ..)| header.prices_named())
        {
            let (names, below) = (&head[at].1, &head[at + 1..]);
            let start = below.first().ok_or(Error::Empty)?.0;
            let columns = header
                .columns(below)
                .map_err(|error| header.symbols_beside(&head[at.saturating_sub(1)..at + 2]).unwrap_or(error))?;
            return Ok(Layout { separator, columns, width: names.len(), start });
        }
    }
    let headless = heads.iter().find_map(|(separator, head)| {
        let rows = &head[head.iter().position(|(_, row)| is_data(row))?..];
        let sample = &rows.iter().find(|(_, row)| row.iter().any(time::is_dated)).unwrap_or(&rows[0]).1;
        let columns = match given {
            Some(ColumnList(names)) => Header::new(names, 0).columns(rows).ok()?,
            None => known_shape(sample)?,
        };
        Some(Layout { separator: *separator, columns, width: sample.len(), start: rows[0].0 })
    });
    headless.ok_or(Error::UnknownShape)
}

/// The number of cells, without empty ones at the end.
pub fn width(row: &StringRecord) -> usize {
    (0..row.len()).rfind(|&column| !cell(row, column).is_empty()).map_or(0, |last| last + 1)
}

pub fn is_data(row: &StringRecord) -> bool {
    (0..row.len()).filter(|&column| number::is_number(cell(row, column))).count() >= PRICES.len()
}

/// Other sources put close or low first, so a shape that is merely plausible is not guessed at.
fn known_shape(row: &StringRecord) -> Option<Columns> {
    let (first, width) = (cell(row, 0), width(row));
    let digits = time::epoch_count(first).map_or(0, |count| count.to_string().len());
    let binance = width == 12 && number::is_number(first) || width >= 6 && matches!(digits, 13 | 16);
    let kraken = width == 7 && digits == 10;
    let histdata = width == 6 && first.split_once(' ').is_some_and(|(date, clock)| (date.len(), clock.len()) == (8, 6));
    let metatrader = width == 7 && cell(row, 1).contains(':');
    let open = if metatrader { 2 } else { 1 };
    (binance || kraken || histdata || metatrader).then(|| Columns {
        time: 0,
        clock: metatrader.then_some(1),
        prices: [open, open + 1, open + 2, open + 3],
        volume: Some(open + 4),
        symbol: None,
    })
}
