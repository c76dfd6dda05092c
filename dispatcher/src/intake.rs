//! What reaches the dispatcher over Kafka: bars from outside sources, and wake-ups from the API.

use std::collections::VecDeque;
use std::time::Duration;

use picket_api::{NewBar, Sender};
use picket_platform::kafka::{Record, Subscription, Topic};
use picket_platform::{Result, Role, crash, dead_letter};

use crate::Refusal;
use crate::bars::{self, Limits};

const RECORDS_AT_ONCE: usize = 2_048;

pub(crate) struct Intake {
    subscription: Subscription,
    limits: Limits,
    /// Taken from Kafka and not yet stored.
    held: VecDeque<Record>,
}

impl Intake {
    pub fn new(subscription: Subscription, limits: Limits) -> Self {
        Self { subscription, limits, held: VecDeque::new() }
    }

    /// Waits up to `limit` for records, stores their bars, and says whether any came.
    pub async fn take(&mut self, role: &Role, limit: Duration) -> Result<bool> {
        if self.held.is_empty() {
            let mut records = Vec::new();
            _ = tokio::time::timeout(limit, self.subscription.records.recv_many(&mut records, RECORDS_AT_ONCE)).await;
            if records.is_empty() {
                return Ok(false);
            }
            for record in records {
                match record.topic {
                    Topic::Bars => self.held.push_back(record),
                    _ => self.subscription.passed(record.topic, record.partition, record.offset + 1),
                }
            }
        } else {
            tokio::time::sleep(limit).await;
        }
        self.store_held(role).await?;
        Ok(true)
    }

    async fn store_held(&mut self, role: &Role) -> Result<()> {
        let mut count = self.held.len();
        while !self.held.is_empty() {
            count = count.min(self.held.len());
            match self.store_first(role, count).await {
                Ok(()) => {}
                Err(Refusal::Platform(error)) => return Err(error),
                Err(Refusal::Behind(_)) => return Ok(()),
                // Halving finds the bad record without costing its neighbours a transaction each.
                Err(_) if count > 1 => {
                    count /= 2;
                    continue;
                }
                Err(refusal) => {
                    dead_letter::bury(&role.db, &role.kafka, &[(self.held[0].clone(), refusal.to_string())]).await?
                }
            }
            crash::point("dispatcher.bars-stored");
            for record in self.held.drain(..count) {
                self.subscription.passed(record.topic, record.partition, record.offset + 1);
            }
            count *= 2;
        }
        Ok(())
    }

    async fn store_first(&self, role: &Role, count: usize) -> Result<(), Refusal> {
        let bars: Result<Vec<NewBar>, _> =
            self.held.iter().take(count).map(|record| serde_json::from_slice(&record.bytes)).collect();
        let bars = bars.map_err(|error| Refusal::Invalid {
            code: "invalid_bar",
            detail: format!("it is no bar in JSON: {error}"),
        })?;
        bars::store(&role.db, &bars, Sender::Feed, self.limits).await.map(drop)
    }

    pub async fn close(self) {
        self.subscription.close().await;
    }
}
