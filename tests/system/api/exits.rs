//! Exits, brackets and trailing stops over HTTP.

use serde_json::{Value, json};

use super::caller::*;
use crate::support::*;

async fn open_orders(trader: &Caller) -> Value {
    let orders = trader.read("account/orders?status=open").await;
    orders
        .as_array()
        .unwrap()
        .iter()
        .map(|order| pick(order, ["type", "quantity", "limit_price", "stop_price"]))
        .collect()
}

#[tokio::test]
async fn a_bracket_starts_with_its_fill_and_ends_with_its_position() {
    let stack = TestStack::with(for_traders).await;
    let mut tape = Tape::start(&stack).await;
    let trader = Caller::operator(&stack).open("t", 1_000).await;
    let bracket = with(market("buy", 10), json!({ "stop_loss": 90, "take_profit": "130", "trail": 0.2 }));
    let entry = trader.place_keyed(&bracket, "entry").await.expect(201);
    assert_eq!(pick(&entry, ["reduce_only", "stop_loss", "take_profit", "trail"]), json!([false, "90", "130", "0.2"]));

    // The trader ordered in mid-bar, so this low came before the fill.
    tape.bar([100, 100, 50, 100]).await;
    let exits = |trailed| {
        json!([["stop", "10", null, "90"], ["trailing_stop", "10", null, trailed], ["limit", "10", "130", null]])
    };
    assert_eq!(open_orders(&trader).await, exits("80"));
    tape.bar([100, 125, 95, 120]).await;
    assert_eq!(open_orders(&trader).await, exits("100"));
    tape.bar([120, 135, 85, 130]).await;

    let orders = trader.read("account/orders").await;
    assert_eq!(pluck(&orders, "fill_price"), json!(["100", null, "100", null]));
    assert_eq!(pluck(&orders, "code"), json!([null, "position_closed", null, "position_closed"]));
    assert_eq!(pick(&orders[2], ["reduce_only", "parent_id"]), json!([true, entry["id"]]));
    assert_eq!(trader.read("account/pnl").await["positions"], json!([]));
    assert_eq!(trader.place_keyed(&bracket, "entry").await.expect(201)["id"], entry["id"]);
    trader.place_keyed(&with(bracket, json!({ "stop_loss": 91 })), "entry").await.problem(409, "key_reused");
    stack.verified_digest().await;
}

#[tokio::test]
async fn an_order_that_fits_the_position_is_an_exit_unless_it_says_otherwise() {
    let stack = TestStack::with(for_traders).await;
    let mut tape = Tape::start(&stack).await;
    let trader = Caller::operator(&stack).open("t", 1_200).await;
    trader.accepted(&market("buy", 10)).await;
    let trailing = with(market("sell", 10), json!({ "trail": "0.05" }));
    for (order, key, expected) in [
        (limit("sell", 10, 110), "target", json!(["limit", true])),
        (with(limit("sell", 10, 120), json!({ "reduce_only": false })), "short", json!(["limit", false])),
        (trailing.clone(), "alone", json!(["trailing_stop", true])),
        (with(trailing.clone(), json!({ "type": "trailing_stop" })), "named", json!(["trailing_stop", true])),
    ] {
        let placed = trader.place_keyed(&order, key).await.expect(201);
        assert_eq!(pick(&placed, ["type", "reduce_only"]), expected, "{key}");
        assert_eq!(trader.place_keyed(&order, key).await.expect(201), placed, "{key}");
    }
    tape.flat(100).await;
    tape.flat(110).await;
    assert_eq!(open_orders(&trader).await, json!([["limit", "10", "120", null]]));

    for (more, field) in [
        (json!({ "trail": 5 }), "trail"),
        (json!({ "type": "trailing_stop" }), "trail"),
        (json!({ "type": "trailing_stop", "trail": 0.1, "stop_loss": 90 }), "stop_loss"),
    ] {
        assert_eq!(trader.place(&with(market("buy", 1), more)).await.problem(422, "invalid_field")["field"], field);
    }
    trader.place(&with(market("buy", 1), json!({ "take_profit": 0.1 }))).await.problem(422, "exit_on_wrong_side");
}
