//! The timeframe that some rows show. They are in the order of their times.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::{Date, Weekday};
use picket_trading::Timeframe;

use crate::Error;
use crate::rows::FileRow;

const HOUR: i64 = 3_600;
const DAY: i64 = 24 * HOUR;

#[derive(Debug, Clone, Copy)]
pub struct Spacing {
    pub timeframe: Timeframe,
    /// Most gaps are the timeframe. Otherwise the rows may be sparse bars of a shorter one.
    pub is_regular: bool,
}

/// The shortest of the named spacings. Days are never sparse bars of hours, and `may_be_sparse` judges the rest.
pub fn agree<'a>(
    named: impl Iterator<Item = (&'a str, Spacing)> + Clone,
    may_be_sparse: impl Fn(Spacing) -> bool,
) -> Result<Option<Spacing>, Error> {
    let shortest = named.clone().min_by_key(|(_, spacing)| (spacing.timeframe, !spacing.is_regular));
    let Some((name, shortest)) = shortest else { return Ok(None) };
    for (other, spacing) in named.filter(|(_, spacing)| spacing.timeframe != shortest.timeframe) {
        let is_days = spacing.timeframe == Timeframe::MONTH || i64::from(spacing.timeframe.seconds()) % DAY == 0;
        if is_days && !shortest.timeframe.is_dated() || !may_be_sparse(spacing) {
            return Err(Error::MixedTimeframes((name.into(), shortest.timeframe), (other.into(), spacing.timeframe)));
        }
    }
    Ok(Some(shortest))
}

fn date(row: &FileRow) -> Date {
    row.written().day().date()
}

/// The commonest gap between bars. In a thin market that is a multiple of the timeframe, so a
/// shorter gap wins if it divides the commonest and is not rare.
pub fn of(rows: &[FileRow]) -> Option<Spacing> {
    let pairs = || rows.windows(2).filter(|pair| pair[0].instant != pair[1].instant);
    let mut counts = BTreeMap::<i64, usize>::new();
    for pair in pairs() {
        let gap = (pair[1].instant.micros() - pair[0].instant.micros() + 500_000) / 1_000_000;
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
    let (&gap, &count) = counts.iter().find(|&(&gap, &count)| gap > 0 && commonest % gap == 0 && count * 10 >= most)?;
    let is_few_days = gap % DAY == 0 && (2 * DAY..7 * DAY).contains(&gap);
    let is_regular = count >= 2 && count * 2 >= counts.values().sum() && !is_few_days;
    if gap == 28 * DAY {
        let dates = || pairs().map(|pair| (date(&pair[0]), date(&pair[1])));
        let is_four_weeks = |(one, next): (Date, Date)| one.weekday() == next.weekday() && one.day() != next.day();
        if dates().all(|(one, next)| one.first_of_month() != next.first_of_month()) && !dates().all(is_four_weeks) {
            return Some(Spacing { timeframe: Timeframe::MONTH, is_regular });
        }
    }
    // A few days, seen once, are a weekend or a holiday.
    Some(Spacing { timeframe: Timeframe::from_seconds(if most == 1 && is_few_days { DAY } else { gap })?, is_regular })
}

/// Whether the last row lies inside the day, week or month of the one before it. Yahoo adds such a
/// row for the latest trade.
pub fn ends_in_an_extra(rows: &[FileRow]) -> bool {
    let [_, _, .., before, last] = rows else { return false };
    let (one, other) = (date(before), date(last));
    // Some markets' weeks start on Sunday.
    let sunday = |date: Date| date.saturating_sub(i32::from(date.weekday().since(Weekday::Sunday)).days());
    before.instant != last.instant
        && match of(&rows[..rows.len() - 1]).map(|spacing| spacing.timeframe) {
            Some(Timeframe::DAY) => one == other,
            Some(Timeframe::WEEK) => sunday(one) == sunday(other),
            Some(Timeframe::MONTH) => one.first_of_month() == other.first_of_month(),
            _ => false,
        }
}
