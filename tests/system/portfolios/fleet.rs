//! Universes in the fleet: when moments close, and changes of symbols.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;
use crate::support::{Bars, eventually};

const EVEN: &str = "def on_bar(ctx):\n    print({s: bar(symbol=s).close for s in ctx.symbols})\n    \
                    rebalance({s: 0.1 for s in ctx.symbols})\n";

async fn log(stack: &TestStack, name: &str) -> Vec<String> {
    stack.settle().await;
    let lines = stack.json(&["strategy", "logs", name]).await;
    lines.as_array().unwrap().iter().map(|line| line["text"].as_str().unwrap().replace('"', "")).collect()
}

#[tokio::test]
async fn history_waits_for_every_symbol_and_says_for_which() {
    let stack = TestStack::start().await;
    add(&stack, "even", EVEN, "A,B,C", &[]).await;
    stack.feed(&Bars::flat("A", &[10, 11, 12])).await;
    stack.feed(&Bars::flat("B", &[20, 21, 22])).await;
    stack.feed(&Bars::flat("C", &[30])).await;
    assert_eq!(log(&stack, "even").await, ["{A: 10.0, B: 20.0, C: 30.0}"]);
    for command in [&["status"][..], &["strategy", "show", "even"]] {
        let shown = stack.cli(command).await.success();
        assert!(shown.contains("waits for the 1d bar of 2000-01-02T00:00:00Z from C"), "{shown}");
    }

    let passed = json!({"symbols": ["C"], "timeframe": "1d", "time": "2000-01-02T00:00:00Z"});
    stack.client().pass_bars(&serde_json::from_value(passed).unwrap()).await.unwrap();
    // The pause follows the moment that the call before it has closed.
    assert_eq!(stack.json(&["strategy", "pause", "even"]).await["from_bar"], 2);
    stack.feed(&Bars::flat("C", &[30, 31, 32]).slice(2..)).await;
    assert_eq!(log(&stack, "even").await[1..], ["{A: 11.0, B: 21.0, C: 30.0}"]);
    assert_eq!(stack.json(&["status"]).await["awaited"], json!([]));
    stack.verified_digest().await;
}

