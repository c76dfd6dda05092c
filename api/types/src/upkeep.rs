//! Acts that change stored history: mending bars, and deleting.

use picket_trading::{Bar, Price, Quantity, Split, Time, Timeframe, WrittenTime};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::{Author, NewBar};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Consent {
    /// Without it, the answer says what would change, and nothing does.
    #[serde(default)]
    pub apply: bool,
    pub by: Author,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MendBars {
    /// Of one stream. Each replaces the bar of its time, or fills a gap. Those that are stored as they are change nothing.
    pub bars: Vec<NewBar>,
    pub consent: Consent,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DropBars {
    pub symbol: String,
    pub timeframe: Timeframe,
    /// Each as a bar's `time`. Without the list, all of the stream's bars go.
    pub times: Option<Vec<WrittenTime>>,
    pub consent: Consent,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Prune {
    pub before: Time,
    pub consent: Consent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ActKind {
    Mend,
    Drop,
    Delete,
    Prune,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Act {
    /// Only an act that has changed something has one.
    pub id: Option<u64>,
    pub at: Time,
    pub operator: String,
    pub reason: String,
    pub kind: ActKind,
    /// A stream, a name or a time.
    pub subject: String,
    #[serde(flatten)]
    pub extent: Extent,
    /// Oldest first. The bars of a stream that is dropped whole are not listed.
    pub changes: Vec<BarChange>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Extent {
    /// Corrected, added or removed.
    pub bars: u64,
    /// Left out, since they come after the stream's last.
    pub newer_bars: u64,
    /// Recomputed, or deleted.
    pub accounts: u64,
    /// Not pruned, since they had entries on their way to the ledger throughout.
    pub busy_accounts: u64,
    /// Those that go. Recomputed strategies make theirs again.
    pub orders: u64,
    /// Fills and adjustments, likewise.
    pub entries: u64,
    /// Traders' fills on the bars that change. They stay as they are.
    pub standing_fills: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BarChange {
    pub time: Time,
    /// A gap has none.
    pub before: Option<Prices>,
    /// A bar that is removed has none.
    pub after: Option<Prices>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Prices {
    pub open: Price,
    pub high: Price,
    pub low: Price,
    pub close: Price,
    pub volume: Quantity,
    pub split: Option<Split>,
    pub dividend: Option<Price>,
}

impl Prices {
    pub fn of(&Bar { open, high, low, close, volume, split, dividend, .. }: &Bar) -> Self {
        Self { open, high, low, close, volume, split, dividend }
    }
}
