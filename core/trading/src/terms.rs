//! What trading costs an account, and what it may do. Fixed when the account is opened.

use ethnum::I256;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Money, Price, Quantity, Ratio};

pub const MAX_OPENING_CASH: Money = Money::whole(1_000_000_000_000_000);
const MAX_PPM: u32 = 100_000;
const MAX_LEVERAGE: Ratio = Ratio::whole(100);
const MAX_LOT: Quantity = Quantity::whole(1_000_000_000);
const MAX_FLAT_CHARGE: Money = Money::whole(1_000_000);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Terms {
    /// Parts per million of a fill's value.
    pub charge_ppm: u32,
    /// The most that the proportional part may be, for one fill.
    pub charge_cap: Option<Money>,
    /// Added to every fill's charge.
    pub charge_flat: Money,
    /// Parts per million by which a fill's price moves against the account.
    pub slippage_ppm: u32,
    /// The most that long and short positions together may be worth, in multiples of equity.
    pub leverage: Ratio,
    /// The share of that worth below which equity may not fall. With leverage, it defaults to half of 1 ÷ leverage.
    pub maintenance_margin: Option<Ratio>,
    /// A year's, on what is borrowed, as a fraction.
    pub interest: Ratio,
    /// Every quantity is a multiple of it.
    pub lot: Option<Quantity>,
    /// The most of a bar's volume that the account can take.
    pub volume_share: Option<Ratio>,
}

impl Default for Terms {
    fn default() -> Self {
        let (charge_ppm, charge_cap, charge_flat, slippage_ppm) = Default::default();
        let (leverage, (maintenance_margin, interest, lot, volume_share)) = (Ratio::ONE, Default::default());
        Self {
            charge_ppm,
            charge_cap,
            charge_flat,
            slippage_ppm,
            leverage,
            maintenance_margin,
            interest,
            lot,
            volume_share,
        }
    }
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
        )?;
        require((Ratio::ONE..=MAX_LEVERAGE).contains(&self.leverage), "leverage", format!("from 1 to {MAX_LEVERAGE}"))?;
        let initial = self.leverage.inverse(1);
        let below = format!("a fraction below {initial}, which is 1 ÷ leverage");
        require(self.maintenance_margin.is_none_or(|margin| margin < initial), "maintenance_margin", below)?;
        require(self.interest <= Ratio::ONE, "interest", "a fraction from 0 to 1 (0.05 is 5% a year)".into())?;
        let is_lot = |lot| lot > Quantity::ZERO && lot <= MAX_LOT;
        require(self.lot.is_none_or(is_lot), "lot", format!("above 0 and at most {MAX_LOT}"))?;
        let is_share = |share| share > Ratio::ZERO && share <= Ratio::ONE;
        require(self.volume_share.is_none_or(is_share), "volume_share", "above 0 and at most 1 (0.1 is 10%)".into())
    }

    /// The limits that differ from the defaults, each with its name.
    pub fn limits(&self) -> impl Iterator<Item = (&'static str, String)> {
        let limits = [
            ("leverage", (self.leverage != Ratio::ONE).then(|| self.leverage.to_string())),
            ("maintenance_margin", self.margin().map(|margin| margin.to_string())),
            ("interest", (!self.interest.is_zero()).then(|| self.interest.to_string())),
            ("lot", self.lot.map(|lot| lot.to_string())),
            ("volume_share", self.volume_share.map(|share| share.to_string())),
        ];
        limits.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// The sentence of a rejection or a cancellation, as it holds under these terms.
    pub fn explain(&self, sentence: &str) -> String {
        match sentence.strip_suffix("above its equity.").filter(|_| self.leverage > Ratio::ONE) {
            Some(start) => format!("{start}above {} times its equity, which is its leverage.", self.leverage),
            None => sentence.into(),
        }
    }

    /// The maintenance margin in force.
    pub fn margin(&self) -> Option<Ratio> {
        self.maintenance_margin.or_else(|| (self.leverage > Ratio::ONE).then(|| self.leverage.inverse(2)))
    }

    /// Cut towards zero.
    #[inline]
    pub fn whole_lots(&self, quantity: Quantity) -> Quantity {
        self.lot.map_or(quantity, |lot| quantity - Quantity::from_units(quantity.units() % lot.units()))
    }

    /// How much of a bar's volume the account can take, if that is limited.
    pub(crate) fn share_of(&self, volume: Quantity) -> Option<Quantity> {
        self.volume_share.map(|share| self.whole_lots(Quantity::from_units(share.of(volume.units().into()).as_i128())))
    }

    #[inline]
    pub fn charge(&self, quantity: Quantity, price: Price) -> Money {
        if self.charge_ppm == 0 {
            return self.charge_flat;
        }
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
    ((I256::from(units) * I256::from(parts) + 500_000) / 1_000_000).as_i128()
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
