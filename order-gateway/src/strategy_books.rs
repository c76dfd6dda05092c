//! Strategies' books, and how a stretch of bars and intents changes them.
//!
//! Every bar may close out any account, so a shard's books stay in memory. They are written only
//! together with the shard's cursor: while that is unchanged, the copy is exact.

use std::collections::{BTreeMap, BTreeSet};

use picket_platform::db::{Db, Session, column};
use picket_platform::hop::{Hop, cursor};
use picket_platform::{Error, Result};
use picket_proto::{Body, IntentStretch};
use picket_trading::{
    Account, AccountId, Action, Bar, BarNumber, Cancellation, ClosedBar, Intent, Rejection, Report, Shard, StreamId,
    SymbolId, Terms, Timeframe,
};

use crate::orders::Entry;

pub(crate) struct ShardBooks {
    pub cursor: u64,
    streams: BTreeMap<StreamId, BTreeMap<AccountId, Account>>,
    disputed: BTreeSet<AccountId>,
}

/// Consecutive bars of one stream.
pub(crate) struct Market {
    pub symbol: SymbolId,
    pub timeframe: Timeframe,
    pub first: BarNumber,
    pub bars: Vec<Bar>,
}

impl Market {
    fn bar(&self, number: BarNumber) -> ClosedBar<'_> {
        ClosedBar::of(self.symbol, self.timeframe, &self.bars[(number - self.first) as usize])
    }
}

/// What applying intents to one shard changed.
#[derive(Default)]
pub(crate) struct Changes {
    pub entries: Vec<Entry>,
    books: BTreeSet<(StreamId, AccountId)>,
    /// `None` ends a dispute.
    pub disputes: BTreeMap<AccountId, Option<(BarNumber, String)>>,
}

impl ShardBooks {
    pub fn has(&self, stream: StreamId, account: AccountId) -> bool {
        self.streams.get(&stream).is_some_and(|books| books.contains_key(&account))
    }

    /// `fresh` has a newly opened book for each account that makes its first intent.
    pub fn apply(
        &mut self,
        stretch: &IntentStretch,
        market: &Market,
        fresh: &mut BTreeMap<AccountId, Account>,
        changes: &mut Changes,
    ) {
        let books = self.streams.entry(stretch.stream).or_default();
        let mut intents = BTreeMap::<AccountId, Vec<&Intent>>::new();
        for intent in &stretch.intents {
            intents.entry(intent.account).or_default().push(intent);
            books.extend(fresh.remove_entry(&intent.account));
        }
        let mut reports = Vec::new();
        for (&account, book) in books {
            let own = intents.get(&account).map_or(&[][..], Vec::as_slice);
            if own.is_empty() && book.is_at_rest() {
                continue;
            }
            // A bar can age, trigger or move an order without a report.
            let (orders, closed_out) = (book.open_orders().to_vec(), book.is_closed_out());
            let mut own = own.iter().peekable();
            let mut disputed = self.disputed.contains(&account);
            for number in BarNumber::each(&(stretch.bars.start..stretch.bars.end + 1)) {
                while let Some(intent) = own.next_if(|intent| intent.from_bar == number) {
                    disputed = judge(book, disputed, intent, &market.bar(number - 1), &mut reports, changes);
                    changes.books.insert((stretch.stream, account));
                }
                if number < stretch.bars.end && !disputed {
                    let closed = market.bar(number);
                    book.match_bars(&[closed], &|_| closed.bar.close, &mut reports);
                }
            }
            _ = if disputed { self.disputed.insert(account) } else { self.disputed.remove(&account) };
            if !reports.is_empty() || book.open_orders() != orders || book.is_closed_out() != closed_out {
                changes.books.insert((stretch.stream, account));
            }
            changes.entries.extend(reports.drain(..).map(|report| Entry { account, report, key: None }));
        }
    }
}

/// Applies an intent if the strategy saw its book truly, and returns whether the book is now disputed.
fn judge(
    book: &mut Account,
    disputed: bool,
    intent: &Intent,
    last: &ClosedBar<'_>,
    reports: &mut Vec<Report>,
    changes: &mut Changes,
) -> bool {
    let truth = book.belief(last.symbol);
    if disputed && intent.action != Action::Rejoin {
        return true;
    }
    if truth == intent.believed {
        if disputed {
            changes.disputes.insert(intent.account, None);
        }
        book.act(intent.action, last.closed_at, last.bar.close, reports);
        return false;
    }
    book.cancel_all(Cancellation::OutOfStep, reports);
    if let Action::Place(request) = intent.action {
        reports.push(book.reject(request, last.closed_at, Rejection::OutOfStep));
    }
    let believed = intent.believed;
    let detail = format!(
        "it believed it had position {} and cash {}, but its book has {} and {}; `resume` restarts it from the book",
        believed.position, believed.cash, truth.position, truth.cash
    );
    changes.disputes.insert(intent.account, Some((intent.from_bar, detail)));
    true
}

