//! Prices, over 23 orders of magnitude in eight bytes.

use std::num::NonZeroU64;
use std::ops::Mul;
use std::str::FromStr;

use ethnum::I256;

use crate::amount::{Rounding, decimal_text, float, parse};
use crate::{AmountError, Money, Quantity};

/// No holding or fill counts for more. That keeps every sum far below what [`Money`] holds.
pub const MAX_VALUE: Money = Money::from_units(10i128.pow(37));

/// Units in a step of 10⁻¹⁰. A number of steps times a quantity is exactly money.
const STEP: i128 = 100_000_000;
/// Prices below 0.001 count in single units.
const FINE_BELOW: i128 = 10i128.pow(15);
/// Prices above 10,000,000 count in hundreds of steps.
const COARSE_ABOVE: i128 = 10i128.pow(25);
const COARSE_STEPS: i128 = 100;

const FIRST_USUAL_RANK: u64 = FINE_BELOW as u64;
const FIRST_USUAL_STEPS: u64 = (FINE_BELOW / STEP) as u64;
const LAST_USUAL_RANK: u64 = FIRST_USUAL_RANK + ((COARSE_ABOVE - FINE_BELOW) / STEP) as u64;
const FIRST_INNER_STEPS: u64 = FIRST_USUAL_STEPS + 1;
const LAST_USUAL_STEPS: u64 = (COARSE_ABOVE / STEP) as u64;

/// From 10⁻¹² to 10¹¹, with 10 decimals: 18 below 0.001, and 8 above 10,000,000.
///
/// It holds its rank among those numbers, so prices compare as plain integers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Price(NonZeroU64);

decimal_text!(Price);

impl Price {
    pub const DECIMALS: u32 = 18;
    pub const UNITS_IN_STEP: i128 = STEP;
    pub const MIN: Self = Self::ranked(10i128.pow(6));
    pub const MAX: Self = Self::ranked(10i128.pow(29));

    /// Cuts `units`, which lie within the range, to the decimals that a price of their size has.
    const fn ranked(units: i128) -> Self {
        let rank = if units < FINE_BELOW {
            units as u64
        } else if units <= COARSE_ABOVE {
            FIRST_USUAL_RANK + ((units - FINE_BELOW) / STEP) as u64
        } else {
            LAST_USUAL_RANK + ((units - COARSE_ABOVE) / (COARSE_STEPS * STEP)) as u64
        };
        Self(NonZeroU64::new(rank).expect("a price is positive"))
    }

    /// The distance between neighbouring prices of this size, in units.
    fn grain(units: i128) -> i128 {
        match units {
            ..FINE_BELOW => 1,
            FINE_BELOW..=COARSE_ABOVE => STEP,
            _ => COARSE_STEPS * STEP,
        }
    }

    /// The price in steps of 10⁻¹⁰, unless it is so small that it has more decimals.
    #[inline]
    pub fn steps(self) -> Option<i128> {
        match self.0.get() {
            rank @ FIRST_USUAL_RANK..=LAST_USUAL_RANK => Some((rank - FIRST_USUAL_RANK + FIRST_USUAL_STEPS).into()),
            rank => {
                std::hint::cold_path();
                Some(i128::from(rank.checked_sub(LAST_USUAL_RANK)?) * COARSE_STEPS + COARSE_ABOVE / STEP)
            }
        }
    }

    /// The price in units of 10⁻¹⁸.
    #[inline]
    pub fn units(self) -> i128 {
        self.steps().map_or(self.0.get().into(), |steps| steps.wrapping_mul(STEP))
    }

    /// Refuses a number that is not exactly a price.
    pub fn from_units(units: i128) -> Result<Self, AmountError> {
        Some(Self::at_most(units)).filter(|price| price.units() == units).ok_or(AmountError::PriceRange)
    }

    /// Rounds down, and stops at the ends of the range.
    pub fn at_most(units: i128) -> Self {
        Self::ranked(units.clamp(Self::MIN.units(), Self::MAX.units()))
    }

    /// Rounds half up, and stops at the ends of the range.
    pub fn nearest(units: i128) -> Self {
        Self::at_most(units.saturating_add(Self::grain(units) / 2))
    }

    /// Reads the float as the decimal that prints it, so `0.1` is exactly a tenth.
    pub fn from_f64(value: f64) -> Result<Self, AmountError> {
        // The decimal is within a few roundings of this. Unless that is near a half step, both round alike.
        let steps = value * 1e10;
        let is_clear = 0.5 - (steps - (steps + 0.5) as u64 as f64).abs() > 4.0 * f64::EPSILON * steps;
        Self::usual((steps + 0.5) as u64).filter(|_| is_clear).map_or_else(|| format!("{value:e}").parse(), Ok)
    }

    /// Spares nearly every price the divisions of 128 bits.
    #[inline]
    fn usual(steps: u64) -> Option<Self> {
        let is_usual = (FIRST_INNER_STEPS..=LAST_USUAL_STEPS).contains(&steps);
        is_usual.then(|| NonZeroU64::new(steps - FIRST_USUAL_STEPS + FIRST_USUAL_RANK).map(Self))?
    }

    /// For scripts and charts. Accounting never uses it.
    #[inline]
    pub fn to_f64(self) -> f64 {
        self.steps().map_or_else(|| float(self.units(), 10i64.pow(18)), Self::float)
    }

    /// As [`Self::to_f64`], for a number of steps.
    #[inline]
    pub fn float(steps: i128) -> f64 {
        float(steps, 10i64.pow(10))
    }

