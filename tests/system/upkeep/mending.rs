use serde_json::json;

use super::*;
use crate::api::caller::{Caller, market, pick, with};

const DAYS: usize = 90;
const WRONG: usize = 40;

fn market_data() -> [Bars; 3] {
    let [mut s, t, u] = [("S", 1), ("T", 2), ("U", 3)].map(|(symbol, seed)| Bars::walk(symbol, seed, DAYS));
    s.0[55] = with(s.0[55].take(), json!({"dividend": "0.5"}));
    [s, t, u]
}

/// Commands of every kind, each after the bars of so many days.
async fn play(stack: &TestStack, all: &[Bars]) {
    let feed_until = async |day: usize| {
        let until = Bars::flat("", &vec![1; day + 1]).0[day]["time"].clone();
        let due = all.iter().flat_map(|bars| &bars.0).filter(|bar| bar["time"].as_str() < until.as_str());
        stack.feed(&Bars(due.cloned().collect())).await;
    };
    stack.add_strategy("s", SWINGER, "S", &["--param", "k=1..12"]).await;
    stack.add_strategy("other", SWINGER, "T", &[]).await;
    add_portfolio(stack, "both", "S,T").await;
    run(stack, "strategy update s-2 --param k=7 --from 2000-03-01").await;
    feed_until(30).await;
    run(stack, "strategy pause s-1").await;
    stack.add_strategy("late", SWINGER, "S", &[]).await;
    feed_until(50).await;
    run(stack, "strategy resume s-1").await;
    run(stack, "strategy symbols both --add U --remove T").await;
    for line in ["stop s-3 --flatten", "archive s-3", "stop s-4", "delete s-4 --yes"] {
        run(stack, &format!("strategy {line}")).await;
    }
    feed_until(DAYS).await;
}

async fn clean_run() -> (String, Vec<[Value; 2]>) {
    let stack = TestStack::start().await;
    play(&stack, &market_data()).await;
    (stack.verified_digest().await, leaderboard(&stack).await)
}

#[tokio::test]
async fn a_wrong_bar_a_gap_and_a_stray_bar_are_mended_to_the_results_of_clean_data() {
    let (digest, board) = clean_run().await;
    let [right, t, u] = market_data();
    let mut fed = right.clone();
    let tenfold = format!("{:.1}", 10.0 * fed.0[WRONG]["close"].as_str().unwrap().parse::<f64>().unwrap());
    fed.0[WRONG] = with(fed.0[WRONG].take(), json!({"high": tenfold, "close": tenfold}));
    fed.0.drain(20..22);
    let stack = TestStack::start().await;
    stack.add(RoleKind::worker_of("next")).await.unwrap();
    play(&stack, &[fed, t, u]).await;
    let (spoiled, acts) = (stack.verified_digest().await, run(&stack, "acts").await);
    let close_outs = "SELECT count(*) FROM qd_orders WHERE purpose = 'close_out'";
    assert!(spoiled != digest && stack.count(close_outs).await > 0);

    let mend = format!("bars mend {} --symbol S", stack.file("right.csv", right.slice(..50).csv()));
    let foreseen = stack.cli(&Vec::from_iter(mend.split(' '))).await.success();
    let extent = "would change 3 bars, and with that 13 strategies";
    for words in [extent, "2000-01-21", "no bar", &tenfold, "--yes", "would be recomputed"] {
        assert!(foreseen.contains(words), "{words} in {foreseen}");
    }
    assert_eq!((stack.verified_digest().await, run(&stack, "acts").await), (spoiled, acts));

    let done = run(&stack, &format!("{mend} --yes --reason typo")).await;
    assert_eq!(pick(&done, ["id", "kind", "subject", "bars", "accounts"]), json!([2, "mend", "S 1d", 3, 13]));
    assert_eq!((stack.verified_digest().await, stack.count(close_outs).await), (digest.clone(), 0));
    assert_eq!(leaderboard(&stack).await, board);
    assert_eq!(pick(&run(&stack, "acts").await[0], ["reason", "changes"]), json!(["typo", done["changes"]]));
    assert_eq!(run(&stack, &format!("{mend} --yes")).await["id"], Value::Null);

    // A bar that comes right after a command, so that the command must keep its place.
    run(&stack, "bars drop --symbol S --timeframe 1d --at 2000-01-31 --yes").await;
    assert_ne!(stack.verified_digest().await, digest);
    run(&stack, &format!("{mend} --yes")).await;
    assert_eq!(stack.verified_digest().await, digest);
    assert_eq!(stack.count("SELECT count(*) FROM qd_shadow_differences").await, 0);
}

