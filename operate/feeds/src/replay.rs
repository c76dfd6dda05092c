//! Feeds the bars of some symbols to a running Picket, in time order.

mod plan;

use std::time::Duration;

use anyhow::{Context, Result};
use picket_api::{NewBar, Sender, Tally};
use picket_bar_files::Series;
use picket_client::Client;
use picket_trading::{Timeframe, WrittenTime};
use tokio::time::Instant;

use self::plan::Plan;
use super::upload::{self, Streams};

/// After a stall, a paced replay makes up at most this much time in a burst.
const MAX_CATCH_UP: Duration = Duration::from_secs(1);

pub struct Replay<'a> {
    /// That of the streams.
    pub timeframe: Timeframe,
    /// Each with its written times. The server knows a bar by that, also one that was stored in an older format.
    pub series: &'a [Series],
    /// Bars a second, above zero. Without it, as fast as the fleet takes them.
    pub rate: Option<f64>,
}

impl Replay<'_> {
    /// Returns when every bar is stored. Bars that a stream already has are sent again, unpaced,
    /// so that the server refuses a file that disagrees with them. `progress` is told how many have been sent.
    pub async fn run(&self, client: &Client, progress: impl Fn(usize)) -> Result<Tally> {
        let streams = Streams::fetch(client).await?;
        let mut plan = Plan::new(self.series, self.timeframe, |symbol| streams.last(symbol, self.timeframe));
        let total: usize = self.series.iter().map(|series| series.bars.len()).sum();

        let (mut tally, mut sent, mut due) = (Tally::default(), 0, Instant::now());
        while sent < total {
            let is_stored = plan.next_is_stored();
            let new_bars = match self.rate {
                _ if is_stored => 0,
                None => plan.bars_per_request(),
                Some(rate) => {
                    tokio::time::sleep_until(due).await;
                    let late = due.elapsed().min(MAX_CATCH_UP);
                    let count = ((late.as_secs_f64() * rate) as usize).min(plan.bars_per_request() - 1) + 1;
                    due = Instant::now() - late + Duration::from_secs_f64(count as f64 / rate);
                    count
                }
            };
            let bars = plan.take(new_bars);
            let stopped = |sent| format!("the replay stopped after {sent} of {total} bars");
            let answer = upload::post(client, &bars, Sender::Replay).await.with_context(|| stopped(sent))?;
            tally.stored += answer.stored;
            tally.repeated += answer.repeated;
            sent += bars.len();
            if let Some(passed) = plan.pass() {
                upload::pass(client, &passed).await.with_context(|| stopped(sent))?;
            }
            progress(sent);
            if is_stored {
                due = due.max(Instant::now());
            }
        }
        Ok(tally)
    }
}

/// One bar of a file, as the server takes it. The series must have its written times.
pub fn new_bar(series: &Series, timeframe: Timeframe, index: usize) -> NewBar {
    let bar = NewBar::of(&series.symbol, timeframe, series.written[index], &series.bars[index]);
    NewBar { columns: series.columns.row(index), ..bar }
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
