//! Kafka, and the messages in it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use picket_platform::hop::Hop;
use rdkafka::producer::{FutureProducer, FutureRecord};

use super::Hit;
use crate::trial::{Trial, rise, until};

const HOPS: [Hop; 3] = [Hop::Batches, Hop::Intents, Hop::Trades];

/// Publishes in the roles' stead.
struct Impostor<'a> {
    producer: FutureProducer,
    trial: &'a Trial,
}

struct RawMessage {
    shard: i16,
    number: i64,
    bytes: Vec<u8>,
}

impl<'a> Impostor<'a> {
    fn new(trial: &'a Trial) -> Result<Self> {
        Ok(Self { producer: trial.stack.kafka().create()?, trial })
    }

    /// Sends in the order given.
    async fn send(&self, hop: Hop, messages: &[RawMessage]) -> Result<()> {
        let (topic, name) = (hop.topic(), self.trial.stack.topic(hop.topic()));
        let mut deliveries = Vec::new();
        for RawMessage { shard, bytes, .. } in messages {
            let partition = i32::from(*shard) % topic.partitions().cast_signed();
            let record = FutureRecord::<(), _>::to(&name).partition(partition).payload(bytes);
            deliveries.push(self.producer.send_result(record).map_err(|(error, _)| error)?);
        }
        for delivery in try_join_all(deliveries).await? {
            delivery.map_err(|(error, _)| error)?;
        }
        Ok(())
    }
}

/// A hop's stored messages that meet `condition`, newest first.
async fn stored(trial: &Trial, hop: Hop, condition: &str) -> Result<Vec<RawMessage>> {
    let query = format!(
        "SELECT shard::smallint, number, bytes
         FROM qd_messages JOIN qd_hop_heads USING (hop, shard) JOIN qd_hop_cursors USING (hop, shard)
         WHERE hop = $1::text AND lane = '' AND {condition} ORDER BY number DESC"
    );
    let rows = trial.sql().await?.query(&query, &[&hop.name()]).await?;
    Ok(rows
        .iter()
        .map(|row| RawMessage { shard: row.get("shard"), number: row.get("number"), bytes: row.get("bytes") })
        .collect())
}

async fn count(trial: &Trial, hop: Hop, outcome: &str) -> Result<u64> {
    Ok(trial.metric("picket_hop_messages_total", &[("hop", hop.name()), ("outcome", outcome)]).await)
}

/// Runs `fault` and waits until every hop's count of `outcome` has risen. Returns the sum of the rises.
async fn on_every_hop(trial: &Trial, outcome: &str, fault: impl Future<Output = Result<()>>) -> Result<u64> {
    let before = try_join_all(HOPS.map(|hop| count(trial, hop, outcome))).await?;
    fault.await?;
    let mut sum = 0;
    for (hop, before) in HOPS.into_iter().zip(before) {
        let what = format!("a message counted as `{outcome}` among the {}", hop.name());
        sum += rise(&what, before, async || count(trial, hop, outcome).await).await?;
    }
    Ok(sum)
}

/// Waits for a stretch in which every hop takes messages from Kafka and none from PostgreSQL. Receivers
/// that never went back to Kafka would still give the right fills.
pub async fn flow_through_kafka(trial: &Trial) -> Result<()> {
    until("every message to come through Kafka", async || {
        let stored = trial.messages("stored").await;
        on_every_hop(trial, "kafka", trial.recovered()).await?;
        Ok((trial.messages("stored").await == stored).then_some(()))
    })
    .await
}

pub async fn wipe(trial: &Trial) -> Result<Hit> {
    let (broker, before) = (trial.stack.process("broker"), trial.messages("stored").await);
    broker.kill().await;
    let read = rise("a read from PostgreSQL", before, async || Ok(trial.messages("stored").await)).await?;
    broker.start();
    trial.recovered().await?;
    flow_through_kafka(trial).await?;
    Ok(format!("{read} messages read from PostgreSQL").into())
}

pub async fn lose(trial: &Trial) -> Result<Hit> {
    trial.stack.lose_messages(true);
    let read = on_every_hop(trial, "stored", async { Ok(()) }).await?;
    trial.stack.lose_messages(false);
    Ok(format!("{read} messages read from PostgreSQL").into())
}

pub async fn repeat(trial: &Trial) -> Result<Hit> {
    let impostor = Impostor::new(trial)?;
    let resend = async {
        for hop in HOPS {
            let recent =
                async || Ok(Some(stored(trial, hop, "number > applied - 4").await?).filter(|all| !all.is_empty()));
            impostor.send(hop, &until("messages to repeat", recent).await?).await?;
        }
        Ok(())
    };
    Ok(format!("{} repeats ignored", on_every_hop(trial, "repeat", resend).await?).into())
}

/// The roles' own copies are lost. Whenever a shard has several messages waiting, they are sent newest first.
pub async fn reorder(trial: &Trial) -> Result<Hit> {
    const LEAST: Duration = Duration::from_millis(1500);
    let impostor = Impostor::new(trial)?;
    let (mut sent, started) = (BTreeSet::new(), std::time::Instant::now());
    trial.stack.lose_messages(true);
    until("several messages of one shard to wait", async || {
        for hop in HOPS {
            let mut waiting = stored(trial, hop, "number > applied AND sent > applied + 1").await?;
            waiting.retain(|RawMessage { shard, number, .. }| sent.insert((hop.name(), *shard, *number)));
            impostor.send(hop, &waiting).await?;
        }
        Ok((!sent.is_empty() && started.elapsed() > LEAST).then_some(()))
    })
    .await?;
    trial.stack.lose_messages(false);
    Ok(format!("{} messages sent newest first", sent.len()).into())
}

pub async fn garbage(trial: &Trial) -> Result<Hit> {
    let impostor = Impostor::new(trial)?;
    let litter = async {
        for hop in HOPS {
            impostor
                .send(hop, &[RawMessage { shard: 0, number: 0, bytes: b"\xff\xffno message at all".into() }])
                .await?;
        }
        Ok(())
    };
    Ok(format!("{} dead letters", on_every_hop(trial, "dead", litter).await?).into())
}
