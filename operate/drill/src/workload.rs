//! The strategies, and the paced feed of bars that keeps them busy.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use picket_api::{Added, Problem, Sender};
use picket_client::Client;
use picket_stack::Stack;
use tokio::sync::watch;

use super::fills::Fills;
use crate::bars::{self, FLEETING, SYMBOLS, TIMEFRAME};

const SCRIPT: &str = include_str!("workload.star");
const PORTFOLIO: &str = include_str!("portfolio.star");
/// Each sweep has a universe of its own. The second also borrows, and fills in parts.
const PORTFOLIOS: [(&str, &[&str]); 2] = [
    ("folio", &["--leverage=1.5", "--charge-ppm=300"]),
    ("margin", &["--leverage=2", "--interest=0.05", "--lot=1", "--volume-share=0.3"]),
];
/// With both symbols, enough strategies to reach every partition.
const SWEEP: [&str; 4] = ["--param", "period=3..8", "--param", "every=3,5,8"];
const PACE: Duration = Duration::from_millis(250);
/// On a slow machine the pace drops, so that the bars that are left would last this long.
const RESERVE: Duration = Duration::from_secs(30);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// What a finished run holds.
pub struct Books {
    pub digest: String,
    pub fills: Fills,
    pub trader_orders: usize,
}

/// What the feed and the traders share.
#[derive(Default)]
pub struct Load {
    fed: watch::Sender<usize>,
    finishing: AtomicBool,
    failed_requests: AtomicU64,
}

pub async fn add_strategies(stack: &Stack) -> Result<()> {
    let script = stack.dir().join("workload.star");
    std::fs::write(&script, SCRIPT)?;
    let script = script.to_string_lossy();
    for symbol in SYMBOLS {
        let add = ["strategy", "add", &script, "--name", symbol, "--symbol", symbol, "--timeframe", TIMEFRAME];
        stack.execute_json::<Added>(&[&add[..], &SWEEP].concat()).await?;
    }
    std::fs::write(&*script, PORTFOLIO)?;
    let symbols = [SYMBOLS[0], SYMBOLS[1], FLEETING].join(",");
    for (name, terms) in PORTFOLIOS {
        let add = ["strategy", "add", &script, "--name", name, "--symbols", &symbols, "--timeframe", TIMEFRAME];
        stack.execute_json::<Added>(&[&add[..], terms, &["--param", "every=2,3,5"]].concat()).await?;
    }
    Ok(())
}

impl Load {
    /// Feeds `count` moments: one at a time until [`Self::finish`], then the rest as fast as it can.
    pub async fn feed(&self, client: &Client, count: usize) -> Result<()> {
        let (mut turns, mut left) = (bars::turns(), count);
        while left > 0 {
            let pause = tokio::time::sleep(PACE.max(RESERVE / left as u32));
            let (mut bars, mut passed) = (Vec::new(), None);
            for turn in turns.by_ref().take(if self.is_finishing() { left } else { 1 }) {
                bars.extend(turn.bars);
                (passed, left) = (turn.passed, left - 1);
                if turn.withholds {
                    break;
                }
            }
            self.until_answered(client, async |client| client.store_bars(&bars, Sender::Feed).await).await?;
            if let Some(passed) = &passed {
                self.until_answered(client, async |client| client.pass_bars(passed).await).await?;
            }
            self.fed.send_replace(count - left);
            if !self.is_finishing() {
                pause.await;
            }
        }
        Ok(())
    }

    /// The number of bars that keeps [`Self::feed`] at full pace for `length`.
    pub fn bars_for(length: Duration) -> usize {
        (length + RESERVE).div_duration_f64(PACE) as usize
    }

    pub async fn bars_fed(&self, count: usize) {
        let _ = self.fed.subscribe().wait_for(|fed| *fed >= count).await;
    }

    pub fn finish(&self) {
        self.finishing.store(true, Ordering::Relaxed);
    }

    pub fn is_finishing(&self) -> bool {
        self.finishing.load(Ordering::Relaxed)
    }

    /// Requests that got no definite answer and were sent again.
    pub fn failed_requests(&self) -> u64 {
        self.failed_requests.load(Ordering::Relaxed)
    }

    /// Repeats a request until the server accepts or refuses it.
    pub async fn until_answered<T>(
        &self,
        client: &Client,
        request: impl AsyncFn(&Client) -> Result<T>,
    ) -> Result<T, Problem> {
        let client = client.with_timeout(REQUEST_TIMEOUT);
        loop {
            match request(&client).await.map_err(anyhow::Error::downcast::<Problem>) {
                Ok(answer) => return Ok(answer),
                Err(Ok(problem)) if problem.status < 500 => return Err(problem),
                Err(_) => self.failed_requests.fetch_add(1, Ordering::Relaxed),
            };
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
