//! `bars feed binance`, against a loopback server that speaks Binance's protocol.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::broadcast;

use super::{spawn, stored};
use crate::support::*;

const SYMBOLS: [&str; 2] = ["BTCUSDT", "ETHUSDT"];
/// Binance's limit on an address.
const ADDRESS_BYTES: usize = 8_004;
type Parameters = Query<HashMap<String, String>>;

/// Has one-second klines. Kline `n` opens `n` seconds after `origin` and closes at `1000 + n`.
struct Exchange {
    origin: i64,
    messages: broadcast::Sender<Message>,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    forming: i64,
    /// How the next REST requests and the next handshakes are refused, last first.
    rest_refusals: Vec<StatusCode>,
    stream_refusals: Vec<StatusCode>,
    /// Klines, by symbol and number, whose close is this text.
    spoilt: HashMap<(&'static str, i64), &'static str>,
    delisted: Option<&'static str>,
    subscribed: Vec<String>,
    barred_until: Option<Instant>,
    early_requests: u32,
    pongs: u32,
}

impl Record {
    /// Counts a request that comes too soon after a refusal, and makes the next one.
    fn refuse(&mut self, refusals: fn(&mut Self) -> &mut Vec<StatusCode>) -> Option<Response> {
        self.early_requests += u32::from(self.barred_until.is_some_and(|until| Instant::now() < until));
        let status = refusals(self).pop()?;
        self.barred_until = Some(Instant::now() + Duration::from_secs(2));
        Some((status, [(header::RETRY_AFTER, "2")]).into_response())
    }
}

impl Exchange {
    /// Returns the exchange and the flags that point the feed at it.
    async fn start(origin: i64, forming: i64) -> (Arc<Self>, [String; 3]) {
        let record = Mutex::new(Record { forming, ..Record::default() });
        let exchange = Arc::new(Self { origin, messages: broadcast::channel(2_048).0, record });
        let routes = Router::new().route("/stream", get(stream)).route("/api/v3/klines", get(klines));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, routes.with_state(exchange.clone())).into_future());
        (
            exchange,
            [format!("--stream-url=ws://{address}"), format!("--rest-url=http://{address}"), "--timeframe=1s".into()],
        )
    }

    fn record(&self) -> std::sync::MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    /// A kline that is still forming has another close than it ends with.
    fn row(&self, number: i64, closed: bool) -> Value {
        let (time, close) = ((self.origin + number) * 1_000, if closed { 1_000 + number } else { 999 });
        json!([time, "1000.00", "9000.00", "900.00", format!("{close}.00"), "2.5", time + 999, "7", 3, "1", "1", "0"])
    }

    fn row_of(&self, symbol: &str, number: i64, closed: bool) -> Value {
        let mut row = self.row(number, closed);
        if let Some((_, close)) = self.record().spoilt.iter().find(|(kline, _)| **kline == (symbol, number)) {
            row[4] = json!(close);
        }
        row
    }

    fn push(&self, symbol: &str, number: i64, closed: bool) {
        let row = self.row_of(symbol, number, closed);
        let kline = json!({
            "t": row[0], "T": row[6], "s": symbol, "i": "1s", "o": row[1], "h": row[2], "l": row[3], "L": 9,
            "c": row[4], "v": row[5], "V": "1", "x": closed,
        });
        let stream = format!("{}@kline_1s", symbol.to_lowercase());
        self.send(Message::text(
            json!({"stream": stream, "data": {"e": "kline", "s": symbol, "k": kline}}).to_string(),
        ));
    }

    fn send(&self, message: Message) {
        self.messages.send(message).unwrap();
    }

    fn csv(&self, numbers: std::ops::Range<i64>) -> String {
        numbers.map(|number| self.row(number, true).to_string().replace(['[', ']'], "") + "\n").collect()
    }
}

