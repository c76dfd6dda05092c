//! Connections that stall, and too many of them.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

use super::caller::*;
use super::events::Events;
use crate::support::*;

const UNFINISHED: &str = "GET /api/v1/leaderboard HTTP/1.1\r\nHost: picket\r\n";
const UNFINISHED_BODY: &str = "POST /sign-in HTTP/1.1\r\nHost: picket\r\nContent-Length: 100\r\n\r\ntoken=";
/// Longer than a test waits for anything.
const AN_HOUR_MS: &str = "3600000";

struct Connection(BufReader<TcpStream>);

impl Connection {
    /// Its small buffer is soon full.
    async fn sending(stack: &TestStack, text: &str) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4_096).unwrap();
        let address = stack.url().trim_start_matches("http://").parse().unwrap();
        let mut stream = socket.connect(address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        Self(BufReader::new(stream))
    }

    /// Makes a request whose answer has no body, and returns the answer's head.
    async fn ask(&mut self) -> String {
        self.0.write_all(b"HEAD /api/v1/openapi.json HTTP/1.1\r\nHost: picket\r\n\r\n").await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(in_time("an answer", self.0.read_line(&mut head)).await.unwrap() > 0, "it was closed");
        }
        head
    }

    /// What came before the server closed it.
    async fn closed(mut self) -> String {
        let mut bytes = Vec::new();
        _ = in_time("the server closes it", self.0.read_to_end(&mut bytes)).await;
        String::from_utf8_lossy(&bytes).into()
    }
}

/// An account's event stream, and a check that it still delivers.
async fn listening(stack: &TestStack) -> impl AsyncFnOnce() {
    Tape::start(stack).await;
    let alice = Caller::operator(stack).open("alice", 500).await;
    let mut events = Events::open(&alice, "", None).await;
    async move || {
        alice.accepted(&limit("buy", 1, 90)).await;
        assert!(events.next().await.is_some(), "the event stream was closed");
    }
}

#[tokio::test]
async fn a_connection_that_stalls_is_closed_and_a_quiet_event_stream_is_not() {
    let stack = TestStack::with(|options| for_traders(options).env("PICKET_API_IDLE_MS", "3000")).await;
    let still_delivers = listening(&stack).await;
    let silent = Connection::sending(&stack, "").await;
    let unfinished = Connection::sending(&stack, UNFINISHED).await;
    let mut rested = Connection::sending(&stack, "").await;
    rested.ask().await;
    let mut dripping = Connection::sending(&stack, &format!("{UNFINISHED}Long: ")).await;
    let mut deaf =
        Connection::sending(&stack, &"GET /api/v1/openapi.json HTTP/1.1\r\nHost: picket\r\n\r\n".repeat(400)).await;

    eventually("one that drips is closed", async || dripping.0.write_all(b"a").await.is_err()).await;
    eventually("one that never reads is closed", async || deaf.0.write_all(b"\r\n").await.is_err()).await;
    for connection in [silent, unfinished, rested] {
        assert_eq!(connection.closed().await, "");
    }
    still_delivers().await;
}

#[tokio::test]
async fn endless_headers_and_a_body_that_nobody_wants_hold_no_place() {
    let stack =
        TestStack::with(|options| options.no_roles().with(RoleKind::Api).env("PICKET_API_IDLE_MS", AN_HOUR_MS)).await;
    let endless = Connection::sending(&stack, &format!("{UNFINISHED}Long: {}", "a".repeat(70_000))).await;
    assert!(endless.closed().await.starts_with("HTTP/1.1 431"));
    for framing in ["Content-Length: 100", "Transfer-Encoding: chunked"] {
        let request = format!("POST /api/v1/bars HTTP/1.1\r\nHost: picket\r\n{framing}\r\n\r\n1");
        assert!(Connection::sending(&stack, &request).await.closed().await.starts_with("HTTP/1.1 401"));
    }
}

#[tokio::test]
async fn at_the_limit_connections_that_do_nothing_make_room() {
    const MOST: usize = 16;
    let limited =
        |options| for_traders(options).env("PICKET_API_CONNECTIONS", "16").env("PICKET_API_IDLE_MS", AN_HOUR_MS);
    let stack = TestStack::with(limited).await;
    let still_delivers = listening(&stack).await;
    let mut kept_alive = Connection::sending(&stack, "").await;
    for _ in 0..3 {
        assert!(kept_alive.ask().await.starts_with("HTTP/1.1 200"));
    }

    let mut crowd = Vec::new();
    for stalled in [UNFINISHED, UNFINISHED_BODY].repeat(3 * MOST / 2) {
        crowd.push(Connection::sending(&stack, stalled).await);
    }
    assert!(Connection::sending(&stack, "").await.ask().await.starts_with("HTTP/1.1 200"));
    for connection in crowd.drain(..2 * MOST).chain([kept_alive]) {
        assert_eq!(connection.closed().await, "");
    }
    still_delivers().await;
    assert!(stack.metric("picket_http_connections_full_total", &[]).await > 0.0);

    drop(crowd);
    let _unfinished = Connection::sending(&stack, UNFINISHED).await;
    Connection::sending(&stack, "").await.ask().await;
    let api = stack.process("api");
    assert!(api.stop().await.unwrap().success());
    assert!(!api.log().contains("without a clean stop"), "unfinished headers held up the stop");
}
