//! An account's equity curve. Nothing is stored for it: it follows from the fills and the bars.

use std::collections::BTreeMap;

use picket_figures::{Close, EquityPoint, equity_curve};
use picket_platform::db::{Db, Row, Session};
use picket_platform::{Result, fields, market};
use picket_trading::{AccountId, Fill};

/// A point for each close. A strategy's curve runs on its own stream from its first bar, as a
/// backtest's does. A trader's runs on the tapes of its symbols, from its first fills.
pub async fn equity(db: &Db, account: AccountId) -> Result<Vec<EquityPoint>> {
    const OPENING: &str = "SELECT opening_cash FROM qd_accounts WHERE id = $1";
    const FILLS: &str = "
        SELECT number, order_number, symbol_id, time, quantity, price, charges FROM qd_trades WHERE account_id = $1 ORDER BY number";
    const OWN_CLOSES: &str = "
        SELECT t.symbol_id AS symbol, b.time, qd_close_time(b.time, t.timeframe) AS closed_at, b.close AS price
        FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id JOIN qd_streams t ON t.id = w.stream_id,
             LATERAL (SELECT time, close FROM qd_bars WHERE stream_id = t.id AND number >= w.first_bar OFFSET 0) b
        WHERE s.account_id = $1 ORDER BY b.time";
    super::catch_up(db, account).await?;
    let mut snapshot = db.snapshot().await?;
    let opening_cash = snapshot.one(OPENING, &[&account]).await?;
    let fills = snapshot.query(FILLS, &[&account]).await?;
    let close = |row: &Row| Ok(fields!(row => Close { symbol, time, closed_at, price }));
    let own = snapshot.query_with(OWN_CLOSES, &[&account], close).await?;
    let closes = if own.is_empty() { traded_closes(&mut snapshot, &fills).await? } else { own };
    Ok(equity_curve(opening_cash, &fills, closes))
}

async fn traded_closes(snapshot: &mut Session, fills: &[Fill]) -> Result<Vec<Close>> {
    let first: BTreeMap<_, _> = fills.iter().rev().map(|fill| (fill.symbol, fill.time)).collect();
    let (tape, _) = market::tape(snapshot, &first, None).await?;
    let close = |it: &market::TapeBar| Close {
        symbol: it.symbol,
        time: it.bar.time,
        closed_at: it.closed_at,
        price: it.bar.close,
    };
    Ok(tape.iter().filter(|it| it.bar.time >= first[&it.symbol]).map(close).collect())
}
