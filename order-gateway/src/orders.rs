//! `qd_orders`: every order of every account, rejected ones included.

use std::collections::BTreeMap;

use picket_api::{OrderId, OrderRecord};
use picket_platform::db::{Session, SqlParam, column};
use picket_platform::orders::StoredOrder;
use picket_platform::{Result, row};
use picket_trading::{
    Account, AccountId, Cancellation, Order, OrderNumber, OrderReport, OrderStatus, Quantity, Rejection, Report,
    SymbolId, Terms,
};

fn record(order: StoredOrder, symbol: String, terms: Terms) -> OrderRecord {
    let StoredOrder { account, number, request, status, reason: code, .. } = order;
    let sentence = |code: &str| match status {
        OrderStatus::Rejected => Rejection::from_code(code).map(Rejection::sentence),
        _ => Cancellation::from_code(code).map(Cancellation::sentence),
    };
    OrderRecord {
        id: OrderId { account, number },
        placed_at: order.placed,
        symbol,
        side: request.side(),
        r#type: request.order_type(),
        quantity: request.quantity.abs(),
        limit_price: request.limit,
        stop_price: request.stop,
        bars: request.bars.map(|bars| bars.get().into()),
        reduce_only: request.is_exit(),
        stop_loss: request.bracket.stop_loss,
        take_profit: request.bracket.take_profit,
        trail: request.trail.or(request.bracket.trail),
        parent_id: order.parent.map(|number| OrderId { account, number }),
        purpose: order.purpose,
        reason: code.as_deref().and_then(sentence).map(|sentence| terms.explain(sentence)),
        status,
        code,
        filled_quantity: order.filled.map_or(Quantity::ZERO, |filled| filled.quantity.abs()),
        fill_price: order.filled.map(|filled| filled.price),
    }
}

async fn select(session: &mut Session, source: &str, params: &[&dyn SqlParam]) -> Result<Vec<OrderRecord>> {
    const SYMBOLS: &str = "SELECT id, name FROM qd_symbols WHERE id = ANY($1)";
    let mut orders = StoredOrder::select(session, source, params).await?;
    if orders.is_empty() {
        return Ok(Vec::new());
    }
    show_trailing_stops(session, &mut orders).await?;
    let symbols: BTreeMap<SymbolId, String> =
        session.map(SYMBOLS, &[&column(&orders, |order| order.request.symbol)]).await?;
    let unfunded = orders.iter().filter(|order| order.reason.as_deref() == Some(Rejection::InsufficientEquity.code()));
    let terms = terms_of(session, &column(unfunded, |order| order.account)).await?;
    let named = |order: StoredOrder| {
        let terms = terms.get(&order.account).copied().unwrap_or_default();
        let symbol = symbols.get(&order.request.symbol).cloned().unwrap_or_default();
        record(order, symbol, terms)
    };
    Ok(orders.into_iter().map(named).collect())
}

async fn terms_of(session: &mut Session, accounts: &[AccountId]) -> Result<BTreeMap<AccountId, Terms>> {
    row! { struct Opened { id: AccountId, terms: Terms } }
    if accounts.is_empty() {
        return Ok(BTreeMap::new());
    }
    let rows = session.query("SELECT * FROM qd_accounts WHERE id = ANY($1)", &[&accounts]).await?;
    Ok(rows.into_iter().map(|Opened { id, terms }| (id, terms)).collect())
}

/// A trailing stop may move on every bar, so only its account's book says where it stands.
async fn show_trailing_stops(session: &mut Session, orders: &mut [StoredOrder]) -> Result<()> {
    const BOOKS: &str = "
        SELECT account_id, format, book FROM qd_trader_books WHERE account_id = ANY($1) UNION ALL
        SELECT a.id, b.format, b.book FROM qd_accounts a, qd_strategy_book(a.shard, a.id) b WHERE a.id = ANY($1)";
    let mut trailing: Vec<_> =
        orders.iter_mut().filter(|order| order.request.trail.is_some() && order.status.is_working()).collect();
    if trailing.is_empty() {
        return Ok(());
    }
    row! { struct Kept { account_id: AccountId, book: Account } }
    for Kept { account_id: account, book } in session.query(BOOKS, &[&column(&trailing, |order| order.account)]).await?
    {
        for order in trailing.iter_mut().filter(|order| order.account == account) {
            order.request.stop = book.open_order(order.number).and_then(Order::stop);
        }
    }
    Ok(())
}

/// Those of `ids` that exist.
pub async fn find(session: &mut Session, ids: &[OrderId]) -> Result<BTreeMap<OrderId, OrderRecord>> {
    const FIND: &str = "
        unnest($1, $2) w (account_id, number),
        LATERAL (SELECT * FROM qd_orders WHERE account_id = w.account_id AND number = w.number LIMIT 1) r";
    let found = select(session, FIND, &[&column(ids, |id| id.account), &column(ids, |id| id.number)]).await?;
    Ok(found.into_iter().map(|order| (order.id, order)).collect())
}

/// Which of an account's orders to list.
#[derive(Debug, Clone, Default)]
pub struct OrderPage {
    /// Empty for all.
    pub statuses: Vec<OrderStatus>,
    /// The last number of the page before.
    pub after: Option<OrderNumber>,
    pub newest_first: bool,
    pub limit: u32,
}

