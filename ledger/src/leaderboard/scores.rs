//! Every account's net P&L in memory, kept up from what has changed in PostgreSQL.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use picket_figures::Stake;
use picket_platform::db::{Db, Session};
use picket_platform::hop::cursor::{self, Cursors};
use picket_platform::hop::{Hop, KEPT_MESSAGES, MessageId, outbox};
use picket_platform::{Result, row};
use picket_proto::{Trade, Trades};
use picket_trading::{AccountId, Money, Position, Quantity, SymbolId, Time, Timeframe};

use super::marks::{self, Marks};
use super::watermark::Watermark;

const ACCOUNTS_AT_ONCE: u64 = 20_000;
const MESSAGES_AT_ONCE: usize = 256;

#[derive(Default)]
pub(super) struct Score {
    pub board: Option<Arc<str>>,
    pub archived: bool,
    pub net_pnl: Money,
    /// As in the ledger, a trade that is not past this number is a repeat.
    trades: u64,
    timeframe: Option<Timeframe>,
    /// It is among the `Changed`.
    is_changed: bool,
}

impl Score {
    fn is_shown_as(&self, other: &Self) -> bool {
        (&self.board, self.archived, self.net_pnl) == (&other.board, other.archived, other.net_pnl)
    }
}

#[derive(Default)]
struct Changed(Vec<AccountId>);

impl Changed {
    fn note(&mut self, account: AccountId, score: &mut Score) {
        if !std::mem::replace(&mut score.is_changed, true) {
            self.0.push(account);
        }
    }
}

/// Who gains and loses when one symbol's price moves.
#[derive(Default)]
struct Holders {
    marks: Marks,
    /// In the order of the scores, which keeps a walk over both in the cache.
    holdings: BTreeMap<AccountId, Holding>,
}

#[derive(Clone, Copy)]
struct Holding {
    quantity: Quantity,
    /// It is in the shares of this time.
    as_of: Time,
}

impl Holding {
    /// Only changes of net P&L are worked out, so what was paid earlier does not matter.
    fn value(self, marks: &Marks, timeframe: Option<Timeframe>) -> Money {
        Stake { quantity: self.quantity, paid: Money::ZERO }.net_pnl_at(marks.price(timeframe, self.as_of))
    }
}

row! {
    struct Listed {
        id: AccountId,
        board: Option<String>,
        archived: bool,
        timeframe: Option<Timeframe>,
    }
}

#[derive(Default)]
pub(super) struct Scores {
    revision: u64,
    rewrites: u64,
    last_account: u64,
    cursors: Cursors,
    pub accounts: BTreeMap<AccountId, Score>,
    /// How many of them are not archived.
    pub ranked: usize,
    symbols: HashMap<SymbolId, Holders>,
    boards: BTreeSet<Arc<str>>,
    changed: Changed,
}

impl Scores {
    pub fn watermark(&self) -> Watermark {
        Watermark { revision: self.revision, booked: self.cursors.values().sum() }
    }

    /// How many accounts have changed since they were last taken.
    pub fn changes(&self) -> usize {
        self.changed.0.len()
    }

    pub fn take_changed(&mut self) -> Vec<AccountId> {
        for account in &self.changed.0 {
            self.accounts.entry(*account).and_modify(|score| score.is_changed = false);
        }
        std::mem::take(&mut self.changed.0)
    }

    /// Consumes the scores, so that half-updated ones cannot outlive a failure.
    pub async fn catch_up(mut self, db: &Db) -> Result<Self> {
        let mut snapshot = db.routine().snapshot().await?;
        row! { struct Counters { revision: u64, rewrites: u64, last_account: u64 } }
        let Counters { revision, rewrites, last_account } =
            snapshot.one("SELECT revision, rewrites, last_account FROM qd_feed, qd_roster", &[]).await?;
        let cursors = cursor::read(&mut snapshot, Hop::Trades).await?;
        let is_kept = |(shard, now): (_, &u64)| {
            self.cursors
                .get(shard)
                .and_then(|then| now.checked_sub(*then))
                .is_some_and(|behind| behind <= KEPT_MESSAGES)
        };
        let can_follow = revision >= self.revision && rewrites == self.rewrites && cursors.iter().all(is_kept);
        if !(can_follow && self.follow(&mut snapshot, revision, last_account, &cursors).await?) {
            let old = std::mem::take(&mut self).accounts;
            self.load(&mut snapshot, last_account).await?;
            // An account vanishes when it is deleted, or when the database goes back to an earlier state.
            for (id, score) in &old {
                self.accounts.entry(*id).or_insert_with(|| Score {
                    board: score.board.clone(),
                    archived: true,
                    ..Score::default()
                });
            }
            self.take_changed();
            for (id, score) in &mut self.accounts {
                if old.get(id).is_none_or(|old| old.is_changed || !old.is_shown_as(score)) {
                    self.changed.note(*id, score);
                }
            }
        }
        Ok(Self { revision, rewrites, last_account, cursors, ..self })
    }

