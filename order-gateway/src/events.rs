//! A trader's events: each state that its orders have had, and each change of its cash and positions.

use std::collections::BTreeMap;

use picket_api::{EntryKind, OrderId, OrderRecord, PortfolioChange};
use picket_platform::db::{Row, Session, column};
use picket_platform::{Result, fields};
use picket_trading::{AccountId, Entry, Money, OrderNumber, OrderReport, OrderStatus, OrderType, Quantity, Report};

use crate::orders::{self, AccountChange};
use crate::trader_books::TraderBooks;

/// Each has a numbering of its own, from 1 without gaps and in the order of commits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feed {
    Orders,
    OrdersAndPortfolio,
}

#[derive(Debug, Clone)]
pub enum AccountEvent {
    /// As it was at that moment.
    Order(Box<OrderRecord>),
    Portfolio(PortfolioChange),
}

/// Up to `limit` committed events after number `after`, or after those that have been pruned, by number.
pub async fn read(
    session: &mut Session,
    account: AccountId,
    feed: Feed,
    after: u64,
    limit: u32,
) -> Result<BTreeMap<u64, AccountEvent>> {
    const PORTFOLIO: &str = "
        SELECT *, (SELECT name FROM qd_symbols WHERE id = symbol_id) AS symbol
        FROM qd_portfolio_events WHERE account_id = $1 AND place > $2 AND place <= $2 + $3";
    let (id, last) = if feed == Feed::Orders { ("number", "last_event") } else { ("place", "last_place") };
    let pruned = format!("SELECT {last} FROM qd_pruned_orders WHERE account_id = $1");
    let after = after.max(session.optional(&pruned, &[&account]).await?.unwrap_or(0));
    let sql =
        format!("SELECT {id} AS id, * FROM qd_account_events WHERE account_id = $1 AND {id} > $2 AND {id} <= $2 + $3");
    let rows = session.query_with(&sql, &[&account, &after, &limit], |row| Ok(row.clone())).await?;
    let order_id = |row: &Row| Ok(OrderId { account, number: row.get("order_number")? });
    let orders = orders::find(session, &rows.iter().map(order_id).collect::<Result<Vec<_>>>()?).await?;

    let mut events = BTreeMap::new();
    for row in &rows {
        // It may just have been pruned.
        let Some(order) = orders.get(&order_id(row)?) else { continue };
        events.insert(row.get("id")?, AccountEvent::Order(Box::new(as_it_was(order, row)?)));
    }
    if feed == Feed::OrdersAndPortfolio {
        let change = |row: &Row| {
            let order_id = row.get::<Option<OrderNumber>>("order_number")?.map(|number| OrderId { account, number });
            let change = fields!(row => PortfolioChange {
                cause, time, symbol, order_id: order_id, quantity_change, cash_change, position, cash,
            });
            Ok((row.get::<u64>("place")?, AccountEvent::Portfolio(change)))
        };
        events.extend(session.query_with(PORTFOLIO, &[&account, &after, &limit], change).await?);
    }
    // A commit between the two reads shows in the second only.
    let gap = (after + 1..).find(|number| !events.contains_key(number)).unwrap_or_default();
    events.split_off(&gap);
    Ok(events)
}

fn as_it_was(now: &OrderRecord, row: &Row) -> Result<OrderRecord> {
    let status: OrderStatus = row.get("status")?;
    let has_ended = !status.is_working();
    Ok(OrderRecord {
        status,
        code: now.code.clone().filter(|_| has_ended),
        reason: now.reason.clone().filter(|_| has_ended),
        quantity: row.get::<Quantity>("quantity")?.abs(),
        limit_price: row.get("limit_price")?,
        // Where a trailing stop stood then is not kept.
        stop_price: if now.r#type == OrderType::TrailingStop { None } else { row.get("stop_price")? },
        stop_loss: row.get("stop_loss")?,
        take_profit: row.get("take_profit")?,
        filled_quantity: row.get::<Option<Quantity>>("filled_quantity")?.unwrap_or_default().abs(),
        fill_price: row.get("fill_price")?,
        ..now.clone()
    })
}

