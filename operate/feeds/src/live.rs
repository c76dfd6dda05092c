//! Binance's closed bars, in order and without gaps, for as long as it runs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, ensure};
use backon::{ConstantBuilder, Retryable};
use futures::StreamExt;
use picket_api::{NewBar, Problem, Sender};
use picket_client::Client;
use picket_trading::{Bar, Time, Timeframe};
use reqwest::StatusCode;
use tokio::sync::mpsc;
use tokio::time::Instant;
use url::Url;

use super::binance::{Binance, INTERVALS, Kline, MAX_SYMBOLS, Rebuff};
use super::upload::{self, Streams};

const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// Picket's clock may run behind the exchange's by this much.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(300);
const SKEW_RETRY: Duration = Duration::from_millis(250);
/// Closed bars that may wait while a gap is filled. Past this the socket is left unread.
const MAX_WAITING_BARS: usize = 100_000;

pub struct LiveFeed {
    pub symbols: Vec<String>,
    pub timeframe: Timeframe,
    /// A stream that has no bars starts with up to this many past ones.
    pub history: u32,
    pub stream_url: Url,
    pub rest_url: Url,
}

/// What a feed tells of as it goes.
pub enum News<'a> {
    Stored {
        symbol: &'a str,
        bars: &'a [Bar],
    },
    /// A kline that is no possible bar. Its stream has a gap there.
    Skipped {
        symbol: &'a str,
        time: Time,
        cause: &'a anyhow::Error,
    },
    /// The other symbols go on.
    GivenUp {
        symbol: &'a str,
        cause: &'a anyhow::Error,
    },
    Reconnecting {
        cause: &'a anyhow::Error,
        pause: Duration,
    },
}

impl LiveFeed {
    /// Feeds the Picket that the environment names. Dropping it loses nothing: the next run starts
    /// after the last stored bar.
    pub async fn run(self, tell: &dyn Fn(News<'_>)) -> Result<Infallible> {
        Follower::start(self, tell).await?.follow().await
    }
}

struct Follower<'a> {
    client: Client,
    binance: Binance,
    timeframe: Timeframe,
    tell: &'a dyn Fn(News<'_>),
    /// The open time of the bar that each symbol needs next.
    next: BTreeMap<String, Time>,
}

