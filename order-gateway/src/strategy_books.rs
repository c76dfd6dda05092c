//! Strategies' books, and how a stretch of bars and intents changes them.
//!
//! Every bar may close out any account, so a shard's books stay in memory. They are written only
//! together with the shard's cursor: while that is unchanged, the copy is exact.

use std::collections::{BTreeMap, BTreeSet};

use picket_platform::db::{Db, Session, SqlParam, column};
use picket_platform::hop::{Hop, cursor};
use picket_platform::{Error, Result, format, row};
use picket_proto::{Body, IntentStretch};
use picket_trading::{
    Account, AccountId, Action, BarNumber, Cancellation, Intent, Journal, Money, Quantity, Rejection, Report, Scene,
    Shard, StreamId, Terms,
};

use crate::orders::AccountChange;
use crate::scenes::{Scenes, Span};

/// In a row of `qd_book_pages`.
const PAGE_BOOKS: usize = 8;

#[derive(Default)]
pub(crate) struct ShardBooks {
    pub cursor: u64,
    streams: BTreeMap<StreamId, BTreeMap<AccountId, Account>>,
    disputed: BTreeSet<AccountId>,
}

/// What applying intents to one shard changed.
#[derive(Default)]
pub(crate) struct Changes {
    pub entries: Vec<AccountChange>,
    pages: BTreeSet<(StreamId, u64)>,
    /// `None` ends a dispute.
    pub disputes: BTreeMap<AccountId, Option<Dispute>>,
    /// Each with the first bar that it does not meet.
    retired: BTreeMap<(StreamId, AccountId), BarNumber>,
}

pub(crate) struct Dispute {
    pub bar: BarNumber,
    pub detail: String,
}

impl ShardBooks {
    pub fn has(&self, stream: StreamId, account: AccountId) -> bool {
        self.streams.get(&stream).is_some_and(|books| books.contains_key(&account))
    }

    /// Drops the books of accounts that start again. It comes before anything else of the round.
    pub fn reopen(&mut self, stretch: &IntentStretch) {
        if let Some(books) = self.streams.get_mut(&stretch.stream).filter(|_| stretch.opens) {
            books.extract_if(stretch.accounts.clone(), |_, _| true).for_each(|(id, _)| _ = self.disputed.remove(&id));
        }
    }

    /// Call it after the commit.
    pub fn drop_retired(&mut self, changes: &Changes) {
        for (stream, account) in changes.retired.keys() {
            self.streams.entry(*stream).or_default().remove(account);
        }
    }

    /// What a stretch needs, with the moment before it, at whose close its first intents were made. So it
    /// overlaps the span of the stretch before, and shares the symbols that are new in that one.
    pub fn span(&self, IntentStretch { stream, accounts, bars, intents, .. }: &IntentStretch) -> Span {
        let books = self.streams.get(stream).into_iter().flat_map(|books| books.range(accounts.clone()));
        let mut symbols = BTreeSet::new();
        symbols.extend(books.flat_map(|(_, book)| book.each_symbol()));
        symbols.extend(intents.iter().flat_map(|intent| intent.action.symbols()));
        Span { stream: *stream, moments: bars.start.previous_or_first()..bars.end, symbols }
    }

    /// `fresh` has a newly opened book for each account that makes its first intent.
    pub fn apply(
        &mut self,
        stretch: &IntentStretch,
        scenes: &Scenes,
        fresh: &mut BTreeMap<AccountId, Account>,
        changes: &mut Changes,
    ) {
        let books = self.streams.entry(stretch.stream).or_default();
        let mut intents = BTreeMap::<AccountId, Vec<&Intent>>::new();
        for intent in &stretch.intents {
            intents.entry(intent.account).or_default().push(intent);
            books.extend(fresh.remove_entry(&intent.account));
        }
        debug_assert!(intents.keys().all(|account| books.contains_key(account)), "every intent meets a book");
        let first = stretch.bars.start.previous_or_first();
        let scenes = &scenes.from(stretch.stream, first)[..(stretch.bars.end - first) as usize];
        let scene = |number: BarNumber| &scenes[(number - first) as usize];
        let is_eventful = scenes.iter().any(Scene::is_eventful);
        let mut reports = Vec::new();
        for (&account, book) in books.range_mut(stretch.accounts.clone()) {
            let own = intents.get(&account).map_or(&[][..], Vec::as_slice);
            if own.is_empty() && !is_eventful && book.is_at_rest()
                || changes.retired.contains_key(&(stretch.stream, account))
            {
                continue;
            }
            // A bar can age, trigger or move an order, or change a loan, without a report. An intent always counts.
            let (before, last_order) = (own.is_empty().then(|| book.clone()), book.last_order());
            let mut own = own.iter().peekable();
            let mut disputed = self.disputed.contains(&account);
            'bars: for number in BarNumber::each(&(stretch.bars.start..stretch.bars.end + 1)) {
                while let Some(intent) = own.next_if(|intent| intent.from_bar == number) {
                    if intent.action == Action::Retire {
                        changes.retired.insert((stretch.stream, account), number);
                        changes.disputes.extend(std::mem::take(&mut disputed).then_some((account, None)));
                        break 'bars;
                    }
                    disputed = judge(book, disputed, intent, scene(number - 1), &mut reports, changes);
                }
                // A frozen book has no orders of its own, but what it holds still splits, pays and ends.
                if number < stretch.bars.end && (!disputed || scene(number).is_eventful()) {
                    book.pass(scene(number), &mut reports);
                }
            }
            debug_assert!(own.next().is_none(), "an account's intents come in the order of their bars");
            _ = if disputed { self.disputed.insert(account) } else { self.disputed.remove(&account) };
            if before.as_ref() != Some(book) {
                changes.pages.insert((stretch.stream, account.0 / PAGE_BOOKS as u64));
            }
            changes.entries.extend(reports.drain(..).map(|report| AccountChange::new(account, report, last_order)));
        }
    }
}

