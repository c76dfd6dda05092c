//! Cuts the next batch of every shard that has input waiting and room in its window.
//!
//! A batch names all the bars that are waiting, and its worker decides how many to run now. A shard that
//! has left some for later gets empty batches, each another turn, until it has caught up.

use std::collections::BTreeMap;
use std::ops::Range;

use picket_platform::db::{Db, Session, column};
use picket_platform::hop::outbox::{self, Outgoing};
use picket_platform::hop::{Hop, stuck};
use picket_platform::{Result, Role, crash, row};
use picket_proto::{Batch, BatchStretch};
use picket_trading::{BarNumber, Load, Shard, StreamId, Time};

use crate::commands::{self, Submitted};
use crate::feed;

/// A batch takes no further command once it has this many bytes of them. Bars wait while every shard's are cut.
const BATCH_COMMAND_BYTES: u64 = 32 << 10;

pub(crate) enum Cut {
    /// Nothing up to this revision of the feed is left.
    All {
        revision: u64,
    },
    Some,
    /// Work is waiting, and no shard that has any has room.
    Blocked,
}

/// One stream's input that one shard has not been sent.
struct Waiting {
    stream: StreamId,
    bars: Range<BarNumber>,
    commands: Vec<WaitingCommand>,
    accepted_at: Time,
}

struct WaitingCommand {
    id: u64,
    from_bar: BarNumber,
    bytes: u64,
}

pub(crate) async fn cut(role: &Role) -> Result<Cut> {
    let mut tx = role.db.routine().begin().await?;
    let revision = feed::hold(&mut tx).await?;
    let mut shards = waiting(&mut tx).await?;
    let behind = in_arrears(&mut tx).await?;
    if shards.is_empty() && behind.is_empty() {
        return Ok(Cut::All { revision });
    }
    let backlog = outbox::backlog(&mut tx, Hop::Batches).await?;
    let waiting = shards.len();
    shards.retain(|shard, _| backlog.get(shard).is_none_or(|&batches| batches < Hop::Batches.window()));
    let mut all = true;
    for streams in shards.values_mut() {
        all &= trim(streams);
    }
    let ids = |shards: &BTreeMap<Shard, Vec<Waiting>>| {
        column(shards.values().flatten().flat_map(|stream| &stream.commands), |command| command.id)
    };
    let mut commands = BTreeMap::<_, Vec<_>>::new();
    for Submitted { stream, chunk, command } in commands::read(&mut tx, &ids(&shards)).await? {
        match command {
            Ok(command) => commands.entry((chunk.shard(), stream)).or_default().push(command),
            Err(error) => {
                shards.remove(&chunk.shard());
                stuck::record(&role.db, Hop::Batches, chunk.shard(), &format!("a command of chunk {chunk}: {error}"))
                    .await?;
            }
        }
    }
    all &= shards.len() == waiting && behind.is_empty();
    // Only into an empty window, so that new input never waits behind more than one.
    for shard in behind.into_iter().filter(|shard| !backlog.contains_key(shard)) {
        shards.entry(shard).or_default();
    }
    if shards.is_empty() {
        return Ok(Cut::Blocked);
    }

    let outgoing = |(&shard, streams): (&Shard, &Vec<Waiting>)| {
        let stretch = |w: &Waiting| BatchStretch {
            stream: w.stream,
            bars: w.bars.clone(),
            commands: commands.remove(&(shard, w.stream)).unwrap_or_default(),
        };
        let body = Batch { stretches: streams.iter().map(stretch).collect() };
        let accepted_at = streams.iter().map(|w| w.accepted_at).min().unwrap_or_else(picket_platform::now);
        Outgoing { shard, token: None, accepted_at, load: Load::default(), body }
    };
    let stored = outbox::store(&mut tx, Hop::Batches, shards.iter().map(outgoing).collect()).await?;
    mark_sent(&mut tx, &shards, &ids(&shards));
    crash::point("dispatcher.written");
    tx.commit().await?;
    crash::point("dispatcher.committed");
    stored.ids().for_each(|id| tracing::debug!(shard = %id.shard, batch = id.number, "dispatched"));
    stored.publish(&role.kafka);
    crash::point("dispatcher.published");
    Ok(if all { Cut::All { revision } } else { Cut::Some })
}

/// Shortens a shard's waiting input to one batch, and says whether all of it fitted.
fn trim(streams: &mut Vec<Waiting>) -> bool {
    let (mut bytes, mut all) = (0, true);
    for waiting in streams.iter_mut() {
        let mut fits = |command: &WaitingCommand| {
            let fits = bytes < BATCH_COMMAND_BYTES;
            bytes += if fits { command.bytes } else { 0 };
            fits
        };
        if let Some(first_left) = waiting.commands.iter().position(|command| !fits(command)) {
            // No bar may overtake a command that stays behind.
            waiting.bars.end = waiting.commands[first_left].from_bar;
            waiting.commands.truncate(first_left);
            all = false;
        }
        debug_assert!(
            waiting.commands.iter().all(|command| (waiting.bars.start..=waiting.bars.end).contains(&command.from_bar)),
            "a command travels with its bar"
        );
    }
    streams.retain(|waiting| !waiting.bars.is_empty() || !waiting.commands.is_empty());
    all
}

