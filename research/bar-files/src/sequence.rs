//! Puts each symbol's bars in order, and judges them as a series.

use picket_trading::{Bar, Price, Time, Timeframe, WrittenTime};

use crate::contents::concerning;
use crate::layout::Layout;
use crate::rows::{FileRow, SymbolRows, Table};
use crate::spacing::Spacing;
use crate::{Contents, Error, Finding, Notes, ReadOptions, Reading, StatedBar, actions, others, spacing};

/// Just under a 3-for-2 split, the smallest common one.
const SPLIT_RATIO: f64 = 1.45;
/// Just under a slipped decimal point.
const UNIT_RATIO: f64 = 8.0;
/// Midnight in Tokyo. No large market opens later in UTC's day, but for the next date.
const LATE_IN_THE_DAY: i64 = 15 * 3_600_000_000;

/// Sorts each symbol's rows by time, and returns the spacing of the file.
pub fn order(table: &mut Table, options: &ReadOptions) -> Result<Option<Spacing>, Error> {
    let mut disorder = None;
    for symbol in &mut table.symbols {
        let rows = &mut symbol.rows;
        if !rows.is_sorted_by_key(|row| row.time) {
            if rows.iter().rev().is_sorted_by_key(|row| row.time) {
                disorder.get_or_insert("newest first");
            } else if table.short_years && options.date_order.is_none() {
                return Err(Error::AmbiguousYear);
            } else {
                disorder = Some("out of order");
            }
            rows.sort_unstable_by_key(|row| (row.time, row.line));
        }
        symbol.ends_in_an_extra = spacing::ends_in_an_extra(rows);
        symbol.spacing = spacing::of(&rows[..rows.len() - usize::from(symbol.ends_in_an_extra)]);
    }
    if let Some(disorder) = disorder {
        table.notes.push(format!("the rows are {disorder}, and were sorted"));
    }
    let spacings = table.symbols.iter().filter_map(|symbol| Some((symbol.symbol.as_str(), symbol.spacing?)));
    match options.timeframe {
        Some(_) => Ok(spacings.map(|(_, spacing)| spacing).min_by_key(|spacing| spacing.timeframe)),
        None => spacing::agree(spacings, |_| true),
    }
}

pub fn arrange(
    table: Table,
    spacing: Option<Spacing>,
    layout: &Layout,
    options: &ReadOptions,
) -> Result<Contents, Error> {
    let Table { symbols, holds_several, invalid, first, last, notes, census, is_undated, .. } = table;
    let rows = symbols.iter().map(|symbol| symbol.rows.len()).sum::<usize>() + invalid.len();
    if rows == 0 && !holds_several {
        return Err(Error::Empty);
    }
    let timeframe = match (options.timeframe, spacing.map(|spacing| spacing.timeframe)) {
        (Some(given), Some(found)) if given > found => return Err(Error::WrongTimeframe { given, found }),
        (given, found) => given.or(found),
    };
    let open = |written: WrittenTime| timeframe.map_or(written.instant, |timeframe| written.open(timeframe));
    let [first, last] = [first, last].map(|end| end.map(|(written, bar)| StatedBar { time: open(written), ..bar }));
    let mut file =
        Contents { rows, timeframe, first, last, invalid, notes, holds_several, spacing, ..Contents::default() };
    let is_late = |row: &FileRow| row.instant.micros() - open(row.written()).micros() >= LATE_IN_THE_DAY;
    if is_undated && symbols.iter().any(|symbol| is_late(&symbol.rows[0])) {
        file.notes
            .push("its times name no date and lie late in the day in UTC; for a market east of that, pass --timezone");
    }
    for columns in &layout.sections {
        let mut notes = Notes::default();
        others::note(columns, &census, &mut notes);
        file.notes.append(notes, (layout.sections.len() > 1).then_some(&columns.ticker));
    }

    for mut symbol in symbols {
        let (mut notes, columns) = (Notes::default(), &layout.sections[symbol.section]);
        let conflicts = settle(&mut symbol, timeframe, open, &mut notes);
        let SymbolRows { symbol, rows, listed, adjusted, others, .. } = symbol;
        let mut bars: Vec<_> = rows.iter().map(FileRow::bar).collect();
        let adjusted: Vec<_> = rows.iter().map_while(|row| adjusted.get(row.index as usize).copied()).collect();
        let listed = listed.into_iter().map(|listed| (open(listed.written), listed)).collect();
        actions::apply(&mut bars, listed, &adjusted, &columns.actions, &mut notes);

        let name = holds_several.then_some(symbol.as_str());
        let named = |finding: Finding| Finding::new(finding.line, concerning(name, finding.message));
        file.invalid.extend(conflicts.into_iter().map(named));
        file.jumps.extend(jumps(&bars, &rows).map(named));
        file.notes.append(notes, name);
        file.end = file.end.max(rows.last().zip(timeframe).map(|(row, timeframe)| row.written().end(timeframe)));
        let written = if options.keep_written { rows.iter().map(FileRow::written).collect() } else { Vec::new() };
        file.symbols.push(Reading { symbol, bars, written, columns: others.into_table(&rows, columns, &census) });
    }
    file.invalid.sort_by_key(|fault| fault.line);
    file.jumps.sort_by_key(|jump| jump.line);
    Ok(file)
}

