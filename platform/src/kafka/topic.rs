//! Picket's topics, and their creation.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::ops::RangeInclusive;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::{Client, ClientContext, DefaultClientContext};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::config::Config;
use crate::Result;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const COPIES: i32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Batches,
    Intents,
    Trades,
    /// Closed bars from outside sources, as JSON.
    Bars,
    /// Empty messages that tell the dispatcher to look for new input.
    Wake,
    DeadLetters,
}

impl Topic {
    pub const ALL: [Self; 6] = [Self::Batches, Self::Intents, Self::Trades, Self::Bars, Self::Wake, Self::DeadLetters];

    pub fn name(self) -> &'static str {
        match self {
            Self::Batches => "qd.strategy.evaluate.v1",
            Self::Intents => "qd.order.intent.v1",
            Self::Trades => "qd.order.event.v1",
            Self::Bars => "qd.market.bar.closed.v1",
            Self::Wake => "qd.runtime.wake.v1",
            Self::DeadLetters => "qd.runtime.dlq.v1",
        }
    }

    /// What Picket creates it with. An existing topic is used with the count that it has.
    pub fn partitions(self) -> u32 {
        match self {
            Self::Batches => 32,
            Self::Intents | Self::Trades | Self::Bars => 4,
            Self::Wake | Self::DeadLetters => 1,
        }
    }

    fn retention(self) -> Duration {
        match self {
            // Only these two hold something that PostgreSQL may not.
            Self::Bars | Self::DeadLetters => Duration::from_secs(7 * 86_400),
            _ => Duration::from_secs(3_600),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Present {
        partitions: u32,
    },
    /// Not listed yet. A new topic counts only once it is, so that nobody subscribes too early.
    Awaited,
    Refused(Code),
}

impl Standing {
    /// Whether only an administrator can change it.
    pub fn is_forbidden(self) -> bool {
        matches!(self, Self::Refused(Code::TopicAuthorizationFailed | Code::PolicyViolation))
    }
}

/// Looks up every topic, and creates those that are missing. One that is refused holds up no other.
pub(super) fn ensure_all(config: &Config, client: &Client<impl ClientContext>) -> Result<BTreeMap<Topic, Standing>> {
    let (mut standings, mut missing, mut live_brokers) = (BTreeMap::new(), Vec::new(), 0);
    for topic in Topic::ALL {
        let name = config.name(topic.name());
        let metadata = client.fetch_metadata(Some(&name), REQUEST_TIMEOUT)?;
        let found = metadata.topics().first();
        live_brokers = metadata.brokers().len();
        match (found.map_or(0, |found| found.partitions().len()), found.and_then(|found| found.error()).map(Code::from))
        {
            (0, None | Some(Code::UnknownTopicOrPartition)) => missing.push((topic, name)),
            (0, Some(error)) => _ = standings.insert(topic, Standing::Refused(error)),
            (count, _) => _ = standings.insert(topic, Standing::Present { partitions: count as u32 }),
        }
    }
    if !missing.is_empty() {
        let (admin, copies) = (config.admin().create()?, acceptable_copies(config.replication, live_brokers));
        for (topic, name) in missing {
            standings.insert(topic, create(&admin, topic, &name, copies.clone())?);
        }
    }
    Ok(standings)
}

/// A client sees only the live brokers. The controller also counts those that are down, and refuses more
/// copies than it has brokers, so the most that it accepts is the right number.
fn acceptable_copies(chosen: Option<NonZeroU16>, live_brokers: usize) -> RangeInclusive<i32> {
    match chosen {
        Some(copies) => copies.get().into()..=copies.get().into(),
        None => (live_brokers as i32).clamp(1, COPIES)..=COPIES,
    }
}

fn create(
    admin: &AdminClient<DefaultClientContext>,
    topic: Topic,
    name: &str,
    copies: RangeInclusive<i32>,
) -> Result<Standing> {
    let options =
        AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT * 2)).operation_timeout(Some(REQUEST_TIMEOUT));
    let retention = topic.retention().as_millis().to_string();
    let mut refusal = Code::InvalidReplicationFactor;
    for replication in copies.rev() {
        let new = NewTopic::new(name, topic.partitions() as i32, TopicReplication::Fixed(replication))
            .set("retention.ms", &retention)
            // Retention removes only closed segments.
            .set("segment.ms", &retention);
        match futures::executor::block_on(admin.create_topics([&new], &options))?.pop() {
            // Every role starts by doing this.
            Some(Err((_, Code::TopicAlreadyExists))) => return Ok(Standing::Awaited),
            Some(Err((_, code))) => refusal = code,
            _ => {
                tracing::info!(topic = name, partitions = topic.partitions(), replication, "created");
                return Ok(Standing::Awaited);
            }
        }
        if !matches!(refusal, Code::InvalidReplicationFactor | Code::PolicyViolation) {
            break;
        }
    }
    Ok(Standing::Refused(refusal))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_copies_are_asked_for_and_no_fewer_accepted_than_there_are_live_brokers() {
        for (chosen, live_brokers, copies) in
            [(0, 1, 1..=3), (0, 2, 2..=3), (0, 5, 3..=3), (2, 5, 2..=2), (4, 1, 4..=4)]
        {
            assert_eq!(acceptable_copies(NonZeroU16::new(chosen), live_brokers), copies);
        }
    }
}
