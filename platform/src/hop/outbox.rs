//! The sender's side: `qd_messages` and `qd_hop_heads`.

use std::collections::BTreeMap;

use picket_proto::{Body, Envelope, MESSAGE_FORMAT};
use picket_trading::{Shard, Time};

use super::{Hop, Message, Source, digest};
use crate::Result;
use crate::db::{Session, column};
use crate::kafka::Kafka;
use crate::lease::FencingToken;

pub struct Outgoing {
    pub shard: Shard,
    /// Only intents have one.
    pub token: Option<FencingToken>,
    pub accepted_at: Time,
    pub body: Vec<u8>,
}

/// Messages written in a transaction, to be published once it has committed.
#[must_use]
pub struct Stored {
    hop: Hop,
    messages: Vec<(Shard, u64, Vec<u8>)>,
}

impl Stored {
    /// In the order in which they were given to `store`.
    pub fn numbers(&self) -> impl Iterator<Item = (Shard, u64)> {
        self.messages.iter().map(|(shard, number, _)| (*shard, *number))
    }

    pub fn publish(self, kafka: &Kafka) {
        for (shard, number, bytes) in &self.messages {
            kafka.publish(self.hop.topic(), shard.0.into(), &self.hop.event_id(*shard, *number), bytes, &[]);
        }
    }
}

/// Numbers and stores messages. A shard's head stays locked until commit, so numbers have no gaps
/// and become visible in order.
pub async fn store(tx: &mut Session, hop: Hop, outgoing: Vec<Outgoing>) -> Result<Stored> {
    const LOCK: &str =
        "SELECT shard, sent FROM qd_hop_heads WHERE hop = $1 AND shard = ANY($2) ORDER BY shard FOR NO KEY UPDATE";
    const STORE: &str = "
        WITH head AS (UPDATE qd_hop_heads h SET sent = n.sent FROM unnest($8, $9) n (shard, sent)
                      WHERE h.hop = $1 AND h.shard = n.shard)
        INSERT INTO qd_messages (hop, format, shard, number, stamp, digest, bytes)
        SELECT $1, $2, * FROM unnest($3, $4, $5, $6, $7)";
    if outgoing.is_empty() {
        return Ok(Stored { hop, messages: Vec::new() });
    }
    let mut heads: BTreeMap<Shard, u64> =
        tx.query(LOCK, &[&hop.name(), &column(&outgoing, |message| message.shard)]).await?.into_iter().collect();
    let stamps = column(&outgoing, |message| message.token);
    let seal = |message: Outgoing| {
        let head = heads.entry(message.shard).or_default();
        *head += 1;
        let envelope = Envelope {
            format: MESSAGE_FORMAT.into(),
            hop: hop.name().into(),
            shard: message.shard.0.into(),
            number: *head,
            token: message.token.map_or(0, |token| token.0),
            accepted_at: message.accepted_at.micros(),
            body: message.body,
        };
        (message.shard, *head, envelope.encode())
    };
    let messages: Vec<_> = outgoing.into_iter().map(seal).collect();
    tx.execute(
        STORE,
        &[
            &hop.name(),
            &MESSAGE_FORMAT,
            &column(&messages, |message| message.0),
            &column(&messages, |message| message.1),
            &stamps,
            &column(&messages, |message| digest(&message.2)),
            &column(&messages, |message| message.2.as_slice()),
            &column(heads.keys(), |shard| *shard),
            &column(heads.values(), |sent| *sent),
        ],
    )
    .await?;
    Ok(Stored { hop, messages })
}

/// How many messages each shard's receiver has yet to apply. Shards with none are left out.
pub async fn backlog(session: &mut Session, hop: Hop) -> Result<BTreeMap<Shard, u64>> {
    const BACKLOG: &str = "
        SELECT shard, h.sent - c.applied FROM qd_hop_heads h JOIN qd_hop_cursors c USING (hop, shard)
        WHERE hop = $1 AND c.lane = '' AND h.sent > c.applied";
    Ok(session.query(BACKLOG, &[&hop.name()]).await?.into_iter().collect())
}

/// Reads stored messages by shard and number, in that order. Pruned ones are left out.
pub async fn read(session: &mut Session, hop: Hop, wanted: &[(Shard, u64)]) -> Result<Vec<Message>> {
    const READ: &str = "
        SELECT w.shard, w.number, coalesce(m.stamp, 0), m.bytes FROM unnest($2, $3) w (shard, number),
            LATERAL (SELECT stamp, bytes FROM qd_messages WHERE hop = $1 AND shard = w.shard AND number = w.number LIMIT 1) m
        ORDER BY 1, 2";
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let rows: Vec<(Shard, u64, FencingToken, Vec<u8>)> =
        session.query(READ, &[&hop.name(), &column(wanted, |w| w.0), &column(wanted, |w| w.1)]).await?;
    rows.into_iter()
        .map(|(shard, number, token, bytes)| {
            Ok(Message { shard, number, source: Source::Stored, token, envelope: Envelope::decode(&bytes)? })
        })
        .collect()
}
