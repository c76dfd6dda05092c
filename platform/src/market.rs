//! Reading stored bars, moments and prices. The dispatcher writes them. Only mending changes one, and raises [`rewrites`].

use std::collections::BTreeMap;
use std::ops::Range;

use picket_trading::{
    Bar, BarNumber, ClosedBar, Columns, Listing, Moment, Price, StreamBar, StreamId, SymbolId, Time, Timeframe,
};

use crate::db::{FromRow, Row, Session, column};
use crate::{Error, Result, fields, row};

/// While this is the same, whatever was read of a stream still holds.
pub async fn rewrites(session: &mut Session) -> Result<u64> {
    session.one("SELECT rewrites FROM qd_feed", &[]).await
}

row! {
    /// A symbol's latest price, and the stream that gives it.
    #[derive(Debug, Clone, Copy)]
    pub struct Mark {
        pub symbol: SymbolId,
        pub timeframe: Timeframe,
        pub live: bool,
        pub price: Price,
        pub closed_at: Time,
    }
}

/// The marks of those of `symbols` that have bars, or of all symbols.
pub async fn marks(session: &mut Session, symbols: Option<&[SymbolId]>) -> Result<Vec<Mark>> {
    const MARKS: &str = "
        SELECT symbol_id AS symbol, timeframe, live_from IS NOT NULL AS live, price, closed_at
        FROM qd_marks WHERE $1 OR symbol_id = ANY($2)";
    session.query(MARKS, &[&symbols.is_none(), &symbols.unwrap_or_default()]).await
}

row! {
    /// A bar of a symbol's tape: those of its bars, on any stream, that traders' orders meet.
    pub struct TapeBar {
        pub symbol: SymbolId,
        /// If it is clipped, it opens where the tape had got to.
        pub bar: Bar,
        pub closed_at: Time,
        clipped: bool,
        live: bool,
        /// The close of its stream's last bar in this reading, if the stream has more.
        cut_at: Option<Time>,
    }
}

impl TapeBar {
    pub fn closed(&self) -> ClosedBar<'_> {
        let Self { symbol, closed_at, clipped, live, .. } = *self;
        ClosedBar { symbol, closed_at, clipped, live, bar: &self.bar }
    }
}

/// The bars of each symbol's tape that closed after its time, in the order in which they closed, and
/// whether those are all. With `most` for each stream, it stops at a time up to which it has every bar.
pub async fn tape(
    session: &mut Session,
    after: &BTreeMap<SymbolId, Time>,
    most: Option<u64>,
) -> Result<(Vec<TapeBar>, bool)> {
    // The condition on `time` is for the index. No bar lasts twice its timeframe. A clipped bar's
    // split or dividend counts unless the stream that covered its start has brought one.
    const TAPE: &str = "
        SELECT s.symbol_id AS symbol, coalesce(b.clipped_at, b.time) AS time, b.open, b.high, b.low, b.close, b.volume, b.closed_at,
               CASE WHEN told.split IS NULL THEN b.split END AS split,
               CASE WHEN told.dividend IS NULL THEN b.dividend END AS dividend, b.clipped_at IS NOT NULL AS clipped, coalesce(b.number >= s.live_from, false) AS live,
               nullif(max(b.closed_at) OVER (PARTITION BY s.id), s.taped_until) AS cut_at
        FROM unnest($1, $2) w (symbol_id, after) JOIN qd_streams s ON s.symbol_id = w.symbol_id AND s.taped_until > w.after,
             LATERAL (SELECT *, qd_close_time(time, s.timeframe) AS closed_at FROM qd_bars
                      WHERE stream_id = s.id AND time > w.after - 2 * s.timeframe * interval '1 second'
                        AND on_tape AND qd_close_time(time, s.timeframe) > w.after ORDER BY time LIMIT $3) b,
             LATERAL (SELECT max(split) AS split, max(dividend) AS dividend FROM qd_streams o JOIN qd_bars ON stream_id = o.id
                      WHERE b.clipped_at IS NOT NULL AND o.symbol_id = s.symbol_id AND on_tape
                        AND time >= b.time AND time < b.clipped_at AND o.id <> s.id) told
        ORDER BY b.closed_at, s.symbol_id";
    let (symbols, times) = (column(after.keys(), |symbol| *symbol), column(after.values(), |time| *time));
    let mut bars: Vec<TapeBar> = session.query(TAPE, &[&symbols, &times, &most]).await?;
    let horizon = bars.iter().filter_map(|bar| bar.cut_at).min();
    bars.retain(|bar| horizon.is_none_or(|horizon| bar.closed_at <= horizon));
    Ok((bars, horizon.is_none()))
}

