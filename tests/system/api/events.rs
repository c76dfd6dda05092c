//! The event stream, and the example bot that follows it.

use std::process::Stdio;

use reqwest::{Method, Response};
use serde_json::{Value, json};

use super::caller::*;
use crate::support::*;

pub struct Events {
    response: Response,
    unread: String,
}

impl Events {
    pub async fn open(trader: &Caller, query: &str, last_id: Option<u64>) -> Self {
        let request = trader.request(Method::GET, &format!("account/events{query}"));
        let response =
            last_id.into_iter().fold(request, |request, id| request.header("Last-Event-ID", id)).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, unread: String::new() }
    }

    /// The event's id and its order's status, or `None` at the end.
    pub async fn next(&mut self) -> Option<(u64, String)> {
        let (id, name, order) = self.next_of_any_kind().await?;
        assert_eq!(name, None);
        Some((id, order["status"].as_str().unwrap().into()))
    }

    /// The event's id, name and data.
    pub async fn next_of_any_kind(&mut self) -> Option<(u64, Option<String>, Value)> {
        loop {
            while let Some((event, rest)) = self.unread.clone().split_once("\n\n") {
                self.unread = rest.into();
                let field = |name| event.lines().find_map(|line| line.strip_prefix(name));
                if let Some((id, data)) = field("id: ").zip(field("data: ")) {
                    return Some((
                        id.parse().unwrap(),
                        field("event: ").map(Into::into),
                        serde_json::from_str(data).unwrap(),
                    ));
                }
            }
            self.unread += str::from_utf8(&in_time("an event", self.response.chunk()).await.unwrap()?).unwrap();
        }
    }

    pub async fn expect(&mut self, id: u64, status: &str) {
        assert_eq!(self.next().await, Some((id, status.into())));
    }
}

#[tokio::test]
async fn events_are_committed_changes_and_resume_at_another_process() {
    let stack = TestStack::with(|options| for_traders(options).with(RoleKind::Api).proxied()).await;
    let (mut tape, operator) = (Tape::start(&stack).await, Caller::operator(&stack));
    let (trader, other) = (operator.open("t", 1_000).await, operator.open("other", 1_000).await);
    let second = trader.at(stack.url_of("api-2"));
    trader.accepted(&market("buy", 1)).await;
    let mut events = Events::open(&second, "", None).await;
    let mut only_new = Events::open(&trader, "?only_new=true", None).await;
    events.expect(1, "open").await;

    stack.proxy("api").arm(TrapPoint::BeforeCommit, TrapEffect::Cut, "qd_account_events");
    trader.place(&market("buy", 500)).await.problem(503, "database_away");
    stack.proxy("api").heal();
    other.accepted(&market("buy", 1)).await;
    tape.flat(100).await;
    events.expect(2, "filled").await;
    only_new.expect(2, "filled").await;

    assert!(stack.process("api-2").stop().await.unwrap().success());
    assert_eq!(events.next().await, None);
    assert!(!stack.process("api-2").log().contains("without a clean stop"));
    let id = trader.accepted(&limit("buy", 1, 50)).await;
    trader.cancel(&id).await.expect(200);
    let mut resumed = Events::open(&trader, "", Some(2)).await;
    resumed.expect(3, "open").await;
    resumed.expect(4, "cancelled").await;
    for id in ["5", "x"] {
        let request = trader.request(Method::GET, "account/events").header("Last-Event-ID", id);
        assert_eq!(send(request).await.problem(422, "invalid_field")["field"], "Last-Event-ID");
    }
}

#[tokio::test]
async fn the_example_bot_trades_through_a_restart() {
    let stack = TestStack::with(for_traders).await;
    let mut tape = Tape::start(&stack).await;
    let trader = Caller::operator(&stack).open("bot", 10_000).await;
    let bot = tokio::process::Command::new("python3")
        .arg(in_checkout("examples/bot.py"))
        .args(["S", "--buy", "95", "--sell", "105", "--stop", "90", "--rounds", "2"])
        .envs([("PICKET_URL", stack.url()), ("PICKET_TOKEN", trader.token.as_ref().unwrap()), ("no_proxy", "*")])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("python3 is installed");
    let (buy, exits) = (json!(["limit"]), json!(["stop", "limit"]));
    for (types, price) in [(&buy, 94), (&exits, 107), (&buy, 95), (&exits, 89)] {
        let open = async || pluck(&trader.read("account/orders?status=open").await, "type") == *types;
        eventually("the bot has placed its order", open).await;
        stack.process("api").kill_and_restart().await.unwrap();
        tape.flat(price).await;
    }
    let output = in_time("the bot ends", bot.wait_with_output()).await.unwrap();
    let said = "placed buy 10 S at 95\nfilled at 94\nplaced sell 10 S at 105\nfilled at 107\n\
                placed buy 10 S at 95\nfilled at 95\nplaced sell 10 S at 105\nstopped out\nnet P&L 70\n";
    assert_eq!(String::from_utf8(output.stdout).unwrap(), said, "{}", String::from_utf8_lossy(&output.stderr));
    let statuses = json!(["filled", "cancelled", "filled", "filled", "filled", "cancelled"]);
    assert_eq!(pluck(&trader.read("account/orders").await, "status"), statuses);
}