async fn klines(State(exchange): State<Arc<Exchange>>, Query(query): Parameters) -> Response {
    let (symbol, mut record) = (&*query["symbol"], exchange.record());
    if let Some(refusal) = record.refuse(|record| &mut record.rest_refusals) {
        return refusal;
    } else if !symbol.ends_with("USDT") || record.delisted == Some(symbol) || query["interval"] != "1s" {
        return (StatusCode::BAD_REQUEST, Json(json!({"code": -1121, "msg": "Invalid symbol."}))).into_response();
    }
    let forming = record.forming;
    drop(record);
    let limit = query["limit"].parse::<i64>().unwrap().min(1_000);
    let start = query.get("startTime").map(|millis| millis.parse::<i64>().unwrap() / 1_000 - exchange.origin);
    let numbers = (start.unwrap_or(forming + 1 - limit).max(0)..=forming).take(limit as usize);
    Json(numbers.map(|number| exchange.row_of(symbol, number, number < forming)).collect::<Vec<_>>()).into_response()
}

async fn stream(
    State(exchange): State<Arc<Exchange>>,
    Query(query): Parameters,
    address: Uri,
    upgrade: WebSocketUpgrade,
) -> Response {
    if let Some(refusal) = exchange.record().refuse(|record| &mut record.stream_refusals) {
        return refusal;
    } else if address.to_string().len() > ADDRESS_BYTES {
        return StatusCode::URI_TOO_LONG.into_response();
    }
    let names: Vec<_> = query["streams"].split('/').map(String::from).collect();
    let mut messages = exchange.messages.subscribe();
    exchange.record().subscribed.extend(names.clone());
    let is_wanted = move |text: &str| {
        let event: Value = serde_json::from_str(text).unwrap();
        names.iter().any(|name| event["stream"] == **name)
    };
    upgrade.on_upgrade(async move |mut socket: WebSocket| {
        loop {
            tokio::select! {
                message = messages.recv() => match message {
                    Ok(Message::Close(_)) | Err(_) => return,
                    Ok(Message::Text(text)) if !is_wanted(&text) => {}
                    Ok(message) => socket.send(message).await.unwrap(),
                },
                Some(Ok(Message::Pong(_))) = socket.recv() => exchange.record().pongs += 1,
            }
        }
    })
}

