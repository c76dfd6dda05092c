//! The numeric columns besides a bar's own.

use std::collections::BTreeSet;

use csv::StringRecord;
use picket_trading::{ColumnName, ColumnTable, MAX_COLUMNS};

use crate::layout::Columns;
use crate::row::filled;
use crate::rows::FileRow;
use crate::{DecimalMark, Notes, header, number};

const INDEXES: [&str; 3] = ["index", "level0", "level1"];
const TIMES: [&str; 8] = ["closetime", "timeclose", "timehigh", "timelow", "endtime", "starttime", "unixtime", "epoch"];
const TIME_WORDS: [&str; 4] = ["time", "date", "datetime", "timestamp"];

/// Those of a header's free columns that scripts may read, if they prove to hold numbers.
pub fn named<'a>(free: impl Iterator<Item = (usize, &'a str)>) -> Vec<(usize, ColumnName)> {
    let mut seen = BTreeSet::new();
    let name = |(column, written): (usize, &str)| {
        let lower = written.to_lowercase();
        let words: Vec<_> = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let (first, last, whole) = (*words.first()?, *words.last()?, words.concat());
        let is_index = first == "unnamed" || INDEXES.contains(&whole.as_str());
        let is_time = header::names_a_time(&whole) || TIMES.contains(&whole.as_str()) || TIME_WORDS.contains(&last);
        // An adjusted value was worked out from later splits and dividends.
        let is_adjusted = words.iter().any(|word| word.starts_with("adj") || word.ends_with("adj"));
        let bare = written.strip_prefix('<').and_then(|name| name.strip_suffix('>')).unwrap_or(written);
        Some((column, ColumnName::new(bare).ok().filter(|_| !is_index && !is_time && !is_adjusted)?))
    };
    free.filter_map(name).filter(|(_, name)| seen.insert(name.clone())).collect()
}

/// What one of the file's columns held, over all its symbols.
#[derive(Clone, Copy, Default)]
pub struct Census {
    numbers: usize,
    texts: usize,
    first_text_line: u64,
}

impl Census {
    fn is_numeric(self) -> bool {
        self.texts <= self.numbers
    }
}

/// One symbol's cells, by column and then in the file's order. A blank is NaN, or lies past the end,
/// so that a column of text takes no room.
#[derive(Default)]
pub struct Cells(Vec<Vec<f64>>);

impl Cells {
    pub fn read(
        &mut self,
        row: &StringRecord,
        bar: &FileRow,
        columns: &Columns,
        mark: DecimalMark,
        all: &mut [Census],
    ) {
        self.0.resize_with(columns.others.len(), Vec::new);
        for (cells, &(column, _)) in self.0.iter_mut().zip(&columns.others) {
            let Some(cell) = filled(row, Some(column)) else { continue };
            let census = &mut all[column];
            if let Some(number) = number::float(cell, mark) {
                census.numbers += 1;
                cells.resize(bar.index as usize, f64::NAN);
                cells.push(number);
            } else {
                census.first_text_line = if census.texts == 0 { bar.line.into() } else { census.first_text_line };
                census.texts += 1;
            }
        }
    }

    pub fn into_table(self, rows: &[FileRow], columns: &Columns, all: &[Census]) -> ColumnTable {
        let numeric = columns.others.iter().zip(self.0).filter(|((column, _), _)| all[*column].is_numeric());
        let in_order = |cells: Vec<f64>| {
            rows.iter().map(|row| cells.get(row.index as usize).copied().filter(|cell| !cell.is_nan())).collect()
        };
        ColumnTable(numeric.take(MAX_COLUMNS).map(|((_, name), cells)| (name.clone(), in_order(cells))).collect())
    }
}

pub fn note(columns: &Columns, all: &[Census], notes: &mut Notes) {
    let mut numeric = columns.others.iter().filter(|(column, _)| all[*column].is_numeric());
    for (column, name) in numeric.by_ref().take(MAX_COLUMNS) {
        if let Census { texts: texts @ 1.., first_text_line: line, .. } = all[*column] {
            let name = name.as_str();
            notes.push(format!("cells of {name} that are no number, and count as blank: {texts}, from line {line} on"));
        }
    }
    if let Some((_, name)) = numeric.next() {
        notes.push(format!("only {MAX_COLUMNS} other columns are kept, so not those from {} on", name.as_str()));
    }
}
