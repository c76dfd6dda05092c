//! Removing books, orders and events.

use std::collections::BTreeMap;

use picket_platform::db::Session;
use picket_platform::{Result, row};
use picket_trading::{Account, AccountId, SymbolId, Time, TradeNumber};

use crate::{trader_books, trader_matching};

/// The number of each account's last entry, as far as its book has got.
pub async fn last_entries(session: &mut Session, accounts: &[AccountId]) -> Result<BTreeMap<AccountId, TradeNumber>> {
    const BOOKS: &str = "
        SELECT a.id, b.* FROM qd_accounts a, LATERAL (
            SELECT format, book FROM qd_strategy_book(a.shard, a.id)
            UNION ALL SELECT format, book FROM qd_trader_books WHERE account_id = a.id LIMIT 1) b
        WHERE a.id = ANY($1)";
    row! { struct Kept { id: AccountId, book: Account } }
    let books = session.query(BOOKS, &[&accounts]).await?;
    Ok(books.into_iter().map(|Kept { id, book }| (id, book.last_trade())).collect())
}

/// Whether nothing can change these books until commit: each is a retired strategy's, or a trader's, which this locks.
pub async fn hold_still(tx: &mut Session, accounts: &[AccountId]) -> Result<bool> {
    const RETIRED: &str = "SELECT count(*) FROM qd_retired_books WHERE account_id = ANY($1)";
    let traders = trader_books::lock_any(tx, accounts).await?.books.len();
    Ok(traders as u64 + tx.one::<u64>(RETIRED, &[&accounts]).await? == accounts.len() as u64)
}

/// No intents of these accounts may be on their way. A strategy that has not retired must come with its whole chunk.
pub async fn erase(tx: &mut Session, accounts: &[AccountId]) -> Result<()> {
    const ERASE: &str = "
        WITH pages AS (DELETE FROM qd_book_pages p USING qd_accounts a
                       WHERE a.id = ANY($1) AND (p.shard, p.page) = (a.shard, a.id / 8) AND p.books[a.id % 8 + 1] IS NOT NULL),
             retired AS (DELETE FROM qd_retired_books WHERE account_id = ANY($1)),
             traders AS (DELETE FROM qd_trader_books WHERE account_id = ANY($1)),
             missed AS (DELETE FROM qd_missed_bars WHERE account_id = ANY($1)),
             disputes AS (DELETE FROM qd_disputes WHERE account_id = ANY($1)),
             events AS (DELETE FROM qd_account_events WHERE account_id = ANY($1)),
             changes AS (DELETE FROM qd_portfolio_events WHERE account_id = ANY($1)),
             pruned AS (DELETE FROM qd_pruned_orders WHERE account_id = ANY($1))
        DELETE FROM qd_orders WHERE account_id = ANY($1)";
    tx.execute(ERASE, &[&accounts]).await.map(drop)
}

/// Removes the orders from before `before` that have ended and have no fill left in the ledger, with a trader's
/// events up to the last of theirs. Returns how many those were. The ledger must have all of the accounts' fills.
pub async fn prune(tx: &mut Session, accounts: &[AccountId], before: Time) -> Result<u64> {
    const PRUNE: &str = "
        WITH gone AS (
            DELETE FROM qd_orders WHERE account_id = ANY($1) AND (account_id, number) IN (
                SELECT account_id, number FROM qd_orders
                WHERE account_id = ANY($1) AND placed_at < $2 AND status NOT IN ('open', 'cancelling')
                EXCEPT SELECT account_id, order_number FROM qd_trades WHERE account_id = ANY($1))
            RETURNING account_id, number
        ), told AS (
            SELECT account_id, max(e.number) AS last_event, max(place) AS last_place FROM qd_account_events e
            WHERE account_id = ANY($1) AND (account_id, order_number) IN (TABLE gone) GROUP BY 1
        ), events AS (DELETE FROM qd_account_events e USING told t WHERE e.account_id = t.account_id AND place <= last_place
        ), changes AS (DELETE FROM qd_portfolio_events e USING told t WHERE e.account_id = t.account_id AND place <= last_place
        ), counted AS (
            INSERT INTO qd_pruned_orders AS p
            SELECT account_id, count(*), max(number), coalesce(max(last_event), 0), coalesce(max(last_place), 0)
            FROM gone LEFT JOIN told USING (account_id) GROUP BY 1
            ON CONFLICT (account_id) DO UPDATE
            SET orders = p.orders + excluded.orders, last_order = greatest(p.last_order, excluded.last_order),
                last_event = greatest(p.last_event, excluded.last_event), last_place = greatest(p.last_place, excluded.last_place))
        SELECT count(*) FROM gone";
    tx.one(PRUNE, &[&accounts, &before]).await
}

/// Holds off traders' orders and their matching until commit. Take it before a symbol's bars change.
pub async fn hold_traders(tx: &mut Session) -> Result<()> {
    trader_matching::hold(tx).await?;
    tx.script("LOCK qd_trader_books IN EXCLUSIVE MODE").await
}

/// After a symbol's bars have changed. Traders who are in it do not meet the same time twice; without any,
/// matching starts afresh.
pub async fn follow_mended(tx: &mut Session, symbol: SymbolId) -> Result<()> {
    const FORGET: &str = "
        DELETE FROM qd_match_cursors WHERE symbol_id = $1 AND NOT EXISTS (SELECT FROM qd_trader_books WHERE $1 = ANY(symbols))";
    const REPRICE: &str = "
        UPDATE qd_match_cursors c SET price = coalesce((
            SELECT b.close FROM qd_streams s, LATERAL (
                SELECT time, close FROM qd_bars WHERE stream_id = s.id AND on_tape AND time < c.closed_at
                   AND qd_close_time(time, s.timeframe) <= c.closed_at ORDER BY time DESC LIMIT 1) b
            WHERE s.symbol_id = $1 ORDER BY qd_close_time(b.time, s.timeframe) DESC LIMIT 1), price)
        WHERE symbol_id = $1";
    tx.execute(FORGET, &[&symbol]).await?;
    tx.execute(REPRICE, &[&symbol]).await.map(drop)
}
