//! Accepting bars. A stream only grows, unless the operator [mends](mending) it.

mod format1;
pub mod mending;
mod repeats;
mod summary;
mod tape;

use std::collections::BTreeMap;

use picket_api::{NewBar, Sender, Tally};
use picket_platform::db::{Db, Session, column};
use picket_platform::{crash, row, setting};
use picket_trading::{BarNumber, Columns, MAX_COLUMNS, StreamBar, StreamId, Time, Timeframe, carry_columns};

use self::repeats::Old;
pub use self::summary::streams;
use self::tape::Taping;
use crate::{Refusal, check_name, commands, feed, universes};

/// A stream is live once a feed's bar has come within this of its close: a late feed over a long weekend.
pub(crate) const LIVE_MICROS: i64 = 4 * Timeframe::DAY.micros();
/// The year 1000.
pub(crate) const EARLIEST: Time = Time::from_seconds(-30_610_224_000);

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// A stream with this many bars still to dispatch takes no more.
    pub backlog_bars: u64,
}

impl Limits {
    pub fn from_env() -> picket_platform::Result<Self> {
        Ok(Self { backlog_bars: setting("PICKET_BACKLOG_BARS")?.map_or(10_000, std::num::NonZeroU64::get) })
    }
}

fn name(new: &NewBar) -> String {
    format!("the {} {} bar of {}", new.symbol, new.timeframe, new.bar().time)
}

fn check(new: &NewBar, now: Time) -> Result<(), Refusal> {
    check_name("symbol", "invalid_symbol", &new.symbol)?;
    let invalid = |code, why: String| Err(Refusal::Invalid { code, detail: format!("{} {why}", name(new)) });
    let closes_at = new.time.end(new.timeframe);
    if let Err(error) = new.bar().check() {
        invalid("invalid_bar", format!("is impossible: {error}"))
    } else if new.time.instant < EARLIEST {
        invalid("invalid_bar", format!("has a time before {EARLIEST}"))
    } else if closes_at > now {
        invalid("bar_not_closed", format!("does not close until {closes_at}; a bar's time is its open"))
    } else {
        Ok(())
    }
}

/// Stores all of the bars or none. They may be of any streams, in any order.
pub async fn store(db: &Db, bars: &[NewBar], sender: Sender, limits: Limits) -> Result<Tally, Refusal> {
    let outcome = try_store(db, bars, sender, limits).await;
    let count = |outcome, bars| metrics::counter!("picket_bars_total", "outcome" => outcome).increment(bars);
    match &outcome {
        Ok(tally) => {
            count("stored", tally.stored);
            count("repeated", tally.repeated);
        }
        Err(Refusal::Invalid { code, .. } | Refusal::Conflict { code, .. }) => count(code, 1),
        Err(_) => {}
    }
    outcome
}

struct Appended {
    stream: feed::Stream,
    number: BarNumber,
    accepted_at: Time,
    /// It makes its stream live, if that is not yet.
    live: bool,
    bar: StreamBar,
    columns: Option<Columns>,
    taping: Taping,
}

async fn try_store(db: &Db, bars: &[NewBar], sender: Sender, limits: Limits) -> Result<Tally, Refusal> {
    let mut by_stream = BTreeMap::<(&str, Timeframe), Vec<&NewBar>>::new();
    for bar in bars {
        by_stream.entry((&bar.symbol, bar.timeframe)).or_default().push(bar);
    }
    let mut tx = db.routine().begin().await?;
    let now = feed::change(&mut tx).await?.now;
    bars.iter().try_for_each(|bar| check(bar, now))?;
    let streams = feed::streams(&mut tx, &by_stream.keys().copied().collect::<Vec<_>>()).await?;
    let mut tails = tails(&mut tx, &streams).await?;

    let (mut appended, mut old) = (Vec::new(), Vec::new());
    for (&stream, mut bars) in streams.iter().zip(by_stream.into_values()) {
        bars.sort_by_cached_key(|bar| bar.bar().time);
        let (mut last, mut columns, backlog) =
            tails.remove(&stream.id).map_or((None, None, 0), |tail| (Some(tail.last), tail.columns, tail.backlog));
        let mut number = stream.next_bar;
        let is_recent = |bar: &&NewBar| now.micros() - bar.time.end(bar.timeframe).micros() <= LIVE_MICROS;
        let live = sender == Sender::Feed && bars.last().is_some_and(is_recent);
        for new in bars {
            let mut bar = new.bar();
            if let Some(StreamBar { bar: last, .. }) = &last {
                match format1::time_after(&stream, new, last) {
                    Some(time) => bar.time = time,
                    None => {
                        old.push(Old { stream, new, last: last.time });
                        continue;
                    }
                }
            }
            if backlog >= limits.backlog_bars {
                return Err(Refusal::Behind(name(new)));
            }
            if !new.columns.is_empty() {
                carry_columns(columns.get_or_insert_default(), &new.columns);
            }
            if columns.as_ref().is_some_and(|columns| columns.len() > MAX_COLUMNS) {
                let detail = format!("{} would give its stream more than {MAX_COLUMNS} other columns", name(new));
                return Err(Refusal::Invalid { code: "invalid_bar", detail });
            }
            let bar = StreamBar::after(last.as_ref(), number, bar, columns.is_some());
            appended.push(Appended {
                stream,
                number,
                accepted_at: now,
                live,
                bar,
                columns: columns.clone(),
                taping: Taping::Off,
            });
            (last, number) = (Some(bar), number + 1);
        }
    }
    if !appended.is_empty() {
        tape::extend(&mut tx, &mut appended).await?;
        insert(&mut tx, &appended).await?;
    }
    repeats::check(&mut tx, &old).await?;
    if !appended.is_empty() {
        let mut grown = column(&appended, |new| new.stream.id);
        grown.dedup();
        universes::after_bars(&mut tx, &grown, appended.iter().any(|new| new.live), limits.backlog_bars, now).await?;
        commands::stamp_due(&mut tx).await?;
        crash::point("bars.written");
        tx.commit().await?;
        crash::point("bars.committed");
    }
    Ok(Tally { stored: appended.len() as u64, repeated: old.len() as u64 })
}

