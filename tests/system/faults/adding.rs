//! A sweep is written beside the bars, and is added whole or not at all.

use super::is_waiting_for_a_lock;
use crate::support::*;

const BUYER: &str = "PARAMS = {'n': 0}\ndef on_bar(ctx):\n    order(1)\n";

#[tokio::test]
async fn bars_reach_the_ledger_while_a_sweep_is_written_and_it_starts_after_them() {
    let (stack, bars) = (TestStack::start().await, Bars::walk("X", 1, 9));
    stack.add_strategy("early", BUYER, "X", &[]).await;
    // It stands for the time that a million rows take.
    let hold = stack.sql().await;
    hold.batch_execute("BEGIN; LOCK qd_strategies IN SHARE MODE").await.unwrap();
    let meanwhile = async {
        eventually("the sweep is being written", async || is_waiting_for_a_lock(&stack).await).await;
        stack.feed(&bars.slice(..5)).await;
        stack.settle().await;
        assert_eq!(stack.count("SELECT count(*) FROM qd_trades").await, 4);
        assert_eq!(stack.count("SELECT count(*) FROM qd_accounts").await, 1);
        hold.batch_execute("COMMIT").await.unwrap();
    };
    let (added, ()) = tokio::join!(stack.add_strategy("late", BUYER, "X", &["--param", "n=1..100"]), meanwhile);
    assert_eq!(added["from_bar"], 5);

    stack.feed(&bars.slice(5..)).await;
    stack.verified_digest().await;
    assert_eq!(stack.count("SELECT count(*) FROM qd_trades").await, 8 + 100 * 3);
    assert_eq!(stack.client().get::<serde_json::Value>(&["leaderboard"]).await.unwrap()["total"], 101);
}

#[tokio::test]
async fn a_sweep_that_is_cut_short_leaves_nothing() {
    const ROWS: &str = "
        SELECT (SELECT count(*) FROM qd_accounts) + (SELECT count(*) FROM qd_strategies) + (SELECT count(*) FROM qd_sweeps)
             + (SELECT count(*) FROM qd_commands) + (SELECT count(*) FROM qd_subscriptions) + last_account FROM qd_roster";
    let stack = TestStack::with(|options| options.without(RoleKind::Api)).await;
    let script = stack.file("buyer.star", BUYER);
    let add = ["strategy", "add", &script, "--name", "s", "--symbol", "X", "--timeframe", "1d", "--param", "n=1..100"];
    for point in ["sweep.enrolled", "sweep.written"] {
        let api = stack.add(Launch::from(RoleKind::Api).env("PICKET_CRASH_AT", point)).await.unwrap();
        stack.cli(&add).await.failure();
        in_time(&format!("a crash at {point}"), api.exited()).await.unwrap();
        stack.remove(api.name()).await;
        assert_eq!(stack.count(ROWS).await, 0, "{point}");
    }

    stack.add(RoleKind::Api).await.unwrap();
    stack.cli(&add).await.success();
    stack.feed(&Bars::walk("X", 1, 3)).await;
    stack.verified_digest().await;
    assert_eq!(stack.count("SELECT count(*) FROM qd_trades").await, 100 * 2);
}
