//! Everything that is stored about each account, read a page at a time.

use std::collections::{BTreeMap, VecDeque};

use picket_platform::db::{FromRow, Row, Session, column};
use picket_platform::orders::StoredOrder;
use picket_platform::{Error, Result, row};
use picket_trading::{Account, AccountId, Money, OrderNumber, Position, SymbolId, Terms};

use crate::records::{self, StoredEntry};

const PAGE_ACCOUNTS: u32 = 10_000;
/// A page takes no further account past this many orders.
const PAGE_ORDERS: u64 = 50_000;

pub(crate) struct AccountHistory {
    pub id: AccountId,
    pub name: String,
    pub is_strategy: bool,
    pub opening_cash: Money,
    /// The gateway's.
    pub book: Account,
    pub orders: Vec<StoredOrder>,
    pub entries: Vec<StoredEntry>,
    pub holdings: BTreeMap<SymbolId, Holding>,
    /// What its pruned entries came to.
    pub carried: BTreeMap<SymbolId, Holding>,
    pub pruned: Pruned,
}

row! {
    /// What is no longer stored of an account.
    #[derive(Debug, Clone, Copy, Default)]
    pub(crate) struct Pruned {
        pub entries: u64,
        pub orders: u64,
        /// No higher order is gone.
        pub last_order: OrderNumber,
        /// No higher order has a fill that is gone.
        pub last_filled: OrderNumber,
    }
}

/// Accounts that have not been pruned are left out.
pub(crate) async fn pruned(snapshot: &mut Session, accounts: &[AccountId]) -> Result<BTreeMap<AccountId, Pruned>> {
    const PRUNED: &str = "
        SELECT account_id, coalesce(c.entries, 0) AS entries, coalesce(o.orders, 0) AS orders,
               coalesce(o.last_order, 0) AS last_order, coalesce(c.last_filled, 0) AS last_filled
        FROM (SELECT account_id, sum(trades + adjustments)::bigint AS entries, max(last_order) AS last_filled
              FROM qd_carried WHERE account_id = ANY($1) GROUP BY 1) c
        FULL JOIN (SELECT * FROM qd_pruned_orders WHERE account_id = ANY($1)) o USING (account_id)";
    row! { struct Found { account_id: AccountId, pruned: Pruned } }
    Ok(snapshot.query::<Found>(PRUNED, &[&accounts]).await?.into_iter().map(|it| (it.account_id, it.pruned)).collect())
}

row! {
    /// A row of `qd_positions`.
    #[derive(Debug, Clone, Copy, Default)]
    pub(crate) struct Holding {
        pub trades: u64,
        pub position: Position,
        pub realised: Money,
        pub charges: Money,
        pub adjustments: u64,
        pub income: Money,
    }
}

#[derive(Default)]
pub(crate) struct Pages {
    /// Accounts whose books have been read, but not their rows.
    waiting: VecDeque<AccountHistory>,
    done: AccountId,
}

impl Pages {
    pub async fn next(&mut self, snapshot: &mut Session) -> Result<Option<Vec<AccountHistory>>> {
        const RANGE: &str = "r WHERE account_id > $1 AND account_id <= $2 ORDER BY account_id, number";
        let holdings = |table| format!("SELECT * FROM {table} WHERE account_id > $1 AND account_id <= $2");
        row! { struct Owned { account_id: AccountId, symbol_id: SymbolId, holding: Holding } }
        if self.waiting.is_empty() {
            self.waiting = accounts(snapshot, self.done).await?;
        }
        let (mut page, mut orders) = (Vec::new(), 0);
        while let Some(history) = self.waiting.pop_front_if(|_| orders < PAGE_ORDERS) {
            orders += history.book.last_order().0;
            page.push(history);
        }
        let Some(last) = page.last().map(|history| history.id) else { return Ok(None) };
        let first = std::mem::replace(&mut self.done, last);

        for order in StoredOrder::select(snapshot, &format!("qd_orders {RANGE}"), &[&first, &last]).await? {
            owner(&mut page, order.account)?.orders.push(order);
        }
        for stored in records::entries(snapshot, |table| format!("{table} {RANGE}"), &[&first, &last]).await? {
            owner(&mut page, stored.account)?.entries.push(stored);
        }
        for Owned { account_id, symbol_id, holding } in
            snapshot.query(&holdings("qd_positions"), &[&first, &last]).await?
        {
            owner(&mut page, account_id)?.holdings.insert(symbol_id, holding);
        }
        for Owned { account_id, symbol_id, holding } in
            snapshot.query(&holdings("qd_carried"), &[&first, &last]).await?
        {
            owner(&mut page, account_id)?.carried.insert(symbol_id, holding);
        }
        for (account, pruned) in pruned(snapshot, &column(&page, |history| history.id)).await? {
            owner(&mut page, account)?.pruned = pruned;
        }
        Ok(Some(page))
    }
}

fn owner(page: &mut [AccountHistory], id: AccountId) -> Result<&mut AccountHistory> {
    let place = page.binary_search_by_key(&id, |history| history.id);
    Ok(&mut page
        [place.map_err(|_| Error::Inconsistent(format!("account {id} has orders or trades but does not exist")))?])
}

async fn accounts(snapshot: &mut Session, after: AccountId) -> Result<VecDeque<AccountHistory>> {
    const ACCOUNTS: &str = "
        SELECT a.id, a.name, a.kind = 'strategy' AS is_strategy, a.opening_cash, b.format, b.book
        FROM (SELECT * FROM qd_accounts WHERE id > $1 ORDER BY id LIMIT $2) a
        LEFT JOIN LATERAL (SELECT format, book FROM qd_strategy_book(a.shard, a.id)
                           UNION ALL SELECT format, book FROM qd_trader_books WHERE account_id = a.id LIMIT 1) b ON true
        ORDER BY a.id";
    let history = |row: &Row| {
        let book = match row.get::<Option<u16>>("format")? {
            Some(_) => Account::from_row(row)?,
            // A strategy has no book until its first intent.
            None => Account::open(row.get("opening_cash")?, Terms::default()),
        };
        let (orders, entries, holdings, carried, pruned) = Default::default();
        let (id, name, is_strategy) = (row.get("id")?, row.get("name")?, row.get("is_strategy")?);
        Ok(AccountHistory {
            id,
            name,
            is_strategy,
            opening_cash: row.get("opening_cash")?,
            book,
            orders,
            entries,
            holdings,
            carried,
            pruned,
        })
    };
    Ok(snapshot.query_with(ACCOUNTS, &[&after, &PAGE_ACCOUNTS], history).await?.into())
}
