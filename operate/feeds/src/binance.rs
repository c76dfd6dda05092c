//! Binance's public spot API: the kline stream, and the REST endpoint for past klines.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use picket_trading::{Bar, Time, Timeframe};
use reqwest::StatusCode;
use reqwest::header::{self, HeaderMap};
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};
use url::Url;

pub const INTERVALS: [&str; 15] =
    ["1s", "1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d", "3d", "1w"];
/// Their catching up stays within Binance's limit of requests for a minute.
pub const MAX_SYMBOLS: usize = 1_024;
/// Of the stream names in one address. Binance refuses an address of about 8,000 bytes.
const NAMES_BYTES: usize = 4_000;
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
    pub status: StatusCode,
    reason: String,
}

pub struct Binance {
    http: reqwest::Client,
    stream_url: Url,
    rest_url: Url,
    interval: String,
}

pub struct Kline {
    pub time: Time,
    /// Or why its values make none, as with a price of zero.
    pub bar: Result<Bar>,
}

/// The klines of several connections, each with its symbol, as they close. An error means that one is lost.
pub type ClosedKlines = SelectAll<BoxStream<'static, Result<(String, Kline)>>>;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

impl Kline {
    /// `values` are the open, high, low, close and volume.
    fn new(millis: &Value, values: [&Value; 5]) -> Result<Self> {
        let time =
            Time::from_micros(millis.as_i64().context("Binance sent a kline without a time")?.saturating_mul(1_000));
        let bar = || {
            let [open, high, low, close, volume] = values;
            let price = Deserialize::deserialize;
            let bar = Bar::new(
                time,
                [price(open)?, price(high)?, price(low)?, price(close)?],
                Deserialize::deserialize(volume)?,
            );
            bar.check()?;
            Ok(bar)
        };
        Ok(Self { time, bar: bar() })
    }
}

fn endpoint(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// 429 is the rate limit, 418 the ban that follows an ignored 429, and 403 the limit of Binance's firewall.
fn asks_for_a_pause(status: StatusCode, headers: &HeaderMap) -> bool {
    matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::IM_A_TEAPOT | StatusCode::FORBIDDEN)
        || !status.is_success() && headers.contains_key(header::RETRY_AFTER)
}

async fn pause(status: StatusCode, headers: &HeaderMap) {
    let seconds = headers.get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
    let seconds = seconds.unwrap_or(DEFAULT_RETRY_SECONDS).max(1);
    eprintln!("Binance answered {status}; pausing for {seconds} s");
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

impl Binance {
    pub fn new(stream_url: Url, rest_url: Url, timeframe: Timeframe) -> Result<Self> {
        let http = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).build()?;
        Ok(Self { http, stream_url, rest_url, interval: timeframe.to_string() })
    }

    /// Opens as many connections as the symbols' names need.
    pub async fn subscribe(&self, symbols: impl Iterator<Item = &String>) -> Result<ClosedKlines> {
        let mut lists: Vec<String> = Vec::new();
        for symbol in symbols {
            let symbol: String = url::form_urlencoded::byte_serialize(symbol.to_lowercase().as_bytes()).collect();
            let name = format!("{symbol}@kline_{}", self.interval);
            match lists.last_mut().filter(|list| list.len() + name.len() < NAMES_BYTES) {
                Some(list) => list.extend(["/", &name]),
                None => lists.push(name),
            }
        }
        let mut klines = ClosedKlines::new();
        for list in lists {
            let socket = self.connect(&list).await.with_context(|| format!("cannot connect to {}", self.stream_url))?;
            klines.push(
                stream::unfold(socket, async |mut socket| Some((closed_kline(&mut socket).await, socket))).boxed(),
            );
        }
        Ok(klines)
    }

    async fn connect(&self, names: &str) -> Result<Socket> {
        let mut url = endpoint(&self.stream_url, "stream");
        url.set_query(Some(&format!("streams={names}")));
        loop {
            match timeout(REQUEST_TIMEOUT, tokio_tungstenite::connect_async(url.as_str())).await? {
                Err(tungstenite::Error::Http(answer)) if asks_for_a_pause(answer.status(), answer.headers()) => {
                    pause(answer.status(), answer.headers()).await;
                }
                outcome => return Ok(outcome?.0),
            }
        }
    }

    /// One page, oldest first, from `start` or else up to now. The newest kline may still be open.
    pub async fn page(&self, symbol: &str, start: Option<Time>) -> Result<Vec<Kline>> {
        let mut url = endpoint(&self.rest_url, "api/v3/klines");
        url.query_pairs_mut()
            .extend_pairs([("symbol", symbol), ("interval", &self.interval), ("limit", PAGE_SIZE)])
            .extend_pairs(start.map(|start| ("startTime", (start.micros() / 1_000).to_string())));
        loop {
            let response = self.http.get(url.clone()).send().await?;
            let status = response.status();
            if asks_for_a_pause(status, response.headers()) {
                pause(status, response.headers()).await;
            } else if status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT {
                let body: Value = response.json().await.unwrap_or_default();
                let reason = body["msg"].as_str().unwrap_or("no reason given").into();
                bail!(Rebuff { symbol: symbol.into(), status, reason });
            } else {
                let rows: Vec<Value> = response.error_for_status()?.json().await?;
                return rows.iter().map(|row| Kline::new(&row[0], [1, 2, 3, 4, 5].map(|at| &row[at]))).collect();
            }
        }
    }
}

/// Reading also answers the server's pings.
async fn closed_kline(socket: &mut Socket) -> Result<(String, Kline)> {
    loop {
        let message = timeout(MAX_SILENCE, socket.next()).await.context("the stream fell silent")?;
        let Message::Text(text) = message.context("Binance closed the stream")?? else { continue };
        let event: Value = serde_json::from_str(&text)?;
        let kline = &event["data"]["k"];
        if let (Some(symbol), Some(true)) = (kline["s"].as_str(), kline["x"].as_bool()) {
            return Ok((symbol.into(), Kline::new(&kline["t"], ["o", "h", "l", "c", "v"].map(|key| &kline[key]))?));
        }
    }
}
