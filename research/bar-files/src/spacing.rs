//! The timeframe that some rows show. They are in the order of their times.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::{Date, Weekday};
use picket_trading::Timeframe;

use crate::rows::FileRow;

const HOUR: i64 = 3_600;
const DAY: i64 = 24 * HOUR;

fn date(row: &FileRow) -> Date {
    row.written.day().date()
}

/// The commonest gap between bars. In a thin market that is a multiple of the timeframe, so a
/// shorter gap wins if it divides the commonest and is not rare.
pub fn timeframe(rows: &[FileRow]) -> Option<Timeframe> {
    let pairs = || rows.windows(2).filter(|pair| pair[0].written.instant != pair[1].written.instant);
    let mut counts = BTreeMap::<i64, usize>::new();
    for pair in pairs() {
        let gap = (pair[1].written.instant.micros() - pair[0].written.instant.micros() + 500_000) / 1_000_000;
        // Daylight saving moves a day by an hour, and months and their first trading days differ.
        let days = (gap + HOUR) / DAY;
        let gap = match days {
            27..=34 => 28 * DAY,
            1.. if (gap - days * DAY).abs() <= HOUR => days * DAY,
            _ => gap,
        };
        *counts.entry(gap).or_default() += 1;
    }
    let (&commonest, &most) = counts.iter().rev().max_by_key(|(_, count)| **count)?;
    let (&gap, _) = counts.iter().find(|&(&gap, &count)| gap > 0 && commonest % gap == 0 && count * 10 >= most)?;
    if gap == 28 * DAY {
        let dates = || pairs().map(|pair| (date(&pair[0]), date(&pair[1])));
        let is_four_weeks = |(one, next): (Date, Date)| one.weekday() == next.weekday() && one.day() != next.day();
        if dates().all(|(one, next)| one.first_of_month() != next.first_of_month()) && !dates().all(is_four_weeks) {
            return Some(Timeframe::MONTH);
        }
    }
    // A few days, seen once, are a weekend or a holiday.
    Timeframe::from_seconds(if most == 1 && gap % DAY == 0 && gap < 7 * DAY { DAY } else { gap })
}

/// Whether the last row lies inside the day, week or month of the one before it. Yahoo adds such a
/// row for the latest trade.
pub fn ends_in_an_extra(rows: &[FileRow]) -> bool {
    let [_, _, .., before, last] = rows else { return false };
    let (one, other) = (date(before), date(last));
    // Some markets' weeks start on Sunday.
    let sunday = |date: Date| date.saturating_sub(i32::from(date.weekday().since(Weekday::Sunday)).days());
    before.written.instant != last.written.instant
        && match timeframe(&rows[..rows.len() - 1]) {
            Some(Timeframe::DAY) => one == other,
            Some(Timeframe::WEEK) => sunday(one) == sunday(other),
            Some(Timeframe::MONTH) => one.first_of_month() == other.first_of_month(),
            _ => false,
        }
}
