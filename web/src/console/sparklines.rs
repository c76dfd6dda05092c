//! The recent course of many accounts' equity, at a cost that does not grow with their history.

use std::collections::BTreeMap;

use picket_figures::{Close, equity_curve};
use picket_platform::db::{Db, Row, column};
use picket_platform::{Result, fields, row};
use picket_trading::{AccountId, Adjustment, Entry, Fill, Money, Quantity, SymbolId, Time};

pub const BARS: u64 = 250;
const ENTRIES: u64 = 500;
/// The course of an account that has traded more would cost too much for a public page.
const SYMBOLS: u64 = 100;

row! {
    struct Owned {
        account: AccountId,
        symbol: SymbolId,
        quantity: Quantity,
        /// Closes from then on are in shares that the account does not have yet.
        next_split: Option<Time>,
    }
}

/// Equity at each of the last closes, less a constant. An account that never traded has no entry.
pub async fn read(db: &Db, accounts: &[AccountId]) -> Result<BTreeMap<AccountId, Vec<f64>>> {
    const HELD: &str = "
        SELECT account_id AS account, symbol_id AS symbol, quantity, (SELECT split_at FROM qd_next_split(p)) AS next_split
        FROM qd_positions p
        WHERE account_id IN (SELECT account_id FROM qd_positions WHERE account_id = ANY($1) GROUP BY 1 HAVING count(*) <= $2)";
    const CLOSES: &str = "
        SELECT m.symbol_id AS symbol, qd_close_time(b.time, m.timeframe) AS closed_at, b.time, b.close AS price
        FROM qd_marks m, LATERAL (SELECT * FROM qd_bars WHERE stream_id = m.stream_id AND number >= m.length - $2 ORDER BY number) b
        WHERE m.symbol_id = ANY($1) ORDER BY 2";
    let newest = |table| {
        format!(
            "SELECT t.* FROM unnest($1) w (id), LATERAL (SELECT * FROM {table} WHERE account_id = w.id ORDER BY number DESC LIMIT $2) t"
        )
    };
    row! { struct Traded { account_id: AccountId, fill: Fill } }
    row! { struct Adjusted { account_id: AccountId, adjustment: Adjustment } }
    let mut snapshot = db.snapshot().await?;
    let held: Vec<Owned> = snapshot.query(HELD, &[&accounts, &SYMBOLS]).await?;
    let close = |row: &Row| Ok(fields!(row => Close { symbol, time, closed_at, price }));
    let closes = snapshot.query_with(CLOSES, &[&column(&held, |held| held.symbol), &BARS], close).await?;
    let mut recent = BTreeMap::<AccountId, Vec<Entry>>::new();
    for Traded { account_id, fill } in snapshot.query(&newest("qd_trades"), &[&accounts, &ENTRIES]).await? {
        recent.entry(account_id).or_default().push(Entry::Fill(fill));
    }
    for Adjusted { account_id, adjustment } in snapshot.query(&newest("qd_adjustments"), &[&accounts, &ENTRIES]).await?
    {
        recent.entry(account_id).or_default().push(Entry::Adjustment(adjustment));
    }
    recent.retain(|account, _| held.iter().any(|held| held.account == *account));

    let course = |(account, mut entries): (AccountId, Vec<Entry>)| {
        entries.sort_by_key(Entry::number);
        entries.drain(..entries.len().saturating_sub(ENTRIES as usize));
        entries.sort_by_key(Entry::time);
        let held = held.iter().filter(|held| held.account == account).map(|held| (held.symbol, held));
        (account, course(held.collect(), &entries, &closes))
    };
    Ok(recent.into_iter().map(course).collect())
}

/// Undoes the entries after each symbol's first close, and starts from the position that this leaves.
fn course(held: BTreeMap<SymbolId, &Owned>, recent: &[Entry], closes: &[Close]) -> Vec<f64> {
    let known = |close: &&Close| {
        held.get(&close.symbol).is_some_and(|held| held.next_split.is_none_or(|split| close.closed_at <= split))
            && ((recent.len() as u64) < ENTRIES || close.time >= recent[0].time())
    };
    let closes: Vec<_> = closes.iter().filter(known).copied().collect();
    let mut entries = Vec::new();
    for (&symbol, &&Owned { quantity: now, .. }) in &held {
        let Some(&Close { time, price, .. }) = closes.iter().find(|close| close.symbol == symbol) else { continue };
        let later = recent.iter().filter(|entry| entry.symbol() == symbol && entry.time() > time);
        let (quantity, (number, order, charges)) = (now - later.clone().map(Entry::quantity).sum(), Default::default());
        entries.push(Entry::Fill(Fill { number, order, symbol, time, quantity, price, charges }));
        entries.extend(later);
    }
    equity_curve(Money::ZERO, &entries, closes).iter().map(|point| point.equity.to_f64()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_course_starts_from_what_was_held_before_the_window() {
        let (symbol, price) = (SymbolId(1), |price: u32| price.to_string().parse().unwrap());
        let closes = [(5, 100), (6, 110), (7, 90)].map(|(time, close)| Close {
            symbol,
            time: Time::from_seconds(time),
            closed_at: Time::from_seconds(time + 1),
            price: price(close),
        });
        let fill = |time, quantity, at| Fill {
            number: Default::default(),
            order: Default::default(),
            symbol,
            time: Time::from_seconds(time),
            quantity: Quantity::whole(quantity),
            price: price(at),
            charges: Money::ZERO,
        };
        let course = |quantity, next_split, fills: &[Fill]| {
            let held = Owned { account: AccountId(1), symbol, quantity: Quantity::whole(quantity), next_split };
            course([(symbol, &held)].into(), &Vec::from_iter(fills.iter().copied().map(Entry::Fill)), &closes)
        };
        assert_eq!(course(1, None, &[fill(1, 3, 50), fill(7, -2, 105)]), [0.0, 30.0, 0.0]);
        assert_eq!(course(3, Some(Time::from_seconds(7)), &[fill(1, 3, 50)]), [0.0, 30.0]);
    }
}
