//! An account's equity curve. Nothing is stored for it: it follows from the entries and the bars, which
//! are read a stretch of time at a go.

use std::collections::{BTreeMap, VecDeque};

use picket_api::EquityRecord;
use picket_figures::{Close, EquityCurve, Stake, tenures};
use picket_platform::db::{Cursor, Db, Row, Session, column};
use picket_platform::{Result, fields, market, row};
use picket_trading::{
    AccountId, Adjustment, BarNumber, Entry, Fill, Money, Position, Quantity, StreamId, SymbolId, Time, Timeframe,
};

/// About as many as are held at once.
const CLOSES_AT_ONCE: u64 = 50_000;

/// Which points to read. They are numbered from 1.
#[derive(Debug, Clone, Copy)]
pub struct EquityPage {
    pub after: Option<u64>,
    pub newest_first: bool,
    pub limit: u32,
}

row! {
    /// What a strategy runs on.
    struct Course {
        stream: StreamId,
        first_bar: BarNumber,
        /// If it has been archived.
        end_bar: Option<BarNumber>,
        timeframe: Timeframe,
        symbols: u32,
    }
}

row! {
    struct Carried {
        symbol_id: SymbolId,
        position: Position,
        realised: Money,
        charges: Money,
        income: Money,
        as_of: Time,
    }
}

struct Walk {
    snapshot: Session,
    fills: Cursor<Fill>,
    adjustments: Cursor<Adjustment>,
    curve: EquityCurve,
    page: EquityPage,
    count: u64,
    points: VecDeque<EquityRecord>,
}

/// A point for each close. A strategy's curve runs on its own stream from its first moment, as a
/// backtest's does. A trader's runs on the tapes of its symbols, from its first fills. Either starts
/// after its last pruned entry.
pub async fn equity(db: &Db, account: AccountId, page: EquityPage) -> Result<Vec<EquityRecord>> {
    const OPENING: &str = "SELECT opening_cash FROM qd_accounts WHERE id = $1";
    const COURSE: &str = "
        SELECT t.id AS stream, w.first_bar, t.timeframe, coalesce((SELECT size FROM qd_universes WHERE stream_id = t.id), 1) AS symbols,
               (SELECT retired_bar FROM qd_retired_books WHERE account_id = $1) AS end_bar
        FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id JOIN qd_streams t ON t.id = w.stream_id
        WHERE s.account_id = $1";
    let by_time = |table| format!("SELECT * FROM {table} WHERE account_id = $1 ORDER BY time, number");

    super::catch_up(db, account).await?;
    let mut snapshot = db.snapshot().await?;
    let opening_cash = snapshot.one(OPENING, &[&account]).await?;
    let carried: Vec<Carried> = snapshot.query("SELECT * FROM qd_carried WHERE account_id = $1", &[&account]).await?;
    let stake = |it: &Carried| (it.symbol_id, Stake::booked(it.position, it.realised, it.charges, it.income));
    let curve = EquityCurve::carrying(opening_cash, carried.iter().map(stake));
    let pruned_until = carried.iter().map(|it| it.as_of).max();
    let held = carried.iter().map(|it| (it.symbol_id, it.position.quantity)).filter(|(_, held)| !held.is_zero());

    let course = snapshot.optional(COURSE, &[&account]).await?;
    let fills = Cursor::open(&mut snapshot, "fills", &by_time("qd_trades"), &[&account]).await?;
    let adjustments = Cursor::open(&mut snapshot, "adjustments", &by_time("qd_adjustments"), &[&account]).await?;
    let mut walk = Walk { snapshot, fills, adjustments, curve, page, count: 0, points: VecDeque::new() };
    match course {
        Some(course) => walk.own_stream(&course, pruned_until, held.collect()).await?,
        None => walk.tapes(account, pruned_until).await?,
    }
    Ok(if page.newest_first { walk.points.into_iter().rev().collect() } else { walk.points.into() })
}