#[tokio::test]
async fn traders_keep_their_fills_and_a_mend_that_dies_changes_nothing() {
    let api = Launch::from(RoleKind::Api).env("PICKET_CRASH_AT", "mend.written");
    let stack = TestStack::with(|options| options.with(api)).await;
    let (right, wrong) = (Bars::flat("S", &[100, 101, 102, 103]), Bars::flat("S", &[100, 1010, 102, 103]));
    stack.add_strategy("s", "def on_bar(ctx):\n    order_target(1)\n", "S", &[]).await;
    stack.feed(&wrong.slice(..1)).await;
    let trader = Caller::operator(&stack).open("t", 10_000).await;
    trader.accepted(&market("buy", 2)).await;
    stack.feed(&wrong.slice(..3)).await;
    let digest = stack.verified_digest().await;

    let request = json!({"bars": right.0, "consent": {"apply": true, "by": {"operator": "test"}}});
    let dying = picket_client::Client::new(&stack.url_of("api-2"), Some(stack.token().into())).unwrap();
    assert!(dying.post::<Value>(&["bars", "mend"], &request).await.is_err());
    assert_eq!(stack.verified_digest().await, digest);

    let act = Caller::operator(&stack).post("bars/mend", &request).await.expect(200);
    assert_eq!(pick(&act, ["bars", "newer_bars", "standing_fills"]), json!([1, 1, 1]));
    trader.accepted(&market("sell", 2)).await;
    stack.feed(&right).await;
    stack.verified_digest().await;
    let prices =
        async |name: &str| crate::api::caller::pluck(&run(&stack, &format!("export fills {name}")).await, "price");
    assert_eq!([prices("s").await, prices("t").await], [json!(["101"]), json!(["1010", "103"])]);
}

#[tokio::test]
async fn a_dropped_stream_takes_the_right_file_as_if_it_were_the_first() {
    let [s, t, _] = market_data();
    let start = async || {
        let stack = TestStack::start().await;
        stack.add_strategy("s", SWINGER, "S", &["--param", "k=1..3"]).await;
        add_portfolio(&stack, "both", "S,T").await;
        stack.feed(&t).await;
        stack
    };
    let clean = start().await;
    clean.feed(&s).await;
    let digest = clean.verified_digest().await;
    drop(clean);

    let stack = start().await;
    stack.feed(&Bars::walk("S", 77, DAYS + 20)).await;
    let trader = Caller::operator(&stack).open("t", 10_000).await;
    let order = trader.accepted(&market("buy", 1)).await;
    let drop = "bars drop --symbol S --timeframe 1d --yes";
    assert!(refusal(&stack, drop).await.contains(r#""t" has a position or an order in S"#));
    trader.cancel(&order).await.expect(200);
    assert_eq!(pick(&run(&stack, drop).await, ["bars", "accounts"]), json!([DAYS + 20, 4]));
    assert!(refusal(&stack, drop).await.contains("there are no 1d bars"));
    stack.verified_digest().await;
    assert_eq!(stack.count("SELECT count(*) FROM qd_orders WHERE account_id < 5").await, 0);

    stack.feed(&s.slice(..5)).await;
    trader.accepted(&market("buy", 1)).await;
    stack.feed(&s).await;
    assert_eq!(stack.verified_digest().await, digest);
    assert_eq!(trader.read("account/fills").await[0]["time"], s.0[5]["time"]);
}

#[tokio::test]
async fn a_strategy_that_was_stopped_at_once_stops_on_the_same_bar_again() {
    let stack = TestStack::with(|options| options.workers(1)).await;
    let bars = Bars::flat("S", &[10, 11, 12, 13, 14, 15]);
    stack.add_strategy("s", "def on_bar(ctx):\n    order(1)\n", "S", &[]).await;
    stack.feed(&Bars::flat("S", &[10, 99, 12])).await;
    stack.settle().await;
    stack.process("worker-1").stop().await;
    stack.feed(&bars.slice(3..)).await;
    run(&stack, "strategy stop s --now").await;
    let mend = format!("bars mend {} --symbol S --yes", stack.file("right.csv", bars.csv()));
    assert!(refusal(&stack, &mend).await.contains("still has batches on their way"));

    stack.process("worker-1").restart().await.unwrap();
    stack.settle().await;
    run(&stack, &mend).await;
    stack.verified_digest().await;
    assert_eq!(crate::api::caller::pluck(&run(&stack, "strategy fills s").await, "price"), json!(["11", "12", "13"]));
}
