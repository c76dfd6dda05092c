//! P&L, fills and equity curves.

use picket_api::{OrderId, PositionRecord};
use picket_ledger::reads;
use picket_order_gateway::{Desk, DeskReply, orders};
use picket_trading::{AccountId, Money, OrderStatus, Side, TradeNumber};

use super::exchange::{A, B, Exchange, charge, money, purchase_of_a, trade};
use crate::support::*;

async fn buy(desk: &Desk, account: AccountId, quantity: &str) -> OrderId {
    match desk.place(account, purchase_of_a(quantity), None).await.unwrap() {
        DeskReply::Order(order) => order.id,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn pnl_is_exact_and_fills_page_both_ways() {
    let exchange = Exchange::ledger_only().await;
    exchange.price("A", "104").await;
    exchange.price("B", "1").await;
    let [account, idle] = exchange.traders("t", 2, None).await[..] else { unreachable!() };
    let mut flip = trade(account, 2, A, "-5", "105");
    charge(&mut flip, money("0.25"));
    exchange.book(&[trade(account, 1, A, "3", "100"), flip, trade(account, 3, B, "3e-8", "10001e-10")]).await;
    // In a second transaction, which must take up the stored cost.
    let rest = [(4, "1e-8"), (5, "-1e-8"), (6, "-3e-8")];
    exchange.book(&rest.map(|(number, quantity)| trade(account, number, B, quantity, "10000e-10"))).await;

    let pnl = reads::pnl(&exchange.db, account).await.unwrap();
    let dust = Money::from_units(3);
    assert_eq!((pnl.realised, pnl.unrealised, pnl.charges), (money("15") - dust, money("2"), money("0.25")));
    assert_eq!((pnl.net_pnl, pnl.equity), (money("16.75") - dust, money("100016.75") - dust));
    assert_eq!((pnl.cash, pnl.trades, pnl.closed_out), (money("100224.75") - dust, 6, false));
    let [average_price, mark] = ["105", "104"].map(|price| price.parse().unwrap());
    let (quantity, cost, unrealised) = ("-2".parse().unwrap(), money("-210"), money("2"));
    assert_eq!(pnl.positions, [PositionRecord { symbol: "A".into(), quantity, cost, average_price, mark, unrealised }]);
    let pnl = reads::pnl(&exchange.db, idle).await.unwrap();
    assert_eq!((pnl.cash, pnl.net_pnl, pnl.positions.len()), (money("100000"), Money::ZERO, 0));

    let page = async |after: Option<u64>, newest_first| {
        let fills = reads::fills(&exchange.db, account, after.map(TradeNumber), newest_first, 4).await.unwrap();
        fills.iter().map(|fill| fill.number.0).collect::<Vec<_>>()
    };
    assert_eq!([page(None, false).await, page(Some(4), false).await], [&[1, 2, 3, 4][..], &[5, 6]]);
    assert_eq!([page(None, true).await, page(Some(3), true).await], [&[6, 5, 4, 3][..], &[2, 1]]);
    let fill = &reads::fills(&exchange.db, account, Some(TradeNumber(1)), false, 1).await.unwrap()[0];
    assert_eq!((fill.side, fill.quantity.to_string(), fill.realised), (Side::Sell, "5".into(), money("15")));
}

#[tokio::test]
async fn a_traders_read_waits_for_its_own_fill_but_not_for_ever() {
    let exchange = Exchange::with(|options| options.no_roles().with(RoleKind::OrderGateway)).await;
    exchange.price("A", "100").await;
    let account = exchange.traders("t", 1, None).await[0];
    buy(&Desk::start(exchange.db.clone()), account, "7").await;
    exchange.price("A", "101").await;
    eventually("it fills", async || {
        exchange.count("SELECT count(*) FROM qd_orders WHERE status = 'filled'").await == 1
    })
    .await;
    assert_eq!(in_time("the read", reads::pnl(&exchange.db, account)).await.unwrap().trades, 0);

    // Stands in for a ledger that commits just after the read has begun.
    let mut tx = exchange.db.begin().await.unwrap();
    picket_ledger::books::book(&mut tx, &[(Default::default(), trade(account, 1, A, "7", "101"))]).await.unwrap();
    let mut read = std::pin::pin!(reads::fills(&exchange.db, account, None, false, 10));
    assert!(tokio::time::timeout(std::time::Duration::from_millis(100), &mut read).await.is_err());
    tx.commit().await.unwrap();
    assert_eq!(read.await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_late_event_never_undoes_an_orders_status() {
    let exchange =
        Exchange::with(|options| options.no_roles().with(RoleKind::OrderGateway).with(RoleKind::Ledger)).await;
    exchange.price("A", "100").await;
    let (account, desk) = (exchange.traders("t", 1, None).await[0], Desk::start(exchange.db.clone()));
    let id = buy(&desk, account, "7").await;
    exchange.run_sql("CREATE TABLE old_books AS TABLE qd_trader_books").await;
    for price in ["101", "90", "103"] {
        exchange.price("A", price).await;
    }
    exchange.settled().await;
    let curve = whole_curve(&exchange, account).await;
    let expected =
        [("100000", "0"), ("99923", "77"), ("100014", "0")].map(|(equity, fall)| (money(equity), money(fall)));
    assert_eq!(curve.iter().map(|point| (point.equity, point.drawdown)).collect::<Vec<_>>(), expected);

    // With its old book back, the gateway takes the order for open, and reports on it again.
    exchange.run_sql("UPDATE qd_trader_books b SET book = old.book FROM old_books old").await;
    let DeskReply::Order(order) = desk.cancel(id).await.unwrap() else { panic!("the order exists") };
    assert_eq!(order.status, OrderStatus::Filled);
    exchange.price("A", "50").await;
    exchange.settled().await;
    let order = orders::find(&mut exchange.db.session().await.unwrap(), &[id]).await.unwrap().remove(&id).unwrap();
    assert_eq!((order.status, order.fill_price), (OrderStatus::Filled, "101".parse().ok()));
    assert_eq!(reads::pnl(&exchange.db, account).await.unwrap().cash, money("99293"));
}

#[tokio::test]
async fn a_strategys_curve_equals_the_backtests() {
    const SCRIPT: &str =
        "PARAMS = {'n': 0}\ndef on_bar(ctx):\n    order_target(9 if ctx.bar.close > ctx.bar.open else -4)\n";
    let (exchange, bars) = (Exchange::whole().await, Bars::walk("A", 3, 120));
    exchange.store(&bars.slice(..20)).await;
    exchange.sweep("s", SCRIPT, "A", 1).await;
    exchange.store(&bars.slice(20..)).await;
    exchange.settled().await;
    let curve = whole_curve(&exchange, exchange.account("s-0").await).await;

    let files = [("s.star", SCRIPT.into()), ("bars.csv", bars.slice(20..).csv())];
    let [script, bars] = files.map(|(name, text): (_, String)| exchange.file(name, text));
    let out = exchange.dir().join("equity.csv");
    let charges = ["--charge-ppm", "70", "--charge-flat", "0.1"];
    picket(&[&["backtest", &script, "--bars", &bars, "--equity", out.to_str().unwrap()], &charges[..]].concat())
        .await
        .success();
    let rows: Vec<_> =
        curve.iter().map(|point| format!("{},{},{}", point.time, point.equity, point.drawdown)).collect();
    assert_eq!(rows, std::fs::read_to_string(out).unwrap().lines().skip(1).collect::<Vec<_>>());
    assert!(rows.len() == 100 && curve.iter().any(|point| !point.drawdown.is_zero()));
}

async fn whole_curve(exchange: &Exchange, account: picket_trading::AccountId) -> Vec<picket_figures::EquityPoint> {
    let page = reads::EquityPage { after: None, newest_first: false, limit: u32::MAX };
    reads::equity(&exchange.db, account, page).await.unwrap().into_iter().map(|record| record.point).collect()
}

#[tokio::test]
async fn a_curve_longer_than_one_reading_comes_whole_or_in_pages() {
    const BARS: usize = 52_000;
    let stack = TestStack::with(|options| options.workers(1)).await;
    let script = "def on_bar(ctx):\n    if ctx.bar.number % 4 == 0:\n        order_target(1 + ctx.bar.number % 3)\n";
    let mut bars = Bars::walk("X", 4, BARS);
    for (bar, minute) in bars.0.iter_mut().zip(0..) {
        (bar["timeframe"], bar["time"]) =
            ("1m".into(), serde_json::json!(picket_trading::Time::from_seconds(946_684_800 + minute * 60)));
    }
    let [script, csv] = [stack.file("s.star", script), stack.file("s.csv", bars.csv())];
    stack.json(&["strategy", "add", &script, "--symbol", "X", "--timeframe", "1m"]).await;
    stack.cli(&["bars", "replay", &csv, "--symbol", "X", "--wait"]).await.success();
    let tested = stack.file("equity.csv", "");
    stack.cli(&["backtest", &script, "--bars", &csv, "--equity", &tested]).await.success();
    assert!(stack.cli(&["export", "equity", "s"]).await.success() == std::fs::read_to_string(tested).unwrap());

    let operator = crate::api::caller::Caller::operator(&stack);
    let whole = operator.read("strategies/s/equity").await;
    for (query, numbers) in [
        ("limit=2", [1, 2]),
        ("limit=2&after=49999", [50_000, 50_001]),
        ("limit=2&newest_first=true", [BARS, BARS - 1]),
        ("after=3&newest_first=true", [2, 1]),
    ] {
        let expected = serde_json::json!(numbers.map(|number| &whole[number - 1]));
        assert_eq!(operator.read(&format!("strategies/s/equity?{query}")).await, expected, "{query}");
    }
    operator.get("strategies/s/equity?limit=0").await.expect(422);
}
