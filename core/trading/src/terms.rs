//! What trading costs an account. Fixed when the account is opened.

use ethnum::I256;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Money, Price, Quantity};

pub const MAX_OPENING_CASH: Money = Money::whole(1_000_000_000_000_000);
const MAX_PPM: u32 = 100_000;
const MAX_FLAT_CHARGE: Money = Money::whole(1_000_000);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Terms {
    /// Parts per million of a fill's value.
    pub charge_ppm: u32,
    /// The most that the proportional part may be, for one fill.
    pub charge_cap: Option<Money>,
    /// Added to every fill's charge.
    pub charge_flat: Money,
    /// Parts per million by which a fill's price moves against the account.
    pub slippage_ppm: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field} must be {allowed}")]
pub struct TermsError {
    pub field: &'static str,
    allowed: String,
}

fn require(holds: bool, field: &'static str, allowed: String) -> Result<(), TermsError> {
    if holds { Ok(()) } else { Err(TermsError { field, allowed }) }
}

pub fn check_opening_cash(cash: Money) -> Result<(), TermsError> {
    require(cash > Money::ZERO && cash <= MAX_OPENING_CASH, "cash", format!("above 0 and at most {MAX_OPENING_CASH}"))
}

impl Terms {
    pub fn check(&self) -> Result<(), TermsError> {
        require(self.charge_ppm <= MAX_PPM, "charge_ppm", format!("from 0 to {MAX_PPM}"))?;
        require(self.slippage_ppm <= MAX_PPM, "slippage_ppm", format!("from 0 to {MAX_PPM}"))?;
        let within = |amount, most| (Money::ZERO..=most).contains(&amount);
        require(within(self.charge_flat, MAX_FLAT_CHARGE), "charge_flat", format!("from 0 to {MAX_FLAT_CHARGE}"))?;
        require(
            self.charge_cap.is_none_or(|cap| within(cap, MAX_OPENING_CASH)),
            "charge_cap",
            format!("from 0 to {MAX_OPENING_CASH}"),
        )
    }

    pub fn charge(&self, quantity: Quantity, price: Price) -> Money {
        let share = Money::from_units(per_million((quantity * price).abs().units(), self.charge_ppm));
        self.charge_cap.map_or(share, |cap| share.min(cap)) + self.charge_flat
    }

    /// In a price's units.
    pub(crate) fn slippage(&self, price: Price) -> i128 {
        price.share(self.slippage_ppm, 1_000_000)
    }
}

/// Rounds half up.
fn per_million(units: i128, parts: u32) -> i128 {
    if parts == 0 { 0 } else { ((I256::from(units) * I256::from(parts) + 500_000) / 1_000_000).as_i128() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn charges_round_half_up_and_the_cap_spares_the_flat_part() {
        let terms = Terms { charge_ppm: 1_000, ..Terms::default() };
        let charge = |units| terms.charge(Quantity::from_units(units), "1e-10".parse().unwrap()).units();
        assert_eq!([charge(499), charge(500), charge(-2_500)], [0, 1, 3]);

        let capped = Terms { charge_cap: Some(Money::whole(20)), charge_flat: Money::whole(1), ..terms };
        let price = "100".parse().unwrap();
        assert_eq!(capped.charge(Quantity::whole(10), price), Money::whole(2));
        assert_eq!(capped.charge(Quantity::whole(10_000), price), Money::whole(21));
    }
}
