//! Universes, as `status` and `strategy show` describe them.

use picket_api::{Awaited, UniverseRecord};
use picket_platform::db::{Db, Row, Session};
use picket_platform::{Result, fields, row};
use picket_trading::{AccountId, BarNumber, Moment, StreamId};

const NAMED_SYMBOLS: u32 = 10;

/// The universes that wait for bars, and still have a strategy that is not stopped.
pub async fn awaited(db: &Db) -> Result<Vec<Awaited>> {
    waits(&mut db.snapshot().await?, None).await
}

async fn waits(session: &mut Session, only: Option<StreamId>) -> Result<Vec<Awaited>> {
    // Some of the awaited may have come since the universe was last looked at.
    const WAITS: &str = "
        SELECT w.name AS sweep, t.timeframe, u.open_time AS time, u.due_at, a.symbol, a.symbol_count
        FROM qd_universes u JOIN qd_sweeps w USING (stream_id) JOIN qd_streams t ON t.id = u.stream_id,
             LATERAL (SELECT y.name AS symbol, count(*) OVER () AS symbol_count, n.place
                      FROM unnest(u.awaited) WITH ORDINALITY n (id, place) JOIN qd_streams s USING (id)
                           JOIN qd_symbols y ON y.id = s.symbol_id
                      WHERE coalesce(greatest(s.passed_until, (SELECT max(time) FROM qd_bars WHERE stream_id = s.id)) < u.open_time, true)
                      ORDER BY n.place LIMIT $2) a
        WHERE coalesce(u.stream_id = $1, EXISTS (SELECT FROM qd_strategies WHERE sweep_id = w.id AND mode <> 'stopped'))
        ORDER BY w.id, a.place";
    let mut waits: Vec<Awaited> = Vec::new();
    let note = |row: &Row| {
        let wait =
            fields!(row => Awaited { sweep, timeframe, time, symbols: vec![row.get("symbol")?], symbol_count, due_at });
        match waits.last_mut() {
            Some(last) if last.sweep == wait.sweep => last.symbols.extend(wait.symbols),
            _ => waits.push(wait),
        }
        Ok(())
    };
    session.query_with(WAITS, &[&only, &NAMED_SYMBOLS], note).await?;
    Ok(waits)
}

/// That of a strategy, if it has one.
pub async fn describe(db: &Db, account: AccountId) -> Result<Option<UniverseRecord>> {
    const UNIVERSE: &str = "
        SELECT stream_id FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id JOIN qd_universes USING (stream_id)
        WHERE s.account_id = $1";
    let mut snapshot = db.snapshot().await?;
    let Some(universe) = snapshot.optional(UNIVERSE, &[&account]).await? else { return Ok(None) };
    record(&mut snapshot, universe).await.map(Some)
}

/// A symbol's own stream is the universe of that one.
pub(super) async fn record(session: &mut Session, universe: StreamId) -> Result<UniverseRecord> {
    const SETTINGS: &str = "SELECT length AS moments, coalesce(grace, 0) AS grace FROM qd_streams LEFT JOIN qd_universes ON id = stream_id WHERE id = $1";
    const LISTED: &str = "
        SELECT l.place, y.name, l.first_moment
        FROM (SELECT place, stream_id, first_moment FROM qd_listings WHERE universe_id = $1 AND NOT removed
              UNION ALL SELECT 0, $1, 0) l
        JOIN qd_streams s ON s.id = l.stream_id JOIN qd_symbols y ON y.id = s.symbol_id ORDER BY l.place";
    row! { struct Settings { moments: BarNumber, grace: u32 } }
    row! { struct Listed { place: u32, name: String, first_moment: BarNumber } }

    let Settings { moments, grace } = session.one(SETTINGS, &[&universe]).await?;
    let listed: Vec<Listed> = session.query(LISTED, &[&universe]).await?;
    let last = last_moment(session, universe).await?;
    let has_ended = |it: &&Listed| {
        let seat = last.as_ref().filter(|_| it.first_moment < moments).map(|last| last.seats[it.place as usize]);
        seat.is_some_and(|seat| seat.bars > 0 && !seat.is_trading())
    };
    let ended = listed.iter().filter(has_ended).map(|it| it.name.clone()).collect();
    let (symbols, waiting) =
        (listed.into_iter().map(|it| it.name).collect(), waits(session, Some(universe)).await?.pop());
    Ok(UniverseRecord { symbols, ended, moments, grace_seconds: grace, waiting })
}

pub(super) async fn last_moment(session: &mut Session, universe: StreamId) -> Result<Option<Moment>> {
    const LAST: &str = "SELECT format, moment FROM qd_moments WHERE stream_id = $1 ORDER BY number DESC LIMIT 1";
    session.optional(LAST, &[&universe]).await
}
