//! Changing a stream's stored bars. Whatever has read them must then start again: see [`crate::restart`].

use std::collections::BTreeMap;

use picket_api::{BarChange, NewBar, Prices};
use picket_platform::db::{Cursor, Session, column};
use picket_platform::row;
use picket_trading::{
    Bar, BarNumber, Columns, MAX_COLUMNS, StreamBar, StreamId, SymbolId, Time, Timeframe, WrittenTime, carry_columns,
};

use super::repeats::{self, Finding};
use super::tape::Taping;
use super::{Appended, check, format1, insert};
use crate::{Refusal, feed};

const BARS_AT_ONCE: usize = 10_000;

/// What is asked for.
pub enum Mending<'a> {
    /// Each bar replaces the one of its time, or fills a gap.
    Put(&'a [NewBar]),
    Remove(&'a [WrittenTime]),
    RemoveAll,
}

/// What that comes to.
pub struct Edits {
    stream: feed::Stream,
    /// By the time of the stored bar, or of the gap. `None` removes the bar.
    bars: BTreeMap<Time, Option<NewBar>>,
    /// Every bar goes, and `changes` does not list them.
    pub empties: bool,
    pub changes: Vec<BarChange>,
    /// Bars after the stream's last, which are left out.
    pub newer: u64,
}

impl Edits {
    pub fn stream(&self) -> StreamId {
        self.stream.id
    }

    pub fn symbol(&self) -> SymbolId {
        self.stream.symbol
    }

    pub fn count(&self) -> u64 {
        if self.empties { self.stream.next_bar.0 } else { self.changes.len() as u64 }
    }

    /// From when on bars change their numbers, if they do.
    pub(crate) fn renumbers_from(&self) -> Option<Time> {
        let shifts = |change: &&BarChange| change.before.is_none() || change.after.is_none();
        if self.empties { Some(super::EARLIEST) } else { self.changes.iter().find(shifts).map(|change| change.time) }
    }

    fn add(&mut self, time: Time, before: Option<&Bar>, after: Option<&NewBar>) -> Result<(), Refusal> {
        if self.bars.insert(time, after.cloned()).is_some() {
            return Err(Refusal::Invalid { code: "invalid_bar", detail: format!("the bar of {time} is named twice") });
        }
        self.changes.push(BarChange {
            time,
            before: before.map(Prices::of),
            after: after.map(|new| Prices::of(&new.bar())),
        });
        Ok(())
    }
}

/// Changes nothing.
pub async fn plan(
    session: &mut Session,
    symbol: &str,
    timeframe: Timeframe,
    mending: &Mending<'_>,
) -> Result<Edits, Refusal> {
    const LAST: &str = "SELECT time FROM qd_bars WHERE stream_id = $1 ORDER BY number DESC LIMIT 1";
    const AT: &str =
        "SELECT * FROM qd_bars WHERE stream_id = $1 AND time BETWEEN $2 AND $3 ORDER BY time = $4 DESC, time LIMIT 1";
    let missing = || Refusal::NotFound(format!("there are no {timeframe} bars of {symbol:?}"));
    let stream = feed::find(session, &[(symbol, timeframe)]).await?.pop().ok_or_else(missing)?;
    let last: Time = session.optional(LAST, &[&stream.id]).await?.ok_or_else(missing)?;
    let empties = matches!(mending, Mending::RemoveAll);
    let mut edits = Edits { stream, bars: BTreeMap::new(), empties, changes: Vec::new(), newer: 0 };
    match *mending {
        Mending::Put(bars) => {
            if let Some(other) = bars.iter().find(|bar| (bar.symbol.as_str(), bar.timeframe) != (symbol, timeframe)) {
                let detail = format!("{} is not of the stream that is being mended", super::name(other));
                return Err(Refusal::Invalid { code: "invalid_bar", detail });
            }
            bars.iter().try_for_each(|bar| check(bar, picket_platform::now()))?;
            let old: Vec<_> = bars.iter().map(|new| repeats::Old { stream, new, last }).collect();
            for (new, finding) in bars.iter().zip(repeats::find(session, &old).await?) {
                match finding {
                    Finding::Same => {}
                    Finding::Differs(stored, _) => edits.add(stored.time, Some(&stored), Some(new))?,
                    Finding::Missing if new.bar().time > last => edits.newer += 1,
                    Finding::Missing => edits.add(new.bar().time, None, Some(new))?,
                }
            }
        }
        Mending::Remove(times) => {
            for time in times {
                let (first, end) = format1::times_of(&stream, *time).into_inner();
                let found: Option<Bar> = session.optional(AT, &[&stream.id, &first, &end, &time.instant]).await?;
                let missing =
                    || Refusal::NotFound(format!("{symbol} has no {timeframe} bar of {}", time.open(timeframe)));
                let stored = found.ok_or_else(missing)?;
                edits.add(stored.time, Some(&stored), None)?;
            }
        }
        Mending::RemoveAll => {}
    }
    edits.changes.sort_by_key(|change| change.time);
    Ok(edits)
}

row! {
    struct Kept {
        bar: Bar,
        columns: Option<Columns>,
        accepted_at: Time,
        on_tape: bool,
        clipped_at: Option<Time>,
    }
}

impl Kept {
    /// Traders never met a bar that fills a gap, so it is not on the tape.
    fn with(stored: Option<Self>, new: &NewBar, now: Time) -> Self {
        let mut kept = match stored {
            Some(stored) => Self { bar: Bar { time: stored.bar.time, ..new.bar() }, ..stored },
            None => Self { bar: new.bar(), columns: None, accepted_at: now, on_tape: false, clipped_at: None },
        };
        if !new.columns.is_empty() {
            carry_columns(kept.columns.get_or_insert_default(), &new.columns);
        }
        kept
    }
}

/// Writes the stream again from its first edit on, since numbers and running sums follow from the bars before.
pub(crate) async fn rewrite(tx: &mut Session, edits: &Edits, now: Time) -> Result<(), Refusal> {
    const BEFORE: &str = "
        SELECT *, columns IS NOT NULL AS has_columns FROM qd_bars WHERE stream_id = $1 AND time < $2 ORDER BY time DESC LIMIT 1";
    const TAIL: &str = "SELECT * FROM qd_bars WHERE stream_id = $1 AND time >= $2 AND NOT $3 ORDER BY time";
    const LIVE_SINCE: &str =
        "SELECT b.time FROM qd_streams s JOIN qd_bars b ON (b.stream_id, b.number) = (s.id, s.live_from) WHERE id = $1";
    const CLOSE: &str = "
        UPDATE qd_streams s SET length = $2, live_from = (SELECT number FROM qd_bars WHERE stream_id = $1 AND time >= $3 ORDER BY time LIMIT 1),
            taped_until = (SELECT qd_close_time(time, s.timeframe) FROM qd_bars WHERE stream_id = $1 AND on_tape ORDER BY number DESC LIMIT 1),
            lateness = $4::float8 * interval '1 second', passed_until = CASE WHEN $2 > 0 THEN passed_until END, format_1_until = CASE WHEN $2 > 0 THEN format_1_until END
        WHERE id = $1";
    row! { struct Before { number: BarNumber, bar: StreamBar, columns: Option<Columns> } }
    let (stream, from) = (edits.stream, edits.bars.keys().next().copied().unwrap_or(super::EARLIEST));
    let live_since: Option<Time> = tx.optional(LIVE_SINCE, &[&stream.id]).await?;
    let lateness: f64 =
        tx.one("SELECT extract(epoch FROM lateness)::float8 FROM qd_streams WHERE id = $1", &[&stream.id]).await?;
    let before: Option<Before> = tx.optional(BEFORE, &[&stream.id, &from]).await?;
    let (mut number, mut last, mut columns) =
        before.map_or((BarNumber::FIRST, None, None), |it| (it.number + 1, Some(it.bar), it.columns));
    let mut tail = Cursor::<Kept>::open(tx, "tail", TAIL, &[&stream.id, &from, &edits.empties]).await?;
    tx.execute("DELETE FROM qd_bars WHERE stream_id = $1 AND time >= $2", &[&stream.id, &from]).await?;

    let (mut pending, mut written) = (edits.bars.iter().peekable(), Vec::new());
    loop {
        let until = pending.peek().map(|(time, _)| **time);
        let kept = match tail.next_if(tx, |it| until.is_none_or(|until| it.bar.time < until)).await? {
            Some(kept) => kept,
            None => {
                let Some((time, new)) = pending.next() else { break };
                let stored = tail.next_if(tx, |it| it.bar.time == *time).await?;
                let Some(new) = new else { continue };
                Kept::with(stored, new, now)
            }
        };
        kept.columns.iter().for_each(|own| carry_columns(columns.get_or_insert_default(), own));
        if columns.as_ref().is_some_and(|columns| columns.len() > MAX_COLUMNS) {
            let detail = format!("the stream would have more than {MAX_COLUMNS} other columns");
            return Err(Refusal::Invalid { code: "invalid_bar", detail });
        }
        let bar = StreamBar::after(last.as_ref(), number, kept.bar, columns.is_some());
        let taping = if kept.on_tape { kept.clipped_at.map_or(Taping::Whole, Taping::ClippedAt) } else { Taping::Off };
        let (accepted_at, columns) = (kept.accepted_at, columns.clone());
        written.push(Appended { stream, number, accepted_at, live: false, bar, columns, taping });
        (last, number) = (Some(bar), number + 1);
        if written.len() == BARS_AT_ONCE {
            insert(tx, &std::mem::take(&mut written)).await?;
        }
    }
    insert(tx, &written).await?;
    tx.execute(CLOSE, &[&stream.id, &number, &live_since, &lateness]).await?;
    Ok(())
}

/// The fills of traders on the bars that change. They stand.
pub async fn traders_fills(session: &mut Session, edits: &Edits) -> picket_platform::Result<u64> {
    const FILLS: &str = "
        SELECT count(*) FROM qd_trader_books b, LATERAL (SELECT FROM qd_trades
            WHERE account_id = b.account_id AND symbol_id = $1 AND ($2 OR time = ANY($3)) OFFSET 0) t";
    session.one(FILLS, &[&edits.symbol(), &edits.empties, &column(&edits.changes, |change| change.time)]).await
}
