use serde_json::json;

use super::*;
use crate::api::caller::{Caller, limit, market, pick, pluck, with};
use crate::api::events::Events;

#[tokio::test]
async fn old_history_goes_while_balances_the_later_curve_and_every_check_stay() {
    let stack = TestStack::start().await;
    let [mut s, t] = [("S", 1), ("T", 2)].map(|(symbol, seed)| Bars::walk(symbol, seed, 120));
    s.0[10] = with(s.0[10].take(), json!({"dividend": "0.5", "split": "1.5"}));
    let feed = async |days: usize| stack.feed(&Bars([s.slice(..days).0, t.slice(..days).0].concat())).await;
    stack.add_strategy("s", SWINGER, "S", &["--param", "k=1..4", "--charge-ppm", "100", "--volume-share", "0.1"]).await;
    add_portfolio(&stack, "both", "S,T").await;
    feed(100).await;
    let operator = Caller::operator(&stack);
    let seen = async || {
        let mut seen = vec![json!(leaderboard(&stack).await)];
        for name in ["s-1", "s-4", "both"] {
            seen.push(operator.read(&format!("strategies/{name}/pnl")).await);
            let latest = operator.read(&format!("strategies/{name}/equity?newest_first=true&limit=40")).await;
            seen.extend([pluck(&latest, "time"), pluck(&latest, "equity")]);
        }
        seen
    };
    let (before, trades) = (seen().await, stack.count("SELECT count(*) FROM qd_trades").await);

    let foreseen = run(&stack, "prune --before 2000-02-01").await;
    assert_eq!((&foreseen["id"], stack.count("SELECT count(*) FROM qd_trades").await), (&Value::Null, trades));
    let done = run(&stack, "prune --before 2000-02-01 --yes").await;
    assert_eq!(pick(&done, ["orders", "entries"]), pick(&foreseen, ["orders", "entries"]));
    run(&stack, "prune --before 2000-02-20 --yes").await;
    assert_eq!(stack.count("SELECT count(*) FROM qd_trades WHERE time < '2000-02-20'").await, 0);
    let needless = "SELECT count(*) FROM qd_orders WHERE placed_at < '2000-02-20' AND status <> 'open'
                    AND (account_id, number) NOT IN (SELECT account_id, order_number FROM qd_trades)";
    assert!(stack.count(needless).await == 0 && done["orders"] != 0);
    assert_eq!(seen().await, before);
    feed(120).await;
    stack.verified_digest().await;

    stack.sql().await.execute("UPDATE qd_carried SET charges = charges + 1 WHERE account_id = 1", &[]).await.unwrap();
    assert!(refusal(&stack, "verify").await.contains("accounts"));
}

#[tokio::test]
async fn a_traders_open_order_outlives_pruning_and_its_events_go_on() {
    let stack = TestStack::start().await;
    let bars = Bars::flat("S", &[100, 100, 90]);
    stack.feed(&bars.slice(..1)).await;
    let trader = Caller::operator(&stack).open("t", 10_000).await;
    trader.accepted(&limit("buy", 1, 95)).await;
    trader.accepted(&market("buy", 2)).await;
    stack.feed(&bars.slice(..2)).await;
    stack.settle().await;
    assert_eq!(pick(&run(&stack, "prune --before 2999-01-01 --yes").await, ["orders", "entries"]), json!([1, 1]));

    let mut events = Events::open(&trader, "", None).await;
    stack.feed(&bars).await;
    events.expect(4, "filled").await;
    assert_eq!(pick(&trader.read("account/pnl").await, ["trades", "net_pnl"]), json!([2, "-20"]));
    assert_eq!(pluck(&trader.read("account/equity").await, "equity"), json!(["10000", "9980"]));
    stack.verified_digest().await;
}
