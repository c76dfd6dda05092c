//! Domain types as SQL parameters and results. Unnamed statements need each parameter's type.

use std::fmt::Debug;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use picket_api::{AccountKind, ActKind, EntryKind, MoveKind, StrategyStatus};
use picket_trading::{
    AccountId, BarNumber, ChunkId, Columns, Load, Money, OrderNumber, OrderStatus, Price, Purpose, Quantity, Ratio,
    ScriptHash, Shard, Split, StreamId, SweepId, SymbolId, Time, Timeframe, TradeNumber, Trail,
};
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};

use super::numeric::Numeric;

/// A value of one column. A `Vec` of them is an array parameter, for `unnest` and `ANY`.
pub trait Column: Sized + Sync {
    type Wire: ToSql + FromSqlOwned + Debug + Send + Sync + 'static;
    const TYPE: Type;
    const ARRAY: Type;

    fn to_wire(&self) -> Self::Wire;
    fn from_wire(wire: Self::Wire) -> Option<Self>;
}

pub trait SqlParam: Sync {
    fn bind(&self) -> (Box<dyn ToSql + Send + Sync>, Type);
}

/// One field of every row, as an array parameter.
pub fn column<R, T: Column>(rows: impl IntoIterator<Item = R>, field: impl FnMut(R) -> T) -> Vec<T> {
    rows.into_iter().map(field).collect()
}

impl<T: Column> SqlParam for T {
    fn bind(&self) -> (Box<dyn ToSql + Send + Sync>, Type) {
        (Box::new(self.to_wire()), T::TYPE)
    }
}

impl<T: Column> SqlParam for &[T] {
    fn bind(&self) -> (Box<dyn ToSql + Send + Sync>, Type) {
        (Box::new(column_wires(self)), T::ARRAY)
    }
}

impl<T: Column> SqlParam for Vec<T> {
    fn bind(&self) -> (Box<dyn ToSql + Send + Sync>, Type) {
        (Box::new(column_wires(self)), T::ARRAY)
    }
}

fn column_wires<T: Column>(values: &[T]) -> Vec<T::Wire> {
    values.iter().map(T::to_wire).collect()
}

impl<T: Column> Column for Option<T> {
    type Wire = Option<T::Wire>;
    const TYPE: Type = T::TYPE;
    const ARRAY: Type = T::ARRAY;

    fn to_wire(&self) -> Self::Wire {
        self.as_ref().map(T::to_wire)
    }

    fn from_wire(wire: Self::Wire) -> Option<Self> {
        wire.map_or(Some(None), |wire| T::from_wire(wire).map(Some))
    }
}

macro_rules! columns {
    ($($name:ty: $wire:ty, $type:ident, $array:ident, $to:expr, $from:expr;)*) => {$(
        impl $crate::db::Column for $name {
            type Wire = $wire;
            const TYPE: tokio_postgres::types::Type = tokio_postgres::types::Type::$type;
            const ARRAY: tokio_postgres::types::Type = tokio_postgres::types::Type::$array;

            fn to_wire(&self) -> $wire {
                let convert: fn(&Self) -> $wire = $to;
                convert(self)
            }

            fn from_wire(wire: $wire) -> Option<Self> {
                let convert: fn($wire) -> Option<Self> = $from;
                convert(wire)
            }
        }
    )*};
}

/// For enums that are stored as the names of their variants.
macro_rules! named_columns {
    ($($name:ty),*) => {
        $crate::db::columns! {$(
            $name: String, TEXT, TEXT_ARRAY, |v| <&str>::from(*v).into(), |w| w.parse().ok();
        )*}
    };
}
pub(crate) use columns;
pub(crate) use named_columns;

named_columns!(AccountKind, ActKind, EntryKind, MoveKind, OrderStatus, Purpose, StrategyStatus);

