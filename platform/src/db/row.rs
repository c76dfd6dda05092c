//! Result rows. A column is read by its name, into the struct's field of that name.

use picket_proto::Body;
use picket_trading::{Account, Adjustment, AdjustmentKind, Bar, Fill, Moment, Position, StreamBar, Terms, Waypoint};

use super::Column;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Row(pub(super) tokio_postgres::Row);

pub trait FromRow: Sized {
    fn from_row(row: &Row) -> Result<Self>;

    /// As a field of a larger row. Only a single column goes by the field's name.
    fn from_field(row: &Row, _name: &str) -> Result<Self> {
        Self::from_row(row)
    }
}

impl Row {
    pub fn get<T: FromRow>(&self, name: &str) -> Result<T> {
        T::from_field(self, name)
    }

    pub(super) fn at<T: Column>(&self, index: usize) -> Result<T> {
        T::from_wire(self.0.try_get(index)?).ok_or_else(|| out_of_range(self.0.columns()[index].name()))
    }
}

fn out_of_range(column: &str) -> Error {
    Error::Inconsistent(format!("column {column} is out of range"))
}

impl<T: Column> FromRow for T {
    fn from_row(row: &Row) -> Result<Self> {
        row.at(0)
    }

    fn from_field(row: &Row, name: &str) -> Result<Self> {
        T::from_wire(row.0.try_get(name)?).ok_or_else(|| out_of_range(name))
    }
}

/// A struct literal in which a field without a value is read from the row.
#[macro_export]
macro_rules! fields {
    ($row:ident => $name:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $name { $($field: $crate::fields!($row.$field $(, $value)?)),* }
    };
    ($row:ident.$field:ident) => { $row.get(stringify!($field))? };
    ($row:ident.$field:ident, $value:expr) => { $value };
}

/// Declares a struct that a query can return.
#[macro_export]
macro_rules! row {
    ($(#[$about:meta])* $seen:vis struct $name:ident { $($(#[$on:meta])* $open:vis $field:ident: $type:ty),* $(,)? }) => {
        $(#[$about])*
        $seen struct $name { $($(#[$on])* $open $field: $type),* }

        impl $crate::db::FromRow for $name {
            fn from_row(row: &$crate::db::Row) -> $crate::Result<Self> {
                Ok($crate::fields!(row => Self { $($field),* }))
            }
        }
    };
}

impl FromRow for Bar {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(fields!(row => Self { time, open, high, low, close, volume, split, dividend }))
    }
}

impl FromRow for StreamBar {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(fields!(row => Self { bar, obv, last_split, has_columns }))
    }
}

impl FromRow for Terms {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(
            fields!(row => Self { charge_ppm, charge_cap, charge_flat, slippage_ppm, leverage, maintenance_margin, interest, lot, volume_share }),
        )
    }
}

impl FromRow for Waypoint {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self { bar: row.get("next_bar")?, account: row.get("next_account")? })
    }
}

impl FromRow for Position {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(fields!(row => Self { quantity, cost }))
    }
}

/// From the columns of `qd_trades`.
impl FromRow for Fill {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(fields!(row => Self {
            number, order: row.get("order_number")?, symbol: row.get("symbol_id")?, time, quantity, price, charges
        }))
    }
}

/// From the columns of `qd_adjustments`.
impl FromRow for Adjustment {
    fn from_row(row: &Row) -> Result<Self> {
        let kind = match (row.get("split")?, row.get("dividend")?) {
            (Some(split), _) => AdjustmentKind::Split(split),
            (_, Some(each)) => AdjustmentKind::Dividend(each),
            _ => AdjustmentKind::Interest,
        };
        Ok(fields!(row => Self { number, symbol: row.get("symbol_id")?, time, kind: kind, quantity, cash }))
    }
}

impl FromRow for Moment {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self::decode_format(row.get::<u16>("format")?.into(), &row.get::<Vec<u8>>("moment")?)?)
    }
}

/// From the `format` and the `book` of one of the gateway's books.
impl FromRow for Account {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self::decode_format(row.get::<u16>("format")?.into(), &row.get::<Vec<u8>>("book")?)?)
    }
}
