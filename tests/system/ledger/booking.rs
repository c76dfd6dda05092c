//! Each trade is booked once, in its account's order, or not at all.

use std::collections::BTreeMap;

use picket_ledger::{books, reads};
use picket_proto::Trade;
use picket_trading::{AccountId, Money, Shard};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::exchange::{A, B, Exchange, charge, money, trade};
use crate::support::*;

#[tokio::test]
async fn a_log_delivered_again_and_shuffled_leaves_identical_tables() {
    let exchange = Exchange::ledger_only().await;
    exchange.price("A", "100").await;
    exchange.price("B", "100").await;
    let accounts = exchange.traders("t", 40, None).await;
    let (mut random, mut numbers) = (StdRng::seed_from_u64(4), BTreeMap::<AccountId, u64>::new());
    let mut log: Vec<Trade> = Vec::new();
    for _ in 0..3_000 {
        let account = *accounts.choose(&mut random).unwrap();
        let number = *numbers.entry(account).and_modify(|number| *number += 1).or_insert(1);
        let quantity = format!("{}.{:08}", random.random_range(-9..=9), random.random_range(1..100_000_000));
        let price = format!("{}e-10", random.random_range(900_000_000_000i64..1_100_000_000_000));
        let mut trade = trade(account, number, *[A, B].choose(&mut random).unwrap(), &quantity, &price);
        charge(&mut trade, Money::from_units(random.random_range(0..10i128.pow(18))));
        log.push(trade);
    }
    for trades in log.chunks(500) {
        exchange.send(trades).await;
    }
    exchange.settled().await;
    let first = exchange.tables().await;
    let totals = reads::post_trade(&exchange.db).await.unwrap();
    assert_eq!((totals.trades, totals.balanced, totals.pnl_before_charges.as_str()), (3_000, true, "0"));
    assert_eq!(money(&totals.charges), log.iter().map(|trade| trade.entry.fill().unwrap().charges).sum());
    exchange.ranked_in_redis(None).await;

    log.shuffle(&mut random);
    for trades in log.chunks(500) {
        exchange.send(trades).await;
    }
    exchange.settled().await;
    assert!(exchange.tables().await == first);
    eventually("the repeats are counted", async || {
        exchange.metric("picket_trades_repeated_total", &[]).await == 3_000.0
    })
    .await;
    assert_eq!(exchange.metric("picket_trades_booked_total", &[]).await, 3_000.0);
    exchange.ranked_in_redis(None).await;
}

/// Without the primary key, which would otherwise hide the loss of this check.
#[tokio::test]
async fn only_an_accounts_next_trade_is_booked() {
    let exchange = Exchange::with(Options::no_roles).await;
    exchange.run_sql("ALTER TABLE qd_trades DROP CONSTRAINT qd_trades_pkey").await;
    let book = async |numbers: &[u64]| {
        let trades = numbers.iter().map(|&n| (Shard(1), trade(AccountId(1), n, [A, B][n as usize % 2], "1", "10")));
        let mut tx = exchange.db.begin().await.unwrap();
        let booked = books::book(&mut tx, &trades.collect::<Vec<_>>()).await.map_err(|error| error.to_string());
        tx.commit().await.unwrap();
        booked
    };
    assert_eq!(book(&[1, 2, 2, 1]).await, Ok(2));
    assert_eq!(book(&[2]).await, Ok(0));
    assert_eq!(book(&[1, 3]).await, Ok(1));
    assert_eq!(book(&[4, 6]).await, Err("account 1 has 4 trades in the ledger, and trade 6 came next".into()));
    assert_eq!(exchange.count("SELECT count(*) FROM qd_trades").await, 3);
    assert_eq!(exchange.count("SELECT sum(quantity)::bigint FROM qd_positions").await, 3);
}

#[tokio::test]
async fn the_house_takes_more_in_one_transaction_than_an_amount_can_hold() {
    let exchange = Exchange::with(Options::no_roles).await;
    let purchase = |account| (Shard(1), trade(AccountId(account), 1, A, "1e11", "10000000"));
    let mut tx = exchange.db.begin().await.unwrap();
    books::book(&mut tx, &Vec::from_iter((1..=400).map(purchase))).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(exchange.count("SELECT count(*) FROM qd_house WHERE (quantity, cash) = (-4e13, 4e20)").await, 1);
}

#[tokio::test]
async fn a_batch_that_fails_half_way_writes_nothing_and_is_retried() {
    let exchange = Exchange::ledger_only().await;
    exchange.price("A", "10").await;
    let account = exchange.traders("t", 1, None).await[0];
    // The cursor moves last, when the trades, the position and the house have been written.
    let jam = "CREATE FUNCTION jam() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
               CREATE TRIGGER jam BEFORE UPDATE ON qd_hop_cursors EXECUTE FUNCTION jam()";
    exchange.run_sql(jam).await;
    exchange.send(&[trade(account, 1, A, "3", "10"), trade(account, 2, A, "-1", "12")]).await;

    let task = [("task", "trades")];
    eventually("it has been retried", async || exchange.metric("picket_retries_total", &task).await >= 3.0).await;
    eventually("the lag shows", async || exchange.metric("picket_ledger_lag_seconds", &[]).await > 0.0).await;
    assert_eq!(exchange.metric("picket_task_failing", &task).await, 1.0);
    assert_eq!(exchange.tables().await, [""; 0]);
    assert_eq!(reads::post_trade(&exchange.db).await.unwrap().lag_messages, 1);

    exchange.run_sql("DROP FUNCTION jam CASCADE").await;
    exchange.settled().await;
    let pnl = reads::pnl(&exchange.db, account).await.unwrap();
    assert_eq!((pnl.trades, pnl.realised), (2, money("2")));
    eventually("the alert ends", async || exchange.metric("picket_task_failing", &task).await == 0.0).await;
    assert_eq!(exchange.metric("picket_bar_to_ledger_seconds_count", &[]).await, 1.0);
}

#[tokio::test]
async fn books_that_do_not_sum_to_zero_show_in_a_gauge() {
    let exchange = Exchange::ledger_only().await;
    exchange.price("A", "10").await;
    let account = exchange.traders("t", 1, None).await[0];
    eventually("the check has run", async || exchange.metric("picket_books_balanced", &[]).await == 1.0).await;
    exchange.run_sql("INSERT INTO qd_house VALUES (0, 1, 0, 1e-18)").await;
    exchange.book(&[trade(account, 1, A, "3", "10")]).await;
    eventually("the check fails", async || exchange.metric("picket_books_balanced", &[]).await == 0.0).await;
    assert_eq!(reads::post_trade(&exchange.db).await.unwrap().pnl_before_charges, "0.000000000000000001");
}
