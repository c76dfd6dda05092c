//! Gathers a file's rows by symbol.

use std::collections::{HashMap, HashSet};

use csv::StringRecord;
use picket_trading::{MAX_SYMBOLS, WrittenTime};

use crate::actions::Listed;
use crate::contents::concerning;
use crate::error::list_names;
use crate::layout::Columns;
use crate::others::{Cells, Census};
use crate::records::{Place, cell};
use crate::row::{RowReader, filled};
use crate::rows::{FileRow, SymbolRows, Table};
use crate::time::{Stamp, Style};
use crate::{Error, Finding, Picks, number, time};

/// How rows find their symbols.
#[derive(Clone, Copy)]
enum Grouping<'a> {
    /// Each row has a bar of each section.
    Sections,
    Column(usize),
    /// The symbol column names only this, though not on every row.
    Lone(usize, &'a str),
}

struct Gathering<'a> {
    reader: &'a RowReader<'a>,
    grouping: Grouping<'a>,
    table: Table,
    places: HashMap<String, usize>,
    /// Symbols that have a bar, and were not picked.
    passed_over: HashSet<String>,
    with_bars: usize,
    /// The earliest and the latest time, each with its row and its section.
    span: Option<[(WrittenTime, Place, usize); 2]>,
    /// Text is a fault between two bars, and a remark above the first or below the last.
    remarks: Vec<Finding>,
}

pub fn read(reader: &RowReader<'_>, picks: Picks<'_>) -> Result<Table, Error> {
    let Some(column) = reader.layout.shared().symbol else {
        let holds_several = reader.layout.sections.len() > 1;
        return Ok(Gathering::run(reader, Grouping::Sections, picks.filter(|_| holds_several))?.finish(holds_several));
    };
    let gathering = Gathering::run(reader, Grouping::Column(column), picks)?;
    let with_bars = gathering.table.symbols.iter().filter(|symbol| !symbol.rows.is_empty());
    let mut names = with_bars.map(|it| &it.symbol).chain(&gathering.passed_over).filter(|name| !name.is_empty());
    let (lone, holds_several) = (names.next().cloned().unwrap_or_default(), names.next().is_some());
    if holds_several || gathering.table.symbols.len() == 1 && gathering.passed_over.is_empty() {
        return Ok(gathering.finish(holds_several));
    }
    drop(gathering);
    Ok(Gathering::run(reader, Grouping::Lone(column, &lone), None)?.finish(false))
}

impl<'a> Gathering<'a> {
    fn run(reader: &'a RowReader<'a>, grouping: Grouping<'a>, picks: Picks<'_>) -> Result<Self, Error> {
        let layout = reader.layout;
        let is_undated = reader.style == Style::Epoch && reader.options.zone.is_none();
        let table = Table { is_undated, census: vec![Census::default(); layout.width], ..Table::default() };
        let (places, passed_over, remarks) = Default::default();
        let mut this = Self { reader, grouping, table, places, passed_over, with_bars: 0, span: None, remarks };
        let is_picked = |name: &str| name.is_empty() || picks.is_none_or(|picks| picks.contains(name));
        match grouping {
            Grouping::Sections => {
                let picked = layout.sections.iter().enumerate().filter(|(_, columns)| is_picked(&columns.ticker));
                picked.for_each(|(section, columns)| this.open(&columns.ticker, section));
            }
            Grouping::Lone(_, name) => this.open(name, 0),
            Grouping::Column(_) => {}
        }
        let mut records = reader.records(layout.start);
        while let Some((place, row)) = records.advance() {
            let name = if let Grouping::Column(column) = grouping { Some(cell(row, column)) } else { None };
            match name {
                Some(name) if !is_picked(name) && !reader.swallows_rows(row) => this.pass_over(name, row),
                _ => this.take(name, place, row),
            }
            if this.with_bars > MAX_SYMBOLS {
                return Err(Error::TooManySymbols);
            }
        }
        Ok(this)
    }

    fn open(&mut self, symbol: &str, section: usize) {
        self.places.insert(symbol.into(), self.table.symbols.len());
        self.table.symbols.push(SymbolRows {
            symbol: symbol.into(),
            section,
            rows: Vec::new(),
            listed: Vec::new(),
            adjusted: Vec::new(),
            others: Cells::default(),
            spacing: None,
            ends_in_an_extra: false,
            clock: self.reader.clock(),
        });
    }

    fn pass_over(&mut self, name: &str, row: &StringRecord) {
        let reader = self.reader;
        let bar = || reader.bar(reader.clock().read(reader.stamp(row)?)?, row, reader.layout.shared()).ok();
        if !self.passed_over.contains(name) && !reader.is_too_wide(row) && bar().is_some() {
            self.passed_over.insert(name.into());
        }
    }

    fn take(&mut self, name: Option<&str>, place: Place, row: &StringRecord) {
        let (reader, stamp) = (self.reader, self.reader.stamp(row));
        if stamp.is_none() && reader.is_remark(row) {
            if self.span.is_some() && !cell(row, reader.layout.shared().prices[0]).to_lowercase().contains("open") {
                self.remarks.push(Finding::new(place.line, "this is text, not a bar"));
            }
            return;
        }
        let symbols = name.map_or(0..self.table.symbols.len(), |name| {
            let at = self.places.get(name).copied().unwrap_or_else(|| {
                self.open(name, 0);
                self.table.symbols.len() - 1
            });
            at..at + 1
        });
        let shape = if reader.swallows_rows(row) {
            Shape::Swallowing
        } else if reader.is_too_wide(row) {
            Shape::TooWide
        } else {
            Shape::Sound
        };
        let is_wide = reader.layout.sections.len() > 1;
        for at in symbols {
            if let Err(fault) = self.take_bar(at, place, row, stamp.clone(), shape) {
                // What is wrong with the whole row is said once.
                let is_of_row = stamp.is_none() || shape != Shape::Sound;
                let ticker = (is_wide && !is_of_row).then_some(self.table.symbols[at].symbol.as_str());
                self.table.invalid.append(&mut self.remarks);
                self.table.invalid.push(Finding::new(place.line, concerning(ticker, fault)));
                if is_of_row {
                    break;
                }
            }
        }
    }

