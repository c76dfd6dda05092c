//! Instants and timeframes.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Microseconds since 1970, in UTC. Written as RFC 3339.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds * 1_000_000)
    }

    pub const fn micros(self) -> i64 {
        self.0
    }

    /// In UTC.
    pub fn date(self) -> Date {
        Offset::UTC.to_datetime(self.timestamp()).date()
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond())
    }
}

/// Its first moment, in UTC.
impl From<Date> for Time {
    fn from(date: Date) -> Self {
        Self::from_seconds(date.duration_since(Date::constant(1970, 1, 1)).as_secs())
    }
}

/// When a bar that opened at this time closes. `qd_close_time` is the same in SQL.
impl std::ops::Add<Timeframe> for Time {
    type Output = Self;
    fn add(self, timeframe: Timeframe) -> Self {
        if timeframe != Timeframe::MONTH {
            return Self(self.0.saturating_add(timeframe.micros()));
        }
        self.date().last_of_month().tomorrow().map_or(Self(i64::MAX), Self::from)
    }
}

impl FromStr for Time {
    type Err = jiff::Error;
    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.parse::<Timestamp>().map(Self::from)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.timestamp(), f)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

/// A zone by its IANA name. The rules are built in, so they are the same on every machine.
pub fn time_zone(name: &str) -> Option<TimeZone> {
    TimeZoneDatabase::bundled().get(name).ok()
}

/// A time with the offset from UTC that it was written in, which decides its date.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WrittenTime {
    pub instant: Time,
    pub offset: Offset,
}

impl WrittenTime {
    /// The start in UTC of the date that was written.
    pub fn day(self) -> Time {
        let local = self.instant.0 + i64::from(self.offset.seconds()) * 1_000_000;
        Time(local - local.rem_euclid(Timeframe::DAY.micros()))
    }

    /// When a bar that bears this time opens.
    pub fn open(self, timeframe: Timeframe) -> Time {
        if timeframe.is_dated() { self.day() } else { self.instant }
    }

    /// When such a bar is finished, by the clock that it was written in.
    pub fn end(self, timeframe: Timeframe) -> Time {
        let open = self.open(timeframe);
        Time((open + timeframe).0.saturating_add(self.instant.0 - open.0))
    }
}

impl From<Time> for WrittenTime {
    fn from(instant: Time) -> Self {
        Self { instant, offset: Offset::UTC }
    }
}

impl TryFrom<String> for WrittenTime {
    type Error = jiff::Error;
    fn try_from(text: String) -> Result<Self, jiff::Error> {
        let instant = text.parse()?;
        Ok(Self {
            instant,
            offset: jiff::fmt::temporal::Pieces::parse(&text)?.to_numeric_offset().unwrap_or(Offset::UTC),
        })
    }
}

impl From<WrittenTime> for String {
    fn from(WrittenTime { instant, offset }: WrittenTime) -> Self {
        let size = offset.seconds().unsigned_abs();
        let sign = if offset.is_negative() { '-' } else { '+' };
        // Long ago, offsets had seconds. Rounding them away could change the date.
        let seconds = if size % 60 == 0 { String::new() } else { format!(":{:02}", size % 60) };
        format!("{}{sign}{:02}:{:02}{seconds}", offset.to_datetime(instant.timestamp()), size / 3_600, size / 60 % 60)
    }
}

/// The length of a bar, from a second to 52 weeks, or the calendar month. `60m` and `1h` are the same timeframe.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Timeframe(u32);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a timeframe; write one like 1s, 5m, 1h, 1d, 1w or 1mo, up to 52w")]
pub struct TimeframeError(String);

const UNITS: [(char, u32); 5] = [('w', 604_800), ('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)];

impl Timeframe {
    pub const DAY: Self = Self(86_400);
    pub const WEEK: Self = Self(604_800);
    /// The calendar month goes by its mean length.
    pub const MONTH: Self = Self(2_629_746);

    /// A bar of a day or longer is a date, and opens at 00:00 UTC.
    pub fn is_dated(self) -> bool {
        self >= Self::DAY
    }

    /// Whether bars of `shorter` can be gathered into these, which must fit the day or be whole days.
    pub fn is_made_of(self, shorter: Self) -> bool {
        let fits_days = Self::DAY.0.is_multiple_of(self.0) || self.0.is_multiple_of(Self::DAY.0) || self == Self::MONTH;
        self == shorter || self > shorter && fits_days
    }

    pub fn from_seconds(seconds: i64) -> Option<Self> {
        (1..=52 * 604_800).contains(&seconds).then_some(Self(seconds as u32))
    }

    pub const fn seconds(self) -> u32 {
        self.0
    }

    pub const fn micros(self) -> i64 {
        self.0 as i64 * 1_000_000
    }
}

impl FromStr for Timeframe {
    type Err = TimeframeError;
    fn from_str(text: &str) -> Result<Self, TimeframeError> {
        if text == "1mo" {
            return Ok(Self::MONTH);
        }
        UNITS
            .iter()
            .find_map(|&(unit, seconds)| {
                Self::from_seconds(i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * i64::from(seconds))
            })
            .ok_or_else(|| TimeframeError(text.to_owned()))
    }
}

impl fmt::Display for Timeframe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::MONTH {
            return f.write_str("1mo");
        }
        let (unit, seconds) =
            UNITS.into_iter().find(|&(_, seconds)| self.0.is_multiple_of(seconds)).unwrap_or(('s', 1));
        write!(f, "{}{unit}", self.0 / seconds)
    }
}

impl TryFrom<String> for Timeframe {
    type Error = TimeframeError;
    fn try_from(text: String) -> Result<Self, TimeframeError> {
        text.parse()
    }
}

impl From<Timeframe> for String {
    fn from(timeframe: Timeframe) -> Self {
        timeframe.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeframe_has_one_spelling() {
        assert_eq!("60m".parse::<Timeframe>().unwrap().to_string(), "1h");
        assert_eq!("90s".parse::<Timeframe>().unwrap().to_string(), "90s");
        for text in ["", "0m", "1M", "d", "53w", "1.5h"] {
            assert!(text.parse::<Timeframe>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_monthly_bar_closes_with_its_calendar_month() {
        let day = |text: &str| Time::from(text.parse::<Date>().unwrap());
        for (open, close) in [("2024-02-01", "2024-03-01"), ("2024-01-31", "2024-02-01"), ("1969-12-02", "1970-01-01")]
        {
            assert_eq!(day(open) + "1mo".parse().unwrap(), day(close));
        }
    }
}
