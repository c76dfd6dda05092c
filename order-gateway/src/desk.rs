//! Traders' orders and cancellations. Requests that arrive together share one transaction, which
//! holds the lock on each account's row while it checks funds and writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use picket_api::{OrderId, OrderRecord};
use picket_platform::db::{Db, Session, column};
use picket_platform::market::{self, Mark};
use picket_platform::orders::StoredOrder;
use picket_platform::{Error, Result, row};
use picket_trading::{AccountId, Arrival, OrderNumber, OrderRequest, Report, SymbolId, Time};
use tokio::sync::{mpsc, oneshot};

use crate::orders::{self, AccountChange};
use crate::{trader_books, trader_matching};

const QUEUED_REQUESTS: usize = 8_192;
const REQUESTS_AT_ONCE: usize = 512;

#[derive(Debug, Clone, PartialEq)]
pub struct NewOrder {
    pub symbol: String,
    /// Its `symbol` is filled in from the name.
    pub request: OrderRequest,
}

#[derive(Debug, Clone)]
pub enum DeskReply {
    /// The order as committed. Its status may be `rejected`, and after a cancellation it is
    /// `cancelled` or `cancelling`, unless the order had already ended or is closing out the account.
    Order(Box<OrderRecord>),
    /// The symbol has no bars, so it has no price.
    UnknownSymbol,
    /// The idempotency key was used for another order.
    KeyReused,
    /// No such order.
    NotFound,
    /// The trader's book is gone, cannot be read, or has yet to meet the bars that it missed for that.
    NoBook,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum DeskError {
    #[error("too many orders are waiting")]
    Busy,
    /// The request may or may not have taken effect. Repeating it with its key is safe.
    #[error(transparent)]
    Unknown(Arc<Error>),
}

enum Errand {
    Place { order: NewOrder, key: Option<String> },
    Cancel(OrderNumber),
}

type Ticket = (AccountId, Errand, oneshot::Sender<Result<DeskReply, DeskError>>);

#[derive(Clone)]
pub struct Desk(mpsc::Sender<Ticket>);

impl Desk {
    pub fn start(db: Db) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Ticket>(QUEUED_REQUESTS);
        tokio::spawn(async move {
            let mut tickets = Vec::new();
            while receiver.recv_many(&mut tickets, REQUESTS_AT_ONCE).await > 0 {
                let (requests, replies): (Vec<_>, Vec<_>) =
                    tickets.drain(..).map(|(account, request, reply)| ((account, request), reply)).unzip();
                // A task of its own, so that a panic fails these requests and not all later ones.
                let db = db.clone();
                let served = tokio::spawn(async move { serve(&db, &requests).await }).await;
                match served.unwrap_or_else(|panic| Err(Error::Inconsistent(panic.to_string()))).map_err(Arc::new) {
                    Ok(answers) => {
                        replies.into_iter().zip(answers).for_each(|(reply, answer)| _ = reply.send(Ok(answer)))
                    }
                    Err(error) => {
                        replies.into_iter().for_each(|reply| _ = reply.send(Err(DeskError::Unknown(error.clone()))))
                    }
                }
            }
        });
        Self(sender)
    }

    /// The same `key` and order return the first order again, as it is now.
    pub async fn place(
        &self,
        account: AccountId,
        order: NewOrder,
        key: Option<String>,
    ) -> Result<DeskReply, DeskError> {
        self.ask(account, Errand::Place { order, key }).await
    }

    pub async fn cancel(&self, id: OrderId) -> Result<DeskReply, DeskError> {
        self.ask(id.account, Errand::Cancel(id.number)).await
    }

    async fn ask(&self, account: AccountId, request: Errand) -> Result<DeskReply, DeskError> {
        let (reply, answer) = oneshot::channel();
        self.0.try_send((account, request, reply)).map_err(|_| DeskError::Busy)?;
        answer.await.unwrap_or(Err(DeskError::Busy))
    }
}