/// Applies an intent if the strategy saw its book truly, and returns whether the book is now disputed.
fn judge(
    book: &mut Account,
    disputed: bool,
    intent: &Intent,
    last: &Scene,
    reports: &mut Journal,
    changes: &mut Changes,
) -> bool {
    let truth = book.belief(&last.universe);
    if disputed && intent.action != Action::Rejoin {
        return true;
    }
    if truth == intent.believed {
        if disputed {
            changes.disputes.insert(intent.account, None);
        }
        book.act(&intent.action, last, reports);
        return false;
    }
    book.cancel_all(Cancellation::OutOfStep, reports);
    if let Action::Place(request) = intent.action {
        reports.push(Report::Order(book.reject(request, last.closed_at, Rejection::OutOfStep)));
    }
    let believed = intent.believed;
    let positions = match last.moment.seats.len() {
        1 => [believed, truth].map(|it| format!("position {}", Quantity::from_units(it.positions))),
        _ if believed.positions == truth.positions => ["the same positions".into(), "those".into()],
        _ => ["other positions".into(), format!("{} positions", book.positions().len())],
    };
    let detail = format!(
        "it believed it had {} and cash {}, but its book has {} and cash {}; `resume` restarts it from the book",
        positions[0], believed.cash, positions[1], truth.cash
    );
    changes.disputes.insert(intent.account, Some(Dispute { bar: intent.from_bar, detail }));
    true
}