    /// `parts` in `whole` of the price, in units, rounded half up to the price's own decimals.
    pub(crate) fn share(self, parts: u32, whole: u32) -> i128 {
        if parts == 0 {
            return 0;
        }
        let (grain, whole) = (Self::grain(self.units()), i128::from(whole));
        (self.units() / grain * i128::from(parts) + whole / 2) / whole * grain
    }

    /// Moves the price by `units`, stopping at `low` and `high`.
    pub(crate) fn shifted(self, units: i128, low: Self, high: Self) -> Self {
        if units == 0 { self } else { Self::nearest(self.units() + units).clamp(low, high) }
    }

    /// What `money` buys at this price, cut to 8 decimals.
    pub fn quantity_for(self, money: Money) -> Quantity {
        let most = Quantity::MAX.units();
        Quantity::from_units(match self.steps() {
            Some(steps) => (money.units() / steps).clamp(-most, most),
            None => (I256::from(money.units()) * STEP / self.units()).clamp((-most).into(), most.into()).as_i128(),
        })
    }
}

/// Finer input rounds half to even.
impl FromStr for Price {
    type Err = AmountError;
    fn from_str(text: &str) -> Result<Self, AmountError> {
        let at = |grain: i128| {
            parse(text, Self::DECIMALS - grain.ilog10(), Rounding::HalfEven).map(|count| count.saturating_mul(grain))
        };
        let steps = parse(text, Self::DECIMALS - STEP.ilog10(), Rounding::HalfEven)?;
        if let Some(price) = u64::try_from(steps).ok().and_then(Self::usual) {
            return Ok(price);
        }
        let usual = steps.saturating_mul(STEP);
        // A price just under 0.001 rounds to it at first.
        match if usual == FINE_BELOW { 1 } else { Self::grain(usual) } {
            STEP => Self::from_units(usual),
            1 => Self::from_units(at(1)?.min(FINE_BELOW)),
            grain => Self::from_units(at(grain)?),
        }
    }
}

/// Exact, except that below a price of 0.001 it rounds half away from zero at money's last
/// decimal. `qd_value` is the same in SQL.
impl Mul<Price> for Quantity {
    type Output = Money;

    #[inline]
    fn mul(self, price: Price) -> Money {
        let units = match price.steps() {
            // Two numbers of 64 bits need no check, and stay below the largest value.
            Some(steps) if let (Ok(units), ..=0x00ff_ffff_ffff_ffff) = (i64::try_from(self.units()), steps) => {
                return Money::from_units(i128::from(units) * i128::from(steps as i64));
            }
            Some(steps) => self.units().saturating_mul(steps),
            None => {
                let (whole, part) = (self.units() / STEP, self.units() % STEP * price.units());
                whole.saturating_mul(price.units()).saturating_add((part + part.signum() * STEP / 2) / STEP)
            }
        };
        Money::from_units(units.clamp(-MAX_VALUE.units(), MAX_VALUE.units()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn price(text: &str) -> Price {
        text.parse().unwrap()
    }

    #[test]
    fn prices_round_half_to_even_at_the_decimals_of_their_size_and_keep_their_order() {
        let mut last = Price::MIN;
        for (text, expected) in [
            ("1e-12", "0.000000000001"),
            ("1.2345675e-12", "0.000000000001234568"),
            ("0.00000000124", "0.00000000124"),
            ("0.000999999999999999", "0.000999999999999999"),
            ("0.00100000000004", "0.001"),
            ("0.0010000001", "0.0010000001"),
            ("+.5", "0.5"),
            ("1.00000000005", "1"),
            ("1.000000000050001", "1.0000000001"),
            ("1.00000000015", "1.0000000002"),
            ("93.13442252191496", "93.1344225219"),
            ("1E7", "10000000"),
            ("10000000.000000015", "10000000.00000002"),
            ("99999999999.99999999", "99999999999.99999999"),
            ("1e11", "100000000000"),
        ] {
            assert_eq!(price(text).to_string(), expected, "{text}");
            assert_eq!(price(text).to_f64(), expected.parse::<f64>().unwrap(), "{text}");
            assert!(std::mem::replace(&mut last, price(text)) <= price(text), "{text}");
        }
    }

    #[test]
    fn a_float_is_read_as_the_decimal_that_prints_it() {
        let halves = (0..40_000u64).map(|n| format!("{}.{:010}5", n * n % 200_003, n * 7_919).parse::<f64>().unwrap());
        let others = (1..40_000).map(|n| f64::from(n).powf(4.7) / 1.7e11);
        for value in
            halves.flat_map(|half| [half.next_down(), half, half.next_up()]).chain(others).chain([0.0, -3.0, 1e300])
        {
            assert_eq!(Price::from_f64(value), format!("{value:e}").parse(), "{value:e}");
        }
    }

    #[test]
    fn a_price_outside_the_range_is_refused() {
        for text in ["0", "-1", "9e-13", "1e-400", "100000000000.00000001", "1e25"] {
            assert_eq!(text.parse::<Price>(), Err(AmountError::PriceRange), "{text}");
        }
    }

    #[test]
    fn a_value_is_exact_to_the_last_decimal_of_money() {
        for (quantity, at, expected) in [
            ("0.5", "60200000", "30100000"),
            ("100000000000000000", "1.24e-12", "124000"),
            ("0.00000001", "0.0010000001", "0.000000000010000001"),
            ("0.5", "1.000001e-12", "0.000000000000500001"),
            ("-0.5", "1.000001e-12", "-0.000000000000500001"),
            ("-1e24", "1e11", "-10000000000000000000"),
        ] {
            assert_eq!((quantity.parse::<Quantity>().unwrap() * price(at)).to_string(), expected);
        }
    }
}
