//! The symbols of a strategy that has several.

use picket_trading::{BarNumber, Time, Timeframe};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SymbolChange {
    /// They join the end of the universe, or take their old places.
    #[serde(default)]
    pub add: Vec<String>,
    /// Their orders are cancelled and their positions closed.
    #[serde(default)]
    pub remove: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Universe)]
pub struct UniverseRecord {
    /// In its order, as they are from the next moment.
    pub symbols: Vec<String>,
    /// Those of them that had bars, and have ended.
    pub ended: Vec<String>,
    /// How many have closed, which is the number of the next.
    #[schema(value_type = u64)]
    pub moments: BarNumber,
    pub grace_seconds: u32,
    pub waiting: Option<Awaited>,
}

/// A moment that cannot close yet.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Awaited {
    /// The name that its strategies were added under.
    pub sweep: String,
    pub timeframe: Timeframe,
    pub time: Time,
    /// The first ten of the symbols whose bars it waits for.
    pub symbols: Vec<String>,
    pub symbol_count: u64,
    /// On live streams, when it closes without them.
    pub due_at: Option<Time>,
}

impl std::fmt::Display for Awaited {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "waits for the {} bar of {} from {}", self.timeframe, self.time, self.symbols.join(", "))?;
        match self.symbol_count - self.symbols.len() as u64 {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }?;
        self.due_at.map_or(Ok(()), |due| write!(f, ", until {due}"))
    }
}
