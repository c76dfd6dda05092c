//! Bars in, and the streams that they make.

use picket_trading::{AmountError, Bar, Columns, Money, Price, Quantity, Split, Time, Timeframe, WrittenTime};
use serde::de::{Deserializer, Error};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::amount::Amount;

/// A bar as sources send it, over HTTP or Kafka. Any other field is a number that scripts can read by its name.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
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
    /// How many shares each one became before the open: 4 for four-for-one, 1 for none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Amount>)]
    pub split: Option<Split>,
    /// Paid before the open on each share held, after the split.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "dividend")]
    #[schema(value_type = Option<Amount>)]
    pub dividend: Option<Price>,
    #[serde(flatten, deserialize_with = "columns")]
    #[schema(value_type = std::collections::BTreeMap<String, Amount>)]
    pub columns: Columns,
}

fn dividend<'de, D: Deserializer<'de>>(written: D) -> Result<Option<Price>, D::Error> {
    let paid = Option::<Money>::deserialize(written)?.filter(|paid| !paid.is_zero());
    let read = |paid: Money| paid.to_string().parse().map_err(|error: AmountError| format!("`{paid}` {error}"));
    paid.map(read).transpose().map_err(Error::custom)
}

fn columns<'de, D: Deserializer<'de>>(written: D) -> Result<Columns, D::Error> {
    let read = |(name, cell): (String, serde_json::Value)| {
        let number = cell.as_f64().or_else(|| cell.as_str()?.parse().ok()).filter(|number| number.is_finite());
        if number.is_none() && !cell.is_null() {
            return Err(Error::custom(format!(
                "unknown field `{name:.60}`; any other field of a bar must be a number"
            )));
        }
        Ok((name.try_into().map_err(Error::custom)?, number))
    };
    serde_json::Map::deserialize(written)?.into_iter().map(read).collect()
}

impl NewBar {
    /// With no other columns.
    pub fn of(symbol: &str, timeframe: Timeframe, time: WrittenTime, bar: &Bar) -> Self {
        let (Bar { open, high, low, close, volume, split, dividend, .. }, columns) = (*bar, Columns::new());
        Self { symbol: symbol.into(), timeframe, time, open, high, low, close, volume, split, dividend, columns }
    }

    pub fn bar(&self) -> Bar {
        let Self { open, high, low, close, volume, dividend, .. } = *self;
        let split = self.split.and_then(Split::if_any);
        Bar { time: self.time.open(self.timeframe), open, high, low, close, volume, split, dividend }
    }
}

/// A source's word that it has sent all the bars of these symbols that opened up to a time.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Passed {
    pub symbols: Vec<String>,
    pub timeframe: Timeframe,
    /// As a bar's `time`.
    pub time: WrittenTime,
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
