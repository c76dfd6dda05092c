//! When a moment closes. That is decided once, under the feed's lock, and stored.
//!
//! A moment closes in the transaction that completes it, so a command that follows its bars also follows it.

use picket_platform::db::{Db, Session, column};
use picket_platform::{Result, format, row};
use picket_proto::Body;
use picket_trading::{BarNumber, Lineup, Moment, Seat, StreamId, Supply, Time, Timeframe};

use crate::bars::LIVE_MICROS;
use crate::{Refusal, commands, feed};

/// Bars whose times are held at once.
const TIMES_AT_ONCE: u64 = 100_000;

row! {
    struct Progress {
        timeframe: Timeframe,
        grace: u32,
        next_moment: BarNumber,
        closed_until: Option<Time>,
    }
}

row! {
    /// Where one symbol's stream stands against the universe's last moment.
    struct Source {
        stream: StreamId,
        removed: bool,
        first_moment: BarNumber,
        /// Its first bar that is newer.
        next_bar: BarNumber,
        next_time: Option<Time>,
        /// When that bar came, if it came live.
        next_came_at: Option<Time>,
        /// It has no more bars to come up to this time.
        passed: Option<Time>,
    }
}

#[derive(Default)]
struct Wait {
    /// The open moment's, if there is one.
    time: Option<Time>,
    awaited: Vec<StreamId>,
    due_at: Option<Time>,
}

enum Readiness {
    /// The moments up to this time can close.
    Until(Time),
    Waits(Wait),
}

fn readiness(progress: &Progress, sources: &[Source], seats: &[Seat], now: Time) -> Readiness {
    let listed = || sources.iter().zip(seats).filter(|(source, _)| !source.removed);
    let Some(time) = listed().filter_map(|(source, _)| source.next_time).min() else {
        return Readiness::Waits(Wait::default());
    };
    if let Some(passed) = listed().map(|(source, _)| source.passed).min().flatten().filter(|passed| *passed >= time) {
        return Readiness::Until(passed);
    }

    let first_came_at =
        listed().filter(|(source, _)| source.next_time == Some(time)).filter_map(|it| it.0.next_came_at).min();
    let due_at = first_came_at.map(|came| Time::from_micros(came.micros() + i64::from(progress.grace) * 1_000_000));
    // History must come out as its backtest does, so there even a symbol that seems to have ended is awaited.
    let is_expected = |source: &Source, seat: &Seat| {
        due_at.is_none() || seat.is_trading() || source.first_moment == progress.next_moment
    };
    let lacking = listed().filter(|(source, seat)| source.passed < Some(time) && is_expected(source, seat));
    let awaited = column(lacking, |(source, _)| source.stream);
    if awaited.is_empty() || due_at.is_some_and(|due| due <= now) {
        Readiness::Until(time)
    } else {
        Readiness::Waits(Wait { time: Some(time), awaited, due_at })
    }
}

/// A universe's last moment.
struct Front {
    universe: StreamId,
    progress: Progress,
    seats: Vec<Seat>,
}

impl Front {
    async fn read(tx: &mut Session, universe: StreamId) -> Result<Self> {
        const PROGRESS: &str = "
            SELECT s.timeframe, u.grace, s.length AS next_moment, u.closed_until
            FROM qd_universes u JOIN qd_streams s ON s.id = u.stream_id WHERE u.stream_id = $1";
        let seats = super::reads::last_moment(tx, universe).await?.map_or_else(Vec::new, |last| last.seats);
        Ok(Self { universe, progress: tx.one(PROGRESS, &[&universe]).await?, seats })
    }

    async fn sources(&self, tx: &mut Session) -> Result<Vec<Source>> {
        const SOURCES: &str = "
            SELECT l.stream_id AS stream, l.removed, l.first_moment, coalesce(n.number, s.length) AS next_bar, n.time AS next_time,
                   CASE WHEN n.number >= s.live_from AND n.accepted_at <= qd_close_time(n.time, s.timeframe) + $3 * interval '1 microsecond'
                        THEN n.accepted_at END AS next_came_at,
                   greatest(s.passed_until, (SELECT time FROM qd_bars WHERE stream_id = s.id AND number = s.length - 1)) AS passed
            FROM qd_listings l CROSS JOIN LATERAL (SELECT * FROM qd_streams WHERE id = l.stream_id LIMIT 1) s
            LEFT JOIN LATERAL (SELECT * FROM qd_bars WHERE stream_id = s.id AND time > coalesce($2, '-infinity') ORDER BY time LIMIT 1) n ON true
            WHERE l.universe_id = $1 ORDER BY l.place";
        tx.query(SOURCES, &[&self.universe, &self.progress.closed_until, &LIVE_MICROS]).await
    }

