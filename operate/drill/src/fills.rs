//! The strategies' fills in the ledger, and how those of two runs differ.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

/// Each fill as its strategy and order, and its time, quantity, price and charges.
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
        SELECT a.name, t.order_number, concat_ws(' ', t.time, t.quantity, t.price, t.charges) AS fill
        FROM qd_trades t JOIN qd_accounts a ON a.id = t.account_id WHERE a.kind = 'strategy'";
    Ok(sql
        .query(FILLS, &[])
        .await?
        .iter()
        .map(|row| ((row.get("name"), row.get("order_number")), row.get("fill")))
        .collect())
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
