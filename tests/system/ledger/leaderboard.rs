//! What the leaderboard shows, and what it costs to keep.

use picket_api::{AccountKind, Ranking};
use picket_dispatcher::steering::{Steer, steer};
use picket_ledger::leaderboard::{LEADERS, Watermark};
use picket_platform::hop::KEPT_MESSAGES;
use picket_trading::Money;

use super::exchange::{A, B, Exchange, amounts, charge, money, trade};
use crate::support::*;

const WRITTEN: &str = "picket_leaderboard_scores_written_total";

fn names(entries: &[Ranking]) -> Vec<&str> {
    entries.iter().map(|entry| entry.name.as_str()).collect()
}

#[tokio::test]
async fn ranks_follow_fills_and_prices_and_are_the_same_from_either_store() {
    let exchange = Exchange::ledger_only().await;
    assert_eq!(exchange.ranked_in_redis(None).await, []);
    exchange.price("A", "100").await;
    let (t, c) = (exchange.traders("t", 3, None).await, exchange.traders("c", 2, Some("cup: *")).await);
    exchange.book(&[trade(t[1], 1, A, "10", "99"), trade(c[0], 1, A, "-10", "99.5")]).await;
    assert_eq!(names(&exchange.ranked_in_redis(None).await), ["t-1", "t-0", "t-2", "c-1", "c-0"]);

    exchange.price("A", "89.5").await;
    let all = exchange.ranked_in_redis(None).await;
    assert_eq!(names(&all), ["c-0", "t-0", "t-2", "c-1", "t-1"]);
    let (name, kind) = ("c-0".into(), AccountKind::Trader);
    assert_eq!(
        all[0],
        Ranking { rank: 1, account: c[0], name, kind, net_pnl: money("100"), r#return: 0.001, trades: 1 }
    );
    let cup = exchange.ranked_in_redis(Some("cup: *")).await;
    assert_eq!((names(&cup), cup[1].rank), (vec!["c-0", "c-1"], 2));

    let check = async || {
        let page = async |board, offset, limit| {
            let standings = exchange.board.page(board, offset, limit).await.unwrap();
            (standings.total, standings.entries)
        };
        assert_eq!(page(None, 1, 2).await, (5, all[1..3].to_vec()));
        assert_eq!(page(None, 4, 9).await, (5, all[4..].to_vec()));
        assert_eq!([page(None, u64::MAX, 9).await, page(None, 0, 0).await], [(5, vec![]), (5, vec![])]);
        assert_eq!(page(Some("cup: *"), 0, 9).await, (2, cup.clone()));
        assert_eq!([page(Some("none"), 0, 9).await, page(Some(""), 0, 9).await], [(0, vec![]), (0, vec![])]);
        for entry in &all {
            assert_eq!(exchange.board.rank(None, entry.account).await.unwrap().as_ref(), Some(entry));
        }
        assert_eq!(exchange.board.rank(Some("cup: *"), c[1]).await.unwrap().as_ref(), Some(&cup[1]));
        assert_eq!(exchange.board.rank(Some("cup: *"), t[0]).await.unwrap(), None);
    };
    check().await;
    exchange.process("redis").kill().await;
    check().await;
}

#[tokio::test]
async fn amounts_that_share_a_double_keep_their_exact_order() {
    let exchange = Exchange::ledger_only().await;
    exchange.price("A", "10000000").await;
    let accounts = exchange.traders("t", 6, None).await;
    let trades =
        accounts.iter().zip([(1, 2), (1, 1), (1, 2), (-1, 1), (-1, 0), (1, 0)]).map(|(account, (sign, charges))| {
            let mut trade = trade(*account, 1, A, &format!("{sign}e11"), "1");
            charge(&mut trade, Money::from_units(charges));
            trade
        });
    exchange.book(&trades.collect::<Vec<_>>()).await;
    let entries = exchange.ranked_in_redis(None).await;
    assert_eq!(names(&entries), ["t-5", "t-1", "t-0", "t-2", "t-4", "t-3"]);
    assert_eq!(entries[1].net_pnl, money("999999899999999999.999999999999999999"));
}

#[tokio::test]
async fn only_what_changed_is_written_and_archived_accounts_leave() {
    let exchange = Exchange::with(|options| options.no_roles().with(RoleKind::Ledger)).await;
    exchange.price("A", "100").await;
    exchange.price("B", "100").await;
    let accounts = exchange.traders("t", 50, None).await;
    exchange.sweep("s", "", "A", 2).await;
    let strategy = exchange.account("s-0").await;
    let holders =
        [trade(accounts[0], 1, A, "1", "90"), trade(accounts[1], 1, B, "1", "90"), trade(strategy, 1, B, "1", "9")];
    exchange.send(&holders).await;
    eventually("they are booked", async || exchange.count("SELECT count(*) FROM qd_trades").await == 3).await;
    assert_eq!(exchange.ranked_in_redis(None).await[0].kind, AccountKind::Strategy);

    let before = exchange.metric(WRITTEN, &[]).await;
    exchange.price("A", "101").await;
    exchange.price("B", "100").await;
    exchange.ranked_in_redis(None).await;
    assert_eq!(exchange.metric(WRITTEN, &[]).await, before + 1.0);

    steer(&exchange.db, "s-0", Steer::Stop { flatten: false, now: false }).await.unwrap();
    steer(&exchange.db, "s-0", Steer::Archive).await.unwrap();
    exchange.price("B", "102").await;
    assert_eq!(names(&exchange.ranked_in_redis(None).await)[..3], ["t-1", "t-0", "t-2"]);
    assert_eq!(exchange.board.rank(None, strategy).await.unwrap(), None);
}

#[tokio::test]
async fn a_writer_that_has_missed_pruned_messages_reads_the_positions() {
    let exchange = Exchange::ledger_only().await;
    exchange.price("A", "100").await;
    let account = exchange.traders("t", 1, None).await[0];
    exchange.ranked_in_redis(None).await;
    // The writer's poll reads the feed, and booking does not.
    let hold = exchange.sql().await;
    hold.batch_execute("BEGIN; LOCK qd_feed").await.unwrap();
    for number in 1..=KEPT_MESSAGES + 5 {
        exchange.send(&[trade(account, number, A, "1", "99")]).await;
    }
    exchange.settled().await;
    hold.batch_execute("COMMIT").await.unwrap();
    assert_eq!(exchange.ranked_in_redis(None).await[0].net_pnl, money("37"));
}

#[tokio::test]
async fn a_reader_sees_the_whole_board_throughout_rebuilds() {
    const ACCOUNTS: usize = 1_000;
    let exchange = Exchange::ledger_only().await;
    exchange.price("A", "100").await;
    let accounts = exchange.traders("t", ACCOUNTS, None).await;
    exchange.book(&accounts.iter().map(|account| trade(*account, 1, A, "1", "100")).collect::<Vec<_>>()).await;
    exchange.ranked_in_redis(None).await;

    let rebuilds = exchange.metric("picket_leaderboard_rebuilds_total", &[]).await;
    let key = exchange.key("live:board:").await;
    for gain in 1..=3 {
        exchange.price("A", &(100 + gain).to_string()).await;
        let read = async {
            loop {
                assert_eq!(exchange.redis::<usize>(&["ZCARD", &key]).await, ACCOUNTS);
                let standings = exchange.board.page(None, 0, ACCOUNTS as u32).await.unwrap();
                let shown = standings.entries[0].net_pnl;
                assert!(
                    amounts(&standings.entries) == accounts.iter().map(|account| (*account, shown)).collect::<Vec<_>>()
                );
                if shown == Money::whole(gain) {
                    break;
                }
            }
        };
        in_time("the new price shows", read).await;
    }
    exchange.ranked_in_redis(None).await;
    assert!(exchange.metric("picket_leaderboard_rebuilds_total", &[]).await >= rebuilds + 3.0);
}

#[tokio::test]
async fn the_leaders_stay_true_while_the_whole_board_is_behind() {
    const ACCOUNTS: usize = 2_500;
    let exchange = Exchange::ledger_only().await;
    exchange.price("A", "100").await;
    let (many, few) = (exchange.traders("t", ACCOUNTS, None).await, exchange.traders("c", 3, Some("cup")).await);
    // Pairs tie, and a fall turns the board upside down.
    let holding = |(place, account): (usize, &_)| trade(*account, 1, A, &(place / 2 + 1).to_string(), "100");
    exchange.book(&many.iter().chain(&few).enumerate().map(holding).collect::<Vec<_>>()).await;
    exchange.price("A", "101").await;
    let before = exchange.ranked_in_redis(None).await;

    // No copy can be written any more, and the last one stays.
    let (current, ledger) = (exchange.key("current").await, exchange.process("ledger"));
    let () = exchange.redis(&["ACL", "SETUSER", "default", "-zadd"]).await;
    let progress: String = exchange.redis(&["GET", &current]).await;
    for price in ["103", "99"] {
        exchange.price("A", price).await;
        let stored = Watermark::read(&exchange.db).await.unwrap();
        eventually("the leaders follow", async || exchange.board.leaders_watermark().await.unwrap() == Some(stored))
            .await;
    }
    ledger.freeze();
    let () = exchange.redis(&["PERSIST", &exchange.key("leaders").await]).await;
    let () = exchange.redis(&["SET", &current, &progress]).await;

    let (expected, cup) = (exchange.expected(None).await, exchange.expected(Some("cup")).await);
    let page = async |board, offset, limit| {
        let standings = exchange.board.page(board, offset, limit).await.unwrap();
        (standings.total as usize, amounts(&standings.entries))
    };
    let rank = async |board, account| exchange.board.rank(board, account).await.unwrap().map(|entry| entry.rank);
    assert_eq!(page(None, 0, LEADERS as u32).await, (ACCOUNTS + 3, expected[..LEADERS].to_vec()));
    assert_eq!(page(None, 7, 2).await.1, expected[7..9]);
    assert_eq!(page(Some("cup"), 1, 20).await, (3, cup[1..].to_vec()));
    assert_eq!(page(None, 2_000, 5).await.1, amounts(&before[2_000..2_005]), "the rest is as it was");
    assert_eq!(rank(None, expected[LEADERS - 1].0).await, Some(LEADERS as u64));
    assert_eq!(rank(None, before[0].account).await, Some(LEADERS as u64 + 1), "it leads no more");
    assert_eq!(rank(Some("cup"), many[0]).await, None);
    assert!(!exchange.board.is_current().await.unwrap());

    let () = exchange.redis(&["ACL", "SETUSER", "default", "+zadd"]).await;
    ledger.thaw();
    exchange.ranked_in_redis(None).await;
    assert!(!exchange.redis::<bool>(&["EXISTS", &exchange.key("leaders").await]).await);
}
