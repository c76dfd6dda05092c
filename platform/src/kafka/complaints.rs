//! What a consumer's errors mean for the operator.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;

/// librdkafka reports a lasting fault at every attempt.
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Complaints {
    group: String,
    logged: Mutex<HashMap<i32, Instant>>,
}

impl Complaints {
    pub fn new(group: String) -> Self {
        count_undecodable(0);
        Self { group, logged: Mutex::default() }
    }

    pub fn report(&self, code: Code, reason: &str) {
        let advice = match code {
            Code::BadCompression | Code::BadMessage | Code::InvalidMessage | Code::NotImplemented => {
                count_undecodable(1);
                Some("a batch cannot be decoded, and its partition waits until the group's offset is moved past it")
            }
            Code::InvalidSessionTimeout => Some(
                "the broker refuses the session; set KAFKA_SESSION_TIMEOUT_MS between the broker's \
                 group.min.session.timeout.ms and group.max.session.timeout.ms",
            ),
            Code::GroupAuthorizationFailed => Some("the broker's ACLs forbid this group; grant Read on it"),
            Code::TopicAuthorizationFailed => Some("the broker's ACLs forbid a topic of this group; grant Read on it"),
            _ => None,
        };
        let mut logged = self.logged.lock().expect("no holder panics");
        if logged.get(&(code as i32)).is_some_and(|last| last.elapsed() < REPEAT_INTERVAL) {
            return;
        }
        logged.insert(code as i32, Instant::now());
        match advice {
            Some(advice) => tracing::error!(group = self.group, reason, "{advice}"),
            None => tracing::warn!(group = self.group, reason, "Kafka consumer"),
        }
    }
}

fn count_undecodable(attempts: u64) {
    metrics::counter!("picket_kafka_undecodable_total").increment(attempts);
}