    /// Returns false if a message that it needs has been pruned.
    async fn follow(
        &mut self,
        snapshot: &mut Session,
        revision: u64,
        last_account: u64,
        cursors: &Cursors,
    ) -> Result<bool> {
        const ARCHIVED: &str = "
            SELECT id, board, archived, timeframe FROM qd_accounts WHERE archived AND revision > $1 ORDER BY revision";
        if revision > self.revision {
            self.list_new(snapshot, last_account).await?;
            for row in snapshot.query(ARCHIVED, &[&self.revision]).await? {
                self.list(row);
            }
            self.reprice(snapshot).await?;
        }
        let booked = cursors.iter().flat_map(|(shard, now)| {
            (self.cursors[shard] + 1..=*now).map(|number| MessageId { shard: *shard, number })
        });
        let booked: Vec<_> = booked.collect();
        for wanted in booked.chunks(MESSAGES_AT_ONCE) {
            let messages = outbox::read(snapshot, Hop::Trades, wanted).await?;
            if messages.len() < wanted.len() {
                return Ok(false);
            }
            for message in messages {
                for Trade { account, entry } in message.body::<Trades>()?.trades {
                    if self.accounts.get(&account).is_some_and(|score| entry.number().0 > score.trades) {
                        self.acquire(account, entry.symbol(), 1, Stake::from(&entry), entry.time());
                    }
                }
            }
        }
        Ok(true)
    }

    async fn load(&mut self, snapshot: &mut Session, last_account: u64) -> Result<()> {
        const POSITIONS: &str = "
            SELECT account_id, symbol_id, trades + adjustments AS trades, quantity, cost, realised, charges, income, as_of
            FROM qd_positions WHERE account_id > $1 AND account_id <= $2";
        row! {
            struct Traded {
                account_id: AccountId,
                symbol_id: SymbolId,
                trades: u64,
                position: Position,
                realised: Money,
                charges: Money,
                income: Money,
                as_of: Time,
            }
        }
        snapshot.plan_afresh();
        self.list_new(snapshot, last_account).await?;
        self.reprice(snapshot).await?;
        for after in (0..last_account).step_by(ACCOUNTS_AT_ONCE as usize) {
            let last = after + ACCOUNTS_AT_ONCE;
            for row in snapshot.query::<Traded>(POSITIONS, &[&after, &last]).await? {
                let stake = Stake::booked(row.position, row.realised, row.charges, row.income);
                self.acquire(row.account_id, row.symbol_id, row.trades, stake, row.as_of);
            }
        }
        Ok(())
    }

    async fn list_new(&mut self, snapshot: &mut Session, last_account: u64) -> Result<()> {
        const ACCOUNTS: &str = "SELECT id, board, archived, timeframe FROM qd_accounts WHERE id > $1 AND id <= $2";
        for after in (self.last_account..last_account).step_by(ACCOUNTS_AT_ONCE as usize) {
            for row in snapshot.query(ACCOUNTS, &[&after, &(after + ACCOUNTS_AT_ONCE)]).await? {
                self.list(row);
            }
        }
        Ok(())
    }

    fn list(&mut self, Listed { id, board, archived, timeframe }: Listed) {
        let board = board.map(|name| self.boards.get(&*name).cloned().unwrap_or_else(|| name.into()));
        self.boards.extend(board.clone());
        let score = self.accounts.entry(id).or_insert(Score { board, timeframe, archived: true, ..Score::default() });
        self.ranked = self.ranked + usize::from(score.archived) - usize::from(archived);
        score.archived = archived;
        self.changed.note(id, score);
    }

    fn acquire(&mut self, account: AccountId, symbol: SymbolId, trades: u64, more: Stake, time: Time) {
        let Some(score) = self.accounts.get_mut(&account).filter(|score| !score.archived) else { return };
        let holders = self.symbols.entry(symbol).or_default();
        score.trades += trades;
        let before = holders.holdings.remove(&account).unwrap_or(Holding { quantity: Quantity::ZERO, as_of: time });
        let held = Holding { quantity: before.quantity + more.quantity, as_of: before.as_of.max(time) };
        let value = |holding: Holding| holding.value(&holders.marks, score.timeframe);
        // Values at the smallest prices are rounded, so those of the parts would not add up.
        score.net_pnl += value(held) - value(before) - more.paid;
        holders.holdings.extend((!held.quantity.is_zero()).then_some((account, held)));
        self.changed.note(account, score);
    }

    async fn reprice(&mut self, snapshot: &mut Session) -> Result<()> {
        for (symbol, marks) in marks::read(snapshot).await? {
            let holders = self.symbols.entry(symbol).or_default();
            if marks == holders.marks {
                continue;
            }
            let before = std::mem::replace(&mut holders.marks, marks);
            holders.holdings.retain(|account, held| {
                let Some(score) = self.accounts.get_mut(account).filter(|score| !score.archived) else { return false };
                score.net_pnl += held.value(&holders.marks, score.timeframe) - held.value(&before, score.timeframe);
                self.changed.note(*account, score);
                true
            });
        }
        Ok(())
    }
}
