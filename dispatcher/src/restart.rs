//! Mending a stream, and sending its strategies all their input again from their `Start`.
//!
//! Bars may change their numbers. Whatever names a bar keeps its place after the bar that came before it.

use std::collections::BTreeMap;

use picket_platform::db::{Session, column};
use picket_platform::{Result, schema};
use picket_trading::{AccountId, BarNumber, ChunkId, Command, StreamId, Time};

use crate::bars::mending::{self, Edits};
use crate::{Refusal, commands, feed, universes};

const CHUNKS_AT_ONCE: usize = 1_024;

/// The stream, and every universe that has had it.
pub async fn readers(session: &mut Session, stream: StreamId) -> Result<Vec<StreamId>> {
    session
        .query("SELECT $1 UNION SELECT universe_id FROM qd_listings WHERE stream_id = $1 ORDER BY 1", &[&stream])
        .await
}

/// Archived ones too, in order. One that began after a bar may still read it.
pub async fn strategies(session: &mut Session, streams: &[StreamId]) -> Result<Vec<AccountId>> {
    const ON: &str =
        "SELECT account_id FROM qd_strategies JOIN qd_sweeps ON id = sweep_id WHERE stream_id = ANY($1) ORDER BY 1";
    session.query(ON, &[&streams]).await
}

/// Holds off all input until commit, and returns the time.
pub async fn stop_input(tx: &mut Session) -> Result<Time> {
    Ok(feed::rewrite(tx).await?.now)
}

/// The caller has stopped the input, and no batch for `streams` is on its way. It still has to erase what the
/// strategies have done.
pub async fn mend(tx: &mut Session, edits: &Edits, streams: &[StreamId], now: Time) -> Result<(), Refusal> {
    pin_halts(tx, streams).await?;
    let mut places = BTreeMap::new();
    for &stream in streams {
        places.insert(stream, places_named(tx, stream).await?);
    }
    mending::rewrite(tx, edits, now).await?;
    for (&stream, places) in &places {
        let from = edits.renumbers_from();
        if let Some(from) = from.filter(|_| stream != edits.stream()) {
            universes::line_up_again(tx, stream, from, edits.empties, now).await?;
        }
        if from.is_some() {
            renumber(tx, stream, places).await?;
        }
    }
    resend(tx, streams).await?;
    for universe in streams.iter().filter(|stream| **stream != edits.stream()) {
        universes::close_ready(tx, *universe, now).await?;
    }
    Ok(commands::stamp_due(tx).await?)
}

/// A strategy that was stopped at once is to stop on the same bar again.
async fn pin_halts(tx: &mut Session, streams: &[StreamId]) -> Result<u64> {
    const PIN: &str = "
        UPDATE qd_halts h SET from_bar = greatest(from_bar, coalesce(
            (SELECT min(bar) FROM qd_quarantines WHERE account_id = h.account_id AND reason = $2),
            (SELECT next_bar FROM qd_shard_arrears, unnest(arrears) WHERE shard = h.chunk_id % 128 AND chunk_id = h.chunk_id),
            until_bar))
        WHERE account_id IN (SELECT account_id FROM qd_strategies JOIN qd_sweeps ON id = sweep_id WHERE stream_id = ANY($1))";
    tx.execute(PIN, &[&streams, &picket_trading::HALTED]).await
}

/// Each number but 0 that something has for a bar of the stream, with the time of the bar before.
async fn places_named(tx: &mut Session, stream: StreamId) -> Result<BTreeMap<BarNumber, Time>> {
    const NAMED: &str = "
        SELECT n.number, t.time FROM (
            SELECT from_bar FROM qd_commands WHERE stream_id = $1
            UNION SELECT from_moment FROM qd_listing_changes WHERE universe_id = $1
            UNION SELECT unnest(ARRAY[from_bar, until_bar]) FROM qd_halts
                  WHERE chunk_id IN (SELECT chunk_id FROM qd_commands WHERE stream_id = $1)) n (number),
            LATERAL (SELECT time FROM qd_stream_times WHERE stream_id = $1 AND number = n.number - 1 LIMIT 1) t";
    tx.map(NAMED, &[&stream]).await
}