#[tokio::test]
async fn symbols_join_and_leave_a_running_strategy() {
    let stack = TestStack::start().await;
    let [a, b, c] = [("A", 10), ("B", 20), ("C", 40)]
        .map(|(name, first)| Bars::flat(name, &[0, 1, 2, 3, 4, 5].map(|up| first + up)));
    add(&stack, "even", EVEN, "A,B", &[]).await;
    stack.feed(&Bars([a.slice(..2).0, b.slice(..2).0, c.slice(..2).0].concat())).await;

    let changed = stack.json(&["strategy", "symbols", "even", "--add", "C", "--remove", "B"]).await;
    assert_eq!((&changed["symbols"], &changed["moments"]), (&json!(["A", "C"]), &json!(2)));
    stack.feed(&Bars([a.slice(2..4).0, b.slice(2..3).0, c.slice(2..4).0].concat())).await;
    stack.json(&["strategy", "symbols", "even", "--add", "B"]).await;
    stack.feed(&Bars([a.slice(4..).0, b.slice(3..).0, c.slice(4..).0].concat())).await;
    let lines = log(&stack, "even").await;
    assert_eq!(
        [&lines[1], &lines[2], &lines[4]],
        ["{A: 11.0, B: 21.0}", "{A: 12.0, C: 42.0}", "{A: 14.0, B: 24.0, C: 44.0}"]
    );
    let fills = rows(&stack.json(&["strategy", "fills", "even"]).await);
    assert!(fills.contains(&"2000-01-03T00:00:00Z,B,sell,500,22".into()), "{fills:?}");

    stack.json(&["strategy", "stop", "even", "--flatten"]).await;
    for bars in [&a, &b, &c] {
        stack.feed(&Bars::flat(bars.0[0]["symbol"].as_str().unwrap(), &[9; 7]).slice(6..)).await;
    }
    stack.verified_digest().await;
    assert_eq!(stack.json(&["strategy", "show", "even"]).await["positions"], json!([]));

    add(&stack, "many", &format!("PARAMS = {{'n': 1}}\n{EVEN}"), "A,B", &["--param", "n=1,2"]).await;
    stack.add_strategy("one", EVEN, "A", &[]).await;
    for (arguments, cause) in [
        (["even", "--remove", "Z"], r#"symbol "Z" is not in the universe"#),
        (["even", "--remove", "A,B,C"], "would have 0 symbols"),
        (["many-1", "--add", "C"], "name the sweep"),
        (["one", "--add", "C"], "was added on one symbol"),
    ] {
        let message = stack.cli(&[&["strategy", "symbols"], &arguments[..]].concat()).await.failure();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(stack.json(&["strategy", "symbols", "even"]).await["symbols"], json!(["A", "B", "C"]));
}

#[tokio::test]
async fn a_live_moment_closes_after_its_grace_and_a_late_bar_joins_the_next() {
    let stack = TestStack::start().await;
    add(&stack, "even", EVEN, "A,B", &["--timeframe", "1m", "--grace", "1"]).await;
    let start = Timestamp::from_second(Timestamp::now().as_second() / 60 * 60).unwrap() - SignedDuration::from_mins(10);
    let live = |bars: &[(&str, i64, u32)]| {
        let bar = |&(symbol, minute, price): &(&str, i64, u32)| {
            let mut bar = Bars::flat(symbol, &[price]).0.remove(0);
            (bar["timeframe"], bar["time"]) = (json!("1m"), json!(start + SignedDuration::from_mins(minute)));
            bar
        };
        Bars(bars.iter().map(bar).collect())
    };
    stack.feed(&live(&[("A", 0, 10), ("B", 0, 20), ("A", 1, 10)])).await;
    eventually("the grace runs out", async || log(&stack, "even").await.len() == 2).await;
    stack.feed(&live(&[("B", 1, 25), ("A", 2, 10), ("B", 2, 16)])).await;
    assert_eq!(log(&stack, "even").await, ["{A: 10.0, B: 20.0}", "{A: 10.0, B: 20.0}", "{A: 10.0, B: 16.0}"]);

    // The second rebalance came after the late bar had opened, so its order does not get that price.
    let fills = stack.json(&["strategy", "fills", "even"]).await;
    assert_eq!((&fills[1]["symbol"], &fills[1]["price"]), (&json!("B"), &json!("16")));
    stack.verified_digest().await;
}

#[tokio::test]
async fn bad_splits_dividends_and_columns_are_refused_by_name_and_repeats_must_agree() {
    let stack = TestStack::start().await;
    let bar = |more: Value| {
        let mut bar = Bars::flat("S", &[10]).0.remove(0);
        bar.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        bar
    };
    let post =
        async |more| stack.client().post::<Value>(&["bars"], &[bar(more)]).await.map_err(|error| error.to_string());
    let first = json!({"split": "3:2", "dividend": 0.25, "EPS": "1.5", "sector_id": null});
    assert_eq!(post(first.clone()).await.unwrap()["stored"], 1);
    assert_eq!(post(first).await.unwrap()["repeated"], 1);
    for (more, cause) in [
        (json!({"split": 0}), "`0` is not a split"),
        (json!({"dividend": -1}), "`-1` is not a price"),
        (json!({"dividends": 1}), "cannot name a column"),
        (json!({"note": "x"}), "unknown field `note`"),
        (json!({"dividend": 0.25}), "other values: split 1.5"),
        (json!({"split": 1.5}), "other values: dividend 0.25"),
        (json!({"split": 1.5, "dividend": 0.25, "eps": 2}), "other values: eps 1.5"),
    ] {
        let message = post(more).await.unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn the_examples_make_the_same_fills_in_the_fleet() {
    let stack = TestStack::start().await;
    let examples = ["momentum_rotation", "fixed_mix", "pairs_trade", "two_timeframes"];
    let script = |name| format!("examples/{name}.star");
    let symbols = |name| if name == "two_timeframes" { "SP500" } else { "SP500,NASDAQ" };
    for name in examples {
        add(&stack, name, &std::fs::read_to_string(script(name)).unwrap(), symbols(name), &[]).await;
    }
    let files = ["SP500=sample-data/sp500.csv.gz", "NASDAQ=sample-data/nasdaq.csv.gz"];
    for (symbol, file) in files.map(|it| it.split_once('=').unwrap()) {
        stack.json(&["bars", "replay", file, "--symbol", symbol, "--wait"]).await;
    }
    for name in examples {
        let backtest = ["backtest", &script(name), "--bars", files[0], "--bars", files[1], "--symbols", symbols(name)];
        let fills = rows(&stack.json(&backtest).await["results"][0]["fills"]);
        assert!(fills.len() > 30, "{name}");
        assert_eq!(rows(&stack.json(&["strategy", "fills", name]).await), fills, "{name}");
    }
}
