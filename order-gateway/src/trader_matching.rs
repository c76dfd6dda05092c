//! Matching traders' open orders against each symbol's tape, by a cursor per symbol.
//!
//! The cursor is a time, not a bar's number, so it holds when the tape changes streams.

use std::collections::BTreeMap;

use picket_platform::db::{Session, column};
use picket_platform::hop::{Hop, outbox};
use picket_platform::market::{self, Mark, TapeBar};
use picket_platform::{Result, Role, crash, row};
use picket_trading::{Price, Shard, SymbolId, Time};

use crate::orders::{self, AccountChange};
use crate::trader_books::{self, Locked, TraderBooks};
use crate::{missed_bars, trades};

/// For each stream, in one transaction.
pub(crate) const BARS_AT_ONCE: u64 = 256;

row! {
    struct MatchCursor {
        symbol: SymbolId,
        closed_at: Time,
        price: Price,
        /// Of the feed, when the cursor was read.
        revision: u64,
    }
}

/// Starts a symbol's cursor at its present mark, if it has none.
pub(crate) async fn follow(tx: &mut Session, marks: &[Mark]) -> Result<()> {
    // Without the NOT EXISTS, the insert would wait for a matcher that is waiting for our books.
    const FOLLOW: &str = "
        INSERT INTO qd_match_cursors SELECT * FROM unnest($1, $2, $3) m (symbol_id)
        WHERE NOT EXISTS (SELECT FROM qd_match_cursors WHERE symbol_id = m.symbol_id) ORDER BY 1 ON CONFLICT DO NOTHING";
    tx.execute(
        FOLLOW,
        &[&column(marks, |mark| mark.symbol), &column(marks, |mark| mark.closed_at), &column(marks, |mark| mark.price)],
    )
    .await
    .map(drop)
}

/// No cursor moves until commit.
pub(crate) async fn hold(tx: &mut Session) -> Result<()> {
    tx.execute("SELECT FROM qd_match_cursors ORDER BY symbol_id FOR NO KEY UPDATE", &[]).await.map(drop)
}

/// Returns whether there was anything new to look at.
pub(crate) async fn catch_up(role: &Role) -> Result<bool> {
    // This runs all day, so it asks something cheaper than the tape, and may be a false alarm.
    const BEHIND: &str = "SELECT EXISTS (SELECT FROM qd_match_cursors, qd_feed WHERE matched_revision < revision)";
    let behind = role.db.routine().one(BEHIND, &[]).await?;
    while behind && match_next(role).await? {}
    Ok(behind)
}

/// Returns whether there are more bars that can be matched now.
async fn match_next(role: &Role) -> Result<bool> {
    const LOCK: &str = "
        SELECT symbol_id AS symbol, closed_at, price, (SELECT revision FROM qd_feed)
        FROM qd_match_cursors ORDER BY symbol_id FOR NO KEY UPDATE";
    const ADVANCE: &str = "
        UPDATE qd_match_cursors c SET closed_at = n.closed_at, price = n.price, matched_revision = $4
        FROM unnest($1, $2, $3) n (symbol_id, closed_at, price) WHERE c.symbol_id = n.symbol_id";
    let mut tx = role.db.begin().await?;
    let mut cursors: Vec<MatchCursor> = tx.query(LOCK, &[]).await?;
    let after = cursors.iter().map(|cursor| (cursor.symbol, cursor.closed_at)).collect();
    let (bars, all) = market::tape(&mut tx, &after, Some(BARS_AT_ONCE)).await?;
    let Locked { mut books, unreadable } =
        trader_books::lock_exposed(&mut tx, &column(&bars, |bar| bar.symbol)).await?;
    missed_bars::leave_behind(&mut tx, &unreadable).await?;
    let mut backlog = outbox::backlog(&mut tx, Hop::Trades).await?;
    backlog.retain(|_, behind| *behind >= Hop::Trades.window());
    if !backlog.is_empty() {
        // All traders wait together, so they do not wait for a shard that is stuck.
        let stuck: Vec<Shard> = tx.query("SELECT shard FROM qd_stuck_shards WHERE hop = 'trades'", &[]).await?;
        backlog.retain(|shard, _| !stuck.contains(shard));
    }
    if books.keys().any(|account| backlog.contains_key(&Shard::of_trader(*account))) {
        return Ok(false);
    }
    // A symbol that a locked book has only just begun to trade has a cursor that is newer than our list.
    let mut prices: BTreeMap<SymbolId, Price> = tx.map("SELECT symbol_id, price FROM qd_match_cursors", &[]).await?;

    let by_shard = meet(&mut books, &bars, &mut prices);
    for TapeBar { symbol, closed_at, bar, .. } in &bars {
        let place = cursors.binary_search_by_key(symbol, |cursor| cursor.symbol);
        let cursor = &mut cursors[place.expect("a bar comes of a cursor")];
        debug_assert!(cursor.closed_at < *closed_at, "no bar is matched twice");
        (cursor.closed_at, cursor.price) = (*closed_at, bar.close);
    }

    let outgoing = by_shard.iter().filter_map(|(shard, entries)| trades::message(*shard, &[], entries)).collect();
    let entries: Vec<_> = by_shard.into_values().flatten().collect();
    trader_books::write(&mut tx, &mut books, &entries).await?;
    let trades = outbox::store(&mut tx, Hop::Trades, outgoing).await?;
    let revision = cursors.first().filter(|_| all).map_or(0, |cursor| cursor.revision);
    tx.execute(
        ADVANCE,
        &[
            &column(&cursors, |cursor| cursor.symbol),
            &column(&cursors, |cursor| cursor.closed_at),
            &column(&cursors, |cursor| cursor.price),
            &revision,
        ],
    )
    .await?;
    crash::point("gateway.matched");
    tx.commit().await?;
    crash::point("gateway.match-committed");
    trades.publish(&role.kafka);
    orders::count(&entries);
    Ok(!all)
}

/// Takes the books through the bars. `prices` are from before them, and are brought up to date.
pub(crate) fn meet(
    books: &mut TraderBooks,
    bars: &[TapeBar],
    prices: &mut BTreeMap<SymbolId, Price>,
) -> BTreeMap<Shard, Vec<AccountChange>> {
    let mut exposed = BTreeMap::<SymbolId, Vec<_>>::new();
    for (id, book) in &*books {
        book.account.symbols().into_iter().for_each(|symbol| exposed.entry(symbol).or_default().push(*id));
    }
    let (mut by_shard, mut reports) = (BTreeMap::<Shard, Vec<AccountChange>>::new(), Vec::new());
    for together in bars.chunk_by(|one, other| one.closed_at == other.closed_at) {
        let mut concerned = BTreeMap::<_, Vec<_>>::new();
        for closed in together.iter().map(TapeBar::closed) {
            exposed
                .get(&closed.symbol)
                .into_iter()
                .flatten()
                .for_each(|id| concerned.entry(*id).or_default().push(closed));
        }
        for (account, own) in concerned {
            let book = &mut books.get_mut(&account).expect("it is locked").account;
            let last_order = book.last_order();
            book.match_bars(&own, &|symbol| prices[&symbol], &mut reports);
            let entries = reports.drain(..).map(|report| AccountChange::new(account, report, last_order));
            by_shard.entry(Shard::of_trader(account)).or_default().extend(entries);
        }
        prices.extend(together.iter().map(|it| (it.symbol, it.bar.close)));
    }
    by_shard
}
