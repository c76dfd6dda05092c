//! `qd_trader_books`. Whoever changes a trader's account holds the lock on its row.

use std::collections::{BTreeMap, BTreeSet};

use picket_platform::db::{Row, Session, SqlParam, column};
use picket_platform::{Result, fields, format};
use picket_proto::Body;
use picket_trading::{Account, AccountId, Money, SymbolId, Terms};

use crate::events;
use crate::orders::{self, AccountChange};

pub(crate) struct TraderBook {
    pub account: Account,
    stored: Vec<u8>,
    /// The numbers of its last event of an order, and of any kind.
    pub last_event: u64,
    pub last_place: u64,
}

pub(crate) type TraderBooks = BTreeMap<AccountId, TraderBook>;

/// Opens a trader's book, in the transaction that opens the account.
pub async fn open_book(tx: &mut Session, account: AccountId, cash: Money, terms: Terms) -> Result<()> {
    let format = format::written();
    let book = Account::open(cash, terms).encode_as(format);
    tx.execute(
        "INSERT INTO qd_trader_books (account_id, format, book) VALUES ($1, $2, $3)",
        &[&account, &format.version(Account::FORMAT), &book],
    )
    .await
    .map(drop)
}

/// A book that is behind the symbols' cursors is in neither.
#[derive(Default)]
pub(crate) struct Locked {
    pub books: TraderBooks,
    /// Each with the reason.
    pub unreadable: BTreeMap<AccountId, String>,
}

pub(crate) async fn lock(tx: &mut Session, accounts: &[AccountId]) -> Result<Locked> {
    lock_where(tx, "account_id = ANY($1) AND account_id NOT IN (SELECT account_id FROM qd_missed_bars)", &accounts)
        .await
}

/// Locks the books that hold one of `symbols` or have orders in one.
pub(crate) async fn lock_exposed(tx: &mut Session, symbols: &[SymbolId]) -> Result<Locked> {
    lock_where(tx, "symbols && $1 AND account_id NOT IN (SELECT account_id FROM qd_missed_bars)", &symbols).await
}

/// Also one that is behind.
pub(crate) async fn lock_any(tx: &mut Session, accounts: &[AccountId]) -> Result<Locked> {
    lock_where(tx, "account_id = ANY($1)", &accounts).await
}

async fn lock_where(tx: &mut Session, condition: &str, param: &dyn SqlParam) -> Result<Locked> {
    let sql = format!(
        "SELECT account_id, last_event, last_place, format, book FROM qd_trader_books WHERE {condition} ORDER BY account_id FOR NO KEY UPDATE"
    );
    let mut locked = Locked::default();
    let keep = |row: &Row| {
        let id = row.get("account_id")?;
        match row.get("account") {
            Ok(account) => {
                let book =
                    fields!(row => TraderBook { account: account, stored: row.get("book")?, last_event, last_place });
                locked.books.insert(id, book);
            }
            Err(error) => _ = locked.unreadable.insert(id, error.to_string()),
        }
        Ok(())
    };
    tx.query_with(&sql, &[param], keep).await?;
    Ok(locked)
}

/// Writes the books that changed, their orders, and the events.
pub(crate) async fn write(tx: &mut Session, books: &mut TraderBooks, entries: &[AccountChange]) -> Result<()> {
    const WRITE: &str = "
        UPDATE qd_trader_books b SET format = $1, symbols = n.symbols::integer[], last_event = n.last_event,
                                     last_place = n.last_place, book = n.book
        FROM unnest($2, $3, $4, $5, $6) n (account_id, symbols, last_event, last_place, book) WHERE b.account_id = n.account_id";
    events::write(tx, books, entries).await?;
    let format = format::written();
    let encoded = books.iter().map(|(id, book)| (*id, book, book.account.encode_as(format)));
    // Changes can undo each other, and their events still count.
    let told: BTreeSet<_> = entries.iter().map(|entry| entry.account).collect();
    let changed: Vec<_> = encoded.filter(|(id, book, bytes)| told.contains(id) || *bytes != book.stored).collect();
    if changed.is_empty() {
        return Ok(());
    }
    let symbols = |account: &Account| {
        format!("{{{}}}", account.symbols().iter().map(SymbolId::to_string).collect::<Vec<_>>().join(","))
    };
    tx.execute(
        WRITE,
        &[
            &format.version(Account::FORMAT),
            &column(&changed, |(id, ..)| *id),
            &column(&changed, |(_, book, _)| symbols(&book.account)),
            &column(&changed, |(_, book, _)| book.last_event),
            &column(&changed, |(_, book, _)| book.last_place),
            &column(&changed, |(.., bytes)| bytes.as_slice()),
        ],
    )
    .await?;
    orders::write(tx, entries);
    Ok(())
}