/// Leaves one row for each bar of the timeframe, and returns those that contradict an earlier one.
fn settle(
    symbol: &mut SymbolRows,
    timeframe: Option<Timeframe>,
    open: impl Fn(WrittenTime) -> Time,
    notes: &mut Notes,
) -> Vec<Finding> {
    let rows = &mut symbol.rows;
    if let Some((found, taken)) =
        symbol.spacing.map(|it| it.timeframe).zip(timeframe).filter(|(one, other)| one != other)
    {
        notes.push(format!("the bars are {found} apart, but are taken as {taken} bars"));
    } else if let Some(FileRow { line, .. }) = rows.pop_if(|_| symbol.ends_in_an_extra) {
        notes.push(format!(
            "line {line} is an unfinished extra inside the bar before it, as Yahoo adds, and is left out"
        ));
    }
    rows.iter_mut().for_each(|row| row.time = open(row.written()));
    if !rows.is_sorted_by_key(|row| row.time) {
        rows.sort_by_key(|row| row.time);
    }
    let mut conflicts = Vec::new();
    rows.dedup_by(|row, kept| {
        if row.time != kept.time {
            return false;
        } else if row.bar() == kept.bar() {
            notes.count("rows that exactly repeat another, and count once", 1);
        } else {
            let message = format!("the bar at {} is also on line {}, with other values", row.time, kept.line);
            conflicts.push(Finding::new(row.line.into(), message));
        }
        true
    });
    conflicts
}

fn jumps(bars: &[Bar], rows: &[FileRow]) -> impl Iterator<Item = Finding> {
    let ratio = |one: f64, other: f64| one.max(other) / one.min(other);
    bars.iter().enumerate().filter_map(move |(index, bar)| {
        let [open, high, low, close] = [bar.open, bar.high, bar.low, bar.close].map(Price::to_f64);
        let before = index.checked_sub(1);
        let factor = before.map_or(1.0, |before| {
            let last = bars[before].close.to_f64() / bar.split.map_or(1.0, |split| split.to_f64());
            let paid = bar.dividend.map_or(0.0, Price::to_f64);
            ratio(open + paid, last).min(ratio(close + paid, last))
        });
        let message = if let Some(before) = before.filter(|_| factor >= SPLIT_RATIO) {
            let cause = if factor >= UNIT_RATIO { "a unit error or a split" } else { "a split" };
            let (from, line, to) = (bars[before].close, rows[before].line, bar.open);
            let beyond = if bar.split.is_some() { " beyond its split" } else { "" };
            format!(
                "the price jumps from {from} on line {line} to {to}, by a factor of {factor:.1}{beyond}, like {cause}"
            )
        } else if ratio(high, low) >= UNIT_RATIO {
            format!("high {} is {:.0} times low {}, like a unit error", bar.high, ratio(high, low), bar.low)
        } else {
            return None;
        };
        Some(Finding::new(rows[index].line.into(), message))
    })
}
