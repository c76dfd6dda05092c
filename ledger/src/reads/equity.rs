//! An account's equity curve. Nothing is stored for it: it follows from the entries and the bars.

use std::collections::BTreeMap;

use picket_figures::{Close, EquityPoint, equity_curve, tenures};
use picket_platform::db::{Db, Row, Session, column};
use picket_platform::{Result, fields, market, row};
use picket_trading::{AccountId, BarNumber, Entry, StreamId, SymbolId, Time, Timeframe};

row! {
    /// What a strategy runs on.
    struct Course {
        stream: StreamId,
        first_bar: BarNumber,
        timeframe: Timeframe,
    }
}

/// A point for each close. A strategy's curve runs on its own stream from its first moment, as a
/// backtest's does. A trader's runs on the tapes of its symbols, from its first fills.
pub async fn equity(db: &Db, account: AccountId) -> Result<Vec<EquityPoint>> {
    const OPENING: &str = "SELECT opening_cash FROM qd_accounts WHERE id = $1";
    const COURSE: &str = "
        SELECT t.id AS stream, w.first_bar, t.timeframe
        FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id JOIN qd_streams t ON t.id = w.stream_id
        WHERE s.account_id = $1";

    super::catch_up(db, account).await?;
    let mut snapshot = db.snapshot().await?;
    let opening_cash = snapshot.one(OPENING, &[&account]).await?;
    let entries = entries(&mut snapshot, account).await?;
    let closes = match snapshot.optional(COURSE, &[&account]).await? {
        Some(course) => own_closes(&mut snapshot, &course, &entries).await?,
        None => traded_closes(&mut snapshot, &entries).await?,
    };
    Ok(equity_curve(opening_cash, &entries, closes))
}

async fn entries(snapshot: &mut Session, account: AccountId) -> Result<Vec<Entry>> {
    let fills = snapshot.query("SELECT * FROM qd_trades WHERE account_id = $1", &[&account]).await?;
    let adjustments = snapshot.query("SELECT * FROM qd_adjustments WHERE account_id = $1", &[&account]).await?;
    let mut entries: Vec<_> =
        fills.into_iter().map(Entry::Fill).chain(adjustments.into_iter().map(Entry::Adjustment)).collect();
    entries.sort_by_key(Entry::number);
    Ok(entries)
}

/// Every moment, and the closes of what was held in it.
async fn own_closes(snapshot: &mut Session, course: &Course, entries: &[Entry]) -> Result<Vec<Close>> {
    const MOMENTS: &str = "SELECT time FROM qd_stream_times WHERE stream_id = $1 AND number >= $2 ORDER BY number";
    const HELD: &str = "
        SELECT w.symbol, b.time, qd_close_time(b.time, $4) AS closed_at, b.close AS price
        FROM unnest($1, $2, $3) w (symbol, since, until),
             LATERAL (SELECT id FROM qd_streams WHERE symbol_id = w.symbol AND timeframe = $4 LIMIT 1) s,
             LATERAL (SELECT time, close FROM qd_bars WHERE stream_id = s.id AND time >= w.since
                        AND time < coalesce(w.until, $5::timestamptz + interval '1 microsecond') OFFSET 0) b";
    let Course { stream, first_bar, timeframe } = *course;
    let times: Vec<Time> = snapshot.query(MOMENTS, &[&stream, &first_bar]).await?;
    let tenures = tenures(entries);

    let ends = tenures.iter().filter_map(|tenure| Some((tenure.symbol, tenure.until?)));
    let flat = times.iter().map(|time| (SymbolId::CASH, *time)).chain(ends);
    let mut closes: Vec<_> = flat.map(|(symbol, time)| Close::flat(symbol, timeframe, time)).collect();
    let (symbols, since) = (column(&tenures, |tenure| tenure.symbol), column(&tenures, |tenure| tenure.from));
    let (until, last) = (column(&tenures, |tenure| tenure.until), times.last().copied());
    let close = |row: &Row| Ok(fields!(row => Close { symbol, time, closed_at, price }));
    closes.extend(snapshot.query_with(HELD, &[&symbols, &since, &until, &timeframe, &last], close).await?);
    // Stable, so a symbol that is bought again on the bar that sold it ends with its price.
    closes.sort_by_key(|close| close.time);
    Ok(closes)
}

async fn traded_closes(snapshot: &mut Session, entries: &[Entry]) -> Result<Vec<Close>> {
    let first: BTreeMap<_, _> = entries.iter().rev().map(|entry| (entry.symbol(), entry.time())).collect();
    let (tape, _) = market::tape(snapshot, &first, None).await?;
    let close = |it: &market::TapeBar| Close {
        symbol: it.symbol,
        time: it.bar.time,
        closed_at: it.closed_at,
        price: it.bar.close,
    };
    Ok(tape.iter().filter(|it| it.bar.time >= first[&it.symbol]).map(close).collect())
}
