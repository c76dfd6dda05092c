//! Judging fleets and moving shards between them.

use picket_trading::{BarNumber, Time};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub fleet: String,
    /// Those on which the fleet is authoritative.
    pub shards: u64,
    pub percent: u64,
    pub strategies: u64,
    pub workers: u64,
    pub builds: Vec<String>,
    /// The age of the oldest bar or batch that waits on its authoritative shards.
    pub lag_seconds: f64,
    pub differences: u64,
    /// Batches that the current build fell too far behind to compare.
    pub skipped: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Differences {
    pub fleet: String,
    /// Batches compared in the last 24 hours. With none, having no difference means nothing.
    pub compared: u64,
    pub total: u64,
    /// The earliest ones, by bar.
    pub differences: Vec<Difference>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// Or `chunk N`, when only the stored state of a group of strategies differs.
    pub strategy: String,
    #[schema(value_type = u64)]
    pub bar: BarNumber,
    /// The bar's open. A command can differ before its stream has a bar.
    pub time: Option<Time>,
    pub authority: String,
    pub authority_answer: String,
    pub shadow: String,
    pub shadow_answer: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GateWindow {
    /// How long the fleet must have kept up. The default is 600.
    pub window_seconds: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Gates {
    pub fleet: String,
    pub ok: bool,
    pub gates: Vec<Gate>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Gate {
    pub name: String,
    pub ok: bool,
    pub evidence: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Drill)]
pub struct DrillResult {
    pub build: String,
    pub passed: bool,
    pub summary: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Author {
    pub operator: String,
    #[serde(default)]
    pub reason: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveTerms {
    /// The share to reach. Only the route that sets a share takes it.
    pub percent: Option<i64>,
    /// Refuse unless the fleet now has this percentage.
    pub from: Option<u64>,
    /// Waive the gates, and the need for a live worker.
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub dry_run: bool,
    pub window_seconds: Option<u64>,
    pub by: Author,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = Action)]
pub enum MoveKind {
    Set,
    Rollback,
    Withdraw,
    Retire,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Move {
    /// None for a dry run, and when there was nothing to move.
    pub id: Option<u64>,
    pub at: Time,
    pub operator: String,
    pub reason: String,
    pub action: MoveKind,
    pub fleet: String,
    /// The fleet's percentage of the shards.
    pub before: u64,
    pub after: u64,
    /// The shards that changed hands.
    pub shards: Vec<u8>,
    /// The fleets that they came from or went to.
    pub others: Vec<String>,
    pub strategies: u64,
    pub forced: bool,
}