impl<'a> Follower<'a> {
    async fn start(feed: LiveFeed, tell: &'a dyn Fn(News<'_>)) -> Result<Self> {
        let LiveFeed { symbols, timeframe, history, stream_url, rest_url } = feed;
        ensure!(
            INTERVALS.contains(&&*timeframe.to_string()),
            "Binance has no {timeframe} bars, only {}",
            INTERVALS.join(" ")
        );
        ensure!(symbols.len() <= MAX_SYMBOLS, "one feed follows at most {MAX_SYMBOLS} symbols");
        ensure!(matches!(stream_url.scheme(), "ws" | "wss"), "--stream-url must start with wss:// or ws://");
        ensure!(matches!(rest_url.scheme(), "http" | "https"), "--rest-url must start with https:// or http://");
        let client = Client::from_env()?;
        let streams = Streams::fetch(&client).await?;
        let binance = Binance::new(stream_url, rest_url, timeframe)?;
        let mut next = BTreeMap::new();
        for symbol in symbols {
            let first = match streams.last(&symbol, timeframe) {
                Some(last) => last + timeframe,
                // The exchange's own clock says which bar is forming now.
                None => {
                    let forming = binance.page(&symbol, None).await?.last().map(|kline| kline.time);
                    let forming = forming.unwrap_or_else(|| jiff::Timestamp::now().into());
                    let past = timeframe.micros().saturating_mul(history.into());
                    Time::from_micros(forming.micros().saturating_sub(past).max(0))
                }
            };
            next.insert(symbol, first);
        }
        Ok(Self { client, binance, timeframe, tell, next })
    }

    async fn follow(mut self) -> Result<Infallible> {
        let mut pause = MIN_PAUSE;
        loop {
            let started = Instant::now();
            let Err(error) = self.connection().await;
            if error.is::<Rebuff>() || !upload::is_outage(&error) {
                return Err(error);
            }
            if started.elapsed() > MAX_PAUSE {
                pause = MIN_PAUSE;
            }
            (self.tell)(News::Reconnecting { cause: &error, pause });
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }

    /// Subscribes before it catches up, so that no bar closes unseen between the two.
    async fn connection(&mut self) -> Result<Infallible> {
        let mut subscription = self.binance.subscribe(self.next.keys()).await?;
        let (sender, mut waiting) = mpsc::channel(MAX_WAITING_BARS);
        // Reads on during a long catch-up, because Binance drops a client that misses its pings.
        let listen = async {
            while let Some(event) = subscription.next().await {
                let broken = event.is_err();
                if sender.send(event).await.is_err() || broken {
                    break;
                }
            }
            std::future::pending().await
        };
        let deliver = async {
            for symbol in self.next.keys().cloned().collect::<Vec<_>>() {
                let outcome = self.catch_up(&symbol, None).await;
                self.contain(&symbol, outcome)?;
            }
            loop {
                let (symbol, kline) = waiting.recv().await.expect("the sender outlives this loop")?;
                if self.next.get(&symbol).is_some_and(|next| kline.time >= *next) {
                    let outcome = async {
                        self.catch_up(&symbol, Some(kline.time)).await?;
                        self.store(&symbol, vec![kline]).await
                    }
                    .await;
                    self.contain(&symbol, outcome)?;
                }
            }
        };
        tokio::select! {
            outcome = listen => outcome,
            outcome = deliver => outcome,
        }
    }

    /// A refusal that concerns one symbol ends only that one, unless it is the last.
    fn contain(&mut self, symbol: &str, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(cause) if concerns_one_symbol(&cause) && self.next.len() > 1 => {
                self.next.remove(symbol);
                (self.tell)(News::GivenUp { symbol, cause: &cause });
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Stores the missing bars that opened before `until`, or else all that have closed. A kline is
    /// known to have closed only when a later one exists; no clock is trusted with that.
    async fn catch_up(&mut self, symbol: &str, until: Option<Time>) -> Result<()> {
        while until.is_none_or(|until| self.next[symbol] < until) {
            let mut klines = self.binance.page(symbol, Some(self.next[symbol])).await?;
            let newest = klines.pop().map(|kline| kline.time);
            klines.retain(|kline| kline.time >= self.next[symbol] && until.is_none_or(|until| kline.time < until));
            if klines.is_empty() {
                // Otherwise the exchange itself has a gap here, as after its maintenance.
                ensure!(newest >= until, "Binance's REST API is behind its stream for {symbol}");
                break;
            }
            self.store(symbol, klines).await?;
        }
        Ok(())
    }

    async fn store(&mut self, symbol: &str, klines: Vec<Kline>) -> Result<()> {
        let (timeframe, last) = (self.timeframe, klines[klines.len() - 1].time);
        let usable =
            |Kline { time, bar }| bar.inspect_err(|cause| (self.tell)(News::Skipped { symbol, time, cause })).ok();
        let bars: Vec<_> = klines.into_iter().filter_map(usable).collect();
        if !bars.is_empty() {
            let attempts = MAX_CLOCK_SKEW.div_duration_f64(SKEW_RETRY) as usize;
            let new: Vec<_> = bars.iter().map(|bar| NewBar::of(symbol, timeframe, bar.time.into(), bar)).collect();
            (|| upload::post(&self.client, &new, Sender::Feed))
                .retry(ConstantBuilder::new().with_delay(SKEW_RETRY).with_max_times(attempts))
                .when(|error| error.downcast_ref().is_some_and(is_early))
                .await?;
            (self.tell)(News::Stored { symbol, bars: &bars });
        }
        self.next.insert(symbol.into(), last + timeframe);
        Ok(())
    }
}

fn is_early(problem: &Problem) -> bool {
    problem.code == "bar_not_closed"
}

/// Such as a symbol that Binance has delisted, or a stream in which another source has stored other bars.
fn concerns_one_symbol(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Rebuff>().is_some_and(|rebuff| rebuff.status == StatusCode::BAD_REQUEST)
        || error
            .downcast_ref::<Problem>()
            .is_some_and(|problem| matches!(problem.status, 409 | 422) && !is_early(problem))
}
