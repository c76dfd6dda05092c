//! `picket bars feed binance`.

use std::io::Write;

use anyhow::Result;
use picket_feeds::{LiveFeed, News};
use picket_trading::{Bar, Timeframe};
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use crate::output::{Output, printable};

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

pub async fn run(args: Args, output: Output) -> Result<()> {
    let Args { symbols, timeframe, history, stream_url, rest_url } = args;
    let warn = |text: String| eprintln!("{}", printable(&text));
    let tell = |news: News<'_>| match news {
        // Nobody reading the log is no reason to stop the bars.
        News::Stored { symbol, bars } => _ = writeln!(std::io::stdout(), "{}", line(symbol, timeframe, bars, output)),
        News::Skipped { symbol, time, cause } => warn(format!("left out the {symbol} kline of {time}: {cause:#}")),
        News::GivenUp { symbol, cause } => warn(format!("no longer following {symbol}: {cause:#}")),
        News::Reconnecting { cause, pause } => warn(format!("{cause:#}; reconnecting in {} s", pause.as_secs())),
    };
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        Err(error) = LiveFeed { symbols, timeframe, history, stream_url, rest_url }.run(&tell) => Err(error),
        _ = tokio::signal::ctrl_c() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

/// One line each, JSON too, so that the output can be followed.
fn line(symbol: &str, timeframe: Timeframe, bars: &[Bar], output: Output) -> String {
    let last = bars[bars.len() - 1];
    if output.json {
        serde_json::json!({"symbol": symbol, "timeframe": timeframe, "bars": bars.len(), "last": last}).to_string()
    } else {
        let earlier = if bars.len() > 1 { format!(", and {} before it", bars.len() - 1) } else { String::new() };
        format!("{symbol} {timeframe} {} close {}{earlier}", last.time, last.close)
    }
}
