//! Tickers that a header names: in a row of their own, as yfinance writes them, or as in `Open_AAPL`.

use std::collections::{BTreeMap, HashSet};

use csv::StringRecord;

use crate::Error;
use crate::header::Header;
use crate::layout::{self, Columns, Head, PRICES};
use crate::records::cell;

const LABELS: [&str; 4] = ["ticker", "tickers", "symbol", "symbols"];
/// These set apart several prices of one symbol.
const QUOTES: [&str; 6] = ["bid", "ask", "mid", "adj", "adjusted", "prev"];
const JOINTS: [char; 5] = [' ', '.', '_', '-', ':'];

/// A column's ticker, which may be empty, and its field.
type Label<'a> = (&'a str, &'a str);

fn beside(head: &Head, at: usize) -> impl Iterator<Item = usize> {
    [at.checked_sub(1), Some(at + 1)].into_iter().flatten().filter(|&row| row < head.len())
}

fn is_labelled(row: &StringRecord) -> bool {
    row.iter().any(|name| LABELS.iter().any(|label| label.eq_ignore_ascii_case(name.trim())))
}

/// Of a file with one set of prices. Empty if there is none.
pub fn lone_ticker(head: &Head, at: usize, columns: &Columns) -> String {
    let mut rows = beside(head, at).map(|row| &head[row].1).filter(|row| is_labelled(row) && !layout::is_data(row));
    let shared = rows.find_map(|row| {
        let [ticker, rest @ ..] = columns.prices.map(|column| cell(row, column));
        rest.iter().all(|other| *other == ticker).then_some(ticker)
    });
    shared.unwrap_or_default().into()
}

/// The columns of each ticker, sorted by name, and the header's last row. `None` unless there are several.
pub fn sections(head: &Head, at: usize) -> Result<Option<(Vec<Columns>, usize)>, Error> {
    let spelt = |row: usize| {
        PRICES.iter().filter(|price| head[row].1.iter().any(|name| name.trim().eq_ignore_ascii_case(price))).count()
    };
    // O, H, LOW and C are tickers too, so the row at `at` may be either.
    let pairs = beside(head, at).map(|other| if spelt(other) > spelt(at) { (other, at) } else { (at, other) });
    for (fields, tickers) in pairs {
        let (names, row) = (&head[fields].1, &head[tickers].1);
        if is_labelled(row) || !layout::is_data(row) {
            let labels = (0..names.len()).map(|column| (cell(row, column), cell(names, column)));
            let last = fields.max(tickers);
            if let Some(sections) = by_ticker(labels.collect(), head[fields].0.line, &head[last + 1..])? {
                return Ok(Some((sections, last)));
            }
        }
    }
    Ok(by_ticker(affixed(&head[at].1), head[at].0.line, &head[at + 1..])?.map(|sections| (sections, at)))
}

fn by_ticker(labels: Vec<Label<'_>>, line: u64, below: &Head) -> Result<Option<Vec<Columns>>, Error> {
    let mut groups = BTreeMap::<&str, Vec<(usize, &str)>>::new();
    for (column, (ticker, field)) in labels.into_iter().enumerate() {
        groups.entry(ticker).or_default().push((column, field));
    }
    let (tickers, shared): (Vec<_>, Vec<_>) = groups
        .into_iter()
        .partition(|(ticker, fields)| !ticker.is_empty() && Header::of(fields.clone(), line).prices_named() >= 2);
    if tickers.len() < 2 {
        return Ok(None);
    }
    let (shared, rows): (Vec<_>, _) =
        (shared.into_iter().flat_map(|(_, fields)| fields).collect(), layout::data(below));
    if rows.is_empty() {
        return Err(Error::Empty);
    }
    let section = |(ticker, own): (&str, Vec<_>)| {
        let columns = Header::of([own, shared.clone()].concat(), line).columns(&rows)?;
        Ok(Columns { ticker: ticker.into(), symbol: None, ..columns })
    };
    tickers.into_iter().map(section).collect::<Result<_, _>>().map(Some)
}

/// Takes each name apart at a joint. The tickers are what stands before or after `open`.
fn affixed(row: &StringRecord) -> Vec<Label<'_>> {
    fn readings(name: &str) -> impl Iterator<Item = Label<'_>> {
        name.match_indices(JOINTS).flat_map(|(at, _)| [(&name[..at], &name[at + 1..]), (&name[at + 1..], &name[..at])])
    }
    let names = || (0..row.len()).map(|column| cell(row, column));
    let with = |price: &str| -> HashSet<_> {
        names().flat_map(readings).filter(|(_, field)| field.eq_ignore_ascii_case(price)).map(|it| it.0).collect()
    };
    let [mut tickers, rest @ ..] = PRICES.map(with);
    tickers.retain(|ticker| {
        rest.iter().all(|others| others.contains(ticker)) && !QUOTES.iter().any(|it| it.eq_ignore_ascii_case(ticker))
    });
    // The longest, so that `BRK.B.Open` is not taken for a field of `BRK`.
    let label = |name| {
        let known = readings(name).filter(|(ticker, _)| tickers.contains(ticker));
        known.max_by_key(|(ticker, field)| (PRICES.iter().any(|it| it.eq_ignore_ascii_case(field)), ticker.len()))
    };
    names().map(|name| label(name).unwrap_or(("", name))).collect()
}
