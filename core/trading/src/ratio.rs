//! The proportions in an account's terms.

use std::str::FromStr;

use ethnum::I256;

use crate::AmountError;
use crate::amount::{Rounding, decimal_text, parse};

/// Not negative, with 6 decimals.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ratio(u32);
decimal_text!(Ratio);

impl Ratio {
    pub const DECIMALS: u32 = 6;
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self::whole(1);

    pub const fn whole(count: u32) -> Self {
        Self(count * 10u32.pow(Self::DECIMALS))
    }

    pub fn units(self) -> i128 {
        self.0.into()
    }

    pub fn from_units(units: i128) -> Result<Self, AmountError> {
        u32::try_from(units)
            .map(Self)
            .map_err(|_| if units < 0 { AmountError::Negative } else { AmountError::TooLarge })
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub fn to_f64(self) -> f64 {
        f64::from(self.0) / f64::from(Self::ONE.0)
    }

    /// Cut towards zero.
    #[inline]
    pub(crate) fn of(self, amount: I256) -> I256 {
        if self == Self::ONE { amount } else { amount * self.units() / Self::ONE.units() }
    }

    /// One over `times` this, which must not be zero.
    pub(crate) fn inverse(self, times: u32) -> Self {
        Self((Self::ONE.units().pow(2) / (self.units() * i128::from(times))) as u32)
    }
}

impl FromStr for Ratio {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, AmountError> {
        Self::from_units(parse(text, Self::DECIMALS, Rounding::HalfEven)?)
    }
}