struct OrderEvent<'a> {
    account: AccountId,
    number: u64,
    place: u64,
    report: &'a OrderReport,
}

struct PortfolioEvent {
    account: AccountId,
    place: u64,
    entry: Entry,
    position: Quantity,
    cash: Money,
}

/// Stores the events of `changes`, which have led to `books`, and counts them there.
pub(crate) async fn write(tx: &mut Session, books: &mut TraderBooks, changes: &[AccountChange]) -> Result<()> {
    let (mut of_orders, mut of_portfolios) = (Vec::new(), Vec::new());
    for &AccountChange { account, ref report, .. } in changes {
        let book = books.get_mut(&account).expect("a change comes from a locked book");
        if let Report::Order(report) = report {
            (book.last_event, book.last_place) = (book.last_event + 1, book.last_place + 1);
            of_orders.push(OrderEvent { account, number: book.last_event, place: book.last_place, report });
        }
        if let Some(entry) = report.entry() {
            book.last_place += 1;
            let (position, cash) = Default::default();
            of_portfolios.push(PortfolioEvent { account, place: book.last_place, entry, position, cash });
        }
    }

    // The books are as the last entries left them, so the figures are worked out backwards.
    let (mut cash, mut positions) = (BTreeMap::new(), BTreeMap::new());
    for event in of_portfolios.iter_mut().rev() {
        let (book, symbol) = (&books[&event.account].account, event.entry.symbol());
        let cash = cash.entry(event.account).or_insert_with(|| book.cash());
        let position = positions.entry((event.account, symbol)).or_insert_with(|| book.position(symbol).quantity);
        (event.cash, event.position) = (*cash, *position);
        *cash -= event.entry.cash();
        *position -= event.entry.quantity();
    }
    write_orders(tx, &of_orders).await?;
    write_portfolios(tx, &of_portfolios).await
}

async fn write_orders(tx: &mut Session, events: &[OrderEvent<'_>]) -> Result<()> {
    const WRITE: &str = "
        INSERT INTO qd_account_events (account_id, number, place, order_number, status, quantity, limit_price, stop_price,
                                       stop_loss, take_profit, filled_quantity, fill_price)
        SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
    if events.is_empty() {
        return Ok(());
    }
    tx.execute(
        WRITE,
        &[
            &column(events, |event| event.account),
            &column(events, |event| event.number),
            &column(events, |event| event.place),
            &column(events, |event| event.report.number),
            &column(events, |event| event.report.state.status()),
            &column(events, |event| event.report.request.quantity),
            &column(events, |event| event.report.request.limit),
            &column(events, |event| event.report.request.stop),
            &column(events, |event| event.report.request.bracket.stop_loss),
            &column(events, |event| event.report.request.bracket.take_profit),
            &column(events, |event| event.report.filled().map(|filled| filled.quantity)),
            &column(events, |event| event.report.filled().map(|filled| filled.price)),
        ],
    )
    .await
    .map(drop)
}

async fn write_portfolios(tx: &mut Session, events: &[PortfolioEvent]) -> Result<()> {
    const WRITE: &str = "
        INSERT INTO qd_portfolio_events (account_id, place, cause, time, symbol_id, order_number, quantity_change,
                                         cash_change, position, cash)
        SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
    if events.is_empty() {
        return Ok(());
    }
    tx.execute(
        WRITE,
        &[
            &column(events, |event| event.account),
            &column(events, |event| event.place),
            &column(events, |event| EntryKind::of(&event.entry)),
            &column(events, |event| event.entry.time()),
            &column(events, |event| event.entry.symbol()),
            &column(events, |event| event.entry.fill().map(|fill| fill.order)),
            &column(events, |event| event.entry.quantity()),
            &column(events, |event| event.entry.cash()),
            &column(events, |event| event.position),
            &column(events, |event| event.cash),
        ],
    )
    .await
    .map(drop)
}
