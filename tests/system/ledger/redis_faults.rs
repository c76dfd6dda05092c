//! The leaderboard when Redis or its writer fails.

use std::net::TcpListener;
use std::process::Stdio;

use picket_trading::AccountId;
use tokio::process::Command;

use super::exchange::{A, Exchange, amounts, money, trade};
use crate::support::*;

/// A ledger, and two accounts of which one is long 1 of A at 100.
async fn with_a_holder() -> (Exchange, AccountId) {
    let exchange = Exchange::ledger_only().await;
    exchange.price("A", "100").await;
    let holder = exchange.traders("t", 2, Some("cup")).await[1];
    exchange.book(&[trade(holder, 1, A, "1", "100")]).await;
    exchange.ranked_in_redis(None).await;
    (exchange, holder)
}

async fn assert_reads_are_right(exchange: &Exchange) {
    for board in [None, Some("cup")] {
        assert_eq!(amounts(&exchange.board.page(board, 0, 9).await.unwrap().entries), exchange.expected(board).await);
    }
}

#[tokio::test]
async fn whatever_redis_loses_is_read_from_postgres_and_rebuilt() {
    let (exchange, holder) = with_a_holder().await;
    let ledger = exchange.process("ledger");
    for lost in ["live:board:", "live:board:cup", "live:members", "live:sizes", "everything"] {
        ledger.freeze();
        let key = exchange.key(lost).await;
        let () = exchange.redis(&if lost == "everything" { vec!["FLUSHALL"] } else { vec!["DEL", &key] }).await;
        assert_reads_are_right(&exchange).await;
        assert!(exchange.board.rank(None, holder).await.unwrap().is_some(), "{lost}");
        ledger.thaw();
        let keys = [exchange.key("live:members").await, exchange.key("live:sizes").await];
        eventually("it is rebuilt", async || exchange.redis::<u32>(&["EXISTS", &keys[0], &keys[1]]).await == 2).await;
        exchange.ranked_in_redis(None).await;
        exchange.ranked_in_redis(Some("cup")).await;
    }
}

#[tokio::test]
async fn booking_and_readiness_do_not_need_redis() {
    let (exchange, holder) = with_a_holder().await;
    let (redis, ledger) = (exchange.process("redis"), exchange.process("ledger"));
    redis.freeze();
    exchange.book(&[trade(holder, 2, A, "1", "90")]).await;
    assert_reads_are_right(&exchange).await;
    redis.kill().await;
    ledger.restart().await.unwrap();
    exchange.book(&[trade(holder, 3, A, "1", "90")]).await;
    assert_reads_are_right(&exchange).await;
    assert!(exchange.board.is_current().await.unwrap());
    eventually("it alerts", async || exchange.metric("picket_task_failing", &[("task", "leaderboard")]).await == 1.0)
        .await;

    redis.start();
    redis.ready().await.unwrap();
    assert_eq!(exchange.ranked_in_redis(None).await[0].net_pnl, money("20"));
    let url: url::Url = exchange.env()["REDIS_URL"].parse().unwrap();
    assert!(!ledger.log().contains(url.password().unwrap()));
}

#[tokio::test]
async fn a_failed_update_is_made_good() {
    let (exchange, _) = with_a_holder().await;
    let () = exchange.redis(&["CONFIG", "SET", "maxmemory", "1"]).await;
    exchange.price("A", "107").await;
    eventually("it fails", async || exchange.process("ledger").log().contains("OOM")).await;
    let () = exchange.redis(&["CONFIG", "SET", "maxmemory", "0"]).await;
    assert_eq!(exchange.ranked_in_redis(None).await[0].net_pnl, money("7"));
}

#[tokio::test]
async fn a_board_without_a_writer_is_not_served() {
    let (exchange, _) = with_a_holder().await;
    exchange.process("ledger").kill().await;
    exchange.price("A", "107").await;
    eventually("reads are current", async || exchange.board.is_current().await.unwrap()).await;
    assert_reads_are_right(&exchange).await;
}