async fn renumber(tx: &mut Session, stream: StreamId, places: &BTreeMap<BarNumber, Time>) -> Result<u64> {
    const RENUMBER: &str = "
        WITH place AS (
            SELECT 0::bigint AS was, 0::bigint AS now UNION ALL
            SELECT was, coalesce((SELECT number + 1 FROM qd_stream_times WHERE stream_id = $1 AND time <= w.time ORDER BY time DESC LIMIT 1), 0)
            FROM unnest($2, $3) w (was, time)
        ), commands AS (
            UPDATE qd_commands c SET batch = NULL, from_bar = CASE WHEN from_time IS NULL THEN now ELSE (
                SELECT greatest(number, now) FROM qd_stream_times WHERE stream_id = $1 AND time >= c.from_time ORDER BY time LIMIT 1) END
            FROM place WHERE stream_id = $1 AND from_bar = was
        ), sweeps AS (UPDATE qd_sweeps SET first_bar = now FROM place WHERE stream_id = $1 AND first_bar = was
        ), strategies AS (
            UPDATE qd_strategies SET revived_bar = now FROM place
            WHERE sweep_id IN (SELECT id FROM qd_sweeps WHERE stream_id = $1) AND revived_bar = was AND was <> now
        ), changes AS (UPDATE qd_listing_changes SET from_moment = now FROM place WHERE universe_id = $1 AND from_moment = was
        ), listings AS (UPDATE qd_listings SET first_moment = now FROM place WHERE universe_id = $1 AND first_moment = was)
        UPDATE qd_halts SET from_bar = (SELECT now FROM place WHERE was = from_bar), until_bar = (SELECT now FROM place WHERE was = until_bar)
        WHERE chunk_id IN (SELECT chunk_id FROM qd_commands WHERE stream_id = $1)";
    tx.execute(RENUMBER, &[&stream, &column(places.keys(), |was| *was), &column(places.values(), |time| *time)]).await
}

async fn resend(tx: &mut Session, streams: &[StreamId]) -> Result<()> {
    const RESEND: &str = "
        WITH unsent AS (UPDATE qd_commands SET batch = NULL WHERE stream_id = ANY($1) RETURNING chunk_id, stream_id, from_bar),
             pardoned AS (UPDATE qd_sweeps SET pardoned_at = clock_timestamp() WHERE stream_id = ANY($1)),
             rewound AS (
                 INSERT INTO qd_subscriptions (stream_id, shard, next_bar, strategies)
                 SELECT stream_id, chunk_id % 128, min(from_bar), 0 FROM unsent GROUP BY 1, 2
                 ON CONFLICT (stream_id, shard) DO UPDATE SET next_bar = excluded.next_bar)
        SELECT DISTINCT chunk_id FROM unsent";
    const UNUSED: &str = "
        DELETE FROM qd_subscriptions WHERE stream_id = ANY($1)
           AND (stream_id, shard) NOT IN (SELECT stream_id, chunk_id % 128 FROM qd_commands WHERE stream_id = ANY($1))";
    // The book that it restarted from is gone, and so is the quarrel.
    let forget_rejoin = |command: &mut Command| {
        if let Command::Rejoin(account, _) = *command {
            *command = Command::Resume(vec![account]);
        }
    };
    tx.execute(UNUSED, &[&streams]).await?;
    for chunks in tx.query::<ChunkId>(RESEND, &[&streams]).await?.chunks(CHUNKS_AT_ONCE) {
        commands::amend(tx, chunks, forget_rejoin).await?;
        schema::forget_bases(tx, chunks).await?;
    }
    Ok(())
}
