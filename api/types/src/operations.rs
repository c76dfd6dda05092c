//! The operator's view of the system.

use picket_trading::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Awaited, StrategyRecord, StreamSummary};

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Status)]
pub struct SystemStatus {
    pub fleets: Vec<FleetProgress>,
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
