//! The streams, as `status` lists them.

use picket_api::StreamSummary;
use picket_platform::db::{Db, Row};
use picket_platform::fields;

const LEAST_OVERDUE_SECONDS: i64 = 300;

pub async fn streams(db: &Db) -> picket_platform::Result<Vec<StreamSummary>> {
    const STREAMS: &str = "
        SELECT y.name AS symbol, s.timeframe, s.length AS bars, b.time AS last, s.live_from IS NOT NULL AS live,
               s.live_from IS NOT NULL AND now() > qd_close_time(b.time, s.timeframe) + s.lateness
                                                   + (s.timeframe + greatest(s.timeframe, $1)) * interval '1 second' AS stale
        FROM qd_streams s JOIN qd_symbols y ON y.id = s.symbol_id
        LEFT JOIN LATERAL (SELECT time FROM qd_bars WHERE stream_id = s.id AND number = s.length - 1 LIMIT 1) b ON true
        ORDER BY 1, 2";
    let summary = |row: &Row| Ok(fields!(row => StreamSummary { symbol, timeframe, bars, last, live, stale }));
    db.query_with(STREAMS, &[&LEAST_OVERDUE_SECONDS], summary).await
}