fn arguments<'a>(flags: &'a [String; 3], more: &[&'a str]) -> Vec<&'a str> {
    ["bars", "feed", "binance"]
        .into_iter()
        .chain(flags.iter().map(String::as_str))
        .chain(more.iter().copied())
        .collect()
}

#[tokio::test]
async fn the_feed_stores_each_closed_bar_through_gaps_throttling_and_a_dropped_connection() {
    let stack = TestStack::start().await;
    let (exchange, flags) = Exchange::start(1_700_000_000, 2_500).await;
    let replay = async |symbol, numbers| {
        stack.json(&["bars", "replay", &stack.file("bars.csv", exchange.csv(numbers)), "--symbol", symbol]).await
    };
    let reach = async |counts: [u64; 2]| {
        let now = async || [stored(&stack, SYMBOLS[0]).await, stored(&stack, SYMBOLS[1]).await];
        eventually(&format!("the streams have {counts:?} bars"), async || now().await == counts).await;
    };
    replay("BTCUSDT", 0..5).await;
    exchange.record().rest_refusals = vec![StatusCode::FORBIDDEN, StatusCode::TOO_MANY_REQUESTS];
    exchange.record().stream_refusals = vec![StatusCode::IM_A_TEAPOT];
    let _feed = spawn(&stack, &arguments(&flags, &["btcusdt", "ETHUSDT", "--history", "10"]));
    reach([2_500, 10]).await;

    exchange.send(Message::Ping("are you there".into()));
    exchange.push("BTCUSDT", 2_500, false);
    exchange.push("BTCUSDT", 2_500, true);
    exchange.push("BTCUSDT", 2_500, true);
    reach([2_501, 10]).await;
    eventually("the ping is answered", async || exchange.record().pongs == 1).await;

    exchange.record().forming = 2_505;
    exchange.push("BTCUSDT", 2_504, true);
    eventually("the gap is filled", async || stored(&stack, "BTCUSDT").await == 2_505).await;

    exchange.record().forming = 2_510;
    exchange.send(Message::Close(None));
    reach([2_510, 20]).await;

    assert_eq!(replay("BTCUSDT", 0..2_510).await["repeated"], 2_510);
    assert_eq!(replay("ETHUSDT", 2_490..2_510).await["repeated"], 20);
    assert!(matches!(*exchange.record(), Record { barred_until: Some(_), early_requests: 0, .. }));
}

#[tokio::test]
async fn a_bar_from_an_exchange_whose_clock_is_ahead_is_stored_once_it_has_closed_here() {
    let stack = TestStack::start().await;
    let (_exchange, flags) = Exchange::start(jiff::Timestamp::now().as_second(), 8).await;
    let _feed = spawn(&stack, &arguments(&flags, &["BTCUSDT", "--history", "1"]));
    eventually("the early bar is stored", async || stored(&stack, "BTCUSDT").await == 1).await;

    let message = stack.cli(&arguments(&flags, &["NOSUCH"])).await.failure();
    assert!(message.contains("NOSUCH") && message.contains("Invalid symbol"), "{message}");
}

#[tokio::test]
async fn what_is_refused_of_one_symbol_holds_up_no_other() {
    let stack = TestStack::with(|options| options.no_roles().with(RoleKind::Api)).await;
    let (exchange, flags) = Exchange::start(1_700_000_000, 10).await;
    exchange.record().spoilt = [(("AUSDT", 3), "0.00000000"), (("AUSDT", 5), "9999"), (("AUSDT", 10), "0")].into();
    let mut feed = spawn(&stack, &arguments(&flags, &["AUSDT", "BUSDT", "CUSDT", "DUSDT", "--history", "10"]));
    let mut warnings = BufReader::new(feed.stderr.take().unwrap()).lines();
    let mut warns = async |start: &str| {
        let line = in_time(start, warnings.next_line()).await.unwrap().unwrap();
        assert!(line.starts_with(start), "{line}");
    };
    warns("left out the AUSDT kline of 2023-11-14T22:13:23Z").await;
    warns("left out the AUSDT kline of 2023-11-14T22:13:25Z").await;
    eventually("all have caught up", async || stored(&stack, "DUSDT").await == 10).await;

    // Another source gets ahead on one symbol, and Binance forgets another.
    let ahead = stack.file("bars.csv", exchange.csv(20..22));
    stack.json(&["bars", "replay", &ahead, "--symbol", "BUSDT"]).await;
    exchange.record().delisted = Some("CUSDT");
    for (symbol, number) in [("AUSDT", 10), ("BUSDT", 10), ("CUSDT", 11), ("AUSDT", 11), ("DUSDT", 10)] {
        exchange.push(symbol, number, true);
    }
    warns("left out the AUSDT kline of 2023-11-14T22:13:30Z").await;
    warns("no longer following BUSDT").await;
    warns("no longer following CUSDT").await;
    eventually("the last goes on", async || stored(&stack, "DUSDT").await == 11).await;
    assert_eq!(stored(&stack, "AUSDT").await, 9);
}

#[tokio::test]
async fn it_follows_as_many_symbols_as_it_accepts() {
    let stack = TestStack::with(|options| options.no_roles().with(RoleKind::Api)).await;
    let (exchange, flags) = Exchange::start(1_700_000_000, 0).await;
    let symbols: Vec<_> = (0..1_023).map(|number| format!("COIN{number}USDT")).chain(["币安USDT".into()]).collect();
    let _feed = spawn(&stack, &arguments(&flags, &symbols.iter().map(String::as_str).collect::<Vec<_>>()));
    eventually("all are subscribed to", async || exchange.record().subscribed.len() == symbols.len()).await;
    // More would fill the pipe that nobody reads.
    let some: Vec<_> = symbols.iter().step_by(33).collect();
    some.iter().for_each(|symbol| exchange.push(symbol, 0, true));
    eventually("every connection delivers", async || stack.count("SELECT count(*) FROM qd_bars").await == 32).await;
    assert_eq!(stored(&stack, "币安USDT").await, 1);
}