async fn serve(db: &Db, requests: &[(AccountId, Errand)]) -> Result<Vec<DeskReply>> {
    let placed = || {
        requests.iter().filter_map(|(account, request)| {
            if let Errand::Place { order, key } = request { Some((*account, order, key)) } else { None }
        })
    };
    let mut tx = db.begin().await?;
    let mut books = trader_books::lock(&mut tx, &column(requests, |(account, _)| *account)).await?.books;
    // Read after the lock: the time and the newest bar are what these requests arrived after.
    let (symbols, now) = symbols(&mut tx, &column(placed(), |(_, order, _)| order.symbol.as_str())).await?;
    let needed: Vec<_> =
        books.values().flat_map(|book| book.account.symbols()).chain(symbols.values().copied()).collect();
    let marks: BTreeMap<_, _> =
        market::marks(&mut tx, Some(&needed)).await?.into_iter().map(|mark| (mark.symbol, mark)).collect();
    let mut keys = used_keys(
        &mut tx,
        &placed().filter_map(|(account, _, key)| Some((account, key.as_deref()?))).collect::<Vec<_>>(),
    )
    .await?;

    let arrival = |mark: &Mark| Arrival { after: mark.closed_at, at: now };
    let mut entries = Vec::new();
    let mut decide = |account: AccountId, request: &Errand| {
        let book = &mut books.get_mut(&account).ok_or(DeskReply::NoBook)?.account;
        let last_order = book.last_order();
        match request {
            Errand::Place { order, key } => {
                let mark = symbols.get(&order.symbol).and_then(|symbol| marks.get(symbol));
                let request = mark.map(|mark| OrderRequest { symbol: mark.symbol, ..order.request });
                if let Some(first) = key.as_ref().and_then(|key| keys.get(&(account, key.clone()))) {
                    return if request.is_some_and(|request| repeats(request, first)) {
                        Ok(first.number)
                    } else {
                        Err(DeskReply::KeyReused)
                    };
                }
                let (mark, request) = mark.zip(request).ok_or(DeskReply::UnknownSymbol)?;
                let report = book.place_in_bar(book.interpret(request), arrival(mark), &|symbol| marks[&symbol].price);
                keys.extend(key.clone().map(|key| ((account, key), StoredOrder::of(account, &report))));
                entries.push(AccountChange::new(account, Report::Order(report), last_order).with_key(key.clone()));
                Ok(report.number)
            }
            Errand::Cancel(number) => {
                if let Some(order) = book.open_order(*number) {
                    let (mark, mut reports) = (&marks[&order.request.symbol], Vec::new());
                    book.cancel_in_bar(*number, arrival(mark), mark.live.then_some(mark.timeframe), &mut reports);
                    entries.extend(reports.into_iter().map(|report| AccountChange::new(account, report, last_order)));
                }
                Ok(*number)
            }
        }
    };
    let decided: Vec<Result<OrderId, DeskReply>> = requests
        .iter()
        .map(|(account, request)| decide(*account, request).map(|number| OrderId { account: *account, number }))
        .collect();

    trader_matching::follow(&mut tx, &marks.into_values().collect::<Vec<_>>()).await?;
    trader_books::write(&mut tx, &mut books, &entries).await?;
    let records = orders::find(&mut tx, &decided.iter().flatten().copied().collect::<Vec<_>>()).await?;
    tx.commit().await?;
    orders::count(&entries);
    let answer = |id| records.get(&id).map_or(DeskReply::NotFound, |record| DeskReply::Order(Box::new(record.clone())));
    Ok(decided.into_iter().map(|decided| decided.map_or_else(|refusal| refusal, answer)).collect())
}

/// Whether `asked` is the order that the account took as `first`, having settled what it left open.
fn repeats(asked: OrderRequest, &StoredOrder { request: first, rescaled, .. }: &StoredOrder) -> bool {
    if rescaled {
        return (asked.symbol, asked.side()) == (first.symbol, first.side());
    }
    let mut readings = [Some(asked), asked.as_trailing_stop()].into_iter().flatten();
    readings.any(|asked| first == OrderRequest { reduce_only: asked.reduce_only.or(first.reduce_only), ..asked })
}

/// The ids of the symbols that exist, and PostgreSQL's clock.
async fn symbols(tx: &mut Session, names: &[&str]) -> Result<(BTreeMap<String, SymbolId>, Time)> {
    const SYMBOLS: &str = "SELECT now, name, id FROM clock_timestamp() now LEFT JOIN qd_symbols ON name = ANY($1)";
    row! { struct Named { now: Time, name: Option<String>, id: Option<SymbolId> } }
    let rows: Vec<Named> = tx.query(SYMBOLS, &[&names]).await?;
    let now = rows[0].now;
    Ok((rows.into_iter().filter_map(|row| row.name.zip(row.id)).collect(), now))
}

async fn used_keys(tx: &mut Session, keys: &[(AccountId, &str)]) -> Result<BTreeMap<(AccountId, String), StoredOrder>> {
    const USED: &str = "
        unnest($1, $2) w (account_id, key),
        LATERAL (SELECT * FROM qd_orders WHERE account_id = w.account_id AND idempotency_key = w.key LIMIT 1) r";
    if keys.is_empty() {
        return Ok(BTreeMap::new());
    }
    let orders =
        StoredOrder::select(tx, USED, &[&column(keys, |(account, _)| *account), &column(keys, |(_, key)| *key)])
            .await?;
    let used = |order: StoredOrder| Some(((order.account, order.idempotency_key.clone()?), order));
    Ok(orders.into_iter().filter_map(used).collect())
}
