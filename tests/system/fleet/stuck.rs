//! Stored data that cannot be read stops its own shard, and only until it is mended.

use serde_json::Value;

use crate::api::caller::{Caller, for_traders, limit};
use crate::support::*;

const TRADER: &str = "PARAMS = {'k': 1}\ndef on_bar(ctx):\n    order_target(ctx.bar.number % 2)\n";
const BARS: usize = 12;
/// The second chunk's, which has the strategy `s-2` alone.
const SHARD: u64 = 2;

/// With `role` away, it feeds bars and sets `column` to `spoiled` in the `rows` of `table`.
async fn stops_alone(role: RoleKind, hop: &str, [table, column, spoiled, rows]: [&str; 4], reason: &str) {
    let stack = TestStack::with(|options| options.workers(1)).await;
    let (bars, sql) = (Bars::walk("X", 2, BARS), stack.sql().await);
    stack.add_strategy("s", TRADER, "X", &["--param", "k=1..6"]).await;
    stack.feed(&bars.slice(..4)).await;
    stack.settle().await;

    let process = stack.process(&role.process_name(1));
    process.stop().await;
    stack.json(&["strategy", "resume", "s"]).await;
    stack.feed(&bars.slice(..8)).await;
    eventually("it is stored", async || stack.count(&format!("SELECT count(*) FROM {table} WHERE {rows}")).await > 0)
        .await;
    let keep = format!("CREATE TEMP TABLE kept AS SELECT {column} FROM {table} WHERE {rows}");
    sql.batch_execute(&format!("{keep}; UPDATE {table} SET {column} = {spoiled} WHERE {rows}")).await.unwrap();
    process.restart().await.unwrap();

    stack.feed(&bars).await;
    let finished = format!("SELECT count(*) FROM qd_positions WHERE trades = {}", BARS - 2);
    eventually("the other shards finish", async || stack.count(&finished).await == 5).await;
    let stuck = async || stack.json(&["status"]).await["stuck"].as_array().unwrap().clone();
    let found: Vec<Value> =
        eventually_some("it is listed", async || Some(stuck().await).filter(|it| !it.is_empty())).await;
    assert_eq!((found.len(), &found[0]["shard"], &found[0]["hop"]), (1, &SHARD.into(), &hop.into()), "{found:?}");
    assert!(found[0]["reason"].as_str().unwrap().contains(reason), "{found:?}");
    eventually("the alert's metric is up", async || stack.metric("picket_stuck_shards", &[]).await == 1.0).await;

    sql.batch_execute(&format!("UPDATE {table} SET {column} = (TABLE kept) WHERE {rows}")).await.unwrap();
    stack.verified_digest().await;
    assert_eq!((stack.count(&finished).await, stuck().await.len(), process.starts()), (6, 0, 2));
}

#[tokio::test]
async fn a_damaged_command() {
    let row = ["qd_commands", "command", r"'\xff'", "chunk_id = 2 AND from_bar = 4"];
    stops_alone(RoleKind::Dispatcher, "batches", row, "a command of chunk 2").await;
}

#[tokio::test]
async fn a_damaged_checkpoint() {
    let row = ["qd_checkpoints", "state", r"'\x09'", "chunk_id = 2"];
    stops_alone(RoleKind::worker(), "batches", row, "the checkpoint of chunk 2").await;
}

#[tokio::test]
async fn a_book_of_a_newer_format() {
    stops_alone(RoleKind::OrderGateway, "intents", ["qd_book_pages", "format", "99", "shard = 2"], "format 99").await;
}

#[tokio::test]
async fn a_position_that_has_lost_count_of_its_trades() {
    stops_alone(RoleKind::Ledger, "trades", ["qd_positions", "trades", "1", "account_id = 2"], "came next").await;
}

#[tokio::test]
async fn a_traders_damaged_book_waits_alone_and_then_meets_the_bars_that_it_missed() {
    let stack = TestStack::with(for_traders).await;
    let (bars, sql) = (Bars::flat("S", &[100, 90, 100, 100]), stack.sql().await);
    stack.feed(&bars.slice(..1)).await;
    let operator = Caller::operator(&stack);
    let [unlucky, other] = [operator.open("unlucky", 1_000).await, operator.open("other", 1_000).await];
    for trader in [&unlucky, &other] {
        trader.accepted(&limit("buy", 1, 95)).await;
    }
    sql.execute("UPDATE qd_trader_books SET format = format + 90 WHERE account_id = 1", &[]).await.unwrap();
    stack.feed(&bars.slice(..3)).await;
    eventually("the other is filled", async || other.read("account/pnl").await["trades"] == 1).await;
    other.accepted(&limit("buy", 1, 50)).await;
    assert_eq!(unlucky.place(&limit("buy", 1, 50)).await.expect(503)["code"], "book_away");
    assert!(stack.cli(&["status"]).await.success().contains("the book of unlucky cannot be read"));

    sql.execute("UPDATE qd_trader_books SET format = format - 90 WHERE account_id = 1", &[]).await.unwrap();
    stack.feed(&bars).await;
    stack.verified_digest().await;
    assert_eq!(unlucky.read("account/equity").await, other.read("account/equity").await);
    assert_eq!(unlucky.read("account/fills").await[0]["price"], "90");
    unlucky.accepted(&limit("buy", 1, 50)).await;
}
