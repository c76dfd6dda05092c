//! Strategies' books, and how a stretch of bars and intents changes them.
//!
//! Every bar may close out any account, so a shard's books stay in memory. They are written only
//! together with the shard's cursor: while that is unchanged, the copy is exact.

use std::collections::{BTreeMap, BTreeSet};

use picket_platform::db::{Db, Session, column};
use picket_platform::hop::{Hop, cursor};
use picket_platform::{Error, Result, format, row};
use picket_proto::{Body, IntentStretch};
use picket_trading::{
    Account, AccountId, Action, BarNumber, Cancellation, Intent, Journal, Money, Quantity, Rejection, Report, Scene,
    Shard, StreamId, Terms,
};

use crate::orders::AccountChange;
use crate::scenes::{Scenes, Span};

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
    books: BTreeSet<(StreamId, AccountId)>,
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
                changes.books.insert((stretch.stream, account));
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
        SELECT b.shard, b.stream_id AS stream, account_id AS account, d.account_id IS NOT NULL AS disputed, b.format, b.book
        FROM qd_strategy_books b LEFT JOIN qd_disputes d USING (account_id) WHERE b.shard = ANY($1) AND b.retired_bar IS NULL";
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

pub(crate) fn write(tx: &mut Session, shards: &[(Shard, &ShardBooks, &Changes)]) {
    const BOOKS: &str = "
        INSERT INTO qd_strategy_books (format, shard, stream_id, account_id, book, retired_bar)
        SELECT $1, unnest($2), unnest($3), unnest($4), unnest($5), unnest($6)
        ON CONFLICT (shard, account_id) DO UPDATE SET format = excluded.format, book = excluded.book, retired_bar = excluded.retired_bar";
    const DISPUTES: &str = "
        WITH change AS (SELECT * FROM unnest($1, $2, $3) d (account_id, bar, detail)),
             ended AS (DELETE FROM qd_disputes WHERE account_id = ANY(ARRAY(SELECT account_id FROM change WHERE bar IS NULL)))
        INSERT INTO qd_disputes SELECT * FROM change WHERE bar IS NOT NULL
        ON CONFLICT (account_id) DO UPDATE SET bar = excluded.bar, detail = excluded.detail";
    struct Changed<'a> {
        shard: Shard,
        stream: StreamId,
        account: AccountId,
        book: &'a Account,
        retired: Option<BarNumber>,
    }
    let mut changed = Vec::new();
    for &(shard, books, changes) in shards {
        let one = |&(stream, account)| Changed {
            shard,
            stream,
            account,
            book: &books.streams[&stream][&account],
            retired: changes.retired.get(&(stream, account)).copied(),
        };
        changed.extend(changes.books.iter().map(one));
    }
    if !changed.is_empty() {
        let format = format::written();
        tx.queue(
            BOOKS,
            &[
                &format.version(Account::FORMAT),
                &column(&changed, |c| c.shard),
                &column(&changed, |c| c.stream),
                &column(&changed, |c| c.account),
                &column(&changed, |c| c.book.encode_as(format)),
                &column(&changed, |c| c.retired),
            ],
        );
    }
    let disputes: Vec<_> = shards.iter().flat_map(|(_, _, changes)| &changes.disputes).collect();
    if !disputes.is_empty() {
        let bars = column(&disputes, |(_, dispute)| dispute.as_ref().map(|dispute| dispute.bar));
        let details = column(&disputes, |(_, dispute)| dispute.as_ref().map(|dispute| dispute.detail.as_str()));
        tx.queue(DISPUTES, &[&column(&disputes, |(account, _)| **account), &bars, &details]);
    }
}
