//! Splits, as exact fractions.

use std::num::NonZeroU32;
use std::str::FromStr;

use ethnum::I256;
use serde::{Deserialize, Serialize};

use crate::amount::{Rounding, decimal_text, parse};
use crate::{AmountError, Price, Quantity};

/// How many shares one share becomes: 4 for four-for-one, 0.05 for one-for-twenty.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Split(Fraction);
decimal_text!(Split);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Fraction {
    new: NonZeroU32,
    old: NonZeroU32,
}

const ONE: i128 = 10i128.pow(Split::DECIMALS);
const LARGEST: i128 = 1_000_000;
/// Sources write a third as 0.333333, so a fraction is taken if it is within one part in this.
const CLOSENESS: i128 = 200_000;

/// The first convergent of `units / ONE` that is close to it.
fn simplest(units: i128) -> (i128, i128) {
    let (mut above, mut below) = (units, ONE);
    let (mut fraction, mut earlier) = ((1, 0), (0, 1));
    loop {
        let whole = above / below;
        (fraction, earlier) = ((whole * fraction.0 + earlier.0, whole * fraction.1 + earlier.1), fraction);
        if (fraction.0 * ONE - units * fraction.1).abs() * CLOSENESS <= units * fraction.1 {
            return fraction;
        }
        (above, below) = (below, above % below);
    }
}

impl Split {
    pub const DECIMALS: u32 = 18;

    pub fn units(self) -> i128 {
        let (new, old) = self.parts();
        (new * ONE + old / 2) / old
    }

    /// The simplest fraction that the number stands for. What it gives reads back as itself.
    pub fn from_units(units: i128) -> Result<Self, AmountError> {
        if !(ONE / LARGEST..=ONE * LARGEST).contains(&units) {
            return Err(AmountError::SplitRange);
        }
        let part = |count: i128| u32::try_from(count).ok().and_then(NonZeroU32::new).ok_or(AmountError::SplitRange);
        let (new, old) = simplest(units);
        let split = Self(Fraction { new: part(new)?, old: part(old)? });
        if split.units() == units { Ok(split) } else { Self::from_units(split.units()) }
    }

    fn parts(self) -> (i128, i128) {
        (self.0.new.get().into(), self.0.old.get().into())
    }

    /// `None` for one-for-one, which is how tables say that there was no split.
    pub fn if_any(self) -> Option<Self> {
        (self.0.new != self.0.old).then_some(self)
    }

    pub fn reversed(self) -> Self {
        Self(Fraction { new: self.0.old, old: self.0.new })
    }

    pub fn to_f64(self) -> f64 {
        f64::from(self.0.new.get()) / f64::from(self.0.old.get())
    }

    /// A quantity from before the split, in the new shares. It is cut to 8 decimals, but never to nothing.
    pub fn quantity(self, before: Quantity) -> Quantity {
        let ((new, old), most) = (self.parts(), I256::from(Quantity::MAX.units()));
        let after = (I256::from(before.units()) * new / old).clamp(-most, most).as_i128();
        Quantity::from_units(if after == 0 { before.units().signum() } else { after })
    }

    /// A price from before the split, for one of the new shares.
    pub fn price(self, before: Price) -> Price {
        let (new, old) = self.parts();
        Price::nearest(before.units().checked_mul(old).map_or_else(|| before.units() / new * old, |all| all / new))
    }
}

/// A number, or new shares for old as in `3:2` and `1/20`.
impl FromStr for Split {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, AmountError> {
        let read = |text: &str| parse(text.trim(), Self::DECIMALS, Rounding::HalfEven);
        let (new, old) = text.split_once([':', '/']).unwrap_or((text, "1"));
        let units = (I256::from(read(new)?) * ONE).checked_div(read(old)?.into());
        Self::from_units(units.and_then(|units| units.try_into().ok()).ok_or(AmountError::SplitRange)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_is_the_fraction_that_its_source_meant() {
        for (text, held, expected) in [
            ("4", 10, "40"),
            ("0.05", 100, "5"),
            ("0.333333", 300, "100"),
            ("0.14285714285714285", 700, "100"),
            ("3:2", 5, "7.5"),
            ("1/20", -30, "-1.5"),
            ("1.998", 1_000, "1998"),
            ("1:3", 1, "0.33333333"),
        ] {
            let split: Split = text.parse().unwrap();
            assert_eq!(split.quantity(Quantity::whole(held)).to_string(), expected, "{text}");
        }
        for text in ["0", "-2", "1:0", "1e7", "1e-7"] {
            assert_eq!(text.parse::<Split>(), Err(AmountError::SplitRange), "{text}");
        }
    }

    #[test]
    fn a_split_reads_back_as_itself() {
        for step in 1..20_000 {
            let split = Split::from_units(step * step * 1_234_567_890_123 + ONE / LARGEST).unwrap();
            assert_eq!(split.to_string().parse(), Ok(split));
        }
    }
}
