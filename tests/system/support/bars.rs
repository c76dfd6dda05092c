//! Synthetic daily bars.

use std::ops::RangeBounds;

use picket_trading::{Time, Timeframe};
use serde_json::{Value, json};

/// One stream of `1d` bars from 2000-01-01 on, in the form that `POST /api/v1/bars` takes.
#[derive(Debug, Clone)]
pub struct Bars(pub Vec<Value>);

impl Bars {
    /// A seeded random walk around 100, with small gaps.
    pub fn walk(symbol: &str, seed: u64, count: usize) -> Self {
        let bars = picket_samples::random_walk(seed, Timeframe::DAY).take(count);
        Self::from_prices(symbol, bars.map(|bar| [bar.open, bar.high, bar.low, bar.close]))
    }

    /// Bars that stay at one price each.
    pub fn flat(symbol: &str, prices: &[impl ToString]) -> Self {
        Self::from_prices(symbol, prices.iter().map(|price| [(); 4].map(|()| price.to_string())))
    }

    /// Each item is open, high, low and close.
    pub fn from_prices(symbol: &str, prices: impl IntoIterator<Item = [impl ToString; 4]>) -> Self {
        let prices = prices.into_iter().map(|bar| bar.map(|price| price.to_string()));
        let bar = |([open, high, low, close], day): ([String; 4], i64)| {
            json!({
                "symbol": symbol, "timeframe": "1d", "time": Time::from_seconds(946_684_800 + day * 86_400),
                "open": open, "high": high, "low": low, "close": close, "volume": "1000",
            })
        };
        Self(prices.zip(0..).map(bar).collect())
    }

    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        Self(self.0[(range.start_bound().cloned(), range.end_bound().cloned())].to_vec())
    }

    pub fn csv(&self) -> String {
        let columns = ["time", "open", "high", "low", "close", "volume"];
        let rows = self.0.iter().map(|bar| columns.map(|column| bar[column].as_str().unwrap()));
        std::iter::once(columns).chain(rows).map(|row| row.join(",") + "\n").collect()
    }
}
