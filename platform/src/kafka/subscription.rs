//! Reading topics in a consumer group. A thread of its own polls, so a rebalance never waits for a batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot, watch};

use super::complaints::Complaints;
use super::config::GroupProtocol;
use super::membership::{Listeners, Membership, is_admitted};
use super::{Kafka, Topic};
use crate::{Condition, Result};

/// More than the hops' windows allow in flight. When it is full, polling stops.
const QUEUED_RECORDS: usize = 4_096;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(10);
/// Between two looks at the topics and the membership. A new member mostly has its partitions before the first.
const REVIEW_INTERVAL: Duration = Duration::from_secs(2);
const REJOIN_PAUSE: Duration = Duration::from_secs(1);
/// Closing a consumer hangs while the broker is away.
const CLOSE_LIMIT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone)]
pub struct Record {
    pub topic: Topic,
    pub partition: i32,
    pub offset: i64,
    pub bytes: Vec<u8>,
}

/// Keeps a consumer in its group only while it is extended. A process that cannot do its work
/// then hands its partitions to one that can.
#[derive(Clone)]
pub struct Presence(Arc<Mutex<Instant>>);

impl Presence {
    pub fn lapsed() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub fn extend(&self, by: Duration) {
        *self.0.lock().expect("no holder panics") = Instant::now() + by;
    }

    pub fn holds(&self) -> bool {
        Instant::now() < *self.0.lock().expect("no holder panics")
    }
}

type Offsets = Arc<Mutex<BTreeMap<(Topic, i32), i64>>>;

pub struct Subscription {
    pub records: mpsc::Receiver<Record>,
    /// This member's partitions of the first topic.
    pub partitions: watch::Receiver<BTreeSet<i32>>,
    offsets: Offsets,
    closed: oneshot::Receiver<()>,
}

impl Subscription {
    /// `joined` is set while it is in the group, even with no partition. Forbidden topics are left out.
    pub fn start(kafka: &Kafka, group: &str, topics: &[Topic], presence: Presence, joined: Condition) -> Result<Self> {
        let (record_sender, records) = mpsc::channel(QUEUED_RECORDS);
        let (partition_sender, partitions) = watch::channel(BTreeSet::new());
        let (close_sender, closed) = oneshot::channel();
        let offsets = Offsets::default();
        #[cfg(debug_assertions)]
        if super::stand_in::is_in_place() {
            super::stand_in::ask(super::stand_in::Request::Join(super::stand_in::Member {
                group: group.to_owned(),
                topics: topics.to_vec(),
                presence,
                records: record_sender,
                partitions: partition_sender,
                offsets: offsets.clone(),
            }));
            return Ok(Self { records, partitions, offsets, closed });
        }
        let poller = Poller {
            kafka: kafka.clone(),
            group: group.to_owned(),
            topics: topics.iter().map(|&topic| (topic, kafka.0.config.name(topic.name()))).collect(),
            presence,
            listeners: Listeners { partitions: partition_sender, joined },
            complaints: Arc::new(Complaints::new(kafka.0.config.name(group))),
            records: record_sender,
            offsets: offsets.clone(),
        };
        // Refuses a bad setting now, rather than on the thread.
        kafka.0.config.consumer(group).create_native_config()?;
        std::thread::spawn(move || {
            poller.run();
            _ = close_sender.send(());
        });
        Ok(Self { records, partitions, offsets, closed })
    }

    /// Lets the group's offset move to `next`. Call it only after the commit that made that safe.
    pub fn passed(&self, topic: Topic, partition: i32, next: i64) {
        self.offsets.lock().expect("no holder panics").insert((topic, partition), next);
    }

    /// Leaves the group, or gives up on that after a few seconds.
    pub async fn close(mut self) {
        self.records.close();
        _ = tokio::time::timeout(CLOSE_LIMIT, self.closed).await;
    }
}

