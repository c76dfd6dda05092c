//! A position at average cost.

use ethnum::I256;
use serde::{Deserialize, Serialize};

use crate::{Entry, Money, Price, Quantity};

/// Keeps the total cost, never a divided average, so no unit of money is lost to rounding.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub quantity: Quantity,
    /// Negative for a short position.
    pub cost: Money,
}

impl Position {
    /// The size of the part of `quantity` that would reduce this position.
    pub fn reduced_by(&self, quantity: Quantity) -> Quantity {
        if self.quantity.is_negative() == quantity.is_negative() {
            Quantity::ZERO
        } else {
            quantity.abs().min(self.quantity.abs())
        }
    }

    /// Applies a fill and returns the profit that it realises, before charges.
    pub fn apply(&mut self, quantity: Quantity, price: Price) -> Money {
        let closed = self.reduced_by(quantity);
        let mut realised = Money::ZERO;
        if !closed.is_zero() {
            let (cost, size) = (I256::from(self.cost.units()), self.quantity.abs());
            let share = if closed == size { cost } else { cost * closed.units() / size.units() };
            let held = if self.quantity.is_negative() { -closed } else { closed };
            realised = held * price - Money::from_units(share.as_i128());
        }
        self.quantity += quantity;
        self.cost += quantity * price + realised;
        debug_assert!(
            self.cost.is_zero() || self.cost.units().signum() == self.quantity.units().signum(),
            "the cost has the sign of the quantity, so a flat position has none"
        );
        realised
    }

    /// As [`Self::apply`], for any entry. A split changes the quantity and leaves the cost.
    pub fn book(&mut self, entry: &Entry) -> Money {
        match entry {
            Entry::Fill(fill) => self.apply(fill.quantity, fill.price),
            Entry::Adjustment(adjustment) => {
                self.quantity += adjustment.quantity;
                Money::ZERO
            }
        }
    }

    /// Cut to a price's decimals. `None` when flat.
    pub fn average_price(&self) -> Option<Price> {
        let units = (I256::from(self.cost.units()) * Price::UNITS_IN_STEP).checked_div(self.quantity.units().into())?;
        Some(Price::at_most(units.min(Price::MAX.units().into()).as_i128()))
    }

    pub fn unrealised(&self, mark: Price) -> Money {
        self.quantity * mark - self.cost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the total realised, the quantity left and its cost, all in smallest units.
    fn run(fills: &[(i128, i128)]) -> (i128, i128, i128) {
        let mut position = Position::default();
        let realised: Money = fills
            .iter()
            .map(|&(quantity, price)| {
                position.apply(Quantity::from_units(quantity), Price::at_most(price * Price::UNITS_IN_STEP))
            })
            .sum();
        (realised.units(), position.quantity.units(), position.cost.units())
    }

    #[test]
    fn average_cost_is_exact() {
        assert_eq!(run(&[(3, 10001), (1, 10000), (-1, 10000), (-3, 10000)]), (-3, 0, 0));
        assert_eq!(run(&[(-4, 20000), (4, 19000)]), (4000, 0, 0));
        assert_eq!(run(&[(3, 10000), (-5, 10500)]), (1500, -2, -21000));
    }
}
