//! A trader's splits, dividends and terms, and the events that tell of them.

use serde_json::json;

use super::*;
use crate::api::caller::{Caller, pick, with};
use crate::api::events::Events;
use crate::support::Bars;

fn order(side: &str, quantity: u32, more: Value) -> Value {
    with(json!({"symbol": "S", "side": side, "type": "market", "quantity": quantity}), more)
}

#[tokio::test]
async fn a_trader_gets_splits_and_dividends_and_an_event_for_each_change() {
    let stack = TestStack::start().await;
    let mut bars = Bars::flat("S", &[100, 100, 24, 24]);
    bars.0[2] = with(bars.0[2].take(), json!({"split": 4, "dividend": 1}));
    stack.feed(&bars.slice(..1)).await;
    let trader = Caller::operator(&stack).open("t", 10_000).await;
    let (mut all, mut of_orders) =
        (Events::open(&trader, "?portfolio=true", None).await, Events::open(&trader, "", None).await);

    trader.accepted(&order("buy", 10, json!({}))).await;
    stack.feed(&bars.slice(1..2)).await;
    stack.settle().await;
    let target = order("sell", 10, json!({"type": "limit", "limit_price": 120}));
    trader.place_keyed(&target, "target").await.expect(201);
    stack.feed(&bars.slice(2..)).await;
    stack.settle().await;

    let mut told = Vec::new();
    for id in 1..=7 {
        let (number, name, data) = all.next_of_any_kind().await.unwrap();
        assert_eq!(number, id);
        told.push(match name.as_deref() {
            Some("portfolio") => pick(&data, ["cause", "quantity_change", "cash_change", "position", "cash"]),
            _ => pick(&data, ["status", "quantity", "limit_price"]),
        });
    }
    let expected = json!([
        ["open", "10", null],
        ["filled", "10", null],
        ["fill", "10", "-1000", "10", "9000"],
        ["open", "10", "120"],
        ["open", "40", "30"],
        ["split", "30", "0", "40", "9000"],
        ["dividend", "0", "40", "40", "9040"],
    ]);
    assert_eq!(json!(told), expected);
    let resumed = Events::open(&trader, "?portfolio=true", Some(6)).await.next_of_any_kind().await.unwrap();
    assert_eq!((resumed.0, &resumed.2["symbol"]), (7, &json!("S")));
    for (id, status) in (1..).zip(["open", "filled", "open", "open"]) {
        of_orders.expect(id, status).await;
    }

    assert_eq!(trader.place_keyed(&target, "target").await.expect(201)["quantity"], "40");
    assert_eq!(
        pick(&trader.read("account/pnl").await, ["net_pnl", "dividends", "cash", "trades"]),
        json!(["0", "40", "9040", 1])
    );
    assert_eq!(trader.read("account/equity").await.as_array().unwrap().last().unwrap()["equity"], "10000");
    assert_eq!(trader.read("account/adjustments").await[0]["split"], "4");
    stack.verified_digest().await;
}

#[tokio::test]
async fn a_split_that_two_streams_tell_of_applies_once() {
    let stack = TestStack::start().await;
    let days = Bars::flat("S", &[100, 100, 50]);
    stack.feed(&days.slice(..1)).await;
    let trader = Caller::operator(&stack).open("t", 10_000).await;
    trader.accepted(&order("buy", 10, json!({}))).await;
    stack.feed(&days.slice(1..2)).await;
    let both = json!({"split": 2, "dividend": 1});
    stack.feed(&Bars(vec![with(with(days.0[2].clone(), both.clone()), json!({"timeframe": "1h"}))])).await;
    stack.feed(&Bars(vec![with(days.0[2].clone(), both)])).await;
    stack.verified_digest().await;
    let pnl = trader.read("account/pnl").await;
    assert_eq!((&pnl["positions"][0]["quantity"], &pnl["dividends"]), (&json!("20"), &json!("20")));
}

#[tokio::test]
async fn a_traders_order_fills_in_parts_with_borrowed_money() {
    let stack = TestStack::start().await;
    let bars = Bars::flat("S", &[100, 100, 110, 110, 110]);
    stack.feed(&bars.slice(..1)).await;
    let terms = json!({"name": "t", "cash": 7_300, "leverage": 3, "interest": 0.365, "lot": 5, "volume_share": "0.1"});
    let trader = Caller::operator(&stack).open_with(terms).await;
    trader.place(&order("buy", 7, json!({}))).await.problem(422, "odd_lot");
    let refused = trader.place(&order("buy", 220, json!({}))).await.problem(422, "insufficient_equity");
    assert!(refused["detail"].as_str().unwrap().contains("3 times its equity"), "{refused}");
    let id = trader.accepted(&order("buy", 125, json!({}))).await;

    for (bar, expected) in [(1, json!(["open", "100", "100"])), (2, json!(["filled", "125", "102"]))] {
        stack.feed(&bars.slice(bar..=bar)).await;
        stack.verified_digest().await;
        assert_eq!(pick(&trader.order(&id).await, ["status", "filled_quantity", "fill_price"]), expected);
    }
    // A thousandth of the 2,700 that it owed for one night.
    assert_eq!(pick(&trader.read("account/pnl").await, ["interest", "net_pnl"]), json!(["2.7", "997.3"]));
    assert_eq!(stack.client().get::<Value>(&["post-trade", "status"]).await.unwrap()["balanced"], true);
}

#[tokio::test]
async fn splits_that_undo_each_other_in_one_request_still_count_their_events() {
    let stack = TestStack::start().await;
    let mut bars = Bars::flat("S", &[100, 100, 50, 100, 50, 100, 80]);
    for (bar, split) in [(2, "2"), (3, "1:2"), (4, "2"), (5, "1:2")] {
        bars.0[bar]["split"] = json!(split);
    }
    stack.feed(&bars.slice(..1)).await;
    let trader = Caller::operator(&stack).open("t", 10_000).await;
    let mut events = Events::open(&trader, "", None).await;
    trader.accepted(&order("buy", 10, json!({"type": "limit", "limit_price": 90}))).await;
    for request in [1..4, 4..6, 6..7] {
        stack.feed(&bars.slice(request)).await;
        stack.settle().await;
    }
    for (id, status) in (1..).zip(["open", "open", "open", "open", "open", "filled"]) {
        events.expect(id, status).await;
    }
}
