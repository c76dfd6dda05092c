//! The brokers of an outside cluster, one at a time.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use picket_platform::kafka::Topic;
use rdkafka::producer::{BaseProducer, Producer};

use super::{Hit, messages};
use crate::DrillPlan;
use crate::schedule::Outage;
use crate::trial::{Trial, until};

const METADATA_TIMEOUT: Duration = Duration::from_secs(2);

/// Strikes the broker that `choice` picks, or else each. One comes back only after the system has learnt to do without it.
pub async fn in_turn(plan: &DrillPlan, trial: &Trial, outage: Outage, choice: Option<usize>) -> Result<Hit> {
    let cluster = plan.cluster.as_ref().context("there is no outside cluster")?;
    let mut brokers = Vec::from_iter(all_in_sync(trial).await?);
    ensure!(brokers.len() > 1, "the batches are on one broker only");
    if let Some(choice) = choice {
        brokers = vec![brokers[choice % brokers.len()]];
    }
    let (stored, mut longest) = (trial.messages("stored").await, Duration::ZERO);
    for broker in brokers {
        let struck = Instant::now();
        cluster.command(outage.verb(), broker).await?;
        let coped = cope_without(trial, broker).await;
        longest = longest.max(struck.elapsed());
        cluster.command("start", broker).await?;
        coped.with_context(|| format!("without broker {broker}"))?;
        all_in_sync(trial).await?;
    }
    let read = trial.messages("stored").await - stored;
    Ok(format!("{read} messages read from PostgreSQL, none after {} s", longest.as_secs() + 1).into())
}

async fn cope_without(trial: &Trial, broker: i32) -> Result<()> {
    until("the cluster to drop the broker", async || {
        Ok(replicas(trial).await?.filter(|replicas| replicas.lagging.contains(&broker)))
    })
    .await?;
    messages::flow_through_kafka(trial).await
}

async fn all_in_sync(trial: &Trial) -> Result<BTreeSet<i32>> {
    until("every broker to be in sync", async || {
        Ok(replicas(trial).await?.filter(|replicas| replicas.lagging.is_empty()).map(|replicas| replicas.all))
    })
    .await
}

/// The brokers that hold copies of the batches.
#[derive(Default)]
struct Replicas {
    all: BTreeSet<i32>,
    lagging: BTreeSet<i32>,
}

/// None if the cluster does not answer. Each look has a new client, since an old one may be waiting for a frozen broker.
async fn replicas(trial: &Trial) -> Result<Option<Replicas>> {
    let (config, topic) = (trial.stack.kafka(), trial.stack.topic(Topic::Batches));
    tokio::task::spawn_blocking(move || {
        let client: BaseProducer = config.create()?;
        let Ok(metadata) = client.client().fetch_metadata(Some(&topic), METADATA_TIMEOUT) else { return Ok(None) };
        let mut found = Replicas::default();
        for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
            found.all.extend(partition.replicas());
            found.lagging.extend(partition.replicas().iter().filter(|broker| !partition.isr().contains(broker)));
        }
        Ok(Some(found).filter(|found| !found.all.is_empty()))
    })
    .await?
}
