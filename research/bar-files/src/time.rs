//! Dates and times as files spell them.

use std::str::FromStr;

use jiff::civil::{self, Date};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use picket_trading::{Time, WrittenTime, time_zone};

use crate::{DecimalMark, number};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// The number that spreadsheets give to 1 January 1970.
const SERIAL_OF_1970: f64 = 25_569.0;
const YEARS: std::ops::Range<i16> = 1700..2300;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "ymd" => Ok(Self::YearFirst),
            _ => Err("write dmy, mdy or ymd"),
        }
    }
}

/// How a file's times are read where one cell alone leaves it open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Calendar(DateOrder),
    /// Counted from 1970, so a short number is an early time and no compact date.
    Epoch,
}

/// A time as one cell gives it.
#[derive(Debug, Clone, PartialEq)]
pub enum Stamp {
    Civil(civil::DateTime, Option<TimeZone>),
    Epoch(Time),
}

/// Turns stamps into instants, in the order of the file.
pub struct Clock {
    /// That of the stamps that have none.
    zone: TimeZone,
    last: Option<Time>,
    is_going_back: bool,
}

impl Clock {
    pub fn new(zone: Option<TimeZone>) -> Self {
        Self { zone: zone.unwrap_or(TimeZone::UTC), last: None, is_going_back: false }
    }

    pub fn read(&mut self, stamp: Stamp) -> Option<WrittenTime> {
        let time = match stamp {
            // Midnight in UTC is how a date is written as a count.
            Stamp::Epoch(instant) if instant == instant.date().into() => instant.into(),
            Stamp::Epoch(instant) => WrittenTime { instant, offset: self.zone.to_offset(instant.timestamp()) },
            Stamp::Civil(civil, zone) => {
                let at =
                    |offset: Offset| Some(WrittenTime { instant: offset.to_timestamp(civil).ok()?.into(), offset });
                match zone.as_ref().unwrap_or(&self.zone).to_ambiguous_timestamp(civil).offset() {
                    AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => {
                        at(offset)?
                    }
                    // When the clocks go back an hour comes twice, and only the order of the rows tells which is meant.
                    AmbiguousOffset::Fold { before, after } => match (at(before)?, at(after)?) {
                        (_, later) if self.is_going_back && Some(later.instant) < self.last => later,
                        (earlier, later) if !self.is_going_back && Some(earlier.instant) <= self.last => later,
                        (earlier, _) => earlier,
                    },
                }
            }
        };
        self.is_going_back = Some(time.instant) < self.last.replace(time.instant);
        Some(time)
    }
}

/// What one cell shows of the file's style.
pub enum DateClues {
    Proves(Style),
    /// Day and month may change places.
    Either,
    Nothing,
}

pub fn evidence(cell: &str) -> DateClues {
    let [day, month] = [DateOrder::DayFirst, DateOrder::MonthFirst].map(Style::Calendar);
    match [day, month].map(|style| parse(cell, style)) {
        [None, None] => DateClues::Nothing,
        [Some(_), None] => DateClues::Proves(day),
        [None, Some(_)] => DateClues::Proves(month),
        [one, other] if one != other => DateClues::Either,
        [time, _] if time == parse(cell, Style::Epoch) => DateClues::Proves(Style::Epoch),
        _ if fields(cell).is_some_and(|([first, ..], _)| first.len() == 4) => DateClues::Proves(day),
        _ => DateClues::Nothing,
    }
}

pub fn is_dated(cell: &str) -> bool {
    let cell = cell.trim();
    let orders = [DateOrder::DayFirst, if is_six_digits(cell) { DateOrder::YearFirst } else { DateOrder::MonthFirst }];
    orders.into_iter().any(|order| parse(cell, Style::Calendar(order)).is_some())
}

pub fn is_six_digits(cell: &str) -> bool {
    cell.bytes().take_while(u8::is_ascii_digit).count() == 6
}

/// Such dates have the year first, unless they lie closer together with the day first.
pub fn order_of_six_digits(cells: &[String]) -> DateOrder {
    let length = |order| {
        let day = |cell: &String| {
            Clock::new(None).read(parse(cell, Style::Calendar(order))?).map(|time| time.instant.micros())
        };
        let days: Vec<_> = cells.iter().filter_map(day).collect();
        (cells.len() - days.len(), days.iter().max().zip(days.iter().min()).map(|(last, first)| last - first))
    };
    [DateOrder::YearFirst, DateOrder::DayFirst]
        .into_iter()
        .min_by_key(|order| length(*order))
        .unwrap_or(DateOrder::YearFirst)
}

