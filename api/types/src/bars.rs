//! Bars in, and the streams that they make.

use picket_trading::{Bar, Price, Quantity, Time, Timeframe, WrittenTime};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::amount::Amount;

/// A bar as sources send it, over HTTP or Kafka.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Bar)]
pub struct NewBar {
    pub symbol: String,
    pub timeframe: Timeframe,
    /// When the bar opened. Of a bar of a day or longer, only the date that is written counts.
    pub time: WrittenTime,
    #[schema(value_type = Amount)]
    pub open: Price,
    #[schema(value_type = Amount)]
    pub high: Price,
    #[schema(value_type = Amount)]
    pub low: Price,
    #[schema(value_type = Amount)]
    pub close: Price,
    #[schema(value_type = Amount)]
    pub volume: Quantity,
}

impl NewBar {
    pub fn of(symbol: &str, timeframe: Timeframe, time: WrittenTime, bar: &Bar) -> Self {
        let Bar { open, high, low, close, volume, .. } = *bar;
        Self { symbol: symbol.into(), timeframe, time, open, high, low, close, volume }
    }

    pub fn bar(&self) -> Bar {
        let Self { open, high, low, close, volume, .. } = *self;
        Bar { time: self.time.open(self.timeframe), open, high, low, close, volume }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Feed,
    /// Its bars are history, however recent, and make no stream live.
    Replay,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct BarsQuery {
    /// The bars are history, however recent, and make no stream live.
    #[serde(default)]
    replay: bool,
}

impl BarsQuery {
    pub fn of(sender: Sender) -> Self {
        Self { replay: sender == Sender::Replay }
    }

    pub fn sender(&self) -> Sender {
        if self.replay { Sender::Replay } else { Sender::Feed }
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub stored: u64,
    /// Equal to a bar that was already stored.
    pub repeated: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Stream)]
pub struct StreamSummary {
    pub symbol: String,
    pub timeframe: Timeframe,
    pub bars: u64,
    /// When the last bar opened.
    pub last: Option<Time>,
    pub live: bool,
    /// Live, and the next bar is overdue by a timeframe, and by at least five minutes. A late feed's is due as late as its last.
    pub stale: bool,
}