/// Reads cursors and books from one snapshot.
pub(crate) async fn load(db: &Db, shards: &[Shard]) -> Result<BTreeMap<Shard, ShardBooks>> {
    const BOOKS: &str = "
        SELECT p.shard, p.stream_id AS stream, p.page * 8 + slot - 1 AS account, d.account_id IS NOT NULL AS disputed, p.format, book
        FROM qd_book_pages p CROSS JOIN unnest(p.books) WITH ORDINALITY b (book, slot)
        LEFT JOIN qd_disputes d ON d.account_id = p.page * 8 + slot - 1 WHERE p.shard = ANY($1) AND book IS NOT NULL";
    row! { struct StoredBook { shard: Shard, stream: StreamId, account: AccountId, disputed: bool, book: Account } }
    let mut snapshot = db.snapshot().await?;
    let cursors = cursor::read(&mut snapshot, Hop::Intents).await?;
    let empty = |shard: &Shard| (*shard, ShardBooks { cursor: cursors[shard], ..ShardBooks::default() });
    let mut loaded: BTreeMap<_, _> = shards.iter().map(empty).collect();
    for shards in shards.chunks(16) {
        for StoredBook { shard, stream, account, disputed, book } in snapshot.query(BOOKS, &[&shards]).await? {
            let books = loaded.get_mut(&shard).expect("it was asked for");
            books.streams.entry(stream).or_default().insert(account, book);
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
    const OPENINGS: &str = "
        SELECT id, opening_cash, charge_ppm, charge_cap, charge_flat, slippage_ppm, leverage, maintenance_margin, interest, lot, volume_share
        FROM qd_accounts WHERE id = ANY($1)";
    row! { struct Opened { id: AccountId, opening_cash: Money, terms: Terms } }
    if accounts.is_empty() {
        return Ok(BTreeMap::new());
    }
    let rows = session.query(OPENINGS, &[&column(accounts, |account| *account)]).await?;
    if rows.len() != accounts.len() {
        return Err(Error::Inconsistent("an intent names an account that does not exist".into()));
    }
    Ok(rows.into_iter().map(|Opened { id, opening_cash, terms }| (id, Account::open(opening_cash, terms))).collect())
}

/// A shard's books as they are now, and what has changed in them.
pub(crate) type Changed<'a> = (Shard, &'a ShardBooks, &'a Changes);

pub(crate) fn write(tx: &mut Session, shards: &[Changed<'_>]) {
    write_pages(tx, shards);
    write_retired(tx, shards);
    write_disputes(tx, shards);
}

fn write_pages(tx: &mut Session, shards: &[Changed<'_>]) {
    const WRITE: &str = "
        INSERT INTO qd_book_pages (format, shard, stream_id, page, books)
        SELECT $1, unnest($2), unnest($3), unnest($4),
               ARRAY[unnest($5), unnest($6), unnest($7), unnest($8), unnest($9), unnest($10), unnest($11), unnest($12)]
        ON CONFLICT (shard, page) DO UPDATE SET format = excluded.format, books = excluded.books";
    const REMOVE: &str = "
        DELETE FROM qd_book_pages WHERE ctid = ANY(ARRAY(
            SELECT (SELECT ctid FROM qd_book_pages WHERE shard = w.shard AND page = w.page) FROM unnest($1, $2) w (shard, page)))";
    struct Page<'a> {
        shard: Shard,
        stream: StreamId,
        number: u64,
        books: [Option<&'a Account>; PAGE_BOOKS],
    }
    let pages = shards.iter().flat_map(|&(shard, books, changes)| {
        changes.pages.iter().map(move |&(stream, number)| {
            let book = |slot| {
                let account = AccountId(number * PAGE_BOOKS as u64 + slot as u64);
                books.streams[&stream].get(&account).filter(|_| !changes.retired.contains_key(&(stream, account)))
            };
            Page { shard, stream, number, books: std::array::from_fn(book) }
        })
    });
    let (pages, emptied): (Vec<_>, Vec<_>) = pages.partition(|page| page.books.iter().any(Option::is_some));
    if !emptied.is_empty() {
        tx.queue(REMOVE, &[&column(&emptied, |page| page.shard), &column(&emptied, |page| page.number)]);
    }
    if pages.is_empty() {
        return;
    }
    let format = format::written();
    let slots: [_; PAGE_BOOKS] =
        std::array::from_fn(|slot| column(&pages, |page| page.books[slot].map(|book| book.encode_as(format))));
    let keys: [&dyn SqlParam; 4] = [
        &format.version(Account::FORMAT),
        &column(&pages, |page| page.shard),
        &column(&pages, |page| page.stream),
        &column(&pages, |page| page.number),
    ];
    tx.queue(WRITE, &Vec::from_iter(keys.into_iter().chain(slots.iter().map(|books| books as _))));
}

fn write_retired(tx: &mut Session, shards: &[Changed<'_>]) {
    const WRITE: &str = "
        INSERT INTO qd_retired_books (format, account_id, retired_bar, book) SELECT $1, unnest($2), unnest($3), unnest($4)";
    let retired = shards.iter().flat_map(|(_, books, changes)| {
        changes.retired.iter().map(|((stream, account), bar)| (*account, *bar, &books.streams[stream][account]))
    });
    let (retired, format) = (Vec::from_iter(retired), format::written());
    if !retired.is_empty() {
        let (accounts, bars) = (column(&retired, |(account, ..)| *account), column(&retired, |(_, bar, _)| *bar));
        let books = column(&retired, |(.., book)| book.encode_as(format));
        tx.queue(WRITE, &[&format.version(Account::FORMAT), &accounts, &bars, &books]);
    }
}

fn write_disputes(tx: &mut Session, shards: &[Changed<'_>]) {
    const WRITE: &str = "
        WITH change AS (SELECT * FROM unnest($1, $2, $3) d (account_id, bar, detail)),
             ended AS (DELETE FROM qd_disputes WHERE account_id = ANY(ARRAY(SELECT account_id FROM change WHERE bar IS NULL)))
        INSERT INTO qd_disputes SELECT * FROM change WHERE bar IS NOT NULL
        ON CONFLICT (account_id) DO UPDATE SET bar = excluded.bar, detail = excluded.detail";
    let disputes: Vec<_> = shards.iter().flat_map(|(_, _, changes)| &changes.disputes).collect();
    if !disputes.is_empty() {
        let bars = column(&disputes, |(_, dispute)| dispute.as_ref().map(|dispute| dispute.bar));
        let details = column(&disputes, |(_, dispute)| dispute.as_ref().map(|dispute| dispute.detail.as_str()));
        tx.queue(WRITE, &[&column(&disputes, |(account, _)| **account), &bars, &details]);
    }
}
