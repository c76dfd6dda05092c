//! Universes: streams whose entries are moments. Each belongs to one sweep, so its symbols can change.

mod closing;
mod reads;

use std::collections::BTreeSet;

use picket_api::{Passed, SymbolChange, UniverseRecord};
use picket_platform::db::{Db, Session, column};
use picket_platform::row;
use picket_trading::{MAX_SYMBOLS, StreamId, Timeframe};

pub(crate) use self::closing::{after_bars, close_overdue, close_ready, line_up_again};
pub use self::reads::{awaited, describe};
use crate::{Refusal, bars, check_name, commands, feed, steering};

/// Each moment has a seat for every symbol that its universe has ever had.
const MAX_LISTINGS: u64 = 4 * MAX_SYMBOLS as u64;
const MAX_GRACE_SECONDS: u32 = 7 * 86_400;

fn invalid(detail: String) -> Refusal {
    Refusal::Invalid { code: "invalid_symbols", detail }
}

fn check_symbols<'a>(names: impl IntoIterator<Item = &'a String>, most: usize) -> Result<(), Refusal> {
    let mut seen = BTreeSet::new();
    for name in names {
        check_name("symbol", "invalid_symbol", name)?;
        if !seen.insert(name) {
            return Err(invalid(format!("symbol {name:?} is named twice")));
        } else if seen.len() > most {
            return Err(invalid(format!("more than {most} symbols are named; a universe holds at most {MAX_SYMBOLS}")));
        }
    }
    Ok(())
}

async fn streams_of(tx: &mut Session, names: &[String], timeframe: Timeframe) -> Result<Vec<StreamId>, Refusal> {
    let wanted: Vec<_> = names.iter().map(|name| (name.as_str(), timeframe)).collect();
    Ok(column(feed::streams(tx, &wanted).await?, |stream| stream.id))
}

/// Its first moment comes after the newest bar that any of its symbols has. The caller holds the feed's lock.
pub(crate) async fn create(
    tx: &mut Session,
    symbols: &[String],
    timeframe: Timeframe,
    grace_seconds: Option<u32>,
) -> Result<StreamId, Refusal> {
    const CREATE: &str = "
        WITH stream AS (INSERT INTO qd_streams (timeframe) VALUES ($1) RETURNING id)
        INSERT INTO qd_universes (stream_id, grace, size, closed_until, began_after)
        SELECT id, $2, 0, newest, newest
        FROM stream, (SELECT max((SELECT max(time) FROM qd_bars WHERE stream_id = own)) AS newest FROM unnest($3) own) n
        RETURNING stream_id";
    check_symbols(symbols, MAX_SYMBOLS)?;
    let grace = grace_seconds.unwrap_or((timeframe.seconds() / 10).clamp(2, 3_600));
    if grace > MAX_GRACE_SECONDS {
        let detail = format!("grace_seconds must be at most {MAX_GRACE_SECONDS}");
        return Err(Refusal::Invalid { code: "invalid_field", detail });
    }
    let streams = streams_of(tx, symbols, timeframe).await?;
    let universe = tx.one(CREATE, &[&timeframe, &grace, &streams]).await?;
    list(tx, universe, &streams).await?;
    Ok(universe)
}

/// Adds the streams, and refuses a universe that is then empty or too large.
async fn list(tx: &mut Session, universe: StreamId, streams: &[StreamId]) -> Result<(), Refusal> {
    const LIST: &str = "
        WITH next AS (SELECT length FROM qd_streams WHERE id = $1),
             back AS (UPDATE qd_listings SET removed = false, first_moment = (TABLE next)
                      WHERE universe_id = $1 AND stream_id = ANY($2) AND removed)
        INSERT INTO qd_listings (universe_id, place, stream_id, first_moment)
        SELECT $1, (SELECT count(*) FROM qd_listings WHERE universe_id = $1) + row_number() OVER (ORDER BY w.place) - 1,
               w.id, (TABLE next)
        FROM unnest($2) WITH ORDINALITY w (id, place)
        WHERE (SELECT true FROM qd_listings WHERE stream_id = w.id AND universe_id = $1) IS NULL";
    const COUNT: &str = "
        UPDATE qd_universes SET size = n.size
        FROM (SELECT count(*) FILTER (WHERE NOT removed), count(*) FROM qd_listings WHERE universe_id = $1) n (size, ever)
        WHERE stream_id = $1 RETURNING n.size, n.ever";
    const NOTE: &str = "
        INSERT INTO qd_listing_changes (universe_id, place, from_moment, removed)
        SELECT $1, place, (SELECT length FROM qd_streams WHERE id = $1), removed FROM (
            SELECT place, removed FROM qd_listings WHERE universe_id = $1
            EXCEPT (SELECT DISTINCT ON (place) place, removed FROM qd_listing_changes WHERE universe_id = $1 ORDER BY place, id DESC)) c
        ORDER BY place";
    row! { struct Counted { size: u64, ever: u64 } }
    tx.execute(LIST, &[&universe, &streams]).await?;
    tx.execute(NOTE, &[&universe]).await?;
    let Counted { size, ever } = tx.one(COUNT, &[&universe]).await?;
    if !(1..=MAX_SYMBOLS as u64).contains(&size) {
        Err(invalid(format!("the universe would have {size} symbols; it must have 1 to {MAX_SYMBOLS}")))
    } else if ever > MAX_LISTINGS {
        Err(invalid(format!("the universe would have had {ever} symbols in all; the limit is {MAX_LISTINGS}")))
    } else {
        Ok(())
    }
}