#[tokio::test]
async fn a_paused_old_writer_never_overwrites_a_newer_score() {
    let (exchange, _) = with_a_holder().await;
    let old = exchange.process("ledger");
    old.freeze();
    let new = exchange.spawn(RoleKind::Ledger).unwrap();
    exchange.price("A", "107").await;
    assert_eq!(exchange.ranked_in_redis(None).await[0].net_pnl, money("7"));

    // The lock keeps the old writer from learning that it has been replaced.
    let sql = exchange.sql().await;
    let term: i64 = sql.query_one("SELECT term FROM qd_leaderboard_writer", &[]).await.unwrap().get(0);
    sql.batch_execute("BEGIN; LOCK qd_leaderboard_writer").await.unwrap();
    new.freeze();
    old.thaw();
    eventually("it is turned away", async || old.log().contains("a later writer has taken over")).await;
    let stamp: String = exchange.redis(&["GET", &exchange.key("live:stamp").await]).await;
    assert!(stamp.starts_with(&format!("{term}-")), "{stamp}");
    assert_reads_are_right(&exchange).await;
}

#[tokio::test]
async fn a_term_from_the_future_does_not_lock_the_writer_out() {
    let (exchange, _) = with_a_holder().await;
    let () = exchange.redis(&["SET", &exchange.key("term").await, "8000000000000000"]).await;
    exchange.price("A", "107").await;
    assert_eq!(exchange.ranked_in_redis(None).await[0].net_pnl, money("7"));
}

#[tokio::test]
async fn a_cluster_is_named_as_the_cause_and_the_board_is_read_from_postgres() {
    let dir = tempfile::tempdir().unwrap();
    let socket = dir.path().join("redis.sock");
    let mut redis = Command::new("redis-server");
    // The bus between a cluster's nodes needs a port, and clients do not.
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    redis.args(["--bind", "127.0.0.1", "--port", "0", "--cluster-enabled", "yes", "--cluster-port", &port]);
    let _redis = redis
        .arg("--unixsocket")
        .arg(&socket)
        .current_dir(&dir)
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();

    let url = format!("redis+unix://{}", socket.display());
    let exchange = Exchange::with(|options| options.no_roles().with(RoleKind::Ledger).env("REDIS_URL", &url)).await;
    exchange.traders("t", 3, Some("cup")).await;
    eventually("it says why", async || exchange.process("ledger").log().contains("part of a Redis Cluster")).await;
    assert_reads_are_right(&exchange).await;
}

#[tokio::test]
async fn a_user_who_may_not_ask_for_the_version_still_keeps_the_board() {
    let (exchange, _) = with_a_holder().await;
    let () = exchange.redis(&["ACL", "SETUSER", "default", "-info"]).await;
    exchange.process("ledger").restart().await.unwrap();
    exchange.price("A", "107").await;
    assert_eq!(exchange.ranked_in_redis(None).await[0].net_pnl, money("7"));
}

#[tokio::test]
async fn rediss_works_and_checks_the_certificate() {
    let dir = tempfile::tempdir().unwrap();
    let run = |program: &str, arguments: &str| {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(&dir).stdout(Stdio::null()).kill_on_drop(true);
        command
    };
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
    for arguments in [
        format!("{new} -subj /CN=authority -keyout ca.key -out ca.pem"),
        format!(
            "{new} -subj /CN=redis -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
        ),
    ] {
        assert!(run("openssl", &arguments).output().await.unwrap().status.success());
    }
    let _turn = Turn::take().await;
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let tls = "--tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no";
    let settings = format!("--bind 127.0.0.1 --port 0 --tls-port {port} {tls} --requirepass hush-hush");
    let _redis = run("redis-server", &settings).spawn().unwrap();

    let url = format!("rediss://:hush-hush@127.0.0.1:{port}");
    let exchange = Exchange::with(|options| options.no_roles().with(RoleKind::Ledger).env("REDIS_URL", &url)).await;
    exchange.traders("t", 3, None).await;
    let doubter = exchange.process("ledger");
    eventually("it refuses the certificate", async || doubter.log().contains("certificate verify failed")).await;
    doubter.stop().await;

    let authority = dir.path().join("ca.pem");
    let ledger =
        exchange.add(Launch::from(RoleKind::Ledger).env("SSL_CERT_FILE", authority.to_str().unwrap())).await.unwrap();
    eventually("it writes", async || exchange.metric("picket_leaderboard_scores_written_total", &[]).await >= 3.0)
        .await;
    assert!(!(doubter.log() + &ledger.log()).contains("hush-hush"));
}
