//! The recent course of many accounts' equity, at a cost that does not grow with their history.

use std::collections::BTreeMap;

use picket_figures::{Close, equity_curve};
use picket_platform::db::{Db, Row, column};
use picket_platform::{Result, fields, row};
use picket_trading::{AccountId, Fill, Money, Quantity, SymbolId};

pub const BARS: u64 = 250;
const FILLS: u64 = 500;

/// Equity at each of the last closes, less a constant. An account that never traded has no entry.
pub async fn read(db: &Db, accounts: &[AccountId]) -> Result<BTreeMap<AccountId, Vec<f64>>> {
    const HELD: &str =
        "SELECT account_id AS account, symbol_id AS symbol, quantity FROM qd_positions WHERE account_id = ANY($1)";
    const CLOSES: &str = "
        SELECT m.symbol_id AS symbol, qd_close_time(b.time, m.timeframe) AS closed_at, b.time, b.close AS price
        FROM qd_marks m, LATERAL (SELECT * FROM qd_bars WHERE stream_id = m.stream_id AND number >= m.length - $2 ORDER BY number) b
        WHERE m.symbol_id = ANY($1) ORDER BY 2";
    const RECENT: &str = "
        SELECT w.id AS account, t.number, t.order_number, t.symbol_id, t.time, t.quantity, t.price, t.charges
        FROM unnest($1) w (id), LATERAL (SELECT * FROM qd_trades WHERE account_id = w.id ORDER BY number DESC LIMIT $2) t
        ORDER BY t.time, t.number";
    row! { struct Owned { account: AccountId, symbol: SymbolId, quantity: Quantity } }
    row! { struct Recent { account: AccountId, fill: Fill } }
    let mut snapshot = db.snapshot().await?;
    let held: Vec<Owned> = snapshot.query(HELD, &[&accounts]).await?;
    let close = |row: &Row| Ok(fields!(row => Close { symbol, time, closed_at, price }));
    let closes = snapshot.query_with(CLOSES, &[&column(&held, |held| held.symbol), &BARS], close).await?;
    let mut recent = BTreeMap::<AccountId, Vec<Fill>>::new();
    for Recent { account, fill } in snapshot.query(RECENT, &[&accounts, &FILLS]).await? {
        recent.entry(account).or_default().push(fill);
    }
    let course = |(account, fills): (AccountId, Vec<Fill>)| {
        let held = held.iter().filter(|held| held.account == account).map(|held| (held.symbol, held.quantity));
        (account, course(held.collect(), &fills, &closes))
    };
    Ok(recent.into_iter().map(course).collect())
}

/// Undoes the fills after each symbol's first close, and starts from the position that this leaves.
fn course(held: BTreeMap<SymbolId, Quantity>, recent: &[Fill], closes: &[Close]) -> Vec<f64> {
    let known = |close: &&Close| {
        held.contains_key(&close.symbol) && ((recent.len() as u64) < FILLS || close.time >= recent[0].time)
    };
    let mut fills = Vec::new();
    for (&symbol, &now) in &held {
        let Some(first) = closes.iter().filter(known).find(|close| close.symbol == symbol) else { continue };
        let later = recent.iter().filter(|fill| fill.symbol == symbol && fill.time > first.time);
        let quantity = now - later.clone().map(|fill| fill.quantity).sum();
        fills.push(Fill { symbol, time: first.time, quantity, price: first.price, charges: Money::ZERO, ..recent[0] });
        fills.extend(later);
    }
    fills.sort_by_key(|fill| fill.time);
    equity_curve(Money::ZERO, &fills, closes.iter().filter(known).copied())
        .iter()
        .map(|point| point.equity.to_f64())
        .collect()
}

#[cfg(test)]
mod tests {
    use picket_trading::Time;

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
        let held = BTreeMap::from([(symbol, Quantity::whole(1))]);
        assert_eq!(course(held, &[fill(1, 3, 50), fill(7, -2, 105)], &closes), [0.0, 30.0, 0.0]);
    }
}
