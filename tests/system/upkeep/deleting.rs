use serde_json::json;

use super::*;
use crate::api::caller::{Caller, limit, market, pick, pluck};

#[tokio::test]
async fn an_archived_strategy_costs_nothing_for_a_bar_and_stays_readable() {
    let stack = TestStack::start().await;
    let [s, t] = [("S", 1), ("T", 2)].map(|(symbol, seed)| Bars::walk(symbol, seed, 40));
    let feed = async |days: usize| stack.feed(&Bars([s.slice(..days).0, t.slice(..days).0].concat())).await;
    stack.add_strategy("s", SWINGER, "S", &["--param", "k=1..3"]).await;
    add_portfolio(&stack, "both", "S,T").await;
    feed(20).await;
    for line in ["stop s --flatten", "archive s", "stop both", "archive both"] {
        run(&stack, &format!("strategy {line}")).await;
    }
    // The positions close on this one.
    feed(21).await;
    eventually("nothing is subscribed", async || stack.count("SELECT count(*) FROM qd_subscriptions").await == 0).await;
    let work = "SELECT (SELECT sum(sent) FROM qd_hop_heads)::bigint + (SELECT count(*) FROM qd_moments)";
    let (digest, before) = (stack.verified_digest().await, stack.count(work).await);
    feed(40).await;
    assert_eq!((stack.verified_digest().await, stack.count(work).await), (digest, before));
    assert_eq!(stack.count("SELECT count(*) FROM qd_checkpoints").await, 0);

    let fills = run(&stack, "strategy fills s-2").await;
    assert_eq!(fills.as_array().unwrap().last().unwrap()["time"], s.0[20]["time"]);
    let operator = Caller::operator(&stack);
    assert_eq!(operator.read("strategies/s-2/pnl").await["positions"], json!([]));
    assert_eq!(operator.read("strategies/s-2/equity").await.as_array().unwrap().len(), 21);
    stack.add_strategy("s-2", SWINGER, "S", &[]).await;
    assert_eq!(pluck(&run(&stack, "strategy list --archived").await, "name"), json!(["s-1", "s-2", "s-3", "both"]));
    assert_eq!([run(&stack, "strategy fills s-2").await, run(&stack, "strategy fills #2").await], [json!([]), fills]);
}

#[tokio::test]
async fn deleting_leaves_no_row_behind_and_the_rest_as_if_it_had_never_been() {
    let [s, t] = [("S", 1), ("T", 2)].map(|(symbol, seed)| Bars::walk(symbol, seed, 60));
    let start = async || {
        let stack = TestStack::start().await;
        stack.add_strategy("kept", &format!("{SWINGER}# kept"), "S", &["--param", "k=1..3"]).await;
        stack
    };
    let rows = async |stack: &TestStack| {
        let tables = "accounts strategies sweeps scripts streams universes listings listing_changes moments subscriptions \
                      checkpoints halts strategy_logs book_pages retired_books trader_books tokens orders account_events portfolio_events \
                      trades positions";
        let count = async |table| format!("{table} {}", stack.count(&format!("SELECT count(*) FROM qd_{table}")).await);
        futures::future::join_all(tables.split_whitespace().map(count)).await
    };
    let alone = start().await;
    alone.feed(&Bars([s.0.clone(), t.0.clone()].concat())).await;
    let expected = (alone.verified_digest().await, leaderboard(&alone).await, rows(&alone).await);
    drop(alone);

    let stack = start().await;
    stack.add_strategy("s", SWINGER, "S", &["--param", "k=1..600"]).await;
    add_portfolio(&stack, "both", "S,T").await;
    stack.feed(&Bars([s.slice(..30).0, t.slice(..30).0].concat())).await;
    let trader = Caller::operator(&stack).open("t", 10_000).await;
    trader.accepted(&market("buy", 3)).await;
    trader.accepted(&limit("buy", 1, 1)).await;
    stack.feed(&s.slice(..31)).await;
    assert!(refusal(&stack, "strategy delete s --yes").await.contains("must be stopped"));
    assert!(refusal(&stack, "account delete both --yes").await.contains("no trader's account"));
    for line in ["strategy stop s-7", "strategy delete s-7 --yes"] {
        run(&stack, line).await;
    }
    stack.verified_digest().await;

    for line in ["strategy stop s --flatten", "strategy stop both", "strategy archive both"] {
        run(&stack, line).await;
    }
    assert_eq!(pick(&run(&stack, "account delete t").await, ["id", "orders", "entries"]), json!([null, 2, 1]));
    assert_eq!(pick(&run(&stack, "strategy delete s").await, ["id", "accounts"]), json!([null, 599]));
    trader.read("account/pnl").await;
    for line in ["strategy delete s --yes", "strategy delete both --yes", "account delete t --yes"] {
        run(&stack, line).await;
    }
    trader.get("account/pnl").await.expect(401);
    stack.feed(&Bars([s.0, t.0].concat())).await;
    assert_eq!((stack.verified_digest().await, leaderboard(&stack).await, rows(&stack).await), expected);
    assert_eq!(pluck(&run(&stack, "acts").await, "subject"), json!(["t", "both", "s", "s-7"]));
}

#[tokio::test]
async fn a_script_is_kept_while_the_history_of_any_strategy_needs_it() {
    let (stack, bars) = (TestStack::start().await, Bars::walk("S", 1, 20));
    let scripts = async || stack.count("SELECT count(*) FROM qd_scripts").await;
    for name in ["gone", "updated"] {
        stack.add_strategy(name, SWINGER, "S", &[]).await;
    }
    stack.feed(&bars.slice(..10)).await;
    run(&stack, &format!("strategy update updated {}", stack.file("new.star", format!("{SWINGER}# new")))).await;
    stack.feed(&bars).await;
    for (name, left) in [("gone", 2), ("updated", 0)] {
        run(&stack, &format!("strategy stop {name}")).await;
        run(&stack, &format!("strategy delete {name} --yes")).await;
        assert_eq!(scripts().await, left);
        stack.verified_digest().await;
    }
}
