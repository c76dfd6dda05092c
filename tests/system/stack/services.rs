use nix::sys::signal::Signal;
use picket_stack::procfs;

use super::services_only;
use crate::support::{eventually, in_time};

#[tokio::test]
async fn postgres_is_durable_and_survives_a_kill() {
    let stack = services_only().await;
    let durable = "SELECT count(*) FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'on'";
    assert_eq!(stack.count(durable).await, 2);
    stack.sql().await.batch_execute("CREATE TABLE kept AS SELECT 7::bigint AS n").await.unwrap();
    stack.process("postgres").kill_and_restart().await.unwrap();
    assert_eq!(stack.count("SELECT n FROM kept").await, 7);
}

#[tokio::test]
async fn postgres_and_redis_want_their_passwords() {
    let stack = services_only().await;
    let mut url = url::Url::parse(stack.database_url()).unwrap();
    url.set_password(Some("wrong")).unwrap();
    let refusal = tokio_postgres::connect(url.as_str(), tokio_postgres::NoTls).await.err().unwrap();
    assert_eq!(refusal.code(), Some(&tokio_postgres::error::SqlState::INVALID_PASSWORD));

    let ping = |url: &str| redis::cmd("PING").query::<String>(&mut redis::Client::open(url)?);
    let mut url = url::Url::parse(&stack.env()["REDIS_URL"]).unwrap();
    assert_eq!(ping(url.as_str()).unwrap(), "PONG");
    url.set_password(None).unwrap();
    assert_eq!(ping(url.as_str()).unwrap_err().code(), Some("NOAUTH"));
}

#[tokio::test]
async fn a_dead_process_comes_back_only_if_asked_to() {
    let stack = services_only().await;
    let redis = stack.process("redis");
    redis.signal(Signal::SIGKILL);
    assert!(!in_time("Redis exits", redis.exited()).await.unwrap().success());

    redis.set_restart(true);
    redis.start();
    redis.ready().await.unwrap();
    redis.signal(Signal::SIGKILL);
    eventually("Redis is back", async || redis.starts() == 3 && redis.is_ready().await).await;
}

#[tokio::test]
async fn dropping_a_stack_ends_even_frozen_processes() {
    let stack = services_only().await;
    let parents: Vec<_> = stack.processes().iter().map(|process| process.pid().unwrap()).collect();
    let children: Vec<_> = parents.iter().flat_map(|pid| procfs::descendants(*pid)).collect();
    assert!(stack.processes().iter().all(|process| process.freeze()));
    drop(stack);
    assert!(!children.is_empty());
    assert!(!parents.into_iter().chain(children).any(procfs::is_alive));
}
