//! Finds the separator, the first row of data and what each column holds.

use std::str::FromStr;

use csv::StringRecord;
use picket_trading::ColumnName;

use crate::actions::ActionColumns;
use crate::header::Header;
use crate::packing::Text;
use crate::records::{Place, Records, cell};
use crate::{Error, number, time, wide};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header and the first bar must lie within this much of the start.
const HEAD_BYTES: usize = 256 << 10;
/// Or within this many lines, which are long where thousands of tickers lie side by side.
const HEAD_LINES: usize = 8;
const MAX_HEAD_BYTES: usize = 16 << 20;
const HEAD_RECORDS: usize = 200;

pub const PRICES: [&str; 4] = ["open", "high", "low", "close"];

#[derive(Debug, Clone, Default)]
pub struct Columns {
    /// Empty unless the header names it.
    pub ticker: String,
    pub time: usize,
    /// The time of day, where it has a column of its own.
    pub clock: Option<usize>,
    pub prices: [usize; 4],
    pub volume: Option<usize>,
    pub symbol: Option<usize>,
    pub actions: ActionColumns,
    pub others: Vec<(usize, ColumnName)>,
}

pub struct Layout {
    pub separator: u8,
    /// One, or one for each ticker where they lie side by side.
    pub sections: Vec<Columns>,
    /// A value beyond this many cells means that the row's cells have shifted.
    pub width: usize,
    pub start: Place,
}

impl Layout {
    /// Its time columns are those of every section.
    pub fn shared(&self) -> &Columns {
        &self.sections[0]
    }
}

/// The user's names for a file's columns, in order.
#[derive(Debug, Clone)]
pub struct ColumnList(StringRecord);

impl FromStr for ColumnList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names: Vec<_> = text.split(',').map(|name| name.trim().to_lowercase()).collect();
        let count = |name: &str| names.iter().filter(|given| *given == name).count();
        let others = ["date", "time", "volume", "symbol", "split", "dividend", "skip", ""];
        let known = |name: &str| PRICES.contains(&name) || others.contains(&name);
        if let Some(unknown) = names.iter().find(|name| !known(name)) {
            Err(format!(
                "{unknown:?} is not one of date, time, open, high, low, close, volume, symbol, split, dividend and skip"
            ))
        } else if PRICES.iter().any(|price| count(price) != 1) || count("date") + count("time") == 0 {
            Err("name a date or time, and each of open, high, low and close once".into())
        } else {
            Ok(Self(names.into()))
        }
    }
}

pub type Head = [(Place, StringRecord)];

pub fn find(Text { text, first_line, .. }: &Text, given: Option<&ColumnList>) -> Result<Layout, Error> {
    let lines: usize = text.split_inclusive('\n').take(HEAD_LINES).map(str::len).sum();
    let start = &text.as_bytes()[..text.floor_char_boundary(lines.clamp(HEAD_BYTES, MAX_HEAD_BYTES))];
    let mut heads = Vec::new();
    // The first row that names the most prices is the header, even if it lacks some.
    let (mut header, mut most) = (None, 1);
    for separator in SEPARATORS {
        let mut records = Records::new(start, separator, Place::start(*first_line));
        let owned = std::iter::from_fn(|| records.advance().map(|(place, record)| (place, record.clone())));
        let head: Vec<_> = owned.take(HEAD_RECORDS).collect();
        if head.is_empty() {
            return Err(Error::Empty);
        }
        for (at, (place, row)) in head.iter().enumerate() {
            if given.is_none() && most < PRICES.len() && row.len() > 1 && row.as_slice().contains(char::is_alphabetic) {
                let named = Header::new(row, place.line).prices_named();
                if named > most {
                    (header, most) = (Some((heads.len(), at)), named);
                }
            }
        }
        heads.push((separator, head));
        if most == PRICES.len() {
            break;
        }
    }
    if let Some((head, at)) = header {
        return with_header(heads[head].0, &heads[head].1, at);
    }
    let headless = heads.iter().find_map(|(separator, head)| {
        let rows = &head[head.iter().position(|(_, row)| is_data(row))?..];
        let sample = &rows.iter().find(|(_, row)| row.iter().any(time::is_dated)).unwrap_or(&rows[0]).1;
        let columns = match given {
            Some(ColumnList(names)) => {
                Columns { others: Vec::new(), ..Header::new(names, 0).columns(&data(rows)).ok()? }
            }
            None => known_shape(sample)?,
        };
        Some(Layout { separator: *separator, sections: vec![columns], width: sample.len(), start: rows[0].0 })
    });
    headless.ok_or(Error::UnknownShape)
}

fn with_header(separator: u8, head: &Head, at: usize) -> Result<Layout, Error> {
    let (place, names) = &head[at];
    let start_after = |last: usize| head.get(last + 1).map(|(place, _)| *place).ok_or(Error::Empty);
    start_after(at)?;
    let (sections, last) = match Header::new(names, place.line).columns(&data(&head[at + 1..])) {
        Ok(columns) => (vec![Columns { ticker: wide::lone_ticker(head, at, &columns), ..columns }], at),
        Err(error) => wide::sections(head, at)?.ok_or(error)?,
    };
    Ok(Layout { separator, sections, width: names.len(), start: start_after(last)? })
}

pub fn data(rows: &Head) -> Vec<&StringRecord> {
    rows.iter().map(|(_, row)| row).filter(|row| is_data(row)).collect()
}

/// The number of cells, without empty ones at the end.
pub fn width(row: &StringRecord) -> usize {
    (0..row.len()).rfind(|&column| !cell(row, column).is_empty()).map_or(0, |last| last + 1)
}

pub fn is_data(row: &StringRecord) -> bool {
    (0..row.len()).filter(|&column| number::is_number(cell(row, column))).nth(PRICES.len() - 1).is_some()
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
        ..Columns::default()
    })
}
