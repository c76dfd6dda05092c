//! The sender's side: `qd_messages` and `qd_hop_heads`.

use std::collections::BTreeMap;
use std::time::Duration;

use picket_proto::{Body, Envelope};
use picket_trading::{Load, Shard, Time};

use super::{Hop, Message, Source, digest};
use crate::db::{Db, Row, Session, column};
use crate::hop::MessageId;
use crate::kafka::Kafka;
use crate::lease::FencingToken;
use crate::{Result, fields, format};

pub struct Outgoing<T> {
    pub shard: Shard,
    /// Only intents have one.
    pub token: Option<FencingToken>,
    pub accepted_at: Time,
    pub load: Load,
    pub body: T,
}

/// Messages written in a transaction, to be published once it has committed.
#[must_use]
pub struct Stored {
    hop: Hop,
    messages: Vec<Sealed>,
}

struct Sealed {
    id: MessageId,
    bytes: Vec<u8>,
}

impl Stored {
    /// In the order in which they were given to `store`.
    pub fn ids(&self) -> impl Iterator<Item = MessageId> {
        self.messages.iter().map(|message| message.id)
    }

    pub fn publish(self, kafka: &Kafka) {
        for Sealed { id: MessageId { shard, number }, bytes } in &self.messages {
            kafka.publish(self.hop.topic(), shard.0.into(), &self.hop.event_id(*shard, *number), bytes, &[]);
        }
    }
}

/// Numbers and stores messages. A shard's head stays locked until commit, so numbers have no gaps
/// and become visible in order.
pub async fn store<T: Body>(tx: &mut Session, hop: Hop, outgoing: Vec<Outgoing<T>>) -> Result<Stored> {
    const LOCK: &str =
        "SELECT shard, sent FROM qd_hop_heads WHERE hop = $1 AND shard = ANY($2) ORDER BY shard FOR NO KEY UPDATE";
    const STORE: &str = "
        WITH head AS (UPDATE qd_hop_heads SET sent = ($9)[array_position($8, shard::smallint)] WHERE hop = $1 AND shard = ANY($8))
        INSERT INTO qd_messages (hop, format, shard, number, stamp, digest, bytes, load)
        SELECT $1, $2, unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($10)";
    if outgoing.is_empty() {
        return Ok(Stored { hop, messages: Vec::new() });
    }
    let format = format::written();
    let (version, bodies) =
        (format.version(T::FORMAT), Vec::from_iter(outgoing.iter().map(|it| it.body.encode_as(format))));
    let mut heads: BTreeMap<Shard, u64> =
        tx.map(LOCK, &[&hop.name(), &column(&outgoing, |message| message.shard)]).await?;
    debug_assert!(
        outgoing.iter().all(|message| message.token.is_some() == (hop == Hop::Intents)),
        "only intents have a token"
    );
    let (stamps, loads) = (column(&outgoing, |message| message.token), column(&outgoing, |message| message.load));
    let seal = |(message, body): (Outgoing<T>, Vec<u8>)| {
        let head = heads.entry(message.shard).or_default();
        *head += 1;
        let envelope = Envelope {
            format: version.into(),
            hop: hop.name().into(),
            shard: message.shard.0.into(),
            number: *head,
            token: message.token.map_or(0, |token| token.0),
            accepted_at: message.accepted_at.micros(),
            body,
        };
        Sealed { id: MessageId { shard: message.shard, number: *head }, bytes: envelope.encode() }
    };
    let messages: Vec<_> = outgoing.into_iter().zip(bodies).map(seal).collect();
    tx.queue(
        STORE,
        &[
            &hop.name(),
            &version,
            &column(&messages, |message| message.id.shard),
            &column(&messages, |message| message.id.number),
            &stamps,
            &column(&messages, |message| digest(&message.bytes)),
            &column(&messages, |message| message.bytes.as_slice()),
            &column(heads.keys(), |shard| *shard),
            &column(heads.values(), |sent| *sent),
            &loads,
        ],
    );
    Ok(Stored { hop, messages })
}

/// How many messages each shard's receiver has yet to apply. Shards with none are left out.
pub async fn backlog(session: &mut Session, hop: Hop) -> Result<BTreeMap<Shard, u64>> {
    const BACKLOG: &str = "
        SELECT shard, h.sent - c.applied FROM qd_hop_heads h JOIN qd_hop_cursors c USING (hop, shard)
        WHERE hop = $1 AND c.lane = '' AND h.sent > c.applied";
    session.map(BACKLOG, &[&hop.name()]).await
}

/// What waits for the gateway and the ledger. Older messages are left out: something other than their
/// number holds them up, and must not hold up every shard.
pub async fn queued_load(db: &Db, younger_than: Duration) -> Result<Load> {
    const QUEUED: &str = "
        SELECT coalesce(sum(m.load), 0)::bigint FROM qd_hop_heads h JOIN qd_hop_cursors c USING (hop, shard),
            LATERAL (SELECT load, stored_at FROM qd_messages WHERE hop = c.hop AND shard = c.shard AND number > c.applied OFFSET 0) m
        WHERE hop <> 'batches' AND h.sent > c.applied AND m.stored_at > now() - $1 * interval '1 second'";
    db.routine().one(QUEUED, &[&younger_than.as_secs_f64()]).await
}

/// Reads stored messages by shard and number, in that order. Pruned ones are left out.
pub async fn read(session: &mut Session, hop: Hop, wanted: &[MessageId]) -> Result<Vec<Message>> {
    const READ: &str = "
        SELECT w.shard, w.number, coalesce(m.stamp, 0) AS token, m.bytes FROM unnest($2, $3) w (shard, number),
            LATERAL (SELECT stamp, bytes FROM qd_messages WHERE hop = $1 AND shard = w.shard AND number = w.number LIMIT 1) m
        ORDER BY 1, 2";
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let message = |row: &Row| {
        Ok(fields!(row => Message {
            shard, number, token, source: Source::Stored, envelope: Envelope::decode(&row.get::<Vec<u8>>("bytes")?)?
        }))
    };
    let (shards, numbers) = (column(wanted, |id| id.shard), column(wanted, |id| id.number));
    session.query_with(READ, &[&hop.name(), &shards, &numbers], message).await
}
