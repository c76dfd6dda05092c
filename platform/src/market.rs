//! Reading stored bars and prices. The dispatcher writes them, and they never change.

use std::collections::BTreeMap;
use std::ops::Range;

use picket_trading::{Bar, BarNumber, ClosedBar, Price, StreamBar, StreamId, SymbolId, Time, Timeframe};

use crate::db::{Session, column};
use crate::{Error, Result, row};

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
    // The condition on `time` is for the index. No bar lasts twice its timeframe.
    const TAPE: &str = "
        SELECT s.symbol_id AS symbol, coalesce(b.clipped_at, b.time) AS time, b.open, b.high, b.low, b.close, b.volume,
               b.closed_at, b.clipped_at IS NOT NULL AS clipped, coalesce(b.number >= s.live_from, false) AS live,
               nullif(max(b.closed_at) OVER (PARTITION BY s.id), s.taped_until) AS cut_at
        FROM unnest($1, $2) w (symbol_id, after) JOIN qd_streams s ON s.symbol_id = w.symbol_id AND s.taped_until > w.after,
             LATERAL (SELECT *, qd_close_time(time, s.timeframe) AS closed_at FROM qd_bars
                      WHERE stream_id = s.id AND time > w.after - 2 * s.timeframe * interval '1 second'
                        AND on_tape AND qd_close_time(time, s.timeframe) > w.after ORDER BY time LIMIT $3) b
        ORDER BY b.closed_at, s.symbol_id";
    let (symbols, times) = (column(after.keys(), |symbol| *symbol), column(after.values(), |time| *time));
    let mut bars: Vec<TapeBar> = session.query(TAPE, &[&symbols, &times, &most]).await?;
    let horizon = bars.iter().filter_map(|bar| bar.cut_at).min();
    bars.retain(|bar| horizon.is_none_or(|horizon| bar.closed_at <= horizon));
    Ok((bars, horizon.is_none()))
}

/// The bars of each range, in one query. Every one of them must exist.
pub async fn bars(session: &mut Session, wanted: &[(StreamId, Range<BarNumber>)]) -> Result<Vec<Vec<StreamBar>>> {
    const BARS: &str = "
        SELECT w.place, b.time, b.open, b.high, b.low, b.close, b.volume, b.obv
        FROM unnest($1, $2, $3) WITH ORDINALITY w (stream_id, first_bar, end_bar, place),
             LATERAL (SELECT * FROM qd_bars
                      WHERE stream_id = w.stream_id AND number >= w.first_bar AND number < w.end_bar
                      ORDER BY number) b
        ORDER BY w.place, b.number";
    row! { struct Found { place: u64, bar: StreamBar } }
    let streams = column(wanted, |(stream, _)| *stream);
    let (firsts, ends) = (column(wanted, |(_, bars)| bars.start), column(wanted, |(_, bars)| bars.end));
    let mut found = vec![Vec::new(); wanted.len()];
    for Found { place, bar } in session.query(BARS, &[&streams, &firsts, &ends]).await? {
        found[place as usize - 1].push(bar);
    }
    match wanted.iter().zip(&found).find(|((_, range), bars)| bars.len() as u64 != range.end - range.start) {
        Some(((stream, range), _)) => {
            Err(Error::Inconsistent(format!("stream {stream} lacks some of bars {}..{}", range.start, range.end)))
        }
        None => Ok(found),
    }
}