    /// Closes the next moments up to `until`, or as many as are held at once. There must be one.
    async fn close(&mut self, tx: &mut Session, sources: &[Source], until: Time, now: Time) -> Result<()> {
        let Self { universe, progress, seats } = self;
        seats.resize(sources.len(), Seat::default());
        let most = (TIMES_AT_ONCE / sources.len() as u64).max(1);
        let supplies = supplies(tx, sources, seats, until, most).await?;
        // No symbol has more bars than there are moments, so each one's reach as far as these do.
        let mut lineup = Lineup::new(progress.timeframe, progress.closed_until, supplies);
        let moments = std::iter::from_fn(|| lineup.next_time().map(|time| lineup.close(time)));
        let mut moments: Vec<_> = moments.take(most as usize).collect();
        store(tx, *universe, progress.next_moment, &moments, now).await?;

        progress.next_moment = progress.next_moment + moments.len() as u64;
        let last = moments.pop().expect("a bar was ready");
        (progress.closed_until, *seats) = (Some(last.time), last.seats);
        Ok(())
    }
}

/// Closes every moment that can close, and notes what the next waits for.
pub(crate) async fn close_ready(tx: &mut Session, universe: StreamId, now: Time) -> Result<()> {
    const WAIT: &str = "UPDATE qd_universes SET open_time = $2, awaited = $3, due_at = $4 WHERE stream_id = $1";
    tx.plan_afresh();
    let mut front = Front::read(tx, universe).await?;
    loop {
        let sources = front.sources(tx).await?;
        front.seats.resize(sources.len(), Seat::default());
        match readiness(&front.progress, &sources, &front.seats, now) {
            Readiness::Until(until) => front.close(tx, &sources, until, now).await?,
            Readiness::Waits(Wait { time, awaited, due_at }) => {
                return tx.execute(WAIT, &[&universe, &time, &awaited, &due_at]).await.map(drop);
            }
        }
    }
}

/// After a symbol has gained or lost bars from time `from` on. The moments since then are closed again as a
/// backtest would close them, each with the symbols that the universe had at its time; or, with `reopen`, left to
/// wait for their bars.
pub(crate) async fn line_up_again(
    tx: &mut Session,
    universe: StreamId,
    from: Time,
    reopen: bool,
    now: Time,
) -> Result<()> {
    const CHANGES: &str = "
        SELECT place, removed, (SELECT time FROM qd_moments WHERE stream_id = $1 AND number = from_moment - 1) AS after
        FROM qd_listing_changes WHERE universe_id = $1 ORDER BY id";
    const REWIND: &str = "
        WITH gone AS (DELETE FROM qd_moments WHERE stream_id = $1 AND time >= $2),
             last AS (SELECT number, time FROM qd_moments WHERE stream_id = $1 AND time < $2 ORDER BY time DESC LIMIT 1),
             shrunk AS (UPDATE qd_streams SET length = coalesce((SELECT number + 1 FROM last), 0) WHERE id = $1)
        UPDATE qd_universes SET closed_until = coalesce((SELECT time FROM last), began_after) WHERE stream_id = $1";
    row! { struct Change { place: u32, removed: bool, after: Option<Time> } }
    let changes: Vec<Change> = tx.query(CHANGES, &[&universe]).await?;
    let end = Front::read(tx, universe).await?.progress.closed_until.filter(|_| !reopen);
    // A seat counts its symbol's earlier bars too, so the bar's own moment is the first to change.
    tx.execute(REWIND, &[&universe, &from]).await?;

    let (mut front, mut removed) = (Front::read(tx, universe).await?, Vec::new());
    let mut periods = changes.chunk_by(|one, next| one.after == next.after).peekable();
    while let Some(period) = periods.next() {
        for change in period {
            removed.resize(removed.len().max(change.place as usize + 1), false);
            removed[change.place as usize] = change.removed;
        }
        let Some(until) = periods.peek().map_or(end, |next| next[0].after.min(end)) else { continue };
        while front.progress.closed_until < Some(until) {
            let then = |(source, &removed): (Source, &bool)| Source { removed, ..source };
            let sources: Vec<_> = front.sources(tx).await?.into_iter().zip(&removed).map(then).collect();
            if !sources.iter().any(|source| !source.removed && source.next_time.is_some_and(|time| time <= until)) {
                break;
            }
            front.close(tx, &sources, until, now).await?;
        }
    }
    Ok(())
}