pub fn is_clock(cell: &str) -> bool {
    !cell.is_empty() && clock(cell).is_some()
}

/// Whether the date is three short numbers, any of which could be the year.
pub fn has_short_year(cell: &str) -> bool {
    fields(cell).is_some_and(|(fields, _)| fields.iter().all(|field| field.len() <= 2))
}

/// Reads a date and a time of day from two cells. A date cell that has its own time of day wins.
pub fn parse_pair(date: &str, time_of_day: &str, style: Style) -> Option<Stamp> {
    match parse(date, style)? {
        Stamp::Civil(day, zone)
            if day.time() == civil::Time::MIN && zone.as_ref().is_none_or(|zone| *zone == TimeZone::UTC) =>
        {
            at(day.date(), time_of_day)
        }
        own => Some(own),
    }
}

pub fn parse(cell: &str, style: Style) -> Option<Stamp> {
    let Style::Calendar(order) = style else { return epoch(cell) };
    if let Some(date) = plain_date(cell) {
        return Some(Stamp::Civil(date.into(), None));
    }
    let digits = cell.bytes().take_while(u8::is_ascii_digit).count();
    let compact = || {
        let date = date([&cell[..4], &cell[4..6], &cell[6..8]], order)?;
        at(date, &cell[8..])
    };
    match digits {
        8 | 14 => compact(),
        12 if cell.starts_with("19") || cell.starts_with("20") => compact(),
        9.. => epoch(cell),
        6 => at(date([&cell[..2], &cell[2..4], &cell[4..6]], order)?, &cell[6..]),
        5 => {
            let days = cell.replace(',', ".").parse::<f64>().ok().filter(|days| *days < 1e5)?;
            let time = Time::from_seconds(((days - SERIAL_OF_1970) * 86_400.0).round() as i64);
            Some(Stamp::Civil(Offset::UTC.to_datetime(time.timestamp()), None))
        }
        _ => fields(cell).and_then(|(fields, rest)| at(date(fields, order)?, rest)).or_else(|| {
            epoch_count(cell).filter(|count| count.unsigned_abs() >= 100_000_000).and_then(|_| epoch(cell))
        }),
    }
}

/// Such as `2024-01-31`, which most large files have on every row.
fn plain_date(cell: &str) -> Option<Date> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = cell.as_bytes() else { return None };
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum, digit| Some(10 * sum + char::from(*digit).to_digit(10)? as i16))
    };
    let year = number(&[a, b, c, d]).filter(|year| YEARS.contains(year))?;
    Date::new(year, number(&[e, f])? as i8, number(&[g, h])? as i8).ok()
}

/// Seconds, milliseconds, microseconds or nanoseconds: each fills its own range of sizes.
fn epoch(cell: &str) -> Option<Stamp> {
    let count = epoch_count(cell)?;
    Some(Stamp::Epoch(Time::from_micros(match count.unsigned_abs() {
        ..10_000_000_000 => count * 1_000_000,
        10_000_000_000..10_000_000_000_000 => count * 1_000,
        10_000_000_000_000..10_000_000_000_000_000 => count,
        _ => count / 1_000,
    })))
}

