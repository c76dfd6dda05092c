//! Changes to a strategy or to a whole sweep.

use picket_trading::{BarNumber, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    /// Also close the position, at the next open.
    #[serde(default)]
    pub flatten: bool,
    /// Also make no more calls on bars that were accepted earlier and are still waiting.
    #[serde(default)]
    pub now: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Update {
    /// Without it, the script stays.
    pub source: Option<String>,
    /// Shown in error messages.
    pub file_name: Option<String>,
    /// Parameters that are not named here keep their values, if the script still has them.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub params: Map<String, Value>,
    /// Wait for the first bar that opens at or after this time.
    pub from: Option<Time>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Steered {
    pub strategies: u64,
    /// The number of the first bar that it applies to, unless it waits for a time.
    #[schema(value_type = Option<u64>)]
    pub from_bar: Option<BarNumber>,
    /// When the last bar that it does not apply to opened.
    pub after: Option<Time>,
}
