//! Binance's closed bars, in order and without gaps, for as long as it runs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, ensure};
use backon::{ConstantBuilder, Retryable};
use picket_api::{NewBar, Problem, Sender};
use picket_client::Client;
use picket_trading::{Bar, Time, Timeframe};
use tokio::sync::mpsc;
use tokio::time::Instant;
use url::Url;

use super::binance::{Binance, INTERVALS, MAX_SYMBOLS, Rebuff};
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
    Stored { symbol: &'a str, bars: &'a [Bar] },
    Reconnecting { cause: &'a anyhow::Error, pause: Duration },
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
                    let forming = binance.page(&symbol, None).await?.last().map(|bar| bar.time);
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
            loop {
                let event = subscription.closed_bar().await;
                let broken = event.is_err();
                if sender.send(event).await.is_err() || broken {
                    return std::future::pending().await;
                }
            }
        };
        let deliver = async {
            for symbol in self.next.keys().cloned().collect::<Vec<_>>() {
                self.catch_up(&symbol, None).await?;
            }
            loop {
                let (symbol, bar) = waiting.recv().await.expect("the sender outlives this loop")?;
                if self.next.get(&symbol).is_some_and(|next| bar.time >= *next) {
                    self.catch_up(&symbol, Some(bar.time)).await?;
                    self.store(&symbol, &[bar]).await?;
                }
            }
        };
        tokio::select! {
            outcome = listen => outcome,
            outcome = deliver => outcome,
        }
    }

    /// Stores the missing bars that opened before `until`, or else all that have closed. A kline is
    /// known to have closed only when a later one exists; no clock is trusted with that.
    async fn catch_up(&mut self, symbol: &str, until: Option<Time>) -> Result<()> {
        while until.is_none_or(|until| self.next[symbol] < until) {
            let mut bars = self.binance.page(symbol, Some(self.next[symbol])).await?;
            let newest = bars.pop().map(|bar| bar.time);
            bars.retain(|bar| bar.time >= self.next[symbol] && until.is_none_or(|until| bar.time < until));
            if bars.is_empty() {
                // Otherwise the exchange itself has a gap here, as after its maintenance.
                ensure!(newest >= until, "Binance's REST API is behind its stream for {symbol}");
                break;
            }
            self.store(symbol, &bars).await?;
        }
        Ok(())
    }

    async fn store(&mut self, symbol: &str, bars: &[Bar]) -> Result<()> {
        let (timeframe, last) = (self.timeframe, bars[bars.len() - 1]);
        let attempts = MAX_CLOCK_SKEW.div_duration_f64(SKEW_RETRY) as usize;
        let new: Vec<_> = bars.iter().map(|bar| NewBar::of(symbol, timeframe, bar.time.into(), bar)).collect();
        (|| upload::post(&self.client, &new, Sender::Feed))
            .retry(ConstantBuilder::new().with_delay(SKEW_RETRY).with_max_times(attempts))
            .when(|error| error.downcast_ref::<Problem>().is_some_and(|problem| problem.code == "bar_not_closed"))
            .await?;
        self.next.insert(symbol.into(), last.time + timeframe);
        (self.tell)(News::Stored { symbol, bars });
        Ok(())
    }
}
