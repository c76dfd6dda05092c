//! `qd_missed_bars`. Traders' orders meet each bar together, so a book that cannot be read is left behind
//! and catches up alone once it can be. The caller holds the locks on the match cursors.

use std::collections::BTreeMap;

use picket_platform::db::{Session, column};
use picket_platform::hop::{Hop, outbox};
use picket_platform::{Result, Role, market, row};
use picket_trading::{AccountId, Price, Shard, SymbolId, Time};

use crate::trader_matching::{self, BARS_AT_ONCE};
use crate::{orders, trader_books, trades};

/// Notes where the cursors stand for each of these books, unless it is behind already.
pub(crate) async fn leave_behind(tx: &mut Session, unreadable: &BTreeMap<AccountId, String>) -> Result<()> {
    const NOTE: &str = "
        INSERT INTO qd_missed_bars SELECT account_id, symbol_id, closed_at, price
        FROM qd_trader_books JOIN qd_match_cursors ON symbol_id = ANY(symbols) WHERE account_id = ANY($1)
        ON CONFLICT DO NOTHING RETURNING account_id";
    if !unreadable.is_empty() {
        let mut noted: Vec<AccountId> = tx.query(NOTE, &[&column(unreadable.keys(), |account| *account)]).await?;
        noted.dedup();
        for account in noted {
            tracing::error!(%account, "this trader's book cannot go on: {}", unreadable[&account]);
        }
    }
    Ok(())
}

/// Takes each book that can be read again through some of the bars that it has missed.
pub(crate) async fn catch_up(role: &Role) -> Result<()> {
    for account in role.db.query("SELECT DISTINCT account_id FROM qd_missed_bars", &[]).await? {
        while advance(role, account).await? {}
    }
    Ok(())
}

/// Returns whether there is more to do.
async fn advance(role: &Role, account: AccountId) -> Result<bool> {
    const MISSED: &str = "
        SELECT symbol_id AS symbol, m.closed_at, m.price, coalesce(c.closed_at, m.closed_at) AS others_at
        FROM qd_missed_bars m LEFT JOIN qd_match_cursors c USING (symbol_id) WHERE account_id = $1";
    const ADVANCE: &str = "
        UPDATE qd_missed_bars m SET closed_at = n.closed_at, price = n.price FROM unnest($2, $3, $4) n (symbol, closed_at, price)
        WHERE account_id = $1 AND symbol_id = n.symbol";
    row! { struct Missed { symbol: SymbolId, closed_at: Time, price: Price, others_at: Time } }
    let mut tx = role.db.begin().await?;
    trader_matching::hold(&mut tx).await?;
    let mut books = trader_books::lock_any(&mut tx, &[account]).await?.books;
    if books.is_empty() {
        return Ok(false);
    }
    let missed: Vec<Missed> = tx.query(MISSED, &[&account]).await?;
    let mut after: BTreeMap<_, _> = missed.iter().map(|it| (it.symbol, it.closed_at)).collect();
    let mut prices: BTreeMap<_, _> = missed.iter().map(|it| (it.symbol, it.price)).collect();
    let others_at: BTreeMap<_, _> = missed.iter().map(|it| (it.symbol, it.others_at)).collect();
    let behind =
        after.iter().filter(|(symbol, at)| **at < others_at[symbol]).map(|(symbol, at)| (*symbol, *at)).collect();
    let (mut bars, _) = market::tape(&mut tx, &behind, Some(BARS_AT_ONCE)).await?;
    bars.retain(|bar| bar.closed_at <= others_at[&bar.symbol]);

    let entries = Vec::from_iter(trader_matching::meet(&mut books, &bars, &mut prices).into_values().flatten());
    trader_books::write(&mut tx, &mut books, &entries).await?;
    let outgoing = Vec::from_iter(trades::message(Shard::of_trader(account), &[], &entries));
    let trades = outbox::store(&mut tx, Hop::Trades, outgoing).await?;
    after.extend(bars.iter().map(|bar| (bar.symbol, bar.closed_at)));
    if bars.is_empty() {
        tx.execute("DELETE FROM qd_missed_bars WHERE account_id = $1", &[&account]).await?;
    } else {
        let (symbols, times) = (column(after.keys(), |symbol| *symbol), column(after.values(), |time| *time));
        tx.execute(ADVANCE, &[&account, &symbols, &times, &column(prices.values(), |price| *price)]).await?;
    }
    tx.commit().await?;
    trades.publish(&role.kafka);
    orders::count(&entries);
    Ok(!bars.is_empty())
}
