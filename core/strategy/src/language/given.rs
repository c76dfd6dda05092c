//! The arguments of Picket's functions. The interpreter and the compiled path have values of their own, and
//! share the functions through this.

use std::fmt::Display;
use std::ops::RangeInclusive;

use anyhow::{anyhow, ensure};
use starlark::values::float::{StarlarkFloat, UnpackFloat};
use starlark::values::{UnpackValue, Value, ValueLike};

pub trait Given: Copy + Display {
    /// Of an int or a float.
    fn as_float(self) -> Option<f64>;
    fn as_small_int(self) -> Option<i32>;
    fn is_none(self) -> bool;
    fn type_name(self) -> &'static str;
}

impl Given for Value<'_> {
    #[inline]
    fn as_float(self) -> Option<f64> {
        let usual = self.downcast_ref().map(|StarlarkFloat(number)| *number).or(self.unpack_i32().map(f64::from));
        usual.or_else(|| UnpackFloat::unpack_value(self).ok().flatten().map(|UnpackFloat(number)| number))
    }

    #[inline]
    fn as_small_int(self) -> Option<i32> {
        self.unpack_i32()
    }

    #[inline]
    fn is_none(self) -> bool {
        Value::is_none(self)
    }

    fn type_name(self) -> &'static str {
        self.get_type()
    }
}

/// `None` is the same as leaving an optional argument out.
#[inline]
pub fn given<G: Given>(value: Option<G>) -> Option<G> {
    value.filter(|value| !value.is_none())
}

/// A finite int or float.
#[inline]
pub fn number(value: impl Given, what: &str) -> anyhow::Result<f64> {
    value.as_float().filter(|number| number.is_finite()).ok_or_else(|| no_number(value, what))
}

#[cold]
fn no_number(value: impl Given, what: &str) -> anyhow::Error {
    match value.as_float() {
        Some(number) => anyhow!("{what} must be a finite number, not {number}"),
        None => anyhow!("{what} must be a number, not a value of type {}", value.type_name()),
    }
}

/// A whole number, which may be written as a float.
#[inline(always)]
pub fn count(value: impl Given, what: &str, allowed: RangeInclusive<u32>) -> anyhow::Result<u32> {
    match value.as_small_int() {
        Some(small) if small >= 0 && allowed.contains(&small.cast_unsigned()) => Ok(small.cast_unsigned()),
        _ => unusual_count(value, what, allowed),
    }
}

#[inline(never)]
fn unusual_count(value: impl Given, what: &str, allowed: RangeInclusive<u32>) -> anyhow::Result<u32> {
    let number = number(value, what)?;
    let count = number as u32;
    let (low, high) = (allowed.start(), allowed.end());
    ensure!(
        f64::from(count) == number && allowed.contains(&count),
        "{what} must be a whole number from {low} to {high}, not {value}"
    );
    Ok(count)
}