pub type Ranges = [(StreamId, Range<BarNumber>)];

/// The bars of each range, in one query. Every one of them must exist.
pub async fn bars(session: &mut Session, wanted: &Ranges) -> Result<Vec<Vec<StreamBar>>> {
    const FIELDS: &str =
        "time, open, high, low, close, volume, split, dividend, obv, last_split, columns IS NOT NULL AS has_columns";
    numbered(session, FIELDS, "qd_bars", wanted).await
}

/// As [`bars`], with the last value that each column had by then.
pub async fn columns(session: &mut Session, wanted: &Ranges) -> Result<Vec<Vec<Columns>>> {
    numbered(session, "coalesce(columns, '{}')", "qd_bars", wanted).await
}

/// As [`bars`], for universes.
pub async fn moments(session: &mut Session, wanted: &Ranges) -> Result<Vec<Vec<Moment>>> {
    numbered(session, "format, moment", "qd_moments", wanted).await
}

/// Every symbol that each of the streams has had so far. A symbol's own stream has just that one.
pub async fn listings(session: &mut Session, streams: &[StreamId]) -> Result<Vec<Vec<Listing>>> {
    const LISTINGS: &str = "
        SELECT w.place, s.symbol_id AS symbol, s.id AS stream, (SELECT name FROM qd_symbols WHERE id = s.symbol_id)
        FROM unnest($1) WITH ORDINALITY w (id, place)
             LEFT JOIN LATERAL (SELECT place, stream_id FROM qd_listings WHERE universe_id = w.id OFFSET 0) l ON true,
             LATERAL (SELECT id, symbol_id FROM qd_streams WHERE id = coalesce(l.stream_id, w.id) LIMIT 1) s
        ORDER BY w.place, l.place";
    let mut found = vec![Vec::new(); streams.len()];
    let keep = |row: &Row| {
        found[row.get::<u64>("place")? as usize - 1].push(fields!(row => Listing { symbol, stream, name }));
        Ok(())
    };
    session.query_with(LISTINGS, &[&streams], keep).await?;
    Ok(found)
}

async fn numbered<T: FromRow + Clone>(
    session: &mut Session,
    fields: &str,
    table: &str,
    wanted: &Ranges,
) -> Result<Vec<Vec<T>>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!(
        "SELECT {fields}, w.place
         FROM unnest($1, $2, $3) WITH ORDINALITY w (stream_id, first_bar, end_bar, place),
              LATERAL (SELECT * FROM {table} WHERE stream_id = w.stream_id AND number >= w.first_bar AND number < w.end_bar
                       ORDER BY number) b
         ORDER BY w.place, b.number"
    );
    let streams = column(wanted, |(stream, _)| *stream);
    let (firsts, ends) = (column(wanted, |(_, bars)| bars.start), column(wanted, |(_, bars)| bars.end));
    let mut found = vec![Vec::new(); wanted.len()];
    let keep = |row: &Row| {
        found[row.get::<u64>("place")? as usize - 1].push(T::from_row(row)?);
        Ok(())
    };
    session.query_with(&sql, &[&streams, &firsts, &ends], keep).await?;
    match wanted.iter().zip(&found).find(|((_, range), bars)| bars.len() as u64 != range.end - range.start) {
        Some(((stream, range), _)) => {
            Err(Error::Inconsistent(format!("stream {stream} lacks some of bars {}..{}", range.start, range.end)))
        }
        None => Ok(found),
    }
}
