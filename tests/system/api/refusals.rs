//! Bad requests and limits.

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::caller::*;
use super::events::Events;
use crate::support::*;

#[tokio::test]
async fn a_bad_request_gets_a_problem_that_names_its_field() {
    let stack = TestStack::with(for_traders).await;
    Tape::start(&stack).await;
    let operator = Caller::operator(&stack);
    let trader = operator.open("t", 1_000_000_000_000).await;
    let raw = |body: &str| trader.request(Method::POST, "account/orders").body(body.to_owned());
    let as_json = async |body: &str| send(raw(body).header("content-type", "application/json; charset=utf-8")).await;

    for (field, values) in [
        ("quantity", r#"[0, -1, "abc", "", null, true, [], 1e25, 1e400, "NaN", 0.000000001, "1.000000005"]"#),
        ("limit_price", r#"[0, -1, "1,5", 1.1e11, 9e-13, null]"#),
        ("stop_price", "[90]"),
        ("side", r#"["hold", 1, null, "BUY"]"#),
        ("type", r#"["iceberg"]"#),
        ("bars", "[0, -1, 1.5, 1e10]"),
        ("symbol", "[7]"),
        ("qty", "[1]"),
    ] {
        for value in serde_json::from_str::<Vec<Value>>(values).unwrap() {
            let problem =
                trader.place(&with(limit("buy", 1, 90), json!({ field: value }))).await.problem(422, "invalid_field");
            assert!(problem["field"] == field && problem["detail"].as_str().unwrap().starts_with(field), "{problem}");
        }
    }
    assert_eq!(as_json(r#"{"symbol": "S"}"#).await.problem(422, "invalid_field")["field"], "side");
    let unknown = with(market("buy", 1), json!({ "symbol": "no\u{0}pe" }));
    assert_eq!(trader.place(&unknown).await.problem(422, "unknown_symbol")["field"], "symbol");
    assert_eq!(
        trader.place_keyed(&market("buy", 1), &"k".repeat(256)).await.problem(422, "invalid_field")["field"],
        "Idempotency-Key"
    );
    as_json("{\"symbol\": ").await.problem(400, "malformed");
    as_json(&format!("{{\"quantity\": {}", "[".repeat(10_000))).await.problem(400, "malformed");
    as_json(&" ".repeat(17 << 10)).await.problem(413, "too_large");
    send(raw("symbol=S")).await.problem(415, "not_json");
    assert_eq!(trader.read("account/orders").await, json!([]));

    // A float cannot hold this quantity.
    let exact =
        r#"{"symbol": "S", "side": "buy", "type": "limit", "quantity": 123456789012.12345678, "limit_price": 1e-1}"#;
    let order = as_json(&format!("\u{feff}{exact}")).await.expect(201);
    assert_eq!(pick(&order, ["quantity", "limit_price"]), json!(["123456789012.12345678", "0.1"]));

    for query in ["limit=0", "limit=10001", "limit=x", "after=x", "status=gone", "page=2", "newest_first=2"] {
        let problem = trader.get(&format!("account/orders?{query}")).await.problem(422, "invalid_field");
        assert_eq!(problem["field"], query.split_once('=').unwrap().0);
    }
    assert_eq!(trader.get("leaderboard?limit=1001").await.problem(422, "invalid_field")["field"], "limit");
    trader.cancel("nonsense").await.problem(404, "not_found");
    trader.get("nowhere").await.problem(404, "not_found");
    operator.get("strategies/%ff").await.problem(400, "malformed");
    operator.get("dead-letters/x").await.problem(400, "malformed");
    let wrong_method = send(trader.request(Method::PUT, "account/orders")).await;
    assert_eq!(wrong_method.headers["allow"], "GET,HEAD,POST");
    wrong_method.problem(405, "method_not_allowed");

    let mut bars = Bars::flat("T", &[1; 10_001]).0;
    operator.post("bars", &json!(bars)).await.problem(413, "too_large");
    bars[1]["low"] = "cheap".into();
    assert_eq!(operator.post("bars", &json!(bars[..2])).await.problem(422, "invalid_field")["field"], "[1].low");
    assert_eq!(
        operator.post("accounts", &json!({ "name": "u", "cash": 0 })).await.problem(422, "invalid_field")["field"],
        "cash"
    );
    operator.post("accounts", &json!({ "name": " u" })).await.problem(422, "invalid_name");
    assert_eq!(pluck(&operator.read("streams").await, "symbol"), json!(["S"]));

    let labels = [("route", "/api/v1/account/orders/{id}"), ("method", "DELETE"), ("status", "404")];
    assert_eq!(stack.metric("picket_http_requests_total", &labels).await, 1.0);
}

#[tokio::test]
async fn one_account_cannot_take_more_than_its_share() {
    let slow = Launch::from(RoleKind::Api).env("PICKET_ACCOUNT_RATE", "1").env("PICKET_ANONYMOUS_RATE", "1");
    let stack = TestStack::with(|options| for_traders(options).with(slow)).await;
    Tape::start(&stack).await;
    let operator = Caller::operator(&stack);
    let (greedy, modest) = (operator.open("greedy", 1_000).await, operator.open("modest", 1_000).await);

    let order = limit("buy", 1, 1);
    for _ in 0..10 {
        join_all((0..50).map(|_| greedy.accepted(&order))).await;
    }
    greedy.place(&order).await.problem(422, "too_many_open_orders");

    let mut streams = join_all((0..16).map(|_| Events::open(&greedy, "?only_new=true", None))).await;
    greedy.get("account/events").await.problem(429, "too_many_streams");
    Events::open(&modest, "", None).await;
    streams.pop();
    let opens = async || greedy.request(Method::GET, "account/events").send().await.unwrap().status() == 200;
    eventually("a closed stream frees its place", opens).await;

    let limited = |caller: &Caller| caller.at(stack.url_of("api-2"));
    for (caller, path) in [(limited(&greedy), "account"), (limited(&operator.with_token(None)), "leaderboard")] {
        let refusal = async || Some(caller.get(path).await).filter(|reply| reply.status != 200);
        eventually_some("the rate is exceeded", refusal).await.problem(429, "rate_limited");
    }
    limited(&modest).read("account").await;
    limited(&operator).read("streams").await;
}
