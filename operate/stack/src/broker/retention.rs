//! Keeps the mock's logs short. It finds a message by walking its partition from the start, so
//! without this every fetch would cost more the longer the stack has run.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use picket_platform::kafka::Topic;
use rdkafka::producer::{BaseProducer, Producer};
use tokio::sync::{mpsc, watch};

use super::relay::Requests;

/// More than the hops' windows let a partition's receiver fall behind.
const KEPT_MESSAGES: i64 = 512;
/// Produce requests between two sweeps.
const SWEEP_EVERY: u64 = 2_048;
const TIMEOUT: Duration = Duration::from_secs(5);
/// These carry only copies and wake-ups. Bars and dead letters stay until the mock's own limit.
const TRIMMED: [Topic; 4] = [Topic::Batches, Topic::Intents, Topic::Trades, Topic::Wake];

pub struct Trim {
    pub topic: String,
    pub partition: i32,
    pub before: i64,
}

/// Says where to cut, for as long as someone listens.
pub async fn plan(
    broker: SocketAddr,
    prefix: String,
    mut produced: watch::Receiver<Requests>,
    cuts: mpsc::Sender<Trim>,
) {
    let (mut swept, total) = (0, |counts: &Requests| counts.values().sum::<u64>());
    while let Ok(count) =
        produced.wait_for(|counts| total(counts) >= swept + SWEEP_EVERY).await.map(|counts| total(&counts))
    {
        swept = count;
        let (prefix, cuts) = (prefix.clone(), cuts.clone());
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || sweep(broker, &prefix, &cuts)).await {
            eprintln!("cannot trim the logs: {error:#}");
        }
    }
}

fn sweep(broker: SocketAddr, prefix: &str, cuts: &mpsc::Sender<Trim>) -> Result<()> {
    let client: BaseProducer = rdkafka::ClientConfig::new().set("bootstrap.servers", broker.to_string()).create()?;
    for trimmed in TRIMMED {
        let topic = format!("{prefix}{}", trimmed.name());
        for partition in 0..trimmed.partitions().cast_signed() {
            let (start, end) = client.client().fetch_watermarks(&topic, partition, TIMEOUT)?;
            if end - start > KEPT_MESSAGES {
                cuts.blocking_send(Trim { topic: topic.clone(), partition, before: end - KEPT_MESSAGES })?;
            }
        }
    }
    Ok(())
}
