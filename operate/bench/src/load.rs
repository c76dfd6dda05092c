//! The benchmark's strategies and bars.

use anyhow::Result;
use picket_api::{NewBar, NewStrategy, Opening, Sender};
use picket_client::Client;
use picket_trading::Money;

pub const CASH: Money = Money::whole(10_000_000);
const BARS_PER_REQUEST: u64 = 10_000;

/// An example, and the two periods that are swept: name, first value, and the most values to use.
struct Family {
    source: &'static str,
    periods: [(&'static str, u32, u32); 2],
    /// The parameter that makes up the rest of the sweep.
    scale: &'static str,
}

const SMA: Family =
    Family { source: picket_samples::SMA_CROSS, periods: [("fast", 3, 10), ("slow", 14, 50)], scale: "size" };
const RSI: Family =
    Family { source: picket_samples::RSI_REVERSION, periods: [("period", 4, 20), ("low", 28, 10)], scale: "size" };
const BOLLINGER: Family = Family {
    source: picket_samples::BOLLINGER_REVERSION,
    periods: [("period", 10, 50), ("width", 1, 2)],
    scale: "size",
};
const MACD: Family =
    Family { source: picket_samples::MACD_TREND, periods: [("fast", 5, 10), ("slow", 20, 20)], scale: "share" };
const DONCHIAN: Family =
    Family { source: picket_samples::DONCHIAN_BREAKOUT, periods: [("entry", 8, 25), ("exit", 3, 10)], scale: "size" };
const DIP: Family =
    Family { source: picket_samples::DIP_BUYER, periods: [("trend", 20, 50), ("patience", 10, 10)], scale: "size" };
const MIX: [&Family; 10] = [&SMA, &RSI, &DONCHIAN, &BOLLINGER, &SMA, &MACD, &RSI, &DONCHIAN, &SMA, &DIP];

fn symbol(stream: u32) -> String {
    format!("S{stream}")
}

pub async fn add_strategies(client: &Client, strategies: u32, streams: u32) -> Result<()> {
    let sweeps = streams.max(MIX.len() as u32).min(strategies);
    for sweep in 0..sweeps {
        let family = MIX[sweep as usize % MIX.len()];
        let mut left = strategies / sweeps + u32::from(sweep < strategies % sweeps);
        let mut params = serde_json::Map::new();
        for (name, first, most) in family.periods {
            let count = (1..=most).rev().find(|count| left.is_multiple_of(*count)).unwrap_or(1);
            params.insert(name.into(), (first..first + count).map(|value| value.to_string()).collect());
            left /= count;
        }
        let scale = |step: u32| {
            if family.scale == "share" {
                format!("{}", f64::from(step) / f64::from(2 * left))
            } else {
                step.to_string()
            }
        };
        params.insert(family.scale.into(), (1..=left).map(scale).collect());
        let (name, opening) = (format!("sweep{sweep}"), Opening::with_cash(CASH));
        let new = NewStrategy::new(
            name,
            Some(symbol(sweep % streams)),
            None,
            None,
            "1m".parse()?,
            family.source.into(),
            None,
            params,
            opening,
        );
        client.add_strategy(&new).await?;
    }
    Ok(())
}

/// A random walk for each stream.
pub struct Walks {
    streams: Vec<Box<dyn Iterator<Item = NewBar>>>,
    sent: u64,
}

impl Walks {
    pub fn new(streams: u32) -> Self {
        Self::of((0..streams).map(symbol))
    }

    pub fn of(symbols: impl Iterator<Item = String>) -> Self {
        let minute = "1m".parse().expect("it is a timeframe");
        let stream = |(symbol, seed): (String, u64)| {
            let bars = picket_samples::random_walk(seed, minute);
            Box::new(bars.map(move |bar| NewBar::of(&symbol, minute, bar.time.into(), &bar))) as _
        };
        Self { streams: symbols.zip(0..).map(stream).collect(), sent: 0 }
    }

    /// Bars per stream, so far.
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// The next `count` bars of every stream.
    pub fn next(&mut self, count: u64) -> Vec<NewBar> {
        self.sent += count;
        self.streams.iter_mut().flat_map(|stream| stream.take(count as usize)).collect()
    }

    pub async fn send(&mut self, client: &Client, count: u64) -> Result<()> {
        let (end, most) = (self.sent + count, BARS_PER_REQUEST / self.streams.len() as u64);
        while self.sent < end {
            client.store_bars(&self.next(most.min(end - self.sent)), Sender::Feed).await?;
        }
        Ok(())
    }
}