row! {
    struct Owned {
        universe: StreamId,
        timeframe: Timeframe,
        sweep: String,
        strategies: u64,
    }
}

/// The universe of a strategy or a sweep, and how many strategies the name stands for.
async fn named(session: &mut Session, name: &str) -> Result<(Owned, u64), Refusal> {
    const OWNED: &str = "
        SELECT u.stream_id AS universe, t.timeframe, w.name AS sweep,
               (SELECT count(*) FROM qd_strategies JOIN qd_accounts ON id = account_id WHERE sweep_id = w.id AND NOT archived) AS strategies
        FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id JOIN qd_universes u USING (stream_id)
             JOIN qd_streams t ON t.id = u.stream_id
        WHERE s.account_id = $1";
    let targets = steering::targets(session, name).await?;
    let owned = session.optional(OWNED, &[&targets[0].account]).await?.ok_or_else(|| Refusal::Conflict {
        code: "no_universe",
        detail: format!(
            "{name:?} was added on one symbol; only a strategy that was added with `symbols` has a universe"
        ),
    })?;
    Ok((owned, targets.len() as u64))
}

pub async fn show(db: &Db, name: &str) -> Result<UniverseRecord, Refusal> {
    let mut snapshot = db.snapshot().await?;
    let stream = steering::targets(&mut snapshot, name).await?[0].stream;
    Ok(reads::record(&mut snapshot, stream).await?)
}

/// It applies from the next moment, which may close at once if it waited only for what is removed.
pub async fn change(
    db: &Db,
    name: &str,
    SymbolChange { add, remove }: &SymbolChange,
) -> Result<UniverseRecord, Refusal> {
    const REMOVE: &str = "
        UPDATE qd_listings l SET removed = true FROM qd_streams s JOIN qd_symbols y ON y.id = s.symbol_id
        WHERE l.universe_id = $1 AND s.id = l.stream_id AND y.name = ANY($2) RETURNING y.name";
    check_symbols(add.iter().chain(remove), 2 * MAX_SYMBOLS)?;
    let mut tx = db.patient().begin().await?;
    let now = feed::change(&mut tx).await?.now;
    let (Owned { universe, timeframe, sweep, strategies }, named) = named(&mut tx, name).await?;
    if named < strategies {
        let detail = format!("{name:?} shares its symbols with the rest of its sweep; name the sweep, {sweep:?}");
        return Err(Refusal::Conflict { code: "shared_universe", detail });
    }

    let removed = BTreeSet::from_iter(tx.query::<String>(REMOVE, &[&universe, remove]).await?);
    if let Some(stranger) = remove.iter().find(|name| !removed.contains(*name)) {
        return Err(invalid(format!("symbol {stranger:?} is not in the universe of {name:?}")));
    }
    let streams = streams_of(&mut tx, add, timeframe).await?;
    list(&mut tx, universe, &streams).await?;
    closing::close_ready(&mut tx, universe, now).await?;
    commands::stamp_due(&mut tx).await?;
    let record = reads::record(&mut tx, universe).await?;
    tx.commit().await?;
    Ok(record)
}

/// Takes a source's word that these symbols have no more bars up to a time.
pub async fn pass(db: &Db, Passed { symbols, timeframe, time }: &Passed) -> Result<(), Refusal> {
    const PASS: &str =
        "UPDATE qd_streams SET passed_until = $2 WHERE id = ANY($1) AND coalesce(passed_until < $2, true)";
    const CONCERNED: &str = "
        SELECT DISTINCT universe_id FROM qd_listings
        WHERE stream_id = ANY($1) AND NOT removed AND universe_id IN (SELECT stream_id FROM qd_subscriptions) ORDER BY 1";
    check_symbols(symbols, MAX_SYMBOLS)?;
    let mut tx = db.patient().begin().await?;
    let now = feed::change(&mut tx).await?.now;
    if !(bars::EARLIEST..=now).contains(&time.instant) {
        let detail = format!("time must lie between {} and now, not at {}", bars::EARLIEST, time.instant);
        return Err(Refusal::Invalid { code: "invalid_field", detail });
    }
    let streams = streams_of(&mut tx, symbols, *timeframe).await?;
    tx.execute(PASS, &[&streams, &time.open(*timeframe)]).await?;
    for universe in tx.query(CONCERNED, &[&streams]).await? {
        closing::close_ready(&mut tx, universe, now).await?;
    }
    commands::stamp_due(&mut tx).await?;
    Ok(tx.commit().await?)
}