columns! {
    bool: bool, BOOL, BOOL_ARRAY, |v| *v, Some;
    i32: i32, INT4, INT4_ARRAY, |v| *v, Some;
    i64: i64, INT8, INT8_ARRAY, |v| *v, Some;
    f64: f64, FLOAT8, FLOAT8_ARRAY, |v| *v, Some;
    u16: i16, INT2, INT2_ARRAY, |v| *v as i16, |w| w.try_into().ok();
    u32: i32, INT4, INT4_ARRAY, |v| *v as i32, |w| w.try_into().ok();
    u64: i64, INT8, INT8_ARRAY, |v| *v as i64, |w| w.try_into().ok();
    // PostgreSQL cannot store NUL, and a script's log line must not be able to jam a batch.
    String: String, TEXT, TEXT_ARRAY, |v| v.replace('\0', "\u{fffd}"), Some;
    &str: String, TEXT, TEXT_ARRAY, |v| v.replace('\0', "\u{fffd}"), |_| None;
    Vec<u8>: Vec<u8>, BYTEA, BYTEA_ARRAY, Vec::clone, Some;
    &[u8]: Vec<u8>, BYTEA, BYTEA_ARRAY, |v| v.to_vec(), |_| None;
    ScriptHash: Vec<u8>, BYTEA, BYTEA_ARRAY, |v| v.0.to_vec(), |w| w.try_into().ok().map(ScriptHash);
    Shard: i16, INT2, INT2_ARRAY, |v| v.0.into(), |w| w.try_into().ok().map(Shard);
    SymbolId: i32, INT4, INT4_ARRAY, |v| v.0 as i32, |w| w.try_into().ok().map(SymbolId);
    StreamId: i32, INT4, INT4_ARRAY, |v| v.0 as i32, |w| w.try_into().ok().map(StreamId);
    AccountId: i64, INT8, INT8_ARRAY, |v| v.0 as i64, |w| w.try_into().ok().map(AccountId);
    ChunkId: i64, INT8, INT8_ARRAY, |v| v.0 as i64, |w| w.try_into().ok().map(ChunkId);
    SweepId: i64, INT8, INT8_ARRAY, |v| v.0 as i64, |w| w.try_into().ok().map(SweepId);
    BarNumber: i64, INT8, INT8_ARRAY, |v| v.0 as i64, |w| w.try_into().ok().map(BarNumber);
    Load: i64, INT8, INT8_ARRAY, |v| v.0 as i64, |w| w.try_into().ok().map(Load);
    OrderNumber: i64, INT8, INT8_ARRAY, |v| v.0 as i64, |w| w.try_into().ok().map(OrderNumber);
    TradeNumber: i64, INT8, INT8_ARRAY, |v| v.0 as i64, |w| w.try_into().ok().map(TradeNumber);
    Timeframe: i32, INT4, INT4_ARRAY, |v| v.seconds() as i32, |w| Timeframe::from_seconds(w.into());
    Time: SystemTime, TIMESTAMPTZ, TIMESTAMPTZ_ARRAY, |v| system_time(*v), |w| Some(time_of(w));
    Price: Numeric<18>, NUMERIC, NUMERIC_ARRAY, |v| Numeric(v.units()), |w| Price::from_units(w.0).ok();
    Trail: Numeric<8>, NUMERIC, NUMERIC_ARRAY, |v| Numeric(v.units()), |w| Trail::from_units(w.0).ok();
    Split: Numeric<18>, NUMERIC, NUMERIC_ARRAY, |v| Numeric(v.units()), |w| Split::from_units(w.0).ok();
    Ratio: Numeric<6>, NUMERIC, NUMERIC_ARRAY, |v| Numeric(v.units()), |w| Ratio::from_units(w.0).ok();
    Columns: String, TEXT, TEXT_ARRAY, |v| serde_json::json!(v).to_string(), |w| columns_of(&w);
    Quantity: Numeric<8>, NUMERIC, NUMERIC_ARRAY, |v| Numeric(v.units()), |w| Some(Quantity::from_units(w.0));
    Money: Numeric<18>, NUMERIC, NUMERIC_ARRAY, |v| Numeric(v.units()), |w| Some(Money::from_units(w.0));
}

/// Through `Value`, which keeps a number's digits, so that each float comes back bit for bit.
fn columns_of(json: &str) -> Option<Columns> {
    let cells: serde_json::Map<_, _> = serde_json::from_str(json).ok()?;
    cells.into_iter().map(|(name, cell)| Some((name.try_into().ok()?, cell.as_f64()))).collect()
}

fn system_time(time: Time) -> SystemTime {
    let distance = Duration::from_micros(time.micros().unsigned_abs());
    if time.micros() < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance }
}

fn time_of(time: SystemTime) -> Time {
    let since = time.duration_since(UNIX_EPOCH);
    Time::from_micros(
        since.map_or_else(|before| -(before.duration().as_micros() as i64), |after| after.as_micros() as i64),
    )
}