    fn take_bar(
        &mut self,
        at: usize,
        place: Place,
        row: &StringRecord,
        stamp: Option<Stamp>,
        shape: Shape,
    ) -> Result<(), String> {
        let (reader, Table { symbols, notes, census, invalid, short_years, .. }) = (self.reader, &mut self.table);
        let symbol = &mut symbols[at];
        let columns = &reader.layout.sections[symbol.section];
        let time = stamp.and_then(|stamp| symbol.clock.read(stamp));
        let has_prices = shape == Shape::Swallowing || !has_no_prices(row, columns);
        if let Some(time) = time.filter(|_| has_prices) {
            let end = (time, place, symbol.section);
            let [first, last] = self.span.get_or_insert_with(|| {
                *short_years = time::has_short_year(cell(row, columns.time));
                [end; 2]
            });
            if time.instant < first.0.instant {
                *first = end;
            } else if time.instant > last.0.instant {
                *last = end;
            }
        }

        let (split, dividend) = (reader.split(row, columns), reader.dividend(row, columns));
        let is_own = !matches!(self.grouping, Grouping::Lone(column, name) if !["", name].contains(&cell(row, column)));
        let listed = (split.clone().unwrap_or_default(), dividend.clone().unwrap_or_default());
        let lists = is_own && listed != (None, None);
        let lost = |fault: String| if lists { fault + "; skipping it loses its split or dividend" } else { fault };
        let written = match (time, shape) {
            (_, Shape::Swallowing) => return Err("a quote is not closed, which hides the rows after it".into()),
            _ if !has_prices && !lists && split.is_ok() && dividend.is_ok() => None,
            (None, _) => return Err(lost(reader.time_fault(row))),
            (_, Shape::TooWide) => return Err(lost(reader.miscount(row))),
            (time, Shape::Sound) => time,
        };
        if let Some(written) = written.filter(|_| lists) {
            symbol.listed.push(Listed { written, line: place.line, split: listed.0, dividend: listed.1 });
        }
        let bar = written.filter(|_| has_prices).map(|time| reader.bar(time, row, columns)).transpose()?;
        split.and(dividend)?;
        let Some((WrittenTime { instant, offset }, (bar, is_widened))) = written.zip(bar) else {
            notes.count("rows that have no prices, and are no bars", (reader.layout.sections.len() == 1).into());
            return Ok(());
        };

        invalid.append(&mut self.remarks);
        if reader.volume(row, columns).is_none() {
            notes.count("bars that state no volume, and get 0", 1);
        }
        if is_widened {
            notes.count("bars that were widened to their open and close", 1);
        }
        self.with_bars += usize::from(symbol.rows.is_empty() && !symbol.symbol.is_empty());
        // The bound on a file's text keeps both within 32 bits.
        let (line, index) = (place.line as u32, symbol.rows.len() as u32);
        let prices = [bar.open, bar.high, bar.low, bar.close];
        let bar = FileRow { time: instant, instant, offset, prices, volume: bar.volume, line, index };
        symbol.others.read(row, &bar, columns, reader.mark, census);
        if columns.actions.adjusted.is_some() {
            let cell = filled(row, columns.actions.adjusted);
            symbol.adjusted.push(cell.and_then(|cell| number::plain(cell, reader.mark)?.parse().ok()));
        }
        symbol.rows.push(bar);
        Ok(())
    }

    fn finish(self, holds_several: bool) -> Table {
        let Self { reader, mut table, span, remarks, .. } = self;
        let stated = |(time, place, section): (_, _, usize)| {
            let columns = &reader.layout.sections[section];
            reader.records(place).advance().map(|(_, row)| (time, reader.stated(time, row, columns)))
        };
        [table.first, table.last] = span.map_or([None, None], |span| span.map(stated));
        if let Some(remark) = remarks.first() {
            table.notes.push(format!("the text from line {} on is ignored", remark.line));
        }
        table.symbols.sort_unstable_by(|one, other| one.symbol.cmp(&other.symbol));
        if holds_several && table.symbols.first().is_some_and(|first| first.symbol.is_empty()) {
            let SymbolRows { rows, listed, .. } = table.symbols.remove(0);
            let mut lines: HashSet<_> = rows.iter().map(|row| row.line.into()).collect();
            lines.extend(listed.iter().map(|listed| listed.line));
            table.invalid.extend(lines.into_iter().map(|line| Finding::new(line, "it names no symbol")));
        }
        let empty: Vec<_> = table.symbols.extract_if(.., |it| it.rows.is_empty()).map(|it| it.symbol).collect();
        if holds_several && !empty.is_empty() {
            table.notes.push(format!("symbols that have no valid bar are left out: {}", list_names(&empty)));
        }
        Table { holds_several, ..table }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Sound,
    /// Its cells have shifted.
    TooWide,
    /// An open quote has taken in the rows after it.
    Swallowing,
}

fn has_no_prices(row: &StringRecord, columns: &Columns) -> bool {
    columns.prices.iter().all(|&column| column < row.len() && number::is_blank(cell(row, column)))
}