pub async fn list(session: &mut Session, account: AccountId, page: &OrderPage) -> Result<Vec<OrderRecord>> {
    let (past, direction) = if page.newest_first { ("<", "DESC") } else { (">", "ASC") };
    let orders = format!(
        "qd_orders r WHERE account_id = $1 AND ($2 IS NULL OR number {past} $2) AND (cardinality($3) = 0 OR status = ANY($3))
         ORDER BY number {direction} LIMIT $4"
    );
    select(session, &orders, &[&account, &page.after, &page.statuses, &page.limit]).await
}

/// A change to an account, with the key under which a trader placed its order.
pub(crate) struct AccountChange {
    pub account: AccountId,
    pub report: Report,
    pub key: Option<String>,
    /// It is about an order that the account has only just made.
    is_new: bool,
}

impl AccountChange {
    /// `last_order` is the account's from before the change.
    pub fn new(account: AccountId, report: Report, last_order: OrderNumber) -> Self {
        Self { account, report, key: None, is_new: report.order().is_some_and(|order| order.number > last_order) }
    }

    pub fn with_key(self, key: Option<String>) -> Self {
        Self { key, ..self }
    }
}

/// Stores each order's last report. A final status is never overwritten.
pub(crate) fn write(tx: &mut Session, entries: &[AccountChange]) {
    const INSERT: &str = "
        INSERT INTO qd_orders AS o (account_id, number, placed_at, symbol_id, bars, quantity, limit_price, stop_price,
                                    status, reason, filled_quantity, fill_price, idempotency_key,
                                    trail, reduce_only, stop_loss, take_profit, exit_trail, parent, purpose, rescaled)
        SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8),
               unnest($9), unnest($10), unnest($11), unnest($12), unnest($13),
               unnest($14), unnest($15), unnest($16), unnest($17), unnest($18), unnest($19), unnest($20), unnest($21)";
    // Looking for a conflict costs half as much again, and a third more log.
    const OR_UPDATE: &str = "
        ON CONFLICT (account_id, number) DO UPDATE
        SET status = excluded.status, reason = excluded.reason, filled_quantity = excluded.filled_quantity, fill_price = excluded.fill_price,
            quantity = excluded.quantity, limit_price = excluded.limit_price, stop_price = excluded.stop_price,
            stop_loss = excluded.stop_loss, take_profit = excluded.take_profit, rescaled = excluded.rescaled
        WHERE o.status IN ('open', 'cancelling')";
    let mut changes: Vec<_> = entries.iter().filter_map(|change| Some((change, change.report.order()?))).collect();
    let id = |(change, report): &(&AccountChange, &OrderReport)| (change.account, report.number);
    changes.sort_by_key(id);
    let orders = changes.chunk_by(|one, next| id(one) == id(next)).map(|own| (own[0].0, own[own.len() - 1].1));
    let (new, known): (Vec<_>, Vec<_>) = orders.partition(|(first, _)| first.is_new);
    store(tx, &format!("{INSERT}{OR_UPDATE}"), &known);
    store(tx, INSERT, &new);
}

/// Takes each order's first change and its last report.
fn store(tx: &mut Session, sql: &str, orders: &[(&AccountChange, &OrderReport)]) {
    if orders.is_empty() {
        return;
    }
    let reports: Vec<_> = orders.iter().map(|(_, report)| *report).collect();
    tx.queue(
        sql,
        &[
            &column(orders, |(first, _)| first.account),
            &column(&reports, |report| report.number),
            &column(&reports, |report| report.placed),
            &column(&reports, |report| report.request.symbol),
            &column(&reports, |report| report.request.bars.map(|bars| u64::from(bars.get()))),
            &column(&reports, |report| report.request.quantity),
            &column(&reports, |report| report.request.limit),
            &column(&reports, |report| report.request.stop),
            &column(&reports, |report| report.state.status()),
            &column(&reports, |report| report.state.reason()),
            &column(&reports, |report| report.filled().map(|filled| filled.quantity)),
            &column(&reports, |report| report.filled().map(|filled| filled.price)),
            &column(orders, |(first, _)| first.key.as_deref()),
            &column(&reports, |report| report.request.trail),
            &column(&reports, |report| report.request.is_exit()),
            &column(&reports, |report| report.request.bracket.stop_loss),
            &column(&reports, |report| report.request.bracket.take_profit),
            &column(&reports, |report| report.request.bracket.trail),
            &column(&reports, |report| report.parent),
            &column(&reports, |report| report.purpose),
            &column(&reports, |report| report.rescaled),
        ],
    );
}

/// Call it after the commit.
pub(crate) fn count(entries: &[AccountChange]) {
    let mut counts = BTreeMap::<OrderStatus, u64>::new();
    let reports = entries.iter().filter_map(|entry| entry.report.order());
    reports.for_each(|report| *counts.entry(report.state.status()).or_default() += 1);
    for (status, count) in counts {
        metrics::counter!("picket_order_changes_total", "status" => status.name()).increment(count);
    }
}