/// A whole number, which a spreadsheet may have grouped or given zero decimals.
pub fn epoch_count(cell: &str) -> Option<i64> {
    let whole = |mark| {
        let plain = number::plain(cell, mark)?;
        let (count, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        count.parse().ok().filter(|_| fraction.bytes().all(|byte| byte == b'0'))
    };
    whole(DecimalMark::Point).or_else(|| whole(DecimalMark::Comma))
}

/// The three parts of a date, and what follows them.
fn fields(cell: &str) -> Option<([&str; 3], &str)> {
    let mut rest = cell;
    let mut next = || {
        rest = rest.trim_start_matches(['-', '/', '.', ',', ' ', '年', '月', '년', '월']);
        let numeric = rest.as_bytes().first()?.is_ascii_digit();
        let alike = |byte: &u8| if numeric { byte.is_ascii_digit() } else { byte.is_ascii_alphabetic() };
        let field;
        (field, rest) = rest.split_at(rest.bytes().take_while(alike).count());
        Some(field)
    };
    let first = next()?;
    let first = if named(&WEEKDAYS, first).is_some() { next()? } else { first };
    Some(([first, next()?, next()?], rest))
}

fn named(names: &[&str], field: &str) -> Option<i8> {
    let start = field.get(..3).filter(|start| start.as_bytes()[0].is_ascii_alphabetic())?;
    names.iter().position(|name| name.eq_ignore_ascii_case(start)).map(|index| index as i8 + 1)
}

fn date([a, b, c]: [&str; 3], order: DateOrder) -> Option<Date> {
    let [year, month, day] = match order {
        _ if a.len() == 4 && named(&MONTHS, a).is_none() => [a, b, c],
        _ if named(&MONTHS, a).is_some() => [c, a, b],
        DateOrder::YearFirst => [a, b, c],
        DateOrder::MonthFirst if named(&MONTHS, b).is_none() => [c, a, b],
        _ => [c, b, a],
    };
    let year = match (year.len(), year.parse().ok()?) {
        (2, short @ 69..) => 1900 + short,
        (2, short) => 2000 + short,
        (_, year) => Some(year).filter(|year| YEARS.contains(year))?,
    };
    Date::new(year, named(&MONTHS, month).or_else(|| month.parse().ok())?, day.parse().ok()?).ok()
}

fn at(date: Date, rest: &str) -> Option<Stamp> {
    let (time, zone) = clock(rest.trim_start_matches([' ', 'T', ',', '日', '일']))?;
    Some(Stamp::Civil(date.to_datetime(time), zone))
}

/// Reads `9:30`, `093000`, `09:30:00.000`, `9:30 PM`, `09-PM` or nothing, and then a zone if there is one.
fn clock(text: &str) -> Option<(civil::Time, Option<TimeZone>)> {
    let length = text.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.' | b',')).count();
    let (digits, suffix) = text.split_at(length);
    let (digits, fraction) = digits.split_once(['.', ',']).unwrap_or((digits, ""));
    let [mut hour, mut minute, second] = sexagesimal(digits)?;
    let mut zone = suffix.trim_start();
    let (word, rest) = zone.trim_start_matches('-').split_at_checked(2).unwrap_or_default();
    if let Some(half) = ["am", "pm"].iter().position(|half| word.eq_ignore_ascii_case(half))
        && !rest.starts_with(char::is_alphabetic)
    {
        if digits.len() <= 2 {
            (hour, minute) = (minute, 0);
        }
        hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + 12 * half as i8;
        zone = rest.trim_start();
    }
    // Of an offset and a name in brackets, the offset says more.
    let zone = match zone.split('[').next().filter(|offset| !offset.is_empty()).unwrap_or(zone.trim_matches(['[', ']']))
    {
        "" => None,
        // An abbreviation, such as CST, may be any of several zones.
        name if name.contains('/') => Some(time_zone(name)?),
        written => Some(TimeZone::fixed(offset(written)?)),
    };
    let nanos = match fraction {
        "" => 0,
        _ if digits.len() < 6 => return None,
        _ => format!("{fraction:0<9}").parse().ok()?,
    };
    Some((civil::Time::new(hour, minute, second, nanos).ok()?, zone))
}

fn sexagesimal(digits: &str) -> Option<[i8; 3]> {
    let mut parts = [0; 3];
    if digits.contains(':') {
        for (index, part) in digits.split(':').enumerate() {
            *parts.get_mut(index)? = part.parse().ok()?;
        }
    } else if !digits.is_empty() {
        // Four digits or fewer are hours and minutes. A spreadsheet drops a leading zero.
        let number = digits.parse::<u32>().ok().filter(|_| digits.len() <= 6)? * if digits.len() > 4 { 1 } else { 100 };
        parts = [number / 10_000, number / 100 % 100, number % 100].map(|part| part as i8);
    }
    Some(parts)
}

fn offset(zone: &str) -> Option<Offset> {
    let zone = ["Z", "UTC", "GMT"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone);
    let (sign, digits) = match zone.split_at_checked(1) {
        Some(("+", digits)) => (1, digits),
        Some(("-", digits)) => (-1, digits),
        _ => return zone.is_empty().then_some(Offset::UTC),
    };
    let [hours, minutes, _] = if digits.len() <= 2 { [digits.parse().ok()?, 0, 0] } else { sexagesimal(digits)? };
    Offset::from_seconds(sign * (i32::from(hours) * 3_600 + i32::from(minutes) * 60)).ok()
}
