use serde_json::Value;

use super::SMA_CROSS;
use crate::support::*;

async fn with_sweep(workers: usize) -> TestStack {
    let stack = TestStack::with(|options| options.workers(workers)).await;
    stack.add_strategy("sma", SMA_CROSS, "X", &["--param", "fast=2..9", "--param", "slow=10..26"]).await;
    stack
}

async fn feed_in_pieces(stack: &TestStack, bars: &Bars) {
    for piece in bars.0.chunks(25) {
        stack.feed(&Bars(piece.to_vec())).await;
    }
}

async fn fleet(stack: &TestStack) -> Value {
    stack.json(&["status"]).await["fleets"][0].clone()
}

#[tokio::test]
async fn one_worker_three_workers_and_a_killed_worker_give_one_digest() {
    let bars = Bars::walk("X", 1, 400);
    let one = with_sweep(1).await;
    one.feed(&bars).await;
    let digest = one.verified_digest().await;
    assert!(one.count("SELECT count(*) FROM qd_trades").await > 1_000);
    drop(one);

    let three = with_sweep(3).await;
    eventually("each worker holds shards", async || {
        let fleet = fleet(&three).await;
        let held: Vec<_> =
            fleet["workers"].as_array().unwrap().iter().map(|worker| worker["shards"].as_u64().unwrap()).collect();
        held.len() == 3 && held.iter().sum::<u64>() == 128 && !held.contains(&0)
    })
    .await;
    feed_in_pieces(&three, &bars).await;
    assert_eq!(three.verified_digest().await, digest);
    let status = fleet(&three).await;
    assert!(status["dispatched"].as_u64().unwrap() > 0);
    assert_eq!(status["dispatched"], status["completed"]);
    assert_eq!(three.count("SELECT count(DISTINCT owner) FROM qd_event_inbox WHERE number > 1").await, 3);
    drop(three);

    // The worker dies holding claims on batches that it has already evaluated.
    let killed = TestStack::with(|options| {
        options.workers(1).with(Launch::from(RoleKind::worker()).env("PICKET_CRASH_AT", "evaluator.evaluated:3"))
    })
    .await;
    killed.add_strategy("sma", SMA_CROSS, "X", &["--param", "fast=2..9", "--param", "slow=10..26"]).await;
    for piece in bars.0.chunks(25) {
        killed.feed(&Bars(piece.to_vec())).await;
        killed.settle().await;
    }
    assert_eq!(killed.verified_digest().await, digest);
    assert!(
        killed.count("SELECT count(*) FROM qd_event_inbox WHERE attempts > 1").await > 0,
        "no claim was taken over"
    );
}

#[tokio::test]
async fn a_strategy_added_in_mid_stream_trades_from_the_next_bar() {
    let stack = TestStack::start().await;
    let bars = Bars::flat("X", &[10, 11, 12, 13, 14]);
    stack.feed(&bars.slice(..2)).await;
    stack.add_strategy("holder", "def on_bar(ctx):\n    order_target(3)\n", "X", &[]).await;
    stack.feed(&bars).await;
    stack.verified_digest().await;
    let fills = stack.json(&["strategy", "fills", "holder"]).await;
    let fills: Vec<_> = fills
        .as_array()
        .unwrap()
        .iter()
        .map(|fill| ["time", "side", "quantity", "price"].map(|key| fill[key].as_str().unwrap().to_owned()))
        .collect();
    assert_eq!(fills, [["2000-01-04T00:00:00Z", "buy", "3", "13"]]);
}

#[tokio::test]
async fn the_books_are_exact_at_both_ends_of_the_range_of_prices() {
    let script = "def on_bar(ctx):\n    order_target_percent([0.9, -0.37, 0.1][ctx.bar.number % 3])\n";
    let stack = TestStack::start().await;
    for (symbol, exponent) in [("TINY", "e-12"), ("HUGE", "e10")] {
        let prices =
            ["1", "1.234567", "1.100001", "1.3", "1.299993", "1.5", "1.7"].map(|digits| format!("{digits}{exponent}"));
        let (bars, terms) = (Bars::flat(symbol, &prices), ["--charge-ppm=333", "--cash=100000000"]);
        stack.add_strategy(symbol, script, symbol, &terms).await;
        stack.feed(&bars).await;
        stack.verified_digest().await;
        let files = [stack.file("s.star", script), stack.file("s.csv", bars.csv())];
        let tested = stack.json(&[&["backtest", &files[0], "--bars", &files[1]][..], &terms].concat()).await;
        let (tested, shown) = (&tested["results"][0], stack.json(&["strategy", "show", symbol]).await);
        assert_eq!((&shown["net_pnl"], &shown["trades"]), (&tested["net_pnl"], &6.into()), "{symbol}");
        let ranked: serde_json::Value = stack.client().get(&["leaderboard", symbol]).await.unwrap();
        assert_eq!(ranked["net_pnl"], tested["net_pnl"], "{symbol}");
    }
}
