//! `picket bars feed binance`: closed bars, in order and without gaps, for as long as it runs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use backon::{ConstantBuilder, Retryable};
use picket_client::{Client, Problem};
use picket_dispatcher::bars::{NewBar, Sender};
use picket_trading::{Bar, Time, Timeframe};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::Instant;
use url::Url;

use super::binance::{Binance, INTERVALS, MAX_SYMBOLS, Refusal};
use super::upload::{self, Streams};
use crate::output::{Output, printable};

const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// Picket's clock may run behind the exchange's by this much.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(300);
const SKEW_RETRY: Duration = Duration::from_millis(250);
/// Closed bars that may wait while a gap is filled. Past this the socket is left unread.
const MAX_WAITING_BARS: usize = 100_000;

#[derive(clap::Args)]
pub struct Args {
    /// Spot symbols, such as BTCUSDT
    #[arg(required = true, value_name = "SYMBOL", value_parser = symbol)]
    symbols: Vec<String>,
    /// One of Binance's intervals, from 1s to 1w
    #[arg(long)]
    timeframe: Timeframe,
    /// Start a stream that has no bars with up to this many past ones, so that indicators are warm
    #[arg(long, value_name = "BARS", default_value_t = 0)]
    history: u32,
    /// Base address of the WebSocket streams
    #[arg(long, value_name = "URL", default_value = "wss://data-stream.binance.vision")]
    stream_url: Url,
    /// Base address of the REST API
    #[arg(long, value_name = "URL", default_value = "https://data-api.binance.vision")]
    rest_url: Url,
}

fn symbol(text: &str) -> Result<String, &'static str> {
    let plain = !text.is_empty() && text.chars().all(char::is_alphanumeric);
    plain.then(|| text.to_uppercase()).ok_or("write it as Binance does, such as BTCUSDT")
}

struct Feed {
    client: Client,
    binance: Binance,
    timeframe: Timeframe,
    output: Output,
    /// The open time of the bar that each symbol needs next.
    next: BTreeMap<String, Time>,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        // Dropping the feed loses nothing: the next run starts after the last stored bar.
        Err(error) = async { Feed::start(args, output).await?.follow().await } => Err(error),
        _ = tokio::signal::ctrl_c() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

impl Feed {
    async fn start(args: Args, output: Output) -> Result<Self> {
        let Args { symbols, timeframe, history, stream_url, rest_url } = args;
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
        Ok(Self { client, binance, timeframe, output, next })
    }

    async fn follow(mut self) -> Result<Infallible> {
        let mut pause = MIN_PAUSE;
        loop {
            let started = Instant::now();
            let Err(error) = self.connection().await;
            if error.is::<Refusal>() || !upload::is_outage(&error) {
                return Err(error);
            }
            if started.elapsed() > MAX_PAUSE {
                pause = MIN_PAUSE;
            }
            eprintln!("{}; reconnecting in {} s", printable(&format!("{error:#}")), pause.as_secs());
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
        // One line each, JSON too, so that the output can be followed.
        let line = if self.output.json {
            serde_json::json!({"symbol": symbol, "timeframe": timeframe, "bars": bars.len(), "last": last}).to_string()
        } else {
            let earlier = if bars.len() > 1 { format!(", and {} before it", bars.len() - 1) } else { String::new() };
            format!("{symbol} {timeframe} {} close {}{earlier}", last.time, last.close)
        };
        // Nobody reading the log is no reason to stop the bars.
        _ = writeln!(std::io::stdout(), "{line}");
        Ok(())
    }
}