struct Poller {
    kafka: Kafka,
    group: String,
    topics: Vec<(Topic, String)>,
    presence: Presence,
    listeners: Listeners,
    complaints: Arc<Complaints>,
    records: mpsc::Sender<Record>,
    offsets: Offsets,
}

impl Poller {
    fn run(&self) {
        while !self.records.is_closed() {
            let topics = self.readable();
            if !self.presence.holds() || topics.is_empty() {
                std::thread::sleep(FULL_QUEUE_PAUSE * 2);
                continue;
            }
            match self.join(&topics) {
                Ok(consumer) => {
                    self.consume(&consumer, &topics);
                    consumer.context().retire();
                    let fatal = consumer.client().fatal_error();
                    if !self.records.is_closed() {
                        // Closing may hang, and the next consumer must not wait for it.
                        std::thread::spawn(move || drop(consumer));
                    }
                    if let Some((code, reason)) = fatal {
                        self.complaints.report(code, &reason);
                        std::thread::sleep(REJOIN_PAUSE);
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot join the consumer group");
                    std::thread::sleep(REJOIN_PAUSE);
                }
            }
        }
    }

    /// The topics that are not forbidden, once the broker has them all.
    fn readable(&self) -> Vec<&str> {
        let allowed = self.topics.iter().filter(|(topic, _)| !self.kafka.is_forbidden(*topic));
        let known = allowed.map(|(topic, name)| self.kafka.partitions(*topic).map(|_| name.as_str()));
        known.collect::<Option<_>>().unwrap_or_default()
    }

    fn join(&self, topics: &[&str]) -> Result<BaseConsumer<Membership>> {
        let membership = Membership::new(self.topics[0].1.clone(), self.listeners.clone(), self.complaints.clone());
        let consumer: BaseConsumer<_> = self.kafka.0.config.consumer(&self.group).create_with_context(membership)?;
        consumer.subscribe(topics)?;
        Ok(consumer)
    }

    /// Returns when this consumer should leave the group.
    fn consume(&self, consumer: &BaseConsumer<Membership>, topics: &[&str]) {
        let (mut waiting, mut reviewed) = (None, Instant::now());
        while !self.records.is_closed() && self.presence.holds() && consumer.client().fatal_error().is_none() {
            if reviewed.elapsed() >= REVIEW_INTERVAL {
                if self.readable() != topics {
                    break;
                }
                if self.kafka.0.config.group_protocol() == GroupProtocol::Consumer {
                    self.listeners.joined.set(is_admitted(consumer));
                }
                reviewed = Instant::now();
            }
            self.store_offsets(consumer);
            if let Some(record) = waiting.take().or_else(|| self.poll(consumer))
                && let Err(TrySendError::Full(record)) = self.records.try_send(record)
            {
                waiting = Some(record);
                std::thread::sleep(FULL_QUEUE_PAUSE);
            }
        }
        self.store_offsets(consumer);
    }

    fn poll(&self, consumer: &BaseConsumer<Membership>) -> Option<Record> {
        // An error has already reached the context, with its reason.
        let message = consumer.poll(POLL_INTERVAL)?.ok()?;
        let (topic, _) = self.topics.iter().find(|(_, name)| name == message.topic())?;
        Some(Record {
            topic: *topic,
            partition: message.partition(),
            offset: message.offset(),
            bytes: message.payload().unwrap_or_default().to_vec(),
        })
    }

    fn store_offsets(&self, consumer: &BaseConsumer<Membership>) {
        let passed = std::mem::take(&mut *self.offsets.lock().expect("no holder panics"));
        if passed.is_empty() {
            return;
        }
        let mut list = TopicPartitionList::new();
        for ((topic, partition), next) in passed {
            _ = list.add_partition_offset(&self.kafka.0.config.name(topic.name()), partition, Offset::Offset(next));
        }
        // This fails for a partition that has just moved. Its new owner then sees repeats.
        _ = consumer.store_offsets(&list);
    }
}
