//! Bars and moments, as scripts see them.
#![allow(unsafe_code, reason = "the interpreter's derives implement its unsafe traits")]

use std::fmt;

use allocative::Allocative;
use jiff::tz::{Offset, TimeZone};
use picket_trading::{Bar, BarNumber, ColumnName, Price, Quantity, Split, Time};
use starlark::any::ProvidesStaticType;
use starlark::values::{Heap, NoSerialize, StarlarkValue, Trace, Value, starlark_value};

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

impl Calendar {
    pub fn new(time: Time, number: BarNumber, zone: Option<&TimeZone>) -> Self {
        Self { time, number, offset: zone.map_or(Offset::UTC, |zone| zone.to_offset(time.timestamp())) }
    }
}

#[starlark_value(type = "moment")]
impl<'v> StarlarkValue<'v> for Calendar {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        let civil = || self.offset.to_datetime(self.time.timestamp());
        let number: i64 = match name {
            "time" => seconds(self.time),
            "number" => self.number.0 as i64,
            "date" => return Some(heap.alloc(civil().date().to_string())),
            "year" => civil().year().into(),
            "month" => civil().month().into(),
            "day" => civil().day().into(),
            "weekday" => civil().weekday().to_monday_zero_offset().into(),
            "day_of_year" => civil().day_of_year().into(),
            "hour" => civil().hour().into(),
            "minute" => civil().minute().into(),
            "second" => civil().second().into(),
            _ => return None,
        };
        Some(heap.alloc(number))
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

    fn get(&self, field: Field) -> f64 {
        field.of(&Bar::new(self.calendar.time, self.prices, Quantity::from_units(i128::from_le_bytes(self.volume))))
    }
}

#[starlark_value(type = "bar")]
impl<'v> StarlarkValue<'v> for BarView {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        let number = match name {
            _ if let Some(field) = Field::named(name) => self.get(field),
            _ if let Some(value) = self.calendar.get_attr(name, heap) => return Some(value),
            "split" => self.split.map_or(1.0, Split::to_f64),
            "dividend" => self.dividend.map_or(0.0, Price::to_f64),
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
        let ([open, high, low, close], volume) = (self.prices, self.get(Field::Volume));
        write!(f, "bar({}, open={open}, high={high}, low={low}, close={close}, volume={volume})", self.calendar.time)
    }
}
