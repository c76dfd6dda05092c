//! Tells a role whether its consumer is in the group, and which partitions it has.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use rdkafka::{ClientContext, TopicPartitionList, bindings};
use tokio::sync::watch;

use super::complaints::Complaints;
use crate::Condition;

#[derive(Clone)]
pub(super) struct Listeners {
    pub partitions: watch::Sender<BTreeSet<i32>>,
    pub joined: Condition,
}

pub(super) struct Membership {
    topic: String,
    listeners: Mutex<Option<Listeners>>,
    complaints: Arc<Complaints>,
}

impl Membership {
    pub fn new(topic: String, listeners: Listeners, complaints: Arc<Complaints>) -> Self {
        Self { topic, listeners: Mutex::new(Some(listeners)), complaints }
    }

    /// Reports that nothing is assigned, and nothing more after that.
    pub fn retire(&self) {
        if let Some(Listeners { partitions, joined }) = self.listeners.lock().expect("no holder panics").take() {
            partitions.send_replace(BTreeSet::new());
            joined.set(false);
        }
    }
}

/// Under the `consumer` protocol no callback announces an empty assignment. Only the member's epoch,
/// which is positive from its admission until it is fenced, shows that it has joined.
#[allow(unsafe_code, reason = "rdkafka has no wrapper for the epoch")]
pub(super) fn is_admitted(consumer: &BaseConsumer<Membership>) -> bool {
    // SAFETY: the borrow keeps the client alive, and the metadata is a copy that is ours to destroy.
    unsafe {
        let metadata = bindings::rd_kafka_consumer_group_metadata(consumer.client().native_ptr());
        if metadata.is_null() {
            return false;
        }
        let epoch = bindings::rd_kafka_consumer_group_metadata_generation_id(metadata);
        bindings::rd_kafka_consumer_group_metadata_destroy(metadata);
        epoch > 0
    }
}

impl ClientContext for Membership {
    fn error(&self, error: KafkaError, reason: &str) {
        if let Some(code) = error.rdkafka_error_code() {
            self.complaints.report(code, reason);
        }
    }
}

impl ConsumerContext for Membership {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let Some(Listeners { partitions, joined }) = &*self.listeners.lock().expect("no holder panics") else { return };
        let ours = |list: &TopicPartitionList| {
            list.elements_for_topic(&self.topic).iter().map(|element| element.partition()).collect::<BTreeSet<_>>()
        };
        partitions.send_modify(|assigned| match rebalance {
            Rebalance::Assign(list) => assigned.extend(ours(list)),
            Rebalance::Revoke(list) => *assigned = &*assigned - &ours(list),
            Rebalance::Error(_) => assigned.clear(),
        });
        match rebalance {
            Rebalance::Assign(_) => joined.set(true),
            Rebalance::Revoke(_) if !consumer.assignment_lost() => {}
            _ => joined.set(false),
        }
        tracing::info!(topic = self.topic, partitions = partitions.borrow().len(), "rebalanced");
    }
}