async fn in_arrears(tx: &mut Session) -> Result<Vec<Shard>> {
    tx.query("SELECT shard FROM qd_shard_arrears", &[]).await
}

/// Whether nothing has come since the feed had this revision, and no shard wants another turn.
pub(crate) async fn is_idle(db: &Db, revision: u64) -> Result<bool> {
    db.routine()
        .one("SELECT revision = $1 AND NOT EXISTS (SELECT FROM qd_shard_arrears) FROM qd_feed", &[&revision])
        .await
}

async fn waiting(tx: &mut Session) -> Result<BTreeMap<Shard, Vec<Waiting>>> {
    const WAITING: &str = "
        WITH unsent AS NOT MATERIALIZED (
            SELECT u.shard, u.stream_id AS stream, u.next_bar AS first, s.length AS end
            FROM qd_subscriptions u, LATERAL (SELECT length FROM qd_streams WHERE id = u.stream_id LIMIT 1) s)
        SELECT u.*, c.id, c.from_bar, octet_length(c.command) AS bytes, c.accepted_at
        FROM qd_commands c, LATERAL (SELECT * FROM unsent WHERE stream = c.stream_id AND shard = c.chunk_id % 128 LIMIT 1) u
        WHERE c.batch IS NULL AND c.from_bar IS NOT NULL
        UNION ALL
        SELECT u.*, NULL, NULL, NULL,
               (SELECT accepted_at FROM qd_stream_times WHERE stream_id = u.stream AND number >= u.first ORDER BY number LIMIT 1)
        FROM unsent u WHERE u.first < u.end
        ORDER BY shard, stream, from_bar, id";
    row! {
        /// One for each command, and one for the bars.
        struct Unsent {
            shard: Shard,
            stream: StreamId,
            first: BarNumber,
            end: BarNumber,
            id: Option<u64>,
            from_bar: Option<BarNumber>,
            bytes: Option<u32>,
            accepted_at: Time,
        }
    }
    let mut shards = BTreeMap::<Shard, Vec<Waiting>>::new();
    for Unsent { shard, stream, first, end, id, from_bar, bytes, accepted_at } in tx.query(WAITING, &[]).await? {
        let streams = shards.entry(shard).or_default();
        if streams.last().is_none_or(|last| last.stream != stream) {
            streams.push(Waiting { stream, bars: first..end, commands: Vec::new(), accepted_at });
        }
        let waiting = streams.last_mut().expect("it has just been made");
        waiting.accepted_at = waiting.accepted_at.min(accepted_at);
        if let (Some(id), Some(from_bar), Some(bytes)) = (id, from_bar, bytes) {
            waiting.commands.push(WaitingCommand { id, from_bar, bytes: bytes.into() });
        }
    }
    Ok(shards)
}

fn mark_sent(tx: &mut Session, shards: &BTreeMap<Shard, Vec<Waiting>>, commands: &[u64]) {
    const BARS: &str = "
        UPDATE qd_subscriptions u SET next_bar = n.next_bar FROM unnest($1, $2, $3) n (shard, stream_id, next_bar)
        WHERE u.ctid = (SELECT ctid FROM qd_subscriptions WHERE shard = n.shard AND stream_id = n.stream_id)";
    const COMMANDS: &str = "
        UPDATE qd_commands SET batch = (SELECT sent FROM qd_hop_heads WHERE hop = 'batches' AND shard = chunk_id % 128)
        WHERE id = ANY($1)";
    let sent: Vec<_> = shards.iter().flat_map(|(shard, streams)| streams.iter().map(move |w| (shard, w))).collect();
    let (streams, ends) = (column(&sent, |(_, w)| w.stream), column(&sent, |(_, w)| w.bars.end));
    if !sent.is_empty() {
        tx.queue(BARS, &[&column(&sent, |(shard, _)| **shard), &streams, &ends]);
    }
    if !commands.is_empty() {
        tx.queue(COMMANDS, &[&commands]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(bars: Range<u64>) -> Range<BarNumber> {
        BarNumber(bars.start)..BarNumber(bars.end)
    }

    fn waiting(bars: Range<u64>, commands: &[(u64, u64)]) -> Vec<Waiting> {
        let commands = commands
            .iter()
            .map(|&(from_bar, bytes)| WaitingCommand { id: 0, from_bar: BarNumber(from_bar), bytes })
            .collect();
        vec![Waiting { stream: StreamId(1), bars: numbers(bars), commands, accepted_at: Time::from_seconds(0) }]
    }

    #[test]
    fn bars_stop_at_the_first_command_that_does_not_fit() {
        let mut streams = waiting(10..20, &[(10, BATCH_COMMAND_BYTES), (13, 1), (20, 1)]);
        assert!(!trim(&mut streams));
        assert_eq!((streams[0].bars.clone(), streams[0].commands.len()), (numbers(10..13), 1));

        let mut streams = waiting(10..20, &[(13, 1), (20, 1)]);
        assert!(trim(&mut streams));
        assert_eq!((streams[0].bars.clone(), streams[0].commands.len()), (numbers(10..20), 2));
    }
}