row! {
    struct Tail {
        stream: StreamId,
        last: StreamBar,
        columns: Option<Columns>,
        /// How many of the stream's bars no shard has been sent. One shard that is stuck holds up no feed.
        backlog: u64,
    }
}

async fn tails(tx: &mut Session, streams: &[feed::Stream]) -> picket_platform::Result<BTreeMap<StreamId, Tail>> {
    const TAILS: &str = "
        SELECT w.id AS stream, b.time, b.open, b.high, b.low, b.close, b.volume, b.split, b.dividend,
               b.obv, b.last_split, b.columns, b.columns IS NOT NULL AS has_columns,
               coalesce(w.length - (SELECT max(next_bar) FROM qd_subscriptions WHERE stream_id = w.id), 0) AS backlog
        FROM unnest($1, $2) w (id, length), LATERAL (SELECT * FROM qd_bars WHERE stream_id = w.id ORDER BY number DESC LIMIT 1) b";
    let (ids, lengths) = (column(streams, |stream| stream.id), column(streams, |stream| stream.next_bar));
    Ok(tx.query::<Tail>(TAILS, &[&ids, &lengths]).await?.into_iter().map(|tail| (tail.stream, tail)).collect())
}

async fn insert(tx: &mut Session, bars: &[Appended]) -> picket_platform::Result<u64> {
    const APPEND: &str = "
        WITH grown AS (
            UPDATE qd_streams s SET length = n.length, live_from = coalesce(s.live_from, n.live_from),
                                    taped_until = coalesce(qd_close_time(n.taped, s.timeframe), s.taped_until),
                                    lateness = greatest(n.accepted_at - qd_close_time(n.last_live, s.timeframe), '0')
            FROM (SELECT id, max(number) + 1, min(number) FILTER (WHERE live), max(time) FILTER (WHERE on_tape),
                         max(time) FILTER (WHERE live), max(accepted_at)
                  FROM unnest($1, $2, $3, $4, $11, $13) b (accepted_at, id, number, time, on_tape, live) GROUP BY id)
                 n (id, length, live_from, taped, last_live, accepted_at)
            WHERE s.ctid = (SELECT ctid FROM qd_streams WHERE id = n.id))
        INSERT INTO qd_bars (accepted_at, stream_id, number, time, open, high, low, close, volume, obv, on_tape, clipped_at,
                             split, dividend, last_split, columns)
        SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8),
               unnest($9), unnest($10), unnest($11), unnest($12), unnest($14), unnest($15), unnest($16), unnest($17)";
    tx.execute(
        APPEND,
        &[
            &column(bars, |new| new.accepted_at),
            &column(bars, |new| new.stream.id),
            &column(bars, |new| new.number),
            &column(bars, |new| new.bar.bar.time),
            &column(bars, |new| new.bar.bar.open),
            &column(bars, |new| new.bar.bar.high),
            &column(bars, |new| new.bar.bar.low),
            &column(bars, |new| new.bar.bar.close),
            &column(bars, |new| new.bar.bar.volume),
            &column(bars, |new| new.bar.obv),
            &column(bars, |new| new.taping != Taping::Off),
            &column(bars, |new| if let Taping::ClippedAt(time) = new.taping { Some(time) } else { None }),
            &column(bars, |new| new.live),
            &column(bars, |new| new.bar.bar.split),
            &column(bars, |new| new.bar.bar.dividend),
            &column(bars, |new| new.bar.last_split),
            &column(bars, |new| new.columns.clone()),
        ],
    )
    .await
}
