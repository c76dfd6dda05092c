//! Binance's public spot API: the kline stream, and the REST endpoint for past klines.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use picket_trading::{Bar, Price, Quantity, Time, Timeframe};
use reqwest::{StatusCode, header};
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};
use url::Url;

pub const INTERVALS: [&str; 15] =
    ["1s", "1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d", "3d", "1w"];
/// Binance's limit for one connection.
pub const MAX_SYMBOLS: usize = 1_024;
const PAGE_SIZE: &str = "1000";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// Binance pings every 20 seconds, so a connection that is quiet for this long is dead.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const DEFAULT_RETRY_SECONDS: u64 = 60;

/// An answer that asking again will not change, such as an unknown symbol.
#[derive(Debug, thiserror::Error)]
#[error("Binance refused {symbol} with {status}: {reason}")]
pub struct Rebuff {
    symbol: String,
    status: StatusCode,
    reason: String,
}

pub struct Binance {
    http: reqwest::Client,
    stream_url: Url,
    rest_url: Url,
    interval: String,
}

pub struct KlineStream(WebSocketStream<MaybeTlsStream<TcpStream>>);

#[derive(Deserialize)]
struct Kline {
    #[serde(rename = "s")]
    symbol: String,
    #[serde(rename = "x")]
    closed: bool,
    t: i64,
    o: Price,
    h: Price,
    l: Price,
    c: Price,
    v: Quantity,
}

type KlineRow = (i64, Price, Price, Price, Price, Quantity);

fn bar((millis, open, high, low, close, volume): KlineRow) -> Bar {
    Bar::new(Time::from_micros(millis.saturating_mul(1_000)), [open, high, low, close], volume)
}

fn endpoint(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

impl Binance {
    pub fn new(stream_url: Url, rest_url: Url, timeframe: Timeframe) -> Result<Self> {
        let http = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).build()?;
        Ok(Self { http, stream_url, rest_url, interval: timeframe.to_string() })
    }

    pub async fn subscribe(&self, symbols: impl Iterator<Item = &String>) -> Result<KlineStream> {
        let names: Vec<_> =
            symbols.map(|symbol| format!("{}@kline_{}", symbol.to_lowercase(), self.interval)).collect();
        let mut url = endpoint(&self.stream_url, "stream");
        url.set_query(Some(&format!("streams={}", names.join("/"))));
        let connect =
            async { anyhow::Ok(timeout(REQUEST_TIMEOUT, tokio_tungstenite::connect_async(url.as_str())).await??) };
        Ok(KlineStream(connect.await.with_context(|| format!("cannot connect to {}", self.stream_url))?.0))
    }

    /// One page, oldest first, from `start` or else up to now. The newest kline may still be open.
    pub async fn page(&self, symbol: &str, start: Option<Time>) -> Result<Vec<Bar>> {
        let mut url = endpoint(&self.rest_url, "api/v3/klines");
        url.query_pairs_mut()
            .extend_pairs([("symbol", symbol), ("interval", &self.interval), ("limit", PAGE_SIZE)])
            .extend_pairs(start.map(|start| ("startTime", (start.micros() / 1_000).to_string())));
        loop {
            let response = self.http.get(url.clone()).send().await?;
            let status = response.status();
            // 418 is the ban that follows an ignored 429.
            if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::IM_A_TEAPOT) {
                let seconds =
                    response.headers().get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
                let seconds = seconds.unwrap_or(DEFAULT_RETRY_SECONDS).max(1);
                eprintln!("Binance asks for a pause of {seconds} s");
                tokio::time::sleep(Duration::from_secs(seconds)).await;
            } else if status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT {
                let body: serde_json::Value = response.json().await.unwrap_or_default();
                let reason = body["msg"].as_str().unwrap_or("no reason given").into();
                bail!(Rebuff { symbol: symbol.into(), status, reason });
            } else {
                let rows: Vec<Vec<serde_json::Value>> = response.error_for_status()?.json().await?;
                let parse = |row: Vec<_>| serde_json::from_value(row.into_iter().take(6).collect()).map(bar);
                return rows.into_iter().map(|row| parse(row).context("Binance sent an unreadable kline")).collect();
            }
        }
    }
}

impl KlineStream {
    /// The next kline that has closed, with its symbol. Reading also answers the server's pings.
    pub async fn closed_bar(&mut self) -> Result<(String, Bar)> {
        loop {
            let message = timeout(MAX_SILENCE, self.0.next()).await.context("the stream fell silent")?;
            let Message::Text(text) = message.context("Binance closed the stream")?? else { continue };
            let mut event: serde_json::Value = serde_json::from_str(&text)?;
            let Some(kline) = event.pointer_mut("/data/k") else { continue };
            let Kline { symbol, closed, t, o, h, l, c, v } = serde_json::from_value(kline.take())?;
            if closed {
                return Ok((symbol, bar((t, o, h, l, c, v))));
            }
        }
    }
}
