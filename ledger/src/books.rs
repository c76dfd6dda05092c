//! `qd_trades`, `qd_adjustments`, `qd_positions` and `qd_house`.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use picket_platform::db::{Session, column};
use picket_platform::{Error, Result, row};
use picket_proto::Trade;
use picket_trading::{AccountId, Adjustment, Entry, Fill, Money, Position, Quantity, Shard, SymbolId, Time};

#[derive(Default)]
struct Booked {
    trades: BTreeMap<AccountId, u64>,
    positions: BTreeMap<(AccountId, SymbolId), Position>,
}

struct Posting<T> {
    account: AccountId,
    entry: T,
    realised: Money,
}

/// What one transaction adds to a row of `qd_positions`, and the position that it leaves.
#[derive(Default)]
struct Movement {
    position: Position,
    trades: u64,
    adjustments: u64,
    realised: Money,
    charges: Money,
    income: Money,
    as_of: Option<Time>,
}

/// What accounts gained from the house, for each shard and symbol. A sum that would overflow goes on in another part.
#[derive(Default)]
struct House(BTreeMap<(Shard, SymbolId), Vec<(Quantity, Money)>>);

impl House {
    fn note(&mut self, shard: Shard, symbol: SymbolId, quantity: Quantity, cash: Money) {
        let parts = self.0.entry((shard, symbol)).or_default();
        let sum = |(held, paid): &(Quantity, Money)| {
            let (held, paid) = (held.units().checked_add(quantity.units())?, paid.units().checked_add(cash.units())?);
            Some((Quantity::from_units(held), Money::from_units(paid)))
        };
        match parts.last_mut().and_then(|last| Some((sum(last)?, last))) {
            Some((sum, last)) => *last = sum,
            None => parts.push((quantity, cash)),
        }
    }

    fn write(&self, tx: &mut Session) {
        const WRITE: &str = "
            INSERT INTO qd_house AS h (shard, symbol_id, quantity, cash)
            SELECT shard, symbol_id, -sum(quantity), -sum(cash) FROM unnest($1, $2, $3, $4) p (shard, symbol_id, quantity, cash) GROUP BY 1, 2
            ON CONFLICT (shard, symbol_id) DO UPDATE SET quantity = h.quantity + excluded.quantity, cash = h.cash + excluded.cash";
        let parts = Vec::from_iter(self.0.iter().flat_map(|(key, parts)| parts.iter().map(move |part| (key, part))));
        tx.queue(
            WRITE,
            &[
                &column(&parts, |((shard, _), _)| *shard),
                &column(&parts, |((_, symbol), _)| *symbol),
                &column(&parts, |(_, (quantity, _))| *quantity),
                &column(&parts, |(_, (_, cash))| *cash),
            ],
        );
    }
}

/// Books the trades that are new, and returns how many those were. The caller holds the lock on
/// their shards' cursors.
///
/// Average cost depends on the order of fills, so only an account's next trade can be booked.
pub async fn book(tx: &mut Session, trades: &[(Shard, Trade)]) -> Result<usize> {
    let mut held = read(tx, trades.iter().map(|(_, trade)| trade.account).collect()).await?;
    let (mut fills, mut adjustments) = (Vec::with_capacity(trades.len()), Vec::new());
    let (mut movements, mut house) = (BTreeMap::<_, Movement>::new(), House::default());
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
        let (shard, account, key) = (*shard, *account, (*account, entry.symbol()));
        let opening = || Movement { position: held.positions.remove(&key).unwrap_or_default(), ..Movement::default() };
        let movement = movements.entry(key).or_insert_with(opening);
        let realised = movement.position.book(entry);
        movement.realised += realised;
        movement.as_of = movement.as_of.max(Some(entry.time()));
        match entry {
            Entry::Fill(fill) => {
                (movement.trades, movement.charges) = (movement.trades + 1, movement.charges + fill.charges);
                house.note(shard, fill.symbol, fill.quantity, -(fill.quantity * fill.price));
                fills.push(Posting { account, entry: fill, realised });
            }
            Entry::Adjustment(adjustment) => {
                (movement.adjustments, movement.income) = (movement.adjustments + 1, movement.income + adjustment.cash);
                house.note(shard, adjustment.symbol, adjustment.quantity, adjustment.cash);
                adjustments.push(Posting { account, entry: adjustment, realised });
            }
        }
    }
    // In the order of the primary key, neighbours share their index pages.
    fills.sort_by_key(|posting| posting.account);

    write_fills(tx, &fills);
    write_adjustments(tx, &adjustments);
    write_positions(tx, &movements);
    house.write(tx);
    Ok(fills.len() + adjustments.len())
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

fn write_fills(tx: &mut Session, fills: &[Posting<&Fill>]) {
    const WRITE: &str = "
        INSERT INTO qd_trades (account_id, number, order_number, time, symbol_id, quantity, price, charges, realised)
        SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8), unnest($9)";
    if fills.is_empty() {
        return;
    }
    tx.queue(
        WRITE,
        &[
            &column(fills, |p| p.account),
            &column(fills, |p| p.entry.number),
            &column(fills, |p| p.entry.order),
            &column(fills, |p| p.entry.time),
            &column(fills, |p| p.entry.symbol),
            &column(fills, |p| p.entry.quantity),
            &column(fills, |p| p.entry.price),
            &column(fills, |p| p.entry.charges),
            &column(fills, |p| p.realised),
        ],
    );
}

fn write_adjustments(tx: &mut Session, adjustments: &[Posting<&Adjustment>]) {
    const WRITE: &str = "
        INSERT INTO qd_adjustments (account_id, number, time, symbol_id, split, dividend, quantity, cash)
        SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8)";
    if adjustments.is_empty() {
        return;
    }
    tx.queue(
        WRITE,
        &[
            &column(adjustments, |p| p.account),
            &column(adjustments, |p| p.entry.number),
            &column(adjustments, |p| p.entry.time),
            &column(adjustments, |p| p.entry.symbol),
            &column(adjustments, |p| p.entry.kind.split()),
            &column(adjustments, |p| p.entry.kind.dividend()),
            &column(adjustments, |p| p.entry.quantity),
            &column(adjustments, |p| p.entry.cash),
        ],
    );
}

fn write_positions(tx: &mut Session, movements: &BTreeMap<(AccountId, SymbolId), Movement>) {
    const WRITE: &str = "
        INSERT INTO qd_positions AS p (account_id, symbol_id, trades, adjustments, quantity, cost, realised, charges, income, as_of)
        SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8), unnest($9), unnest($10)
        ON CONFLICT (account_id, symbol_id) DO UPDATE
        SET trades = p.trades + excluded.trades, adjustments = p.adjustments + excluded.adjustments,
            quantity = excluded.quantity, cost = excluded.cost, realised = p.realised + excluded.realised,
            charges = p.charges + excluded.charges, income = p.income + excluded.income,
            as_of = greatest(p.as_of, excluded.as_of)";
    tx.queue(
        WRITE,
        &[
            &column(movements.keys(), |(account, _)| *account),
            &column(movements.keys(), |(_, symbol)| *symbol),
            &column(movements.values(), |m| m.trades),
            &column(movements.values(), |m| m.adjustments),
            &column(movements.values(), |m| m.position.quantity),
            &column(movements.values(), |m| m.position.cost),
            &column(movements.values(), |m| m.realised),
            &column(movements.values(), |m| m.charges),
            &column(movements.values(), |m| m.income),
            &column(movements.values(), |m| m.as_of),
        ],
    );
}