/// Each symbol's last bar that is not new, and up to `most` after it.
async fn supplies(tx: &mut Session, sources: &[Source], seats: &[Seat], until: Time, most: u64) -> Result<Vec<Supply>> {
    const TIMES: &str = "
        SELECT w.place, b.time FROM unnest($1, $2) WITH ORDINALITY w (id, next_bar, place),
             LATERAL (SELECT number, time FROM qd_bars
                      WHERE stream_id = w.id AND number >= w.next_bar - 1 AND number < w.next_bar + $4 OFFSET 0) b
        WHERE b.time <= $3 ORDER BY w.place, b.number";
    row! { struct Opened { place: u64, time: Time } }
    let supply = |(source, seat): (&Source, &Seat)| Supply {
        seat: *seat,
        removed: source.removed,
        times: Vec::new(),
        first: source.next_bar.previous_or_first(),
    };
    let mut supplies: Vec<_> = sources.iter().zip(seats).map(supply).collect();
    let (streams, next_bars) = (column(sources, |source| source.stream), column(sources, |source| source.next_bar));
    for Opened { place, time } in tx.query(TIMES, &[&streams, &next_bars, &until, &most]).await? {
        supplies[place as usize - 1].times.push(time);
    }
    Ok(supplies)
}

async fn store(tx: &mut Session, universe: StreamId, first: BarNumber, moments: &[Moment], now: Time) -> Result<u64> {
    const STORE: &str = "
        WITH grown AS (UPDATE qd_streams SET length = $2 + cardinality($5) WHERE id = $1),
             moved AS (UPDATE qd_universes SET closed_until = ($5)[cardinality($5)] WHERE stream_id = $1)
        INSERT INTO qd_moments (stream_id, number, accepted_at, format, time, moment)
        SELECT $1, $2 + place - 1, $3, $4, time, moment FROM unnest($5, $6) WITH ORDINALITY m (time, moment, place)";
    let format = format::written();
    let (times, bytes) = (column(moments, |moment| moment.time), column(moments, |moment| moment.encode_as(format)));
    tx.execute(STORE, &[&universe, &first, &now, &format.version(Moment::FORMAT), &times, &bytes]).await
}

/// Closes what new bars of `streams` have completed. `live` says whether any of them came live.
pub(crate) async fn after_bars(
    tx: &mut Session,
    streams: &[StreamId],
    live: bool,
    most_behind: u64,
    now: Time,
) -> Result<(), Refusal> {
    // Looking at a universe costs its size. So it waits for one stream at a time, from the middle of
    // those awaited, and bars that come one by one make it look only a few times.
    const CONCERNED: &str = "
        SELECT l.universe, s.length - sent AS behind,
               coalesce(u.awaited[cardinality(u.awaited) / 2 + 1] = ANY($1), true) OR $2 AND u.due_at IS NULL AS may_close
        FROM (SELECT DISTINCT universe FROM unnest($1) w (id),
                  LATERAL (SELECT universe_id AS universe FROM qd_listings WHERE stream_id = w.id AND NOT removed OFFSET 0) own) l,
             LATERAL (SELECT awaited, due_at FROM qd_universes WHERE stream_id = l.universe LIMIT 1) u,
             LATERAL (SELECT length FROM qd_streams WHERE id = l.universe LIMIT 1) s,
             LATERAL (SELECT max(next_bar) AS sent FROM qd_subscriptions WHERE stream_id = l.universe) d
        WHERE sent IS NOT NULL ORDER BY 1";
    row! { struct Concerned { universe: StreamId, behind: u64, may_close: bool } }
    for Concerned { universe, behind, may_close } in tx.query(CONCERNED, &[&streams, &live]).await? {
        if behind >= most_behind {
            return Err(Refusal::Behind("a universe of these bars".into()));
        } else if may_close {
            close_ready(tx, universe, now).await?;
        }
    }
    Ok(())
}

/// Closes the moments whose grace has run out, and says whether there were any.
pub(crate) async fn close_overdue(db: &Db) -> Result<bool> {
    const OVERDUE: &str = "SELECT stream_id FROM qd_universes WHERE due_at <= clock_timestamp() ORDER BY 1";
    let overdue: Vec<StreamId> = db.routine().query(OVERDUE, &[]).await?;
    if overdue.is_empty() {
        return Ok(false);
    }
    let mut tx = db.begin().await?;
    let now = feed::change(&mut tx).await?.now;
    for universe in overdue {
        close_ready(&mut tx, universe, now).await?;
    }
    commands::stamp_due(&mut tx).await?;
    tx.commit().await.map(|()| true)
}
