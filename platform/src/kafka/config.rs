//! Every librdkafka setting that differs from its default, with the reason. `KAFKA_*` overrides them.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use rdkafka::ClientConfig;

use crate::{Error, Result, Settings, setting};

const COMMON: [(&str, &str); 5] = [
    // A dead peer is otherwise noticed only on the next write.
    ("socket.keepalive.enable", "true"),
    // Messages are small and someone is waiting for each.
    ("socket.nagle.disable", "true"),
    // The default waits up to 10 s after the broker is back.
    ("reconnect.backoff.max.ms", "500"),
    // An auto-created topic gets the broker's partition count.
    ("allow.auto.create.topics", "false"),
    // Picket exports its own metrics.
    ("enable.metrics.push", "false"),
];

const PRODUCER: [(&str, &str); 4] = [
    // Long enough to gather one transaction's messages.
    ("linger.ms", "1"),
    // By then the receiver has read the stored message.
    ("message.timeout.ms", "5000"),
    // Keeps memory flat while the broker is away.
    ("queue.buffering.max.kbytes", "32768"),
    // Nobody waits for a delivery, so only a failure need wake a thread.
    ("delivery.report.only.error", "true"),
];

/// Left out if idempotence is turned on, which needs every replica's answer.
const LEADER_ONLY: [(&str, &str); 1] = [
    // librdkafka sends a request for each partition, and a broker answers a connection's one by one, so waits for
    // replicas would add up. A copy that is lost, repeated or overtaken costs at most a read from PostgreSQL.
    ("acks", "1"),
];

const CONSUMER: [(&str, &str); 6] = [
    // An offset is stored only after the transaction that applied its message.
    ("enable.auto.offset.store", "false"),
    // The default skips what was sent before the group first joined.
    ("auto.offset.reset", "earliest"),
    // The default pauses a full queue for 1 s.
    ("fetch.queue.backoff.ms", "10"),
    // Keeps memory flat behind a slow receiver.
    ("queued.max.messages.kbytes", "8192"),
    // A stuck process gives up its partitions after this long, not after five minutes.
    ("max.poll.interval.ms", "60000"),
    // Finds a topic that was made again after the broker lost it.
    ("topic.metadata.refresh.interval.ms", "10000"),
];

/// With `group.protocol=consumer` the broker decides these, and librdkafka refuses them.
const CLASSIC_GROUP: [(&str, &str); 3] = [
    // Shards that do not move keep flowing during a rebalance.
    ("partition.assignment.strategy", "cooperative-sticky"),
    // The default of a broker's `group.min.session.timeout.ms`. librdkafka's is 45 s.
    ("session.timeout.ms", "6000"),
    // Members learn of a rebalance from a heartbeat's reply.
    ("heartbeat.interval.ms", "500"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum GroupProtocol {
    Classic,
    Consumer,
}

#[derive(Clone)]
pub(super) struct Config {
    overrides: BTreeMap<String, String>,
    prefix: String,
    role: String,
    /// For topics that Picket creates. Without it, one on each broker, up to three.
    pub replication: Option<NonZeroU16>,
}

impl Config {
    pub fn new(settings: &Settings, role: &str) -> Result<Self> {
        if !settings.kafka.contains_key("bootstrap.servers") {
            return Err(Error::Setting("KAFKA_BOOTSTRAP_SERVERS is not set".into()));
        }
        Ok(Self {
            overrides: settings.kafka.clone(),
            prefix: settings.topic_prefix.clone(),
            role: role.into(),
            replication: setting("PICKET_TOPIC_REPLICATION")?,
        })
    }

    /// The full name of a topic or a group.
    pub fn name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn group_protocol(&self) -> GroupProtocol {
        match self.overrides.get("group.protocol") {
            Some(protocol) if protocol.eq_ignore_ascii_case("consumer") => GroupProtocol::Consumer,
            _ => GroupProtocol::Classic,
        }
    }

    pub fn admin(&self) -> ClientConfig {
        self.build(&[])
    }

    pub fn producer(&self) -> ClientConfig {
        let idempotent = self.overrides.get("enable.idempotence").is_some_and(|value| value != "false");
        self.build(&[&PRODUCER, if idempotent { &[] } else { &LEADER_ONLY }])
    }

    pub fn consumer(&self, group: &str) -> ClientConfig {
        let classic = self.group_protocol() == GroupProtocol::Classic;
        let mut config = self.build(&[&CONSUMER, if classic { &CLASSIC_GROUP } else { &[] }]);
        config.set("group.id", self.name(group));
        config
    }

    fn build(&self, defaults: &[&[(&str, &str)]]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("client.id", format!("picket-{}", self.role));
        for (key, value) in COMMON.iter().chain(defaults.iter().copied().flatten()) {
            config.set(*key, *value);
        }
        config.extend(self.overrides.clone());
        config
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(overrides: &[(&str, &str)]) -> Config {
        let mut settings = Settings::new(String::new());
        settings.kafka.insert("bootstrap.servers".into(), "127.0.0.1:1".into());
        settings.kafka.extend(overrides.iter().map(|&(key, value)| (key.into(), value.into())));
        Config::new(&settings, "test").unwrap()
    }

    #[test]
    fn librdkafka_is_left_with_none_of_its_harmful_defaults() {
        let consumer = config(&[]).consumer("group").create_native_config().unwrap();
        for (key, value) in [
            ("enable.auto.offset.store", "false"),
            // librdkafka's first name for `earliest`.
            ("auto.offset.reset", "smallest"),
            ("session.timeout.ms", "6000"),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("fetch.queue.backoff.ms", "10"),
            ("socket.keepalive.enable", "true"),
            ("allow.auto.create.topics", "false"),
        ] {
            assert_eq!(consumer.get(key).unwrap(), value, "{key}");
        }
    }

    #[test]
    fn a_producer_waits_only_for_the_leader_unless_it_is_made_idempotent() {
        let acks = |overrides| config(overrides).producer().get("acks").map(String::from);
        assert_eq!(acks(&[]).as_deref(), Some("1"));
        assert_eq!(acks(&[("enable.idempotence", "true")]), None);
    }

    #[test]
    fn a_setting_overrides_a_default_and_the_consumer_protocol_drops_the_classic_ones() {
        let consumer = config(&[("group.protocol", "consumer"), ("max.poll.interval.ms", "9000")]).consumer("group");
        assert_eq!(consumer.get("max.poll.interval.ms"), Some("9000"));
        assert_eq!(consumer.get("session.timeout.ms"), None);
    }
}
