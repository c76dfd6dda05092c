//! A split that has reached a symbol's mark, and not yet its holders, changes nobody's P&L.

use picket_trading::{AccountId, Money};
use serde_json::{Value, json};

use super::exchange::{Exchange, amounts};
use crate::api::caller::{Caller, with};
use crate::support::*;

const HOLD: &str = "def on_bar(ctx):\n    order_target(ctx.positions.get('S', 10), symbol='S')\n";

/// Of the accounts in the order of their opening, which must also be that of their ranks.
async fn expect(exchange: &Exchange, net_pnl: &[i64]) -> Vec<(AccountId, Money)> {
    let expected: Vec<_> = (1..).map(AccountId).zip(net_pnl.iter().copied().map(Money::whole)).collect();
    exchange.ranked_in_redis_as(None, expected.clone()).await;
    for (account, net_pnl) in &expected {
        assert_eq!(picket_ledger::reads::pnl(&exchange.db, *account).await.unwrap().net_pnl, *net_pnl);
    }
    expected
}

async fn expect_from_either_store(exchange: &Exchange, net_pnl: &[i64]) {
    let expected = expect(exchange, net_pnl).await;
    exchange.process("redis").kill().await;
    assert_eq!(amounts(&exchange.board.page(None, 0, 9).await.unwrap().entries), expected);
}

fn daily(prices: &[u32], splits: &[(usize, &str)]) -> Bars {
    let mut bars = Bars::flat("S", prices);
    splits.iter().for_each(|(bar, split)| bars.0[*bar]["split"] = json!(split));
    bars
}

fn hourly(day: &Value, hour: &str) -> Bars {
    let time = day["time"].as_str().unwrap().replace("T00", hour);
    Bars(vec![with(day.clone(), json!({"timeframe": "1h", "time": time}))])
}

#[tokio::test]
async fn a_universe_that_waits_is_marked_in_the_shares_that_it_has() {
    let exchange = Exchange::with(|options| options.workers(1)).await;
    exchange.add_strategy("alone", HOLD, "S", &[]).await;
    let script = exchange.file("hold.star", HOLD);
    exchange.json(&["strategy", "add", &script, "--name", "waits", "--symbols", "S,T", "--timeframe", "1d"]).await;
    let (split, other) = (daily(&[100, 100, 25, 75, 78], &[(2, "4"), (3, "1:3")]), Bars::flat("T", &[1; 5]));
    exchange.feed(&split.slice(..4)).await;
    for moments in [2, 3] {
        exchange.feed(&other.slice(..moments)).await;
        exchange.settle().await;
        let held = &exchange.json(&["strategy", "show", "waits"]).await["positions"][0];
        let expected = if moments == 2 { ["10", "100"] } else { ["40", "25"] };
        assert_eq!([&held["quantity"], &held["mark"]], expected);
    }
}

#[tokio::test]
async fn a_finer_stream_that_has_split_does_not_sink_a_daily_strategy() {
    let exchange = Exchange::with(|options| options.workers(1)).await;
    exchange.add_strategy("daily", HOLD, "S", &[]).await;
    let bars = daily(&[100, 100, 26, 27, 14], &[(2, "4"), (4, "2")]);
    exchange.feed(&bars.slice(..2)).await;
    for (next, net_pnl) in [(hourly(&bars.0[2], "T14"), 40), (bars.slice(2..3), 40), (hourly(&bars.0[3], "T14"), 80)] {
        exchange.feed(&next).await;
        exchange.settle().await;
        expect(&exchange, &[net_pnl]).await;
    }
    exchange.feed(&hourly(&bars.0[4], "T14")).await;
    expect_from_either_store(&exchange, &[120]).await;
}

#[tokio::test]
async fn a_split_that_is_stored_and_not_yet_booked_moves_no_rank() {
    let exchange = Exchange::with(|options| options.workers(1)).await;
    exchange.add_strategy("strategy", HOLD, "S", &[]).await;
    let bars = daily(&[100, 100, 26, 52], &[(2, "4"), (3, "1:2")]);
    exchange.feed(&bars.slice(..1)).await;
    let trader = Caller::operator(&exchange).open("trader", 10_000).await;
    trader.accepted(&json!({"symbol": "S", "side": "buy", "type": "market", "quantity": 5})).await;
    exchange.feed(&bars.slice(1..2)).await;
    exchange.settle().await;

    exchange.process("order-gateway").kill().await;
    exchange.feed(&bars.slice(2..)).await;
    expect(&exchange, &[40, 20]).await;
    exchange.process("ledger").restart().await.unwrap();
    exchange.redis::<()>(&["FLUSHALL"]).await;
    expect(&exchange, &[40, 20]).await;
    exchange.process("order-gateway").start();
    exchange.settle().await;
    expect_from_either_store(&exchange, &[40, 20]).await;
}