/// Reads cursors and books from one snapshot.
pub(crate) async fn load(db: &Db, shards: &[Shard]) -> Result<BTreeMap<Shard, ShardBooks>> {
    const BOOKS: &str = "
        SELECT b.shard, b.stream_id, account_id, d.account_id IS NOT NULL, b.format, b.book
        FROM qd_strategy_books b LEFT JOIN qd_disputes d USING (account_id) WHERE b.shard = ANY($1)";
    let mut snapshot = db.snapshot().await?;
    let cursors = cursor::read(&mut snapshot, Hop::Intents).await?;
    let empty = |shard: &Shard| {
        (*shard, ShardBooks { cursor: cursors[shard], streams: BTreeMap::new(), disputed: BTreeSet::new() })
    };
    let mut loaded: BTreeMap<_, _> = shards.iter().map(empty).collect();
    for shards in shards.chunks(16) {
        for (shard, stream, account, disputed, format, book) in
            snapshot.query::<(Shard, StreamId, AccountId, bool, u16, Vec<u8>)>(BOOKS, &[&shards]).await?
        {
            let books = loaded.get_mut(&shard).expect("it was asked for");
            books.streams.entry(stream).or_default().insert(account, Account::decode_format(format.into(), &book)?);
            books.disputed.extend(disputed.then_some(account));
        }
    }
    Ok(loaded)
}

/// The books of accounts that have made no intent yet.
pub(crate) async fn open(
    session: &mut Session,
    accounts: &BTreeSet<AccountId>,
) -> Result<BTreeMap<AccountId, Account>> {
    const OPENINGS: &str = "SELECT id, opening_cash, charge_ppm, charge_cap, charge_flat, slippage_ppm FROM qd_accounts WHERE id = ANY($1)";
    if accounts.is_empty() {
        return Ok(BTreeMap::new());
    }
    let rows = session.query(OPENINGS, &[&column(accounts, |account| *account)]).await?;
    if rows.len() != accounts.len() {
        return Err(Error::Inconsistent("an intent names an account that does not exist".into()));
    }
    Ok(rows
        .into_iter()
        .map(|(id, cash, charge_ppm, charge_cap, charge_flat, slippage_ppm)| {
            (id, Account::open(cash, Terms { charge_ppm, charge_cap, charge_flat, slippage_ppm }))
        })
        .collect())
}

pub(crate) async fn write(tx: &mut Session, shards: &[(Shard, &ShardBooks, &Changes)]) -> Result<()> {
    const BOOKS: &str = "
        INSERT INTO qd_strategy_books (format, shard, stream_id, account_id, book) SELECT $1, * FROM unnest($2, $3, $4, $5)
        ON CONFLICT (shard, account_id) DO UPDATE SET format = excluded.format, book = excluded.book";
    const DISPUTES: &str = "
        WITH change AS (SELECT * FROM unnest($1, $2, $3) d (account_id, bar, detail)),
             ended AS (DELETE FROM qd_disputes WHERE account_id IN (SELECT account_id FROM change WHERE bar IS NULL))
        INSERT INTO qd_disputes SELECT * FROM change WHERE bar IS NOT NULL
        ON CONFLICT (account_id) DO UPDATE SET bar = excluded.bar, detail = excluded.detail";
    let changed: Vec<_> = shards
        .iter()
        .flat_map(|(shard, books, changes)| {
            changes.books.iter().map(|(stream, account)| (*shard, *stream, *account, &books.streams[stream][account]))
        })
        .collect();
    if !changed.is_empty() {
        tx.execute(
            BOOKS,
            &[
                &Account::FORMAT,
                &column(&changed, |c| c.0),
                &column(&changed, |c| c.1),
                &column(&changed, |c| c.2),
                &column(&changed, |c| c.3.encode()),
            ],
        )
        .await?;
    }
    let disputes: Vec<_> = shards.iter().flat_map(|(_, _, changes)| &changes.disputes).collect();
    if !disputes.is_empty() {
        let (bars, details) = (
            column(&disputes, |d| d.1.as_ref().map(|d| d.0)),
            column(&disputes, |d| d.1.as_ref().map(|d| d.1.as_str())),
        );
        tx.execute(DISPUTES, &[&column(&disputes, |d| *d.0), &bars, &details]).await?;
    }
    Ok(())
}
