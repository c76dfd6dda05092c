//! The operator's view of the system.

use picket_trading::{Shard, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Awaited, StrategyRecord, StreamSummary};

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Status)]
pub struct SystemStatus {
    pub fleets: Vec<FleetProgress>,
    /// In the order in which work passes them.
    pub hops: Vec<HopBacklog>,
    /// The ten sweeps that are furthest behind their streams.
    pub arrears: Vec<SweepArrears>,
    /// The ten strategies that have cost the most in the last seconds.
    pub costliest: Vec<StrategyCost>,
    pub stuck: Vec<StuckShard>,
    pub formats: Formats,
    pub streams: Vec<StreamSummary>,
    /// Live streams whose next bar is overdue.
    pub stale_streams: u64,
    /// Universes whose next moment waits for bars.
    pub awaited: Vec<Awaited>,
    pub strategies: u64,
    pub traders: u64,
    pub dead_letters: u64,
    /// Strategies that failed, or that the gateway paused.
    pub quarantined: u64,
    /// The first ten of them.
    pub quarantines: Vec<StrategyRecord>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Fleet)]
pub struct FleetProgress {
    pub name: String,
    pub authoritative_shards: u64,
    /// Authoritative shards without a live lease.
    pub unowned_shards: u64,
    pub dispatched: u64,
    /// On a shard that it shadows, a fleet has completed what it has compared or skipped.
    pub completed: u64,
    /// The age of the oldest stored batch that the fleet has not completed.
    pub backlog_seconds: f64,
    pub workers: Vec<WorkerProgress>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Worker)]
pub struct WorkerProgress {
    pub id: String,
    pub host: String,
    pub pid: u32,
    /// The number of live leases.
    pub shards: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HopBacklog {
    /// `batches` wait for the evaluators, `intents` for the gateway and `trades` for the ledger.
    pub hop: String,
    pub messages: u64,
    /// The age of the oldest.
    pub seconds: f64,
}

impl HopBacklog {
    pub fn receiver(&self) -> &'static str {
        match self.hop.as_str() {
            "batches" => "evaluators",
            "intents" => "order gateway",
            _ => "ledger",
        }
    }
}

/// Bars that the workers have put off, so that other strategies need not wait.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SweepArrears {
    pub sweep: String,
    /// Of its strategy that is furthest behind.
    pub bars: u64,
    /// Since the oldest of them was accepted.
    pub seconds: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StrategyCost {
    pub name: String,
    pub sweep: String,
    /// The share of one core that its calls take.
    pub cores: f64,
    /// Orders that it places, and that fill or end.
    pub orders_per_second: f64,
}

/// A shard that waits because some of its stored data cannot be read.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StuckShard {
    pub hop: String,
    #[schema(value_type = u8)]
    pub shard: Shard,
    pub reason: String,
    pub since: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Formats {
    /// The stored format that every process writes.
    pub written: u16,
    /// The roles and fleets that have a build which cannot read the format of the newest.
    pub held_back_by: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Settled {
    pub settled: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeadLetter {
    pub id: u64,
    pub received_at: Time,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub reason: String,
    pub size: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct OpenedLetter {
    #[serde(flatten)]
    pub letter: DeadLetter,
    /// The first 64 KiB of the message.
    pub hex: String,
}
