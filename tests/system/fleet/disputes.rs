use picket_proto::Body;
use picket_trading::{Account, Money, Terms};

use crate::support::*;

/// Orders first on its third bar, so that until then the gateway has not needed its book.
const LATE_BUYER: &str = "def on_bar(ctx):\n    if ctx.bar.close >= 12:\n        order(1)\n";

#[tokio::test]
async fn a_strategy_that_disagrees_with_its_book_is_paused_and_resumes_from_the_book() {
    let stack = TestStack::start().await;
    stack.add_strategy("odd", LATE_BUYER, "X", &["--cash", "1000"]).await;
    stack.add_strategy("even", LATE_BUYER, "X", &["--cash", "1000"]).await;
    let bars = Bars::flat("X", &[10, 11, 12, 13, 14, 15, 16]);
    // A strategy's first bar clears whatever book it had.
    stack.feed(&bars.slice(..1)).await;
    stack.settle().await;
    let gateway = stack.process(&RoleKind::OrderGateway.process_name(1));
    gateway.stop().await;
    let book = Account::open(Money::whole(500), Terms::default()).encode();
    let plant = "
        INSERT INTO qd_book_pages (shard, page, stream_id, format, books)
        SELECT shard, id / 8, 1, $2, ARRAY(SELECT CASE slot WHEN id % 8 THEN $1::bytea END FROM generate_series(0, 7) slot)
        FROM qd_accounts WHERE name = 'odd'";
    stack.sql().await.execute(plant, &[&book, &Account::FORMAT.cast_signed()]).await.unwrap();
    gateway.restart().await.unwrap();

    stack.feed(&bars.slice(..5)).await;
    eventually("it is paused", async || stack.json(&["strategy", "show", "odd"]).await["status"] == "paused").await;
    stack.settle().await;
    let fills = async |name| stack.json(&["strategy", "fills", name]).await.as_array().unwrap().len();
    assert_eq!((fills("odd").await, fills("even").await), (0, 2));
    assert_eq!(
        stack.count("SELECT count(*) FROM qd_orders WHERE status = 'rejected' AND reason = 'out_of_step'").await,
        1
    );
    eventually("the alert's metric is up", async || stack.metric("picket_disputed_strategies", &[]).await == 1.0).await;

    stack.cli(&["strategy", "resume", "odd"]).await.success();
    stack.feed(&bars).await;
    stack.settle().await;
    assert_eq!(fills("odd").await, 1);
    assert_eq!(stack.count("SELECT count(*) FROM qd_disputes").await, 0);
    assert_eq!(stack.json(&["strategy", "show", "odd"]).await["status"], "running");
}
