//! Bars and moments, as scripts see them.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits")]

use std::fmt;

use allocative::Allocative;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use picket_trading::{Bar, BarNumber, ColumnName, Price, Quantity, Split, Time};
use starlark::any::ProvidesStaticType;
use starlark::values::{Heap, NoSerialize, StarlarkValue, Trace, Value, starlark_value};
use strum::EnumString;

use super::records::{seconds, words};
use crate::history::Row;
use crate::indicators::Field;

/// A time with its calendar fields. It is `ctx.now`, and a part of every bar.
#[derive(Debug, Clone, Copy, Trace, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
pub struct Calendar {
    #[trace(static)]
    time: Time,
    #[trace(static)]
    number: BarNumber,
    #[trace(static)]
    offset: Offset,
}

/// A field of a [`Calendar`] that is a number.
#[derive(Debug, Clone, Copy, PartialEq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Count {
    Time,
    Number,
    Year,
    Month,
    Day,
    Weekday,
    DayOfYear,
    Hour,
    Minute,
    Second,
}

/// A field of a bar that is a float.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Measure {
    Field(Field),
    Split,
    Dividend,
}

impl Measure {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "split" => Some(Self::Split),
            "dividend" => Some(Self::Dividend),
            _ => Field::named(name).map(Self::Field),
        }
    }

    #[inline]
    pub fn of(self, bar: &Bar) -> f64 {
        match self {
            Self::Field(field) => field.of(bar),
            Self::Split => bar.split.map_or(1.0, Split::to_f64),
            Self::Dividend => bar.dividend.map_or(0.0, Price::to_f64),
        }
    }
}

impl Calendar {
    fn civil(&self) -> DateTime {
        self.offset.to_datetime(self.time.timestamp())
    }

    #[inline]
    pub fn get(&self, count: Count) -> i64 {
        match count {
            Count::Time => seconds(self.time),
            Count::Number => self.number.0 as i64,
            Count::Year => self.civil().year().into(),
            Count::Month => self.civil().month().into(),
            Count::Day => self.civil().day().into(),
            Count::Weekday => self.civil().weekday().to_monday_zero_offset().into(),
            Count::DayOfYear => self.civil().day_of_year().into(),
            Count::Hour => self.civil().hour().into(),
            Count::Minute => self.civil().minute().into(),
            Count::Second => self.civil().second().into(),
        }
    }

    #[inline]
    pub fn new(time: Time, number: BarNumber, zone: Option<&TimeZone>) -> Self {
        Self { time, number, offset: zone.map_or(Offset::UTC, |zone| zone.to_offset(time.timestamp())) }
    }
}

#[starlark_value(type = "moment")]
impl<'v> StarlarkValue<'v> for Calendar {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        match name {
            "date" => Some(heap.alloc(self.civil().date().to_string())),
            _ => Some(heap.alloc(self.get(name.parse().ok()?))),
        }
    }

    fn dir_attr(&self) -> Vec<String> {
        words("time number date year month day weekday day_of_year hour minute second")
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "moment({})", self.time)
    }
}

/// Holds no 128-bit number, since the interpreter's heap cannot align one.
#[derive(Debug, Clone, Trace, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
pub struct BarView {
    pub calendar: Calendar,
    /// Open, high, low and close.
    #[trace(static)]
    prices: [Price; 4],
    volume: [u8; 16],
    #[trace(static)]
    split: Option<Split>,
    #[trace(static)]
    dividend: Option<Price>,
    #[trace(static)]
    row: Option<Row>,
}

impl BarView {
    pub fn new(bar: &Bar, number: BarNumber, row: Option<Row>, zone: Option<&TimeZone>) -> Self {
        let Bar { time, open, high, low, close, volume, split, dividend } = *bar;
        let (prices, volume) = ([open, high, low, close], volume.units().to_le_bytes());
        Self { calendar: Calendar::new(time, number, zone), prices, volume, split, dividend, row }
    }

    pub fn alloc(self, heap: Heap<'_>) -> Value<'_> {
        heap.alloc_complex_no_freeze(self)
    }

    pub fn get(&self, measure: Measure) -> f64 {
        let bar = Bar::new(self.calendar.time, self.prices, Quantity::from_units(i128::from_le_bytes(self.volume)));
        measure.of(&Bar { split: self.split, dividend: self.dividend, ..bar })
    }
}

#[starlark_value(type = "bar")]
impl<'v> StarlarkValue<'v> for BarView {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        let number = match name {
            _ if let Some(measure) = Measure::named(name) => self.get(measure),
            _ if let Some(value) = self.calendar.get_attr(name, heap) => return Some(value),
            _ => match self.row.as_ref()?.get(&ColumnName::new(name).ok()?)? {
                Some(value) => value,
                None => return Some(Value::new_none()),
            },
        };
        Some(heap.alloc(number))
    }

    fn dir_attr(&self) -> Vec<String> {
        let own = Field::NAMES.into_iter().map(|(name, _)| name).chain(["split", "dividend"]);
        let mut names = self.calendar.dir_attr();
        names.extend(own.chain(self.row.iter().flat_map(Row::names)).map(str::to_owned));
        names
    }
}

impl fmt::Display for BarView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([open, high, low, close], volume) = (self.prices, self.get(Measure::Field(Field::Volume)));
        write!(f, "bar({}, open={open}, high={high}, low={low}, close={close}, volume={volume})", self.calendar.time)
    }
}
