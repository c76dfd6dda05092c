//! The calls to Picket that a replay and a live feed share.

use std::time::Duration;

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use picket_api::{NewBar, Passed, Problem, Sender, StreamSummary, Tally};
use picket_client::Client;
use picket_trading::{Time, Timeframe};

/// How long an outage may last before a call gives up.
const PATIENCE: Duration = Duration::from_secs(60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Whether the same request may succeed later.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Problem>().is_none_or(|problem| problem.status >= 500)
}

pub async fn patiently<T, F: Future<Output = Result<T>>>(call: impl FnMut() -> F) -> Result<T> {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(2))
        .with_total_delay(Some(PATIENCE))
        .without_max_times();
    call.retry(backoff).when(is_outage).await
}

pub async fn post(client: &Client, bars: &[NewBar], sender: Sender) -> Result<Tally> {
    let client = client.with_timeout(REQUEST_TIMEOUT);
    patiently(|| client.store_bars(bars, sender)).await
}

pub async fn pass(client: &Client, passed: &Passed) -> Result<()> {
    let client = client.with_timeout(REQUEST_TIMEOUT);
    patiently(|| client.pass_bars(passed)).await
}

pub struct Streams(Vec<StreamSummary>);

impl Streams {
    pub async fn fetch(client: &Client) -> Result<Self> {
        client.streams().await.map(Self)
    }

    /// The open time of the stream's newest bar.
    pub fn last(&self, symbol: &str, timeframe: Timeframe) -> Option<Time> {
        self.0.iter().find(|stream| stream.symbol == symbol && stream.timeframe == timeframe)?.last
    }
}
