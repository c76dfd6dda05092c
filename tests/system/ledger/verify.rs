//! `verify` passes true books, also under load, and names what is wrong with false ones.

use picket_api::Verification;
use picket_dispatcher::steering::{Steer, steer};
use picket_order_gateway::Desk;

use super::exchange::{Exchange, purchase_of_a};
use crate::support::*;

/// Trades every few bars, and leaves limit orders to fill, expire or rest.
const BUSY: &str = "
PARAMS = {'n': 0}
def on_bar(ctx):
    ctx.state['calls'] = ctx.state.get('calls', 0) + 1
    if ctx.state['calls'] % (ctx.params.n + 2) == 0:
        order_target(5 if ctx.bar.close > sma(3) else -3)
    elif not ctx.orders:
        order(1, limit=ctx.bar.close * 0.99, bars=3)
";

fn failed(verification: &Verification) -> Vec<(&str, &str)> {
    assert_eq!(verification.ok, verification.checks.iter().all(|check| check.ok));
    verification
        .checks
        .iter()
        .filter(|check| !check.ok)
        .map(|check| (check.name.as_str(), check.detail.as_str()))
        .collect()
}

#[tokio::test]
async fn each_corruption_is_named() {
    const BUYER: &str = "PARAMS = {'n': 0}\ndef on_bar(ctx):\n    order(1)\n";
    const TABLES: [&str; 5] = ["qd_trades", "qd_positions", "qd_house", "qd_orders", "qd_bars"];
    let exchange = Exchange::whole().await;
    exchange.sweep("s", BUYER, "A", 2).await;
    exchange.store(&Bars::flat("A", &[100, 100, 200, 300])).await;
    exchange.settled().await;
    let sound = exchange.verify().await;
    assert_eq!(failed(&sound), []);
    assert_eq!(
        (sound.counts.strategies, sound.counts.orders, sound.counts.trades, sound.counts.evaluations),
        (2, 8, 6, 8)
    );
    exchange.run_sql(&TABLES.map(|table| format!("CREATE TABLE true_{table} AS TABLE {table};")).concat()).await;
    let corrupted = async |sql: &str| {
        exchange.run_sql(sql).await;
        let verification = exchange.verify().await;
        exchange.run_sql(&TABLES.map(|t| format!("DELETE FROM {t}; INSERT INTO {t} TABLE true_{t};")).concat()).await;
        verification
    };

    // A fill is lost on one side only.
    let found = corrupted(
        "DELETE FROM qd_trades WHERE account_id = 1 AND number = 3;
         UPDATE qd_positions SET trades = 2, quantity = 2, cost = 300, charges = 0.221 WHERE account_id = 1",
    )
    .await;
    let [zero_sum, gateway, replay] = failed(&found)[..] else { panic!("{found:#?}") };
    assert_eq!(zero_sum, ("zero_sum", "A: quantities sum to -1 and P&L before charges to 0, not to 0"));
    let order = "[buy 1, placed 2000-01-04T00:00:00Z, filled, 1 at 300]";
    assert_eq!(gateway, ("gateway", &*format!("s-0: the fill of order 3 {order} is missing from the ledger")));
    assert!(replay.1.starts_with("s-0: trade 3 [1 at 300 "), "{replay:?}");
    assert_ne!(found.digest, sound.digest);

    let found = corrupted("DELETE FROM qd_trades WHERE account_id = 2 AND number = 2").await;
    assert_eq!(failed(&found)[0], ("accounts", "s-1: trade 2 is missing from the ledger"));

    // Money moves between two accounts, so the market still sums to zero.
    let found = corrupted("UPDATE qd_positions SET realised = CASE account_id WHEN 1 THEN 50 ELSE -50 END").await;
    let [accounts, gateway] = failed(&found)[..] else { panic!("{found:#?}") };
    let moved = "s-0: the cash moved for A is -550 by its position, but -600 by its trades\n\
                 s-1: the cash moved for A is -650 by its position, but -600 by its trades";
    assert_eq!(accounts, ("accounts", moved));
    assert!(gateway.1.starts_with("s-0: cash is 99399.658 by the gateway's book, but 99449.658 by the ledger"));

    // All books agree with each other, but not with the bars.
    let found = corrupted("UPDATE qd_bars SET open = 199, low = 199 WHERE number = 2").await;
    let [("replay", detail)] = failed(&found)[..] else { panic!("{found:#?}") };
    assert!(
        detail.starts_with("s-0: order 2 is [buy 1, placed 2000-01-03T00:00:00Z, filled, 1 at 199] by the replay"),
        "{detail}"
    );

    let found = corrupted("INSERT INTO qd_orders VALUES (1, 5, now(), 1, NULL, 1, NULL, NULL, 'expired')").await;
    assert_eq!(failed(&found)[1], ("replay", "s-0: the number of orders is 4 by the replay, but 5 by what is stored"));
    assert_eq!(exchange.verify().await.digest, sound.digest);
}

