//! Reading stored bars and prices. The dispatcher writes them, and they never change.

use std::ops::Range;

use picket_trading::{Bar, BarNumber, ClosedBar, Price, Quantity, StreamBar, StreamId, SymbolId, Time, Timeframe};

use crate::db::{Session, column};
use crate::{Error, Result};

/// A symbol's latest price, and the stream that gives it.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    pub symbol: SymbolId,
    pub timeframe: Timeframe,
    pub live: bool,
    pub price: Price,
    pub closed_at: Time,
}

/// The marks of those of `symbols` that have bars, or of all symbols.
pub async fn marks(session: &mut Session, symbols: Option<&[SymbolId]>) -> Result<Vec<Mark>> {
    const MARKS: &str = "
        SELECT symbol_id, timeframe, live_from IS NOT NULL, price, closed_at
        FROM qd_marks WHERE $1 OR symbol_id = ANY($2)";
    let rows = session.query(MARKS, &[&symbols.is_none(), &symbols.unwrap_or_default()]).await?;
    Ok(rows
        .into_iter()
        .map(|(symbol, timeframe, live, price, closed_at)| Mark { symbol, timeframe, live, price, closed_at })
        .collect())
}

/// A bar of a symbol's tape: those of its bars, on any stream, that traders' orders meet.
pub struct TapeBar {
    pub symbol: SymbolId,
    /// If it is clipped, it opens where the tape had got to.
    pub bar: Bar,
    pub closed_at: Time,
    clipped: bool,
    live: bool,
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
    after: &[(SymbolId, Time)],
    most: Option<u64>,
) -> Result<(Vec<TapeBar>, bool)> {
    // The condition on `time` is for the index. No bar lasts twice its timeframe.
    const TAPE: &str = "
        SELECT s.symbol_id, coalesce(b.clipped_at, b.time), b.open, b.high, b.low, b.close, b.volume, b.closed_at,
               b.clipped_at IS NOT NULL, coalesce(b.number >= s.live_from, false),
               nullif(max(b.closed_at) OVER (PARTITION BY s.id), s.taped_until)
        FROM unnest($1, $2) w (symbol_id, after) JOIN qd_streams s ON s.symbol_id = w.symbol_id AND s.taped_until > w.after,
             LATERAL (SELECT *, qd_close_time(time, s.timeframe) AS closed_at FROM qd_bars
                      WHERE stream_id = s.id AND time > w.after - 2 * s.timeframe * interval '1 second'
                        AND on_tape AND qd_close_time(time, s.timeframe) > w.after ORDER BY time LIMIT $3) b
        ORDER BY b.closed_at, s.symbol_id";
    let rows = session.query(TAPE, &[&column(after, |w| w.0), &column(after, |w| w.1), &most]).await?;
    let (mut bars, mut horizon) = (Vec::new(), None::<Time>);
    for (symbol, time, open, high, low, close, volume, closed_at, clipped, live, cut_at) in rows {
        bars.push(TapeBar { symbol, bar: Bar { time, open, high, low, close, volume }, closed_at, clipped, live });
        horizon = horizon.into_iter().chain::<Option<Time>>(cut_at).min();
    }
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
    type Row = (u64, Time, Price, Price, Price, Price, Quantity, Quantity);
    let rows: Vec<Row> = session
        .query(BARS, &[&column(wanted, |w| w.0), &column(wanted, |w| w.1.start), &column(wanted, |w| w.1.end)])
        .await?;
    let mut found = vec![Vec::new(); wanted.len()];
    for (place, time, open, high, low, close, volume, obv) in rows {
        found[place as usize - 1].push(StreamBar { bar: Bar { time, open, high, low, close, volume }, obv });
    }
    match wanted.iter().zip(&found).find(|((_, range), bars)| bars.len() as u64 != range.end - range.start) {
        Some(((stream, range), _)) => {
            Err(Error::Inconsistent(format!("stream {stream} lacks some of bars {}..{}", range.start, range.end)))
        }
        None => Ok(found),
    }
}
