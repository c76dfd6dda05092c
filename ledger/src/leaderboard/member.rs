//! An account as a member of a sorted set.
//!
//! A score is a double, so different amounts can share one. Redis then orders by the member's
//! bytes, which spell the exact amount and then the account, inverted to put the oldest on top.

use picket_trading::{AccountId, Money};

/// A larger amount never gets a smaller score: each of the two steps keeps the order.
pub(super) fn score(net_pnl: Money) -> f64 {
    net_pnl.units() as f64 / Money::whole(1).units() as f64
}

pub(super) fn encode(account: AccountId, net_pnl: Money) -> String {
    format!("{:032x}{}", net_pnl.units() ^ i128::MIN, ending(account))
}

/// Of each member that the account can have.
pub(super) fn ending(account: AccountId) -> String {
    format!("{:016x}", !account.0)
}

pub(super) fn decode(member: &str) -> Option<(AccountId, Money)> {
    let (amount, account) = member.split_at_checked(32)?;
    let units = u128::from_str_radix(amount, 16).ok()? as i128 ^ i128::MIN;
    Some((AccountId(!u64::from_str_radix(account, 16).ok()?), Money::from_units(units)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_sort_by_exact_amount_and_then_oldest_account() {
        let large = 10i128.pow(37);
        let best_first =
            [(9, large + 1), (2, large), (3, large), (1, 1), (4, 0), (300, 0), (5, -1), (7, -large), (6, -large - 1)];
        let keys = best_first.map(|(account, units)| {
            let (account, net_pnl) = (AccountId(account), Money::from_units(units));
            assert_eq!(decode(&encode(account, net_pnl)), Some((account, net_pnl)));
            (score(net_pnl), encode(account, net_pnl))
        });
        assert_eq!(keys[0].0, keys[1].0);
        assert!(keys.is_sorted_by(|better, worse| better > worse));
    }
}
