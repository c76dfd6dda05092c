//! Recognising the bars that format 1 stored, when their source sends them again.
//!
//! It kept the instants of daily bars, rounded prices to 10 decimals, and refused prices above
//! 10,000,000. On a stream that has none of its bars, each function here is plain equality or order.

use std::ops::RangeInclusive;

use picket_api::NewBar;
use picket_trading::{Bar, Price, Time, Timeframe, WrittenTime};

use crate::feed::Stream;

const HOUR: i64 = 3_600_000_000;
/// No zone's day starts earlier than this before UTC's.
const FURTHEST_EAST: i64 = 14 * HOUR;

fn has_instants(stream: &Stream) -> bool {
    stream.format_1_until.is_some() && stream.timeframe.is_dated()
}

/// The time under which `new` follows `last`, unless it is not newer.
pub(super) fn time_after(stream: &Stream, new: &NewBar, last: &Bar) -> Option<Time> {
    let (open, instant) = (new.time.open(stream.timeframe), new.time.instant);
    if !has_instants(stream) {
        return (open > last.time).then_some(open);
    }
    let is_last =
        (0..=FURTHEST_EAST).contains(&(open.micros() - last.time.micros())) && has_values_of(stream, new, last);
    if instant <= last.time || is_last {
        None
    } else if open > last.time {
        Some(open)
    } else {
        // An evening in the west is the next date in UTC, so the last bar may have taken this one's.
        (instant.micros() + HOUR >= (last.time + stream.timeframe).micros()).then_some(instant)
    }
}

/// Where to look for a bar that was stored before.
pub(super) fn times_of(stream: &Stream, time: WrittenTime) -> RangeInclusive<Time> {
    let open = time.open(stream.timeframe);
    if !has_instants(stream) {
        return open..=open;
    }
    let days_end = Time::from_micros((open + Timeframe::DAY).micros() - 1);
    Time::from_micros(open.micros() - FURTHEST_EAST)..=days_end.max(time.instant)
}

fn prices(bar: &Bar) -> [i128; 4] {
    [bar.open, bar.high, bar.low, bar.close].map(Price::units)
}

pub(super) fn has_values_of(stream: &Stream, new: &NewBar, stored: &Bar) -> bool {
    let rounding = if Some(stored.time) <= stream.format_1_until { Price::UNITS_IN_STEP / 2 } else { 0 };
    let mut pairs = prices(&new.bar()).into_iter().zip(prices(stored));
    new.volume == stored.volume && pairs.all(|(new, stored)| (new - stored).abs() <= rounding)
}

/// It kept no splits, dividends or other columns.
pub(super) fn has_only_prices(stream: &Stream, stored: &Bar) -> bool {
    Some(stored.time) <= stream.format_1_until
}

/// Whether a replay could only have left this bar out.
pub(super) fn had_to_skip(stream: &Stream, new: &NewBar) -> bool {
    stream.format_1_until.is_some_and(|until| new.time.instant < until)
        && (new.low.units() <= Price::UNITS_IN_STEP / 2 || new.high.units() > 10i128.pow(25))
}
