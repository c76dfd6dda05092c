//! The streams, as `status` lists them.

use picket_platform::db::Db;
use picket_trading::{Time, Timeframe};
use serde::{Deserialize, Serialize};

const LEAST_OVERDUE_SECONDS: i64 = 300;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StreamSummary {
    pub symbol: String,
    pub timeframe: Timeframe,
    pub bars: u64,
    /// The open time of the last bar.
    pub last: Option<Time>,
    pub live: bool,
    /// Live, and the next bar is overdue by a timeframe, and by at least five minutes. A late feed's is due as late as its last.
    pub stale: bool,
}

pub async fn streams(db: &Db) -> picket_platform::Result<Vec<StreamSummary>> {
    const STREAMS: &str = "
        SELECT y.name, s.timeframe, s.length, b.time, s.live_from IS NOT NULL,
               s.live_from IS NOT NULL AND now() > qd_close_time(b.time, s.timeframe) + s.lateness
                                                   + (s.timeframe + greatest(s.timeframe, $1)) * interval '1 second'
        FROM qd_streams s JOIN qd_symbols y ON y.id = s.symbol_id
        LEFT JOIN LATERAL (SELECT time FROM qd_bars WHERE stream_id = s.id AND number = s.length - 1 LIMIT 1) b ON true
        ORDER BY 1, 2";
    let rows = db.query(STREAMS, &[&LEAST_OVERDUE_SECONDS]).await?;
    Ok(rows
        .into_iter()
        .map(|(symbol, timeframe, bars, last, live, stale)| StreamSummary {
            symbol,
            timeframe,
            bars,
            last,
            live,
            stale,
        })
        .collect())
}
