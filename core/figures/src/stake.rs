//! Net P&L. Every figure of it is a sum of [`Stake::net_pnl`] over an account's symbols.

use std::ops::AddAssign;

use picket_trading::{Entry, Money, Position, Price, Quantity};

/// What an account holds of one symbol, and what its trades in that symbol have cost it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stake {
    pub quantity: Quantity,
    /// Purchases and charges, less sales and income.
    pub paid: Money,
}

impl Stake {
    /// From books that are kept at average cost.
    pub fn booked(position: Position, realised: Money, charges: Money, income: Money) -> Self {
        Self { quantity: position.quantity, paid: position.cost + charges - realised - income }
    }

    #[inline]
    pub fn net_pnl(self, mark: Price) -> Money {
        self.quantity * mark - self.paid
    }

    /// Without a mark, what is held counts for nothing.
    pub fn net_pnl_at(self, mark: Option<Price>) -> Money {
        mark.map_or(-self.paid, |mark| self.net_pnl(mark))
    }
}

impl From<&Entry> for Stake {
    fn from(entry: &Entry) -> Self {
        Self { quantity: entry.quantity(), paid: -entry.cash() }
    }
}

impl AddAssign for Stake {
    fn add_assign(&mut self, more: Self) {
        self.quantity += more.quantity;
        self.paid += more.paid;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::equity::tests::{fill, price};

    #[test]
    fn fills_and_the_books_at_average_cost_give_one_stake() {
        let (mut stake, mut position, mut realised, mut charges) = <(Stake, Position, Money, Money)>::default();
        for (quantity, paid, net_pnl) in [(3, 10, 5), (4, 11, 8), (-2, 15, 13), (-9, 9, -15), (4, 8, 0)] {
            let fill = fill(0, 0, quantity, paid);
            stake += Stake::from(&Entry::Fill(fill));
            realised += position.apply(fill.quantity, fill.price);
            charges += fill.charges;
            assert_eq!(Stake::booked(position, realised, charges, Money::ZERO), stake);
            assert_eq!(stake.net_pnl(price(12)), Money::whole(net_pnl));
        }
    }
}
