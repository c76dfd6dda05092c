//! Feeds a series of bars to a running Picket.

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use picket_client::Client;
use picket_dispatcher::bars::{NewBar, Sender};
use picket_trading::{Bar, Timeframe, WrittenTime};
use tokio::time::Instant;

use super::upload::{self, Streams, Tally};

const BARS_PER_REQUEST: usize = 2_000;
/// After a stall, a paced replay makes up at most this much time in a burst.
const MAX_CATCH_UP: Duration = Duration::from_secs(1);

pub struct Replay<'a> {
    pub symbol: &'a str,
    pub timeframe: Timeframe,
    /// Oldest first.
    pub bars: &'a [Bar],
    /// The time of each, as its file has it. The server knows a bar by that, also one that was stored in an older format.
    pub written: &'a [WrittenTime],
    /// Bars a second, above zero. Without it, as fast as the fleet takes them.
    pub rate: Option<f64>,
    /// Draws a progress bar, if standard error is a terminal.
    pub progress: bool,
}

impl Replay<'_> {
    /// Returns when every bar is stored. Bars that the stream already has are sent again, unpaced,
    /// so that the server refuses a file that disagrees with them.
    pub async fn run(&self, client: &Client) -> Result<Tally> {
        let last = Streams::fetch(client).await?.last(self.symbol, self.timeframe);
        let known = self.bars.partition_point(|bar| Some(bar.time) <= last);
        let progress =
            if self.progress { super::progress_bar(self.bars.len() as u64, "bars") } else { ProgressBar::hidden() };
        let (mut tally, mut sent, mut due) = (Tally::default(), 0, Instant::now());
        while sent < self.bars.len() {
            let count = match self.rate {
                _ if sent < known => (known - sent).min(BARS_PER_REQUEST),
                None => BARS_PER_REQUEST,
                Some(rate) => {
                    tokio::time::sleep_until(due).await;
                    let late = due.elapsed().min(MAX_CATCH_UP);
                    let count = ((late.as_secs_f64() * rate) as usize).min(BARS_PER_REQUEST - 1) + 1;
                    due = Instant::now() - late + Duration::from_secs_f64(count as f64 / rate);
                    count
                }
            };
            let bars = self.bars[sent..].iter().zip(&self.written[sent..]).take(count);
            let bars: Vec<_> = bars.map(|(bar, time)| NewBar::of(self.symbol, self.timeframe, *time, bar)).collect();
            let answer = upload::post(client, &bars, Sender::Replay)
                .await
                .with_context(|| format!("the replay stopped after {sent} of {} bars", self.bars.len()))?;
            tally.stored += answer.stored;
            tally.repeated += answer.repeated;
            sent += bars.len();
            progress.set_position(sent as u64);
            if sent == known {
                due = Instant::now();
            }
        }
        Ok(tally)
    }
}
