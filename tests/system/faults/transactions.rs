//! What the hop asks of PostgreSQL: order, an honest commit, and an end to every wait.

use std::time::Duration;

use picket_platform::Error;
use picket_platform::db::{Db, Session};
use picket_platform::hop::outbox::{self, Outgoing};
use picket_platform::hop::{Hop, Lane, Message, MessageId, cursor};
use picket_stack::Proxy;
use picket_trading::Shard;

use super::{connect, is_waiting_for_a_lock};
use crate::support::*;

const SHARD: Shard = Shard(0);

async fn store(db: &Db, shard: Shard) -> Session {
    let mut tx = db.begin().await.unwrap();
    let message = Outgoing {
        shard,
        token: None,
        accepted_at: picket_platform::now(),
        load: Default::default(),
        body: picket_proto::Trades::default(),
    };
    drop(outbox::store(&mut tx, Hop::Trades, vec![message]).await.unwrap());
    tx
}

async fn read(db: &Db) -> Vec<Message> {
    outbox::read(
        &mut db.session().await.unwrap(),
        Hop::Trades,
        &[MessageId { shard: SHARD, number: 1 }, MessageId { shard: SHARD, number: 2 }],
    )
    .await
    .unwrap()
}

/// A transaction that has moved the cursor past what is stored.
async fn advance(db: &Db, messages: &[Message]) -> Result<Session, Error> {
    let mut tx = db.begin().await?;
    cursor::advance(&mut tx, Hop::Trades, &Lane::Authority, messages).await?;
    Ok(tx)
}

async fn applied(db: &Db) -> u64 {
    cursor::read(&mut db.session().await.unwrap(), Hop::Trades).await.unwrap()[&SHARD]
}

async fn one_message(stack: &TestStack) -> (Db, Vec<Message>) {
    let db = connect(stack.database_url());
    store(&db, SHARD).await.commit().await.unwrap();
    let messages = read(&db).await;
    (db, messages)
}

#[tokio::test]
async fn a_later_message_never_becomes_visible_before_a_slow_earlier_one() {
    let stack = TestStack::bare().await;
    let db = connect(stack.database_url()).patient();
    let slow = store(&db, SHARD).await;
    let later = tokio::spawn({
        let db = db.clone();
        async move { store(&db, SHARD).await.commit().await.unwrap() }
    });
    eventually("the later sender waits", async || later.is_finished() || is_waiting_for_a_lock(&stack).await).await;
    assert!(read(&db).await.is_empty());
    in_time("another shard goes on", store(&db, Shard(1))).await.commit().await.unwrap();

    slow.commit().await.unwrap();
    later.await.unwrap();
    assert_eq!(read(&db).await.iter().map(|message| message.number).collect::<Vec<_>>(), [1, 2]);
}

#[tokio::test]
async fn a_cursor_passes_a_message_only_once() {
    let stack = TestStack::bare().await;
    let (db, messages) = one_message(&stack).await;
    advance(&db, &messages).await.unwrap().commit().await.unwrap();
    assert!(matches!(advance(&db, &messages).await, Err(Error::Overtaken(_))));
}

#[tokio::test]
async fn a_commit_after_an_unread_error_is_a_failure() {
    let stack = TestStack::bare().await;
    let (db, messages) = one_message(&stack).await;
    let mut tx = advance(&db, &messages).await.unwrap();
    _ = tx.script("SELECT 1 / 0").await;
    assert!(tx.commit().await.is_err());
    assert_eq!(applied(&db).await, 0);
}

#[tokio::test]
async fn a_connection_that_is_slow_to_open_is_kept_for_the_next_attempt() {
    let stack = TestStack::bare().await;
    let slow = connect(&format!("{}?options=-cpost_auth_delay%3D2", stack.database_url()));
    let hasty = slow.with_timeout(Duration::from_secs(1));
    assert!(hasty.execute("SELECT", &[]).await.is_err());
    eventually("an attempt succeeds", async || hasty.execute("SELECT", &[]).await.is_ok()).await;
}

#[tokio::test]
async fn a_query_or_a_commit_that_gets_no_answer_ends_and_takes_effect_once() {
    let stack = TestStack::bare().await;
    let (db, messages) = one_message(&stack).await;
    let proxy = Proxy::start(stack.database_url()).unwrap();
    let distant = connect(proxy.url());
    let hasty = distant.with_timeout(Duration::from_secs(2));
    let ask = async |db: &Db| in_time("the query ends", db.one::<i32>("SELECT 1", &[])).await;

    ask(&distant).await.unwrap();
    proxy.black_hole();
    // One has an open connection, and the other must make one.
    let answers = tokio::join!(ask(&hasty), ask(&hasty));
    assert!(matches!(answers, (Err(Error::Timeout(_)), Err(Error::Timeout(_)))), "{answers:?}");
    proxy.heal();

    ask(&distant).await.unwrap();
    proxy.arm(TrapPoint::AfterCommit, TrapEffect::Stall, "qd_hop_cursors");
    let commit = advance(&hasty, &messages).await.unwrap().commit();
    assert!(matches!(in_time("the commit ends", commit).await, Err(Error::Timeout(_))));
    assert!(matches!(advance(&distant, &messages).await, Err(Error::Overtaken(_))));
    assert_eq!(applied(&db).await, 1);
}
