use std::time::Duration;

use picket_api::Problem;
use picket_platform::kafka::Topic;
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::{Value, json};

use crate::support::*;

async fn post(stack: &TestStack, bars: &Bars) -> Result<Value, Problem> {
    stack.client().post(&["bars"], &bars.0).await.map_err(|error| error.downcast().unwrap())
}

#[tokio::test]
async fn a_stream_only_grows() {
    let stack = TestStack::with(|options| options.no_roles().with(RoleKind::Api)).await;
    let bars = Bars::flat("X", &[10, 11, 12, 13, 14]);
    let with_gap = Bars(vec![bars.0[2].clone(), bars.0[0].clone(), bars.0[0].clone()]);
    assert_eq!(post(&stack, &with_gap).await.unwrap(), json!({ "stored": 2, "repeated": 1 }));
    assert_eq!(post(&stack, &with_gap).await.unwrap(), json!({ "stored": 0, "repeated": 3 }));

    let changed = |index: usize, field: &str, value: Value| {
        let mut bar = bars.0[index].clone();
        bar[field] = value;
        Bars(vec![bars.0[4].clone(), bar])
    };
    for (bad, code, named) in [
        (changed(0, "volume", json!(5)), "bar_conflict", "X 1d bar of 2000-01-01T00:00:00Z"),
        (changed(4, "volume", json!(5)), "bar_conflict", "X 1d bar of 2000-01-05T00:00:00Z"),
        (bars.slice(1..), "bar_out_of_order", "X 1d bar of 2000-01-02T00:00:00Z"),
        (changed(3, "time", json!(jiff::Timestamp::now())), "bar_not_closed", "does not close until"),
        (changed(3, "low", json!("14")), "invalid_bar", "high 13 is below low 14"),
    ] {
        let problem = post(&stack, &bad).await.unwrap_err();
        assert_eq!(problem.code, code);
        assert!(problem.detail.contains(named), "{problem}");
        assert_eq!(stack.count("SELECT count(*) FROM qd_bars").await, 2);
    }
    assert_eq!(stack.metric("picket_bars_total", &[("outcome", "bar_conflict")]).await, 2.0);
}

#[tokio::test]
async fn bars_from_kafka_are_stored_and_a_bad_one_costs_its_neighbours_nothing() {
    let stack = TestStack::start().await;
    stack.add_strategy("buyer", "def on_bar(ctx):\n    order(1)\n", "X", &[]).await;
    let mut bars = Bars::walk("X", 2, 20).0;
    (bars[10]["split"], bars[10]["dividend"]) = (json!(2), json!("0.5"));
    let mut payloads: Vec<_> = bars.iter().map(Value::to_string).collect();
    payloads.insert(7, "no bar".into());
    payloads.insert(13, Bars::flat("X", &[1]).0[0].to_string());

    let producer: FutureProducer = stack.kafka().create().unwrap();
    let topic = stack.topic(Topic::Bars);
    for payload in &payloads {
        producer.send(FutureRecord::to(&topic).key("X").payload(payload), Duration::ZERO).await.unwrap();
    }
    eventually("every fill is booked", async || stack.count("SELECT count(*) FROM qd_trades").await == 19).await;
    assert_eq!(stack.count("SELECT count(*) FROM qd_dead_letters").await, 2);
    assert_eq!(stack.json(&["strategy", "show", "buyer"]).await["dividends"], "9");
    stack.verified_digest().await;
}

#[tokio::test]
async fn a_live_stream_that_falls_silent_shows_as_stale() {
    let stack = TestStack::with(|options| options.no_roles().with(RoleKind::Api).with(RoleKind::Dispatcher)).await;
    let mut live = Bars::flat("LIVE", &[10]);
    live.0[0]["timeframe"] = json!("1m");
    live.0[0]["time"] = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_secs(90));
    stack.feed(&live).await;
    stack.feed(&Bars::flat("OLD", &[10])).await;
    let flags = async || {
        let streams: Vec<Value> = stack.client().get(&["streams"]).await.unwrap();
        streams.iter().map(|stream| [&stream["live"], &stream["stale"]].map(|flag| flag == true)).collect::<Vec<_>>()
    };
    assert_eq!(flags().await, [[true, false], [false, false]]);

    stack.sql().await.execute("UPDATE qd_bars SET time = time - interval '10 minutes'", &[]).await.unwrap();
    assert_eq!(flags().await, [[true, true], [false, false]]);
    assert!(stack.cli(&["status"]).await.success().contains("LIVE"));
    eventually("the alert's metric is up", async || stack.metric("picket_stale_streams", &[]).await == 1.0).await;
}

#[tokio::test]
async fn a_timed_update_follows_a_later_plain_one_whenever_the_dispatcher_runs() {
    let script = "PARAMS = {'size': 1}\ndef on_bar(ctx):\n    order_target(ctx.params.size)\n";
    let stack = TestStack::start().await;
    for symbol in ["PROMPT", "LATE"] {
        if symbol == "LATE" {
            stack.process("dispatcher").stop().await;
        }
        let bars = Bars::flat(symbol, &[10; 4]);
        stack.add_strategy(symbol, script, symbol, &[]).await;
        stack.feed(&bars.slice(..2)).await;
        stack.json(&["strategy", "update", symbol, "--param", "size=5", "--from", "2000-01-03T00:00:00Z"]).await;
        stack.json(&["strategy", "update", symbol, "--param", "size=9"]).await;
        if symbol == "PROMPT" {
            stack.settle().await;
        }
        stack.feed(&bars).await;
    }
    stack.process("dispatcher").start();
    stack.verified_digest().await;
    for name in ["PROMPT", "LATE"] {
        let shown = stack.json(&["strategy", "show", name]).await;
        assert_eq!((&shown["params"]["size"], &shown["positions"][0]["quantity"]), (&5.into(), &"5".into()), "{name}");
    }
}
