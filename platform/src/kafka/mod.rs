//! Kafka only carries copies of what PostgreSQL holds, so publishing never waits and never fails.

mod complaints;
mod config;
mod membership;
#[cfg(debug_assertions)]
pub mod stand_in;
mod subscription;
mod topic;

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock, Weak};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};

use self::config::Config;
pub use self::subscription::{Presence, Record, Subscription};
use self::topic::Standing;
pub use self::topic::Topic;
use crate::{Result, Settings};

/// Below the broker's default limit. A larger message is read from PostgreSQL instead.
const MAX_MESSAGE_BYTES: usize = 900_000;
const TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// Between two looks at the producer's errors, and two attempts at the topics.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Kafka(Arc<Shared>);

struct Shared {
    config: Config,
    producer: RwLock<Arc<BaseProducer<Deliveries>>>,
    /// As the broker has them, which may not be as Picket would have made them.
    partitions: RwLock<BTreeMap<Topic, u32>>,
    /// As of the last check. A topic that is away keeps its count in `partitions`.
    standings: RwLock<BTreeMap<Topic, Standing>>,
}

struct Deliveries;

impl ClientContext for Deliveries {
    fn error(&self, error: KafkaError, reason: &str) {
        // Only the reason tells a wrong certificate or password from a broker that is down. Every role
        // has a producer, and librdkafka leaves out repeats.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            tracing::warn!(reason, "Kafka");
        }
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if result.is_err() {
            count_unpublished();
        }
    }
}

fn count_unpublished() {
    metrics::counter!("picket_kafka_unpublished_total").increment(1);
}

impl Kafka {
    /// Checks the settings and returns. The broker is reached, and missing topics are made, in the background.
    pub fn connect(settings: &Settings, role: &str) -> Result<Self> {
        let config = Config::new(settings, role)?;
        let producer = RwLock::new(Arc::new(config.producer().create_with_context(Deliveries)?));
        let shared = Arc::new(Shared { config, producer, partitions: RwLock::default(), standings: RwLock::default() });
        let weak = Arc::downgrade(&shared);
        std::thread::spawn(move || look_after(&weak));
        Ok(Self(shared))
    }

    /// Unknown until the broker has answered once.
    pub fn partitions(&self, topic: Topic) -> Option<u32> {
        #[cfg(debug_assertions)]
        if stand_in::is_in_place() {
            return Some(topic.partitions());
        }
        self.0.partitions.read().expect("no holder panics").get(&topic).copied()
    }

    fn is_forbidden(&self, topic: Topic) -> bool {
        self.0.standings.read().expect("no holder panics").get(&topic).is_some_and(|standing| standing.is_forbidden())
    }

    /// Sends to partition `slot` modulo the partition count.
    pub fn publish(&self, topic: Topic, slot: u32, key: &str, bytes: &[u8], headers: &[(&str, &str)]) {
        let name = self.0.config.name(topic.name());
        let partition = slot % self.partitions(topic).unwrap_or(topic.partitions());
        #[cfg(debug_assertions)]
        if stand_in::is_in_place() {
            let (partition, bytes) = (partition as i32, bytes.to_vec());
            return stand_in::ask(stand_in::Request::Publish { topic, partition, bytes });
        }
        let mut record = BaseRecord::to(&name).partition(partition as i32).key(key).payload(bytes);
        if !headers.is_empty() {
            record = record.headers(
                headers
                    .iter()
                    .fold(OwnedHeaders::new(), |all, &(key, value)| all.insert(Header { key, value: Some(value) })),
            );
        }
        if bytes.len() > MAX_MESSAGE_BYTES || self.0.producer().send(record).is_err() {
            count_unpublished();
        }
    }

    /// Tells the dispatcher that there is new input, sooner than its timer would.
    pub fn wake_dispatcher(&self) {
        self.publish(Topic::Wake, 0, "", &[], &[]);
    }

    /// Waits a little for published messages to leave, before the process does.
    pub async fn flush(&self) {
        #[cfg(debug_assertions)]
        if stand_in::is_in_place() {
            return;
        }
        let producer = self.0.producer();
        _ = tokio::task::spawn_blocking(move || producer.flush(Duration::from_millis(300))).await;
    }
}

impl Shared {
    fn producer(&self) -> Arc<BaseProducer<Deliveries>> {
        self.producer.read().expect("no holder panics").clone()
    }

    /// Returns whether no topic is still awaited.
    fn check(&self) -> Result<bool> {
        if let Some((_, reason)) = self.producer().client().fatal_error() {
            tracing::warn!(reason, "replacing the Kafka producer");
            let fresh = Arc::new(self.config.producer().create_with_context(Deliveries)?);
            let broken = std::mem::replace(&mut *self.producer.write().expect("no holder panics"), fresh);
            drop(broken);
        }
        let standings = topic::ensure_all(&self.config, self.producer().client())?;
        standings.iter().for_each(|(topic, standing)| self.note(*topic, *standing));
        Ok(standings.values().all(|standing| matches!(standing, Standing::Present { .. }) || standing.is_forbidden()))
    }

    fn note(&self, topic: Topic, standing: Standing) {
        if self.standings.write().expect("no holder panics").insert(topic, standing) == Some(standing) {
            return;
        }
        let name = self.config.name(topic.name());
        match standing {
            Standing::Present { partitions } => {
                self.partitions.write().expect("no holder panics").insert(topic, partitions);
            }
            Standing::Awaited => {}
            Standing::Refused(reason) if standing.is_forbidden() => tracing::error!(
                topic = name,
                %reason,
                "the broker forbids this topic, so it is not used; check the ACLs, or create it there"
            ),
            Standing::Refused(reason) => tracing::warn!(topic = name, %reason, "cannot find or create the topic yet"),
        }
    }
}

/// Goes on for the life of the process, because a broker may come back empty.
fn look_after(shared: &Weak<Shared>) {
    let mut next_check = Instant::now();
    while let Some(shared) = shared.upgrade() {
        if Instant::now() >= next_check {
            match shared.check() {
                Ok(true) => next_check = Instant::now() + TOPIC_CHECK_INTERVAL,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, "cannot check the topics"),
            }
        }
        shared.producer().poll(LOOK_INTERVAL);
    }
}
