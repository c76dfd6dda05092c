//! Topics as Picket finds them, and publishing on them in the roles' stead.

use picket_platform::hop::Hop;
use picket_platform::kafka::Topic;
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};

use super::workload::Workload;
use crate::support::*;

/// A message's partition before the modulo, and its bytes.
pub type Letter = (i16, Vec<u8>);

pub struct Publisher {
    producer: FutureProducer,
    prefix: String,
}

impl Publisher {
    pub fn new(stack: &TestStack) -> Self {
        Self::with(stack, stack.kafka())
    }

    pub fn with(stack: &TestStack, mut config: ClientConfig) -> Self {
        config.set("allow.auto.create.topics", "false").set("enable.idempotence", "true");
        Self { producer: config.create().unwrap(), prefix: stack.topic_prefix().into() }
    }

    /// Returns once the broker has them all.
    pub async fn send(&self, topic: Topic, letters: &[Letter]) {
        let name = self.name(topic);
        eventually("the topic exists", async || !self.replicas(topic).is_empty()).await;
        let send = |(slot, bytes): &Letter| {
            let partition = i32::from(*slot) % topic.partitions().cast_signed();
            self.producer.send_result(FutureRecord::<(), _>::to(&name).partition(partition).payload(bytes)).unwrap()
        };
        for delivery in letters.iter().map(send).collect::<Vec<_>>() {
            in_time("the broker has the message", delivery).await.unwrap().unwrap();
        }
    }

    /// How many messages the topic's first partition has had.
    pub fn length(&self, topic: Topic) -> i64 {
        self.producer.client().fetch_watermarks(&self.name(topic), 0, PATIENCE).unwrap().1
    }

    /// The number of copies of each partition. Empty if there is no such topic.
    pub fn replicas(&self, topic: Topic) -> Vec<usize> {
        let metadata = self.producer.client().fetch_metadata(Some(&self.name(topic)), PATIENCE).unwrap();
        metadata.topics()[0].partitions().iter().map(|partition| partition.replicas().len()).collect()
    }

    fn name(&self, topic: Topic) -> String {
        format!("{}{}", self.prefix, topic.name())
    }
}

/// Exact copies of a hop's stored messages.
pub async fn copies(stack: &TestStack, hop: Hop) -> Vec<Letter> {
    let query = "SELECT shard::smallint, bytes FROM qd_messages WHERE hop = $1::text ORDER BY number";
    let rows = stack.sql().await.query(query, &[&hop.name()]).await.unwrap();
    rows.iter().map(|row| (row.get(0), row.get(1))).collect()
}

#[tokio::test]
async fn bars_sent_before_any_dispatcher_or_worker_exists_are_all_evaluated() {
    let run = Workload::with(|options| options.workers(0).without(RoleKind::Dispatcher)).await;
    // These have no stored copy to fall back on, so only the right offset reset finds them.
    let early: Vec<_> = run.bars.0[..50].iter().map(|bar| (0, bar.to_string().into_bytes())).collect();
    Publisher::new(&run).send(Topic::Bars, &early).await;
    run.add(RoleKind::Dispatcher).await.unwrap();
    eventually("the bars are stored", async || run.count("SELECT count(*) FROM qd_bars").await == 50).await;
    eventually("batches wait", async || !copies(&run, Hop::Batches).await.is_empty()).await;
    run.add(RoleKind::worker()).await.unwrap();
    run.finish().await;
}

#[tokio::test]
async fn topics_made_beforehand_with_other_partition_counts_are_used_as_they_are() {
    let broker = MockCluster::new(1).unwrap();
    for topic in Topic::ALL {
        broker.create_topic(topic.name(), if topic == Topic::Intents { 7 } else { 3 }, 1).unwrap();
    }
    let run = Workload::embedded(|options| {
        options
            .workers(1)
            .env("KAFKA_BOOTSTRAP_SERVERS", &broker.bootstrap_servers())
            .env("KAFKA_GROUP_PROTOCOL", "consumer")
            .env("KAFKA_FETCH_WAIT_MAX_MS", "20")
    })
    .await;
    run.flows_through_kafka().await;
    run.finish().await;
}