#[tokio::test]
async fn it_passes_while_work_flows_and_wherever_that_is_held_up() {
    let (exchange, bars) = (Exchange::whole().await, Bars::walk("A", 8, 400));
    exchange.sweep("s", BUSY, "A", 12).await;
    exchange.store(&bars.slice(..10)).await;
    let (trader, desk) = (exchange.traders("t", 1, None).await[0], Desk::start(exchange.db.clone()));

    for (round, held_up) in ["ledger", "order-gateway", "worker-1", "dispatcher"].into_iter().enumerate() {
        let process = exchange.process(held_up);
        process.stop().await;
        let command = [Steer::Pause, Steer::Resume, Steer::Stop { flatten: true, now: false }, Steer::Pause]
            .into_iter()
            .nth(round);
        steer(&exchange.db, ["s-1", "s-1", "s-2", "s-3"][round], command.unwrap()).await.unwrap();
        exchange.sweep(&format!("late{round}"), BUSY, "A", 2).await;
        for first in (10 + round * 90..).step_by(30).take(3) {
            desk.place(trader, purchase_of_a("2"), None).await.unwrap();
            exchange.store(&bars.slice(first..first + 30)).await;
            assert_eq!(failed(&exchange.verify().await), [], "without the {held_up}");
        }
        if held_up == "ledger" {
            let in_flight = async || picket_ledger::reads::post_trade(&exchange.db).await.unwrap().lag_messages > 0;
            eventually("trades are in flight", in_flight).await;
            assert_eq!(failed(&exchange.verify().await), []);
        }
        process.start();
        eventually("the work is through", async || {
            assert_eq!(failed(&exchange.verify().await), [], "after the {held_up} came back");
            picket_platform::progress::settled(&exchange.db).await.unwrap()
        })
        .await;
    }
    let last = exchange.verify().await;
    assert!(last.ok && last.counts.trades > 1_000 && last.counts.accounts == 21, "{last:#?}");
}

#[tokio::test]
async fn the_digest_ignores_ids_batches_and_traders() {
    let bars = [Bars::walk("A", 1, 60), Bars::walk("B", 2, 60)];
    let digest = async |sweeps: [(&str, &str); 2], traders, bars_at_once| {
        let exchange = Exchange::whole().await;
        exchange.traders("t", traders, None).await;
        for (name, symbol) in sweeps {
            exchange.sweep(name, BUSY, symbol, 3).await;
        }
        for bars in bars.iter().flat_map(|bars| bars.0.chunks(bars_at_once)) {
            exchange.store(&Bars(bars.to_vec())).await;
        }
        exchange.settled().await;
        let verification = exchange.verify().await;
        assert!(verification.ok && verification.counts.trades > 0, "{verification:#?}");
        verification.digest
    };
    let first = digest([("x", "A"), ("y", "B")], 0, 60).await;
    assert_eq!(digest([("y", "B"), ("x", "A")], 2, 7).await, first);
    assert_ne!(digest([("y", "A"), ("x", "B")], 0, 60).await, first);
}
