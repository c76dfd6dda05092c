//! Bars of a longer timeframe, made from a stream's own.
//!
//! One is seen only from the stream's bar that ends it or follows it, so none shows the future.

use std::cell::Cell;
use std::ops::Range;

use jiff::tz::TimeZone;
use picket_trading::{Bar, BarNumber, Price, Split, StreamBar, Time, Timeframe};

/// 1970 began on a Thursday.
const FIRST_MONDAY: i64 = 4 * Timeframe::DAY.micros();

/// How a stream's bars are gathered.
#[derive(Debug, Clone, PartialEq)]
pub struct Grouping {
    pub timeframe: Timeframe,
    /// That of its days and hours, unless it is UTC.
    pub zone: Option<TimeZone>,
}

impl Grouping {
    fn offset(&self, time: Time) -> i64 {
        self.zone.as_ref().map_or(0, |zone| i64::from(zone.to_offset(time.timestamp()).seconds()) * 1_000_000)
    }

    /// Both times are by the zone's clock.
    fn start_of(&self, time: Time) -> Time {
        if self.timeframe == Timeframe::MONTH {
            return time.date().first_of_month().into();
        }
        let origin = if self.timeframe.is_dated() { FIRST_MONDAY } else { 0 };
        Time::from_micros(time.micros() - (time.micros() - origin).rem_euclid(self.timeframe.micros()))
    }
}

struct Closed {
    stored: StreamBar,
    /// The last of the stream's bars in it.
    last: BarNumber,
    /// How long the stream was when it could first be seen.
    seen_at: u64,
}

struct Forming {
    /// By the zone's clock.
    start: Time,
    bar: Bar,
}

/// One stream's longer bars, counted from its start so that they have the same numbers for every reader.
#[derive(Default)]
pub struct Longer {
    closed: Vec<Closed>,
    forming: Option<Forming>,
    /// The first of the stream's bars that has not been taken.
    pub next: BarNumber,
    /// The next question mostly has the same answer.
    last_count: Cell<usize>,
}

impl Longer {
    /// `own` is the stream's timeframe.
    pub fn take(&mut self, grouping: &Grouping, own: Timeframe, StreamBar { bar, has_columns, .. }: &StreamBar) {
        let (number, offset) = (self.next, grouping.offset(bar.time));
        let local = Time::from_micros(bar.time.micros() + offset);
        let start = grouping.start_of(local);
        self.next = number + 1;
        if self.forming.as_ref().is_some_and(|forming| forming.start != start) {
            self.close(number - 1, *has_columns);
        }
        let time = if grouping.timeframe.is_dated() { start } else { Time::from_micros(start.micros() - offset) };
        let bar = self.forming.as_ref().map_or(Bar { time, ..*bar }, |forming| extended(&forming.bar, bar));
        self.forming = Some(Forming { start, bar });
        if local + own >= start + grouping.timeframe {
            self.close(number, *has_columns);
        }
    }

    fn close(&mut self, last: BarNumber, has_columns: bool) {
        let Some(Forming { bar, .. }) = self.forming.take() else { return };
        let (previous, number) = (self.closed.last().map(|it| &it.stored), BarNumber(self.closed.len() as u64));
        self.closed.push(Closed {
            stored: StreamBar::after(previous, number, bar, has_columns),
            last,
            seen_at: self.next.0,
        });
    }

    /// How many had closed when the stream had `bars`, which have all been taken.
    pub fn count(&self, bars: u64) -> u64 {
        let (is_seen, last) = (|closed: &Closed| closed.seen_at <= bars, self.last_count.get());
        if !self.closed[..last].last().is_none_or(is_seen) || self.closed.get(last).is_some_and(is_seen) {
            self.last_count.set(self.closed.partition_point(is_seen));
        }
        self.last_count.get() as u64
    }

    pub fn last_of(&self, number: BarNumber) -> BarNumber {
        self.closed[number.0 as usize].last
    }

    pub fn bars(&self, range: &Range<BarNumber>) -> impl Iterator<Item = StreamBar> {
        self.closed[range.start.0 as usize..range.end.0 as usize].iter().map(|closed| closed.stored)
    }

    pub fn size(&self) -> usize {
        self.closed.len()
    }
}

fn extended(so_far: &Bar, next: &Bar) -> Bar {
    let before = next.split.map_or(*so_far, |split| so_far.rescaled(split));
    let both_splits = |(one, other): (Split, Split)| format!("{}", one.to_f64() * other.to_f64()).parse().ok();
    let both_dividends = |(one, other): (Price, Price)| Price::nearest(one.units() + other.units());
    Bar {
        high: before.high.max(next.high),
        low: before.low.min(next.low),
        close: next.close,
        volume: before.volume.saturating_add(next.volume),
        split: before.split.zip(next.split).map_or(before.split.or(next.split), both_splits),
        dividend: before.dividend.zip(next.dividend).map(both_dividends).or(before.dividend).or(next.dividend),
        ..before
    }
}
