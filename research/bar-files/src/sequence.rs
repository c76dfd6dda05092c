//! Puts the bars in order, and judges them as a series.

use picket_trading::{Price, WrittenTime};

use crate::rows::{FileRow, Table};
use crate::{BarFile, Error, Finding, ReadOptions, StatedBar, spacing};

/// Just under a 3-for-2 split, the smallest common one.
const SPLIT_RATIO: f64 = 1.45;
/// Just under a slipped decimal point.
const UNIT_RATIO: f64 = 8.0;
/// Midnight in Tokyo. No large market opens later in UTC's day, but for the next date.
const LATE_IN_THE_DAY: i64 = 15 * 3_600_000_000;

pub fn arrange(table: Table, options: &ReadOptions) -> Result<BarFile, Error> {
    let Table { mut bars, mut invalid, first, last, mut notes, short_years, is_undated } = table;
    let rows = bars.len() + invalid.len();
    if rows == 0 {
        return Err(Error::Empty);
    }
    if !bars.is_sorted_by_key(|row| row.bar.time) {
        let newest_first = bars.iter().rev().is_sorted_by_key(|row| row.bar.time);
        if !newest_first && short_years && options.date_order.is_none() {
            return Err(Error::AmbiguousYear);
        }
        notes.push(format!(
            "the rows are {}, and were sorted",
            if newest_first { "newest first" } else { "out of order" }
        ));
        bars.sort_unstable_by_key(|row| (row.bar.time, row.line));
    }

    if let Some(extra) = bars.last().copied().filter(|_| spacing::ends_in_an_extra(&bars)) {
        notes.push(format!(
            "line {} is an unfinished extra inside the bar before it, as Yahoo adds, and is left out",
            extra.line
        ));
        bars.pop();
    }
    let timeframe = match (options.timeframe, spacing::timeframe(&bars)) {
        (Some(given), Some(found)) if given > found => return Err(Error::WrongTimeframe { given, found }),
        (Some(given), Some(found)) if given < found => {
            notes.push(format!("the bars are {found} apart, but are taken as {given} bars"));
            Some(given)
        }
        (given, found) => given.or(found),
    };
    let open = |written: WrittenTime| timeframe.map_or(written.instant, |timeframe| written.open(timeframe));
    bars.iter_mut().for_each(|row| row.bar.time = open(row.written));
    bars.sort_by_key(|row| row.bar.time);
    let is_late = |row: &FileRow| row.written.instant.micros() - row.bar.time.micros() >= LATE_IN_THE_DAY;
    if is_undated && bars.first().is_some_and(is_late) {
        notes.push(
            "its times name no date and lie late in the day in UTC; for a market east of that, pass --timezone".into(),
        );
    }

    let mut repeats = 0;
    bars.dedup_by(|FileRow { bar, line, .. }, kept| {
        if *bar == kept.bar {
            repeats += 1;
        } else if bar.time == kept.bar.time {
            let message = format!("the bar at {} is also on line {}, with other values", bar.time, kept.line);
            invalid.push(Finding { line: *line, message });
        }
        bar.time == kept.bar.time
    });
    notes.extend((repeats > 0).then(|| format!("rows that exactly repeat another, and count once: {repeats}")));
    invalid.sort_by_key(|fault| fault.line);

    let jumps = jumps(&bars);
    let [first, last] = [first, last].map(|end| end.map(|(written, bar)| StatedBar { time: open(written), ..bar }));
    let (bars, written) = bars.into_iter().map(|row| (row.bar, row.written)).unzip();
    Ok(BarFile { rows, timeframe, first, last, invalid, jumps, notes, bars, written })
}

fn jumps(bars: &[FileRow]) -> Vec<Finding> {
    let ratio = |one: Price, other: Price| one.max(other).units() as f64 / one.min(other).units() as f64;
    let mut jumps = Vec::new();
    for (index, &FileRow { bar, line, .. }) in bars.iter().enumerate() {
        let FileRow { bar: before, line: before_line, .. } = bars[index.saturating_sub(1)];
        let factor = ratio(bar.open, before.close).min(ratio(bar.close, before.close));
        let message = if factor >= SPLIT_RATIO {
            let cause = if factor >= UNIT_RATIO { "a unit error or a split" } else { "a split" };
            let (from, to) = (before.close, bar.open);
            format!(
                "the price jumps from {from} on line {before_line} to {to}, by a factor of {factor:.1}, like {cause}"
            )
        } else if ratio(bar.high, bar.low) >= UNIT_RATIO {
            format!("high {} is {:.0} times low {}, like a unit error", bar.high, ratio(bar.high, bar.low), bar.low)
        } else {
            continue;
        };
        jumps.push(Finding { line, message });
    }
    jumps.sort_by_key(|jump| jump.line);
    jumps
}
