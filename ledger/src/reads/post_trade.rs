//! How far the ledger is behind, and whether the market sums to zero.

use picket_api::{PostTrade, SymbolTotal};
use picket_platform::db::{Db, Session};
use picket_platform::{Result, row};

const LAG: &str = "
    SELECT sum(h.sent - c.applied)::bigint AS messages, sum(c.applied)::bigint AS applied,
           coalesce(extract(epoch FROM clock_timestamp() - min(CASE WHEN h.sent > c.applied THEN
               (SELECT stored_at FROM qd_messages WHERE hop = 'trades' AND shard = c.shard AND number = c.applied + 1) END)), 0)::float8 AS seconds
    FROM qd_hop_heads h JOIN qd_hop_cursors c USING (hop, shard) WHERE hop = 'trades'";

pub async fn post_trade(db: &Db) -> Result<PostTrade> {
    post_trade_in(&mut db.snapshot().await?).await
}

/// One statement, so all of it describes one moment.
pub async fn post_trade_in(session: &mut Session) -> Result<PostTrade> {
    const TOTALS: &str = "
        SELECT coalesce((SELECT name FROM qd_symbols WHERE id = symbol_id), '(interest)') AS symbol, t.*,
               t.cash + t.quantity * coalesce(m.price, 0) AS pnl
        FROM (SELECT symbol_id, sum(trades) AS trades, sum(quantity) AS quantity, sum(cash) AS cash, sum(charges) AS charges
              FROM (SELECT symbol_id, trades, quantity, realised - cost + income AS cash, charges FROM qd_positions
                    UNION ALL SELECT symbol_id, 0, quantity, cash, 0 FROM qd_house) side
              GROUP BY symbol_id) t
        LEFT JOIN qd_marks m USING (symbol_id)";
    row! {
        /// One for each symbol, or one without any.
        struct Summed {
            lag: Lag,
            all_trades: u64,
            all_pnl: String,
            all_charges: String,
            symbol: Option<String>,
            quantity: Option<String>,
            pnl: Option<String>,
        }
    }
    let sql = format!(
        "SELECT lag.*, coalesce(sum(trades) OVER (), 0)::bigint AS all_trades,
                trim_scale(coalesce(sum(pnl) OVER (), 0))::text AS all_pnl,
                trim_scale(coalesce(sum(charges) OVER (), 0))::text AS all_charges,
                symbol, trim_scale(quantity)::text AS quantity, trim_scale(pnl)::text AS pnl
         FROM ({LAG}) lag LEFT JOIN ({TOTALS}) total ON true ORDER BY symbol"
    );
    let mut rows: Vec<Summed> = session.query(&sql, &[]).await?;
    let total = |row: &mut Summed| {
        let (quantity, pnl_before_charges) = row.quantity.take().zip(row.pnl.take())?;
        Some(SymbolTotal { symbol: row.symbol.take().unwrap_or_default(), quantity, pnl_before_charges })
    };
    let symbols: Vec<_> = rows.iter_mut().filter_map(total).collect();
    let Summed { lag, all_trades, all_pnl, all_charges, .. } = rows.swap_remove(0);
    Ok(PostTrade {
        lag_messages: lag.messages,
        lag_seconds: lag.seconds,
        trades: all_trades,
        balanced: symbols.iter().all(SymbolTotal::is_zero),
        pnl_before_charges: all_pnl,
        charges: all_charges,
        symbols,
    })
}

row! {
    pub(crate) struct Lag {
        pub messages: u64,
        pub applied: u64,
        pub seconds: f64,
    }
}

pub(crate) async fn lag(db: &Db) -> Result<Lag> {
    db.routine().one(LAG, &[]).await
}
