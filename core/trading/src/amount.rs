//! Fixed-point quantities and money, and the reading and writing of exact decimals.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    #[error("is not a decimal number")]
    NotANumber,
    #[error("is negative")]
    Negative,
    #[error("is too large")]
    TooLarge,
    #[error("is not a price from 0.000000000001 to 100000000000")]
    PriceRange,
    #[error("is not a fraction above 0 and below 1 (0.05 is 5%)")]
    FractionRange,
    #[error("is not a split: the new shares for each old one, from 0.000001 to 1000000 (4 is four-for-one)")]
    SplitRange,
}

#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    HalfEven,
    Truncate,
}

/// A few digits with perhaps a point, and nothing to round: nearly every cell of a bar file.
#[inline(always)]
fn parse_short(text: &str, decimals: u32) -> Option<i128> {
    const POWERS: [u64; 19] = {
        let (mut powers, mut index) = ([1; 19], 1);
        while index < powers.len() {
            powers[index] = 10 * powers[index - 1];
            index += 1;
        }
        powers
    };
    let (mut digits, mut point) = (0u64, None);
    for (place, byte) in text.bytes().enumerate() {
        match byte {
            b'0'..=b'9' if place < 18 => digits = digits * 10 + u64::from(byte - b'0'),
            b'.' if point.is_none() => point = Some(place),
            _ => return None,
        }
    }
    let written = point.map_or(0, |point| text.len() - point - 1);
    let scale = POWERS.get((decimals as usize).checked_sub(written)?)?;
    (text.len() > usize::from(point.is_some())).then(|| i128::from(digits) * i128::from(*scale))
}

/// Reads `-12.5` or `1.25e3` as a count of `10^-decimals`, without passing through a float.
#[inline(always)]
pub(crate) fn parse(text: &str, decimals: u32, rounding: Rounding) -> Result<i128, AmountError> {
    parse_short(text, decimals).map_or_else(|| parse_any(text, decimals, rounding), Ok)
}

fn parse_any(text: &str, decimals: u32, rounding: Rounding) -> Result<i128, AmountError> {
    let (negative, text) = match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    };
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().map_err(|_| AmountError::NotANumber)?),
        None => (text, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.is_empty() && fraction.is_empty() {
        return Err(AmountError::NotANumber);
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(decimals);
    let (mut units, mut place, mut rest) = (0i128, 0i64, Ordering::Less);
    for byte in whole.bytes().chain(fraction.bytes()) {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return Err(AmountError::NotANumber);
        } else if place < kept {
            units =
                units.checked_mul(10).and_then(|units| units.checked_add(digit.into())).ok_or(AmountError::TooLarge)?;
        } else if place == kept {
            rest = digit.cmp(&5);
        } else if rest == Ordering::Equal && digit > 0 {
            rest = Ordering::Greater;
        }
        place += 1;
    }
    if place < kept && units != 0 {
        units = 10i128
            .checked_pow((kept - place) as u32)
            .and_then(|scale| units.checked_mul(scale))
            .ok_or(AmountError::TooLarge)?;
    }
    if matches!(rounding, Rounding::HalfEven)
        && (rest == Ordering::Greater || rest == Ordering::Equal && units % 2 == 1)
    {
        units = units.checked_add(1).ok_or(AmountError::TooLarge)?;
    }
    Ok(if negative { -units } else { units })
}

pub(crate) fn display(units: i128, decimals: u32, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let one = 10u128.pow(decimals);
    let (whole, fraction) = (units.unsigned_abs() / one, units.unsigned_abs() % one);
    let sign = if units < 0 { "-" } else { "" };
    if fraction == 0 {
        return write!(f, "{sign}{whole}");
    }
    let digits = format!("{fraction:0width$}", width = decimals as usize);
    write!(f, "{sign}{whole}.{}", digits.trim_end_matches('0'))
}

#[inline]
pub(crate) fn float(units: i128, one: i64) -> f64 {
    if units.unsigned_abs() < 1 << 53 {
        units as i64 as f64 / one as f64
    } else {
        (units / i128::from(one)) as f64 + (units % i128::from(one)) as f64 / one as f64
    }
}

/// For a type that has `DECIMALS`, `units` and `FromStr`.
macro_rules! decimal_text {
    ($name:ident) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                $crate::amount::display(self.units(), Self::DECIMALS, f)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        /// A decimal string in JSON, an integer in binary formats.
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    // A JSON number keeps its digits, so it is as exact as a string.
                    let text = match serde_json::Value::deserialize(deserializer)? {
                        serde_json::Value::String(text) => text,
                        other => other.to_string(),
                    };
                    text.parse().map_err(|error| serde::de::Error::custom(format!("`{text:.60}` {error}")))
                } else {
                    serde::Deserialize::deserialize(deserializer).map(Self)
                }
            }
        }
    };
}
pub(crate) use decimal_text;

