//! The strategies' fills and adjustments in the ledger, and how those of two runs differ.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

/// Each as its strategy and its number, and what it holds.
pub type Fills = Vec<((String, i64), String)>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct FillChanges {
    pub lost: usize,
    /// Booked more than once, or absent from the undisturbed run.
    pub doubled: usize,
    pub changed: usize,
}

impl FillChanges {
    pub fn is_none(self) -> bool {
        self == Self::default()
    }
}

pub async fn read(sql: &tokio_postgres::Client) -> Result<Fills> {
    const FILLS: &str = "
        SELECT a.name, t.number, t.fill
        FROM (SELECT account_id, number, concat_ws(' ', order_number, time, quantity, price, charges) AS fill FROM qd_trades
              UNION ALL SELECT account_id, number, concat_ws(' ', time, quantity, cash) FROM qd_adjustments) t
        JOIN qd_accounts a ON a.id = t.account_id WHERE a.kind = 'strategy'";
    Ok(sql.query(FILLS, &[]).await?.iter().map(|row| ((row.get("name"), row.get("number")), row.get("fill"))).collect())
}

pub fn compare(expected: &Fills, actual: &Fills) -> FillChanges {
    let mut unmatched: BTreeMap<_, _> = expected.iter().map(|(order, fill)| (order, fill)).collect();
    let mut changes = FillChanges::default();
    for (order, fill) in actual {
        match unmatched.remove(order) {
            None => changes.doubled += 1,
            Some(expected) => changes.changed += usize::from(expected != fill),
        }
    }
    FillChanges { lost: unmatched.len(), ..changes }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_lost_from_doubled_from_changed() {
        let fills =
            |fills: &[(i64, &str)]| fills.iter().map(|&(order, fill)| (("a".into(), order), fill.into())).collect();
        let expected: Fills = fills(&[(1, "x"), (2, "y"), (3, "z")]);
        assert!(compare(&expected, &fills(&[(3, "z"), (1, "x"), (2, "y")])).is_none());
        let actual = fills(&[(1, "x"), (1, "x"), (2, "other"), (4, "new")]);
        assert_eq!(compare(&expected, &actual), FillChanges { lost: 1, doubled: 2, changed: 1 });
    }
}
