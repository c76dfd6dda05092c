//! Feeds a series of bars to a running Picket.

use std::time::Duration;

use anyhow::{Context, Result};
use picket_api::{NewBar, Sender, Tally};
use picket_client::Client;
use picket_trading::{Bar, Timeframe, WrittenTime};
use tokio::time::Instant;

use super::upload::{self, Streams};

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
}

impl Replay<'_> {
    /// Returns when every bar is stored. Bars that the stream already has are sent again, unpaced,
    /// so that the server refuses a file that disagrees with them. `progress` is told how many have been sent.
    pub async fn run(&self, client: &Client, progress: impl Fn(usize)) -> Result<Tally> {
        let last = Streams::fetch(client).await?.last(self.symbol, self.timeframe);
        let known = self.bars.partition_point(|bar| Some(bar.time) <= last);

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
            progress(sent);
            if sent == known {
                due = Instant::now();
            }
        }
        Ok(tally)
    }
}

/// Format 1 had no calendar month, so a monthly file that it stored carries on in its `4w` stream.
pub async fn stream_for(
    client: &Client,
    symbol: &str,
    timeframe: Timeframe,
    written: &[WrittenTime],
) -> Result<Timeframe> {
    if timeframe != Timeframe::MONTH {
        return Ok(timeframe);
    }
    let (streams, four_weeks) = (Streams::fetch(client).await?, "4w".parse()?);
    let is_of_file = |last| written.iter().any(|time| time.instant == last || time.day() == last);
    let carries_on =
        streams.last(symbol, Timeframe::MONTH).is_none() && streams.last(symbol, four_weeks).is_some_and(is_of_file);
    Ok(if carries_on { four_weeks } else { Timeframe::MONTH })
}
