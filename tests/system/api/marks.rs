//! Which bars price a symbol and meet traders' orders.

use jiff::{SignedDuration, Timestamp, Unit};
use serde_json::{Value, json};

use super::caller::*;
use crate::support::*;

fn bar(timeframe: &str, time: impl ToString, [open, high, low, close]: [u32; 4]) -> Value {
    json!({ "symbol": "S", "timeframe": timeframe, "time": time.to_string(), "open": open, "high": high, "low": low, "close": close, "volume": 1 })
}

async fn feed(stack: &TestStack, bars: &[Value]) {
    stack.feed(&Bars(bars.to_vec())).await;
    stack.settle().await;
}

#[tokio::test]
async fn old_bars_on_a_new_stream_change_nothing_for_a_trader() {
    let stack = TestStack::with(for_traders).await;
    let mut tape = Tape::start(&stack).await;
    let trader = Caller::operator(&stack).open("t", 100_000).await;
    trader.accepted(&market("buy", 100)).await;
    tape.flat(100).await;
    tape.flat(110).await;
    let books = async || [trader.read("account/pnl").await, trader.read("account/equity").await];
    let before = books().await;
    assert_eq!(pluck(&before[1], "equity"), json!(["100000", "101000"]));

    feed(&stack, &[bar("1m", "2000-01-02T10:00:00Z", [1_000; 4])]).await;
    assert_eq!(books().await, before);
    assert_eq!(Caller::operator(&stack).read("leaderboard").await["entries"][0]["net_pnl"], "1000");
    let sale = trader.accepted(&market("sell", 50)).await;
    tape.flat(120).await;
    assert_eq!(trader.outcome(&sale).await, json!(["filled", "120"]));

    // On a tie the finer stream gives the mark, and still the past stays.
    let curve = trader.read("account/equity").await;
    feed(&stack, &[bar("1m", "2000-01-04T23:59:00Z", [121; 4])]).await;
    assert_eq!(trader.read("account/pnl").await["positions"][0]["mark"], "121");
    assert_eq!(trader.read("account/equity").await, curve);
    stack.verified_digest().await;
}

#[tokio::test]
async fn orders_follow_the_stream_that_is_fed_and_meet_no_price_twice() {
    let stack = TestStack::with(for_traders).await;
    Tape::start(&stack).await;
    let trader = Caller::operator(&stack).open("t", 100_000).await;
    trader.accepted(&market("buy", 1)).await;
    feed(&stack, &[bar("1h", "2000-01-02T09:00:00Z", [100, 101, 80, 101])]).await;
    let (dip, rally) = (trader.accepted(&limit("buy", 1, 90)).await, trader.accepted(&limit("sell", 1, 105)).await);
    feed(&stack, &[bar("1h", "2000-01-02T10:00:00Z", [102; 4])]).await;

    // The day's low came in an hour that the orders have not met, and never may.
    feed(&stack, &[bar("1d", "2000-01-02T00:00:00Z", [100, 106, 80, 106])]).await;
    assert_eq!(
        [trader.outcome(&dip).await, trader.outcome(&rally).await],
        [json!(["open", null]), json!(["filled", "106"])]
    );
    feed(&stack, &[bar("1d", "2000-01-03T00:00:00Z", [100, 100, 80, 100])]).await;
    assert_eq!(trader.outcome(&dip).await, json!(["filled", "90"]));
    assert_eq!(pluck(&trader.read("account/equity").await, "equity"), json!(["100000", "100001", "100005", "100015"]));
}

#[tokio::test]
async fn a_feed_that_is_a_quarter_of_an_hour_late_is_live_and_a_replay_is_not() {
    let stack = TestStack::with(for_traders).await;
    let (operator, start) = (Caller::operator(&stack), Timestamp::now().round(Unit::Minute).unwrap());
    let minutes_ago = |minutes| start - SignedDuration::from_mins(minutes);
    let trader = operator.open("t", 100_000).await;

    let file = stack
        .file("s.csv", format!("time,open,high,low,close\n{},9,9,9,9\n{},9,9,9,9\n", minutes_ago(4), minutes_ago(3)));
    stack.json(&["bars", "replay", &file, "--symbol", "R"]).await;
    feed(&stack, &[bar("1m", minutes_ago(17), [100; 4])]).await;
    let streams = operator.read("streams").await;
    assert_eq!([pluck(&streams, "live"), pluck(&streams, "stale")], [json!([false, true]), json!([false, false])]);

    let order = trader.accepted(&market("buy", 1)).await;
    feed(&stack, &[bar("1m", minutes_ago(16), [50; 4]), bar("1m", minutes_ago(2), [60; 4])]).await;
    assert_eq!(trader.outcome(&order).await, json!(["open", null]));
}

#[tokio::test]
async fn a_hedged_trader_survives_a_move_of_both_legs() {
    let stack = TestStack::with(for_traders).await;
    let trader = Caller::operator(&stack).open("t", 1_000).await;
    let both = |days| {
        [Bars::flat("S", &[100, 100, 400]), Bars::flat("TWIN", &[100, 100, 400])]
            .map(|bars| bars.slice(..days).0)
            .concat()
    };
    feed(&stack, &both(1)).await;
    trader.accepted(&market("sell", 5)).await;
    trader.accepted(&with(market("buy", 5), json!({ "symbol": "TWIN" }))).await;
    feed(&stack, &both(3)).await;
    assert_eq!(pick(&trader.read("account/pnl").await, ["equity", "trades", "closed_out"]), json!(["1000", 2, false]));
}

#[tokio::test]
async fn a_daily_bar_is_the_date_that_its_sender_wrote() {
    let stack = TestStack::with(for_traders).await;
    let operator = Caller::operator(&stack);
    for (time, stored) in [("2024-05-31T00:00:00+09:00", 1), ("2024-05-31T04:00:00Z", 0), ("2024-05-31T00:00:00Z", 0)] {
        assert_eq!(
            operator.post("bars", &json!([bar("1d", time, [5; 4])])).await.expect(200)["stored"],
            stored,
            "{time}"
        );
    }
    assert_eq!(operator.read("streams").await[0]["last"], "2024-05-31T00:00:00Z");
}
