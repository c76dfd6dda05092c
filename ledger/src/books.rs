//! `qd_trades`, `qd_adjustments`, `qd_positions` and `qd_house`.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use picket_platform::db::{Session, column};
use picket_platform::{Error, Result, row};
use picket_proto::Trade;
use picket_trading::{AccountId, AdjustmentKind, Entry, Money, Position, Shard, SymbolId};

#[derive(Default)]
struct Booked {
    trades: BTreeMap<AccountId, u64>,
    positions: BTreeMap<(AccountId, SymbolId), Position>,
}

struct Posting<'a> {
    shard: Shard,
    account: AccountId,
    entry: &'a Entry,
    realised: Money,
    /// What the transaction leaves, on the last of a position's postings.
    closing: Option<Position>,
}

/// Books the trades that are new, and returns how many those were. The caller holds the lock on
/// their shards' cursors.
///
/// Average cost depends on the order of fills, so only an account's next trade can be booked.
pub async fn book(tx: &mut Session, trades: &[(Shard, Trade)]) -> Result<usize> {
    let mut held = read(tx, trades.iter().map(|(_, trade)| trade.account).collect()).await?;
    let mut postings = Vec::with_capacity(trades.len());
    for (shard, Trade { account, entry }) in trades {
        let last = held.trades.entry(*account).or_default();
        match entry.number().0.cmp(&(*last + 1)) {
            Ordering::Less => continue,
            Ordering::Equal => *last += 1,
            Ordering::Greater => {
                let gap = format!(
                    "account {account} has {last} trades in the ledger, and trade {} came next",
                    entry.number()
                );
                return Err(Error::Inconsistent(gap));
            }
        }
        let realised = held.positions.entry((*account, entry.symbol())).or_default().book(entry);
        postings.push(Posting { shard: *shard, account: *account, entry, realised, closing: None });
    }
    // In the order of the primary key, neighbours share their index pages.
    postings.sort_by_key(|posting| posting.account);
    for posting in postings.iter_mut().rev() {
        posting.closing = held.positions.remove(&(posting.account, posting.entry.symbol()));
    }

    write(tx, &postings).await?;
    Ok(postings.len())
}

async fn read(tx: &mut Session, accounts: BTreeSet<AccountId>) -> Result<Booked> {
    const POSITIONS: &str = "
        SELECT w.account_id, p.* FROM unnest($1) w (account_id),
            LATERAL (SELECT symbol_id, trades + adjustments AS trades, quantity, cost FROM qd_positions WHERE account_id = w.account_id OFFSET 0) p";
    row! { struct Kept { account_id: AccountId, symbol_id: SymbolId, trades: u64, position: Position } }
    let mut held = Booked::default();
    for Kept { account_id: account, symbol_id: symbol, trades, position } in
        tx.query(POSITIONS, &[&Vec::from_iter(accounts)]).await?
    {
        *held.trades.entry(account).or_default() += trades;
        held.positions.insert((account, symbol), position);
    }
    Ok(held)
}

async fn write(tx: &mut Session, postings: &[Posting<'_>]) -> Result<()> {
    const WRITE: &str = "
        WITH posting AS (
            SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
                p (account_id, number, order_number, time, symbol_id, quantity, price, charges, realised, shard, held, cost,
                   split, dividend, income)
        ), trade AS (
            INSERT INTO qd_trades (account_id, number, order_number, time, symbol_id, quantity, price, charges, realised)
            SELECT account_id, number, order_number, time, symbol_id, quantity, price, charges, realised
            FROM posting WHERE income IS NULL
        ), adjustment AS (
            INSERT INTO qd_adjustments (account_id, number, time, symbol_id, split, dividend, quantity, cash)
            SELECT account_id, number, time, symbol_id, split, dividend, quantity, income FROM posting WHERE income IS NOT NULL
        ), house AS (
            INSERT INTO qd_house AS h (shard, symbol_id, quantity, cash)
            SELECT shard, symbol_id, -sum(quantity), sum(coalesce(-income, qd_value(quantity, price))) FROM posting GROUP BY 1, 2
            ON CONFLICT (shard, symbol_id) DO UPDATE SET quantity = h.quantity + excluded.quantity, cash = h.cash + excluded.cash
        )
        INSERT INTO qd_positions AS p (account_id, symbol_id, trades, adjustments, quantity, cost, realised, charges, income, as_of)
        SELECT account_id, symbol_id, count(price), count(income), max(held), max(cost), sum(realised),
               coalesce(sum(charges), 0), coalesce(sum(income), 0), max(time)
        FROM posting GROUP BY 1, 2 ORDER BY 1, 2
        ON CONFLICT (account_id, symbol_id) DO UPDATE
        SET trades = p.trades + excluded.trades, adjustments = p.adjustments + excluded.adjustments,
            quantity = excluded.quantity, cost = excluded.cost, realised = p.realised + excluded.realised,
            charges = p.charges + excluded.charges, income = p.income + excluded.income,
            as_of = greatest(p.as_of, excluded.as_of)";
    let kind = |p: &Posting<'_>| p.entry.adjustment().map(|adjustment| adjustment.kind);
    tx.execute(
        WRITE,
        &[
            &column(postings, |p| p.account),
            &column(postings, |p| p.entry.number()),
            &column(postings, |p| p.entry.fill().map(|fill| fill.order)),
            &column(postings, |p| p.entry.time()),
            &column(postings, |p| p.entry.symbol()),
            &column(postings, |p| p.entry.quantity()),
            &column(postings, |p| p.entry.fill().map(|fill| fill.price)),
            &column(postings, |p| p.entry.fill().map(|fill| fill.charges)),
            &column(postings, |p| p.realised),
            &column(postings, |p| p.shard),
            &column(postings, |p| p.closing.map(|position| position.quantity)),
            &column(postings, |p| p.closing.map(|position| position.cost)),
            &column(postings, |p| kind(p).and_then(AdjustmentKind::split)),
            &column(postings, |p| kind(p).and_then(AdjustmentKind::dividend)),
            &column(postings, |p| p.entry.adjustment().map(|adjustment| adjustment.cash)),
        ],
    )
    .await
    .map(drop)
}
