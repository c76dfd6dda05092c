//! The API while PostgreSQL is away, and while it shuts down.

use nix::sys::signal::Signal;
use serde_json::json;

use super::caller::*;
use super::events::Events;
use crate::support::*;

#[tokio::test]
async fn an_outage_is_a_503_and_a_lost_reply_doubles_no_order() {
    let stack = TestStack::with(|options| for_traders(options).proxied()).await;
    Tape::start(&stack).await;
    let operator = Caller::operator(&stack);
    let (trader, proxy, order) = (operator.open("t", 1_000).await, stack.proxy("api"), market("buy", 1));
    let mut events = Events::open(&trader, "", None).await;

    proxy.arm(TrapPoint::AfterCommit, TrapEffect::Cut, "qd_account_events");
    trader.place_keyed(&order, "once").await.problem(503, "database_away");
    stack.process("postgres").stop().await;
    trader.get("account/pnl").await.problem(503, "database_away");
    operator.post("bars", &json!(Bars::flat("T", &[1]).0)).await.problem(503, "database_away");
    assert!(stack.cli(&["status"]).await.failure().contains("PostgreSQL"));

    stack.process("postgres").start();
    eventually("the order is acknowledged", async || trader.place_keyed(&order, "once").await.status == 201).await;
    assert_eq!(pluck(&trader.read("account/orders").await, "status"), json!(["open"]));
    events.expect(1, "open").await;
}

#[tokio::test]
async fn a_request_in_flight_is_answered_before_the_process_stops() {
    const WAITING: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
    let stack = TestStack::with(for_traders).await;
    Tape::start(&stack).await;
    let (trader, sql, api) = (Caller::operator(&stack).open("t", 1_000).await, stack.sql().await, stack.process("api"));
    sql.batch_execute("BEGIN; SELECT FROM qd_trader_books FOR UPDATE").await.unwrap();
    let order = market("buy", 1);
    tokio::join!(trader.accepted(&order), async {
        eventually("the order waits", async || stack.count(WAITING).await > 0).await;
        api.signal(Signal::SIGTERM);
        eventually("the API is stopping", async || !api.is_ready().await).await;
        sql.batch_execute("COMMIT").await.unwrap();
    });
    assert!(in_time("the API exits", api.exited()).await.unwrap().success());
}