impl Walk {
    /// Every moment, and the closes of what was held in it.
    async fn own_stream(
        &mut self,
        course: &Course,
        mut after: Option<Time>,
        mut held: BTreeMap<SymbolId, Quantity>,
    ) -> Result<()> {
        const MOMENTS: &str = "
            SELECT time FROM qd_stream_times
            WHERE stream_id = $1 AND time > coalesce($2, '-infinity') AND number >= $3 AND coalesce(number < $4, true)
            ORDER BY time LIMIT $5";
        const HELD: &str = "
            SELECT w.symbol, b.time, qd_close_time(b.time, $4) AS closed_at, b.close AS price
            FROM unnest($1, $2, $3) w (symbol, since, until),
                 LATERAL (SELECT id FROM qd_streams WHERE symbol_id = w.symbol AND timeframe = $4 LIMIT 1) s,
                 LATERAL (SELECT time, close FROM qd_bars WHERE stream_id = s.id AND time >= w.since
                            AND time < coalesce(w.until, $5::timestamptz + interval '1 microsecond') OFFSET 0) b";
        let Course { stream, first_bar, end_bar, timeframe, symbols } = *course;
        let most = (CLOSES_AT_ONCE / u64::from(symbols)).max(1);
        while !self.is_done() {
            let times: Vec<Time> =
                self.snapshot.query(MOMENTS, &[&stream, &after, &first_bar, &end_bar, &most]).await?;
            let Some(&last) = times.last() else { break };
            let since = after.replace(last).map_or(times[0], |after| Time::from_micros(after.micros() + 1));
            let tenures = tenures(&mut held, since, &self.entries_until(last).await?);

            let ends = tenures.iter().filter_map(|tenure| Some((tenure.symbol, tenure.until?)));
            let flat = times.iter().map(|time| (SymbolId::CASH, *time)).chain(ends);
            let mut closes: Vec<_> = flat.map(|(symbol, time)| Close::flat(symbol, timeframe, time)).collect();
            let (symbols, since) = (column(&tenures, |tenure| tenure.symbol), column(&tenures, |tenure| tenure.from));
            let until = column(&tenures, |tenure| tenure.until);
            let close = |row: &Row| Ok(fields!(row => Close { symbol, time, closed_at, price }));
            closes.extend(self.snapshot.query_with(HELD, &[&symbols, &since, &until, &timeframe, &last], close).await?);
            // Stable, so a symbol that is bought again on the bar that sold it ends with its price.
            closes.sort_by_key(|close| close.time);
            self.advance(closes);
        }
        Ok(())
    }

    async fn tapes(&mut self, account: AccountId, pruned_until: Option<Time>) -> Result<()> {
        const FIRST: &str = "
            SELECT symbol_id, greatest(min(time), $2) FROM (
                SELECT symbol_id, time FROM qd_trades WHERE account_id = $1
                UNION ALL SELECT symbol_id, time FROM qd_adjustments WHERE account_id = $1
                UNION ALL SELECT symbol_id, as_of FROM qd_carried WHERE account_id = $1 AND quantity <> 0) e
            GROUP BY 1";
        let first: BTreeMap<SymbolId, Time> = self.snapshot.map(FIRST, &[&account, &pruned_until]).await?;
        let (mut after, most) = (first.clone(), (CLOSES_AT_ONCE / first.len().max(1) as u64).max(1));
        while !self.is_done() {
            let (tape, _) = market::tape(&mut self.snapshot, &after, Some(most)).await?;
            let Some(latest) = tape.iter().map(|it| it.bar.time).max() else { break };
            after.extend(tape.iter().map(|it| (it.symbol, it.closed_at)));
            self.entries_until(latest).await?;
            let close = |it: &market::TapeBar| Close {
                symbol: it.symbol,
                time: it.bar.time,
                closed_at: it.closed_at,
                price: it.bar.close,
            };
            self.advance(tape.iter().filter(|it| it.bar.time >= first[&it.symbol]).map(close).collect());
        }
        Ok(())
    }

    /// Gives the curve its next entries, and returns them.
    async fn entries_until(&mut self, time: Time) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        while let Some(fill) = self.fills.next_if(&mut self.snapshot, |it| it.time <= time).await? {
            entries.push(Entry::Fill(fill));
        }
        while let Some(adjustment) = self.adjustments.next_if(&mut self.snapshot, |it| it.time <= time).await? {
            entries.push(Entry::Adjustment(adjustment));
        }
        entries.sort_by_key(Entry::number);
        self.curve.extend(&entries);
        Ok(entries)
    }

    fn advance(&mut self, closes: Vec<Close>) {
        let EquityPage { after, newest_first, limit } = self.page;
        for point in self.curve.advance(closes) {
            self.count += 1;
            let is_full = self.points.len() == limit as usize;
            let is_wanted = match newest_first {
                true => after.is_none_or(|after| self.count < after),
                false => Some(self.count) > after && !is_full,
            };
            if is_wanted {
                self.points.pop_front_if(|_| is_full);
                self.points.push_back(EquityRecord { number: self.count, point });
            }
        }
    }

    fn is_done(&self) -> bool {
        match self.page.newest_first {
            true => self.page.after.is_some_and(|after| self.count >= after),
            false => self.points.len() == self.page.limit as usize,
        }
    }
}