macro_rules! signed {
    ($name:ident, $decimals:expr) => {
        decimal_text!($name);

        impl $name {
            pub const DECIMALS: u32 = $decimals;
            const ONE: i128 = 10i128.pow($decimals);
            pub const ZERO: Self = Self(0);

            pub const fn from_units(units: i128) -> Self {
                Self(units)
            }

            /// The amount as a count of its smallest step.
            pub const fn units(self) -> i128 {
                self.0
            }

            /// For scripts and charts. Accounting never uses it.
            #[inline]
            pub fn to_f64(self) -> f64 {
                float(self.0, Self::ONE as i64)
            }

            pub const fn whole(count: i64) -> Self {
                Self(count as i128 * Self::ONE)
            }

            pub const fn abs(self) -> Self {
                Self(self.0.abs())
            }

            pub const fn is_zero(self) -> bool {
                self.0 == 0
            }

            pub const fn is_negative(self) -> bool {
                self.0 < 0
            }

            pub const fn saturating_add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl Neg for $name {
            type Output = Self;
            fn neg(self) -> Self {
                Self(-self.0)
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }

        impl SubAssign for $name {
            fn sub_assign(&mut self, other: Self) {
                self.0 -= other.0;
            }
        }

        impl std::iter::Sum for $name {
            fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
                amounts.fold(Self::ZERO, Add::add)
            }
        }
    };
}

/// Signed, with 8 decimals: negative is a sale or a short position.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

/// Signed, with 18 decimals.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Money(i128);

signed!(Quantity, 8);
signed!(Money, 18);

impl Quantity {
    /// The most that can be written, and that an account may hold over all symbols.
    pub const MAX: Self = Self(10i128.pow(24) * Self::ONE);
    pub const STEP: Self = Self(1);

    /// How far a few float operations may have moved a number of this size.
    #[inline]
    pub fn noise(value: f64) -> f64 {
        (4.0 * f64::EPSILON * value.abs()).max(1e-12)
    }

    /// The quantity that the float is within noise of, or else the float cut to 8 decimals.
    pub fn from_f64(value: f64) -> Result<Self, AmountError> {
        let printed = format!("{value:e}");
        // Where floats are coarser than the step, the noise is in the last of their 17 digits.
        for text in [&format!("{value:.11e}"), &printed] {
            let near = Self::bounded(parse(text, Self::DECIMALS, Rounding::HalfEven)?)?;
            if (near.to_f64() - value).abs() <= Self::noise(value) {
                return Ok(near);
            }
        }
        Self::bounded(parse(&printed, Self::DECIMALS, Rounding::Truncate)?)
    }

    fn bounded(units: i128) -> Result<Self, AmountError> {
        if units.abs() <= Self::MAX.0 { Ok(Self(units)) } else { Err(AmountError::TooLarge) }
    }
}

/// Finer input rounds half to even.
impl FromStr for Quantity {
    type Err = AmountError;
    fn from_str(text: &str) -> Result<Self, AmountError> {
        Self::bounded(parse(text, Self::DECIMALS, Rounding::HalfEven)?)
    }
}

impl FromStr for Money {
    type Err = AmountError;
    fn from_str(text: &str) -> Result<Self, AmountError> {
        parse(text, Self::DECIMALS, Rounding::HalfEven).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_text_is_refused() {
        for text in ["", ".", "-", "1,5", "NaN", "inf", "1e", "--1", "1 ", "1.2.3"] {
            assert_eq!(text.parse::<Money>(), Err(AmountError::NotANumber), "{text}");
        }
        assert_eq!("1e400".parse::<Money>(), Err(AmountError::TooLarge));
    }

    #[test]
    fn a_float_quantity_loses_its_noise_and_is_otherwise_cut() {
        for (value, expected) in [
            (0.29, "0.29"),
            (0.123456789, "0.12345678"),
            (-0.999999999, "-0.99999999"),
            (1e-9, "0"),
            (3.0 * 0.7, "2.1"),
            (-3.0 * 0.3, "-0.9"),
            (1000.3 - 1000.0, "0.3"),
            (3e9 * 0.7, "2100000000"),
            (1_234_567_890_123_456.0, "1234567890123456"),
        ] {
            assert_eq!(Quantity::from_f64(value).unwrap().to_string(), expected);
        }
        assert!(Quantity::from_f64(f64::NAN).is_err());
    }
}
