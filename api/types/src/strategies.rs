//! Adding strategies and looking at them.

use std::collections::BTreeMap;

use picket_trading::{AccountId, BarNumber, Terms, Time, Timeframe};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, EnumString, IntoStaticStr};
use utoipa::{IntoParams, ToSchema};

use crate::opening::with_opening;
use crate::{Pnl, UniverseRecord};

with_opening! {
    pub struct NewStrategy {
        #[schema(example = "hold", min_length = 1)]
        pub name: String,
        /// Give this or `symbols`.
        #[schema(example = "SPY", min_length = 1)]
        pub symbol: Option<String>,
        /// A universe, to which symbols can be added later.
        #[schema(min_items = 1, max_items = 5000)]
        pub symbols: Option<Vec<String>>,
        /// On live streams, how long after its first bar a moment of the universe closes without the others.
        #[schema(maximum = 604800)]
        pub grace_seconds: Option<u32>,
        pub timeframe: Timeframe,
        #[schema(example = "def on_bar(ctx):\n    order_target(1)\n")]
        pub source: String,
        /// Shown in error messages.
        pub file_name: Option<String>,
        /// Each parameter's value, or an array of the values to sweep. Swept values are added to the name, in this order.
        #[serde(default)]
        #[schema(value_type = Object)]
        pub params: Map<String, Value>,
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Added {
    pub name: String,
    pub strategies: u64,
    /// The names of the first and the last strategy.
    pub first: String,
    pub last: String,
    /// The number of the first bar that they will see. A stream's bars count from 0.
    #[schema(value_type = u64)]
    pub from_bar: BarNumber,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StrategyQuery {
    /// Only the members of this sweep.
    #[param(nullable = false)]
    pub sweep: Option<String>,
    /// Those that are archived, instead of the others.
    #[serde(default)]
    pub archived: bool,
    /// The `id` of the last row of the page before.
    #[param(nullable = false)]
    pub after: Option<u64>,
    #[param(minimum = 1, maximum = 10000, default = 100, nullable = false)]
    pub limit: Option<u32>,
}

// In the order of their names, which is that of a sweep's counts.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StrategyStatus {
    Paused,
    Quarantined,
    Running,
    Stopped,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Strategy)]
pub struct StrategyRecord {
    #[schema(value_type = u64)]
    pub id: AccountId,
    pub name: String,
    /// The name that it was added under.
    pub sweep: String,
    /// Of a universe, the first.
    pub symbol: String,
    /// How many symbols it has.
    pub symbol_count: u32,
    pub timeframe: Timeframe,
    #[schema(value_type = u64)]
    pub first_bar: BarNumber,
    #[schema(value_type = Object)]
    pub params: Map<String, Value>,
    pub status: StrategyStatus,
    /// Why it was halted.
    pub reason: Option<String>,
    /// The line of the script that failed.
    pub line: Option<u32>,
    /// The bar on which it failed.
    pub quarantined_at: Option<Time>,
}

impl StrategyRecord {
    /// Such as `SPY`, or `SPY and 5 more`.
    pub fn symbols(&self) -> String {
        match self.symbol_count {
            ..=1 => self.symbol.clone(),
            count => format!("{} and {} more", self.symbol, count - 1),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Shown {
    Strategy(Box<StrategyDetail>),
    Sweep(SweepSummary),
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StrategyDetail {
    #[serde(flatten)]
    pub strategy: StrategyRecord,
    pub board: Option<String>,
    pub terms: Terms,
    #[serde(flatten)]
    pub pnl: Pnl,
    /// Present if it was added with `symbols`.
    pub universe: Option<UniverseRecord>,
    /// Present while it waits for bars.
    pub warm_up: Option<WarmUp>,
    /// The text of `line`.
    pub source_line: Option<String>,
    pub source: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct WarmUp {
    /// How many bars the stream must have before `on_bar` runs.
    pub bars_needed: u32,
    /// How many it has.
    pub bars: u64,
    /// The same in words, with the symbol, timeframe or column that it waits for.
    pub detail: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SweepSummary {
    pub name: String,
    /// The status of all of its strategies, or `mixed`.
    #[schema(value_type = String)]
    pub status: SweepStatus,
    pub strategies: u64,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub statuses: BTreeMap<StrategyStatus, u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SweepStatus {
    Mixed,
    #[serde(untagged)]
    All(StrategyStatus),
}

impl SweepSummary {
    pub fn new(name: String, statuses: BTreeMap<StrategyStatus, u64>) -> Self {
        let sole = statuses.keys().next().filter(|_| statuses.len() == 1);
        let status = sole.map_or(SweepStatus::Mixed, |status| SweepStatus::All(*status));
        Self { name, status, strategies: statuses.values().sum(), statuses }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = LogLine)]
pub struct LogRecord {
    /// The strategy's id and the line's number, as in `12-345`.
    pub id: String,
    pub strategy: String,
    /// The bar on which it was printed.
    pub time: Time,
    pub text: String,
}
