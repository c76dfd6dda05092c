//! The lock that puts all input in one order, and the streams that input belongs to.

use picket_platform::db::{Session, column};
use picket_platform::{Result, row};
use picket_trading::{BarNumber, StreamId, SymbolId, Time, Timeframe};

row! {
    pub(crate) struct Feed {
        pub revision: u64,
        /// PostgreSQL's clock.
        pub now: Time,
    }
}

/// Locks the feed for a change, and gives that change its revision.
pub(crate) async fn change(tx: &mut Session) -> Result<Feed> {
    const CHANGE: &str = "UPDATE qd_feed SET revision = revision + 1 RETURNING revision, clock_timestamp() AS now";
    tx.one(CHANGE, &[]).await
}

/// [`change`], for one that alters what was stored before.
pub(crate) async fn rewrite(tx: &mut Session) -> Result<Feed> {
    tx.execute("UPDATE qd_feed SET rewrites = rewrites + 1", &[]).await?;
    change(tx).await
}

/// Holds off changes until commit, and returns the revision.
pub(crate) async fn hold(tx: &mut Session) -> Result<u64> {
    tx.one("SELECT revision FROM qd_feed FOR NO KEY UPDATE", &[]).await
}

row! {
    #[derive(Clone, Copy)]
    pub(crate) struct Stream {
        pub id: StreamId,
        pub symbol: SymbolId,
        pub timeframe: Timeframe,
        pub next_bar: BarNumber,
        /// The time of its last bar that was stored in format 1.
        pub format_1_until: Option<Time>,
    }
}

/// Those that exist, in the order asked.
pub(crate) async fn find(session: &mut Session, wanted: &[(&str, Timeframe)]) -> Result<Vec<Stream>> {
    const FIND: &str = "
        SELECT s.id, s.symbol_id AS symbol, s.timeframe, s.length AS next_bar, s.format_1_until
        FROM unnest($1, $2) WITH ORDINALITY w (symbol, timeframe, place),
             LATERAL (SELECT * FROM qd_streams
                      WHERE symbol_id = (SELECT id FROM qd_symbols WHERE name = w.symbol) AND timeframe = w.timeframe LIMIT 1) s
        ORDER BY w.place";
    session.query(FIND, &[&column(wanted, |(symbol, _)| *symbol), &column(wanted, |(_, timeframe)| *timeframe)]).await
}

/// Finds distinct streams, in the order asked, and makes those that are new. The caller holds the feed's lock.
pub(crate) async fn streams(tx: &mut Session, wanted: &[(&str, Timeframe)]) -> Result<Vec<Stream>> {
    const NEW_SYMBOLS: &str =
        "INSERT INTO qd_symbols (name) SELECT unnest($1) EXCEPT SELECT name FROM qd_symbols ORDER BY 1";
    const NEW_STREAMS: &str = "
        INSERT INTO qd_streams (symbol_id, timeframe)
        SELECT y.id, w.timeframe FROM unnest($1, $2) w (symbol, timeframe) JOIN qd_symbols y ON y.name = w.symbol
        EXCEPT SELECT symbol_id, timeframe FROM qd_streams ORDER BY 1, 2";
    let found = find(tx, wanted).await?;
    if found.len() == wanted.len() {
        return Ok(found);
    }
    let (symbols, timeframes) = (column(wanted, |(symbol, _)| *symbol), column(wanted, |(_, timeframe)| *timeframe));
    tx.plan_afresh();
    tx.execute(NEW_SYMBOLS, &[&symbols]).await?;
    tx.execute(NEW_STREAMS, &[&symbols, &timeframes]).await?;
    find(tx, wanted).await
}
