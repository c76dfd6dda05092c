//! Messages that come twice, late, or from nobody.

use picket_platform::Settings;
use picket_platform::hop::cursor::Cursors;
use picket_platform::hop::{Hop, KEPT_MESSAGES, Lane, Receiver};
use picket_platform::kafka::Topic;
use picket_proto::{Body, Envelope};
use picket_trading::Shard;

use super::topics::{Letter, Publisher, copies};
use super::workload::{HOPS, Workload};
use crate::support::*;

/// Sends applied messages again, and asserts that each is counted as a repeat and does nothing.
async fn assert_harmless(run: &Workload, letters: [Vec<Letter>; 3]) {
    let done = async || {
        let sent = run.count("SELECT sum(sent)::bigint FROM qd_hop_heads").await;
        let claims = run.count("SELECT sum(attempts) FROM qd_event_inbox").await;
        let trades = run.count("SELECT count(*) FROM qd_trades").await;
        (sent, claims, trades, run.metric("picket_evaluations_total", &[]).await)
    };
    let (before, publisher) = (done().await, Publisher::new(run));
    for (hop, letters) in HOPS.into_iter().zip(letters) {
        assert!(!letters.is_empty());
        let expected = run.messages(hop, "repeat").await + letters.len() as f64;
        publisher.send(hop.topic(), &letters).await;
        eventually("the repeats are counted", async || run.messages(hop, "repeat").await >= expected).await;
    }
    assert_eq!(done().await, before);
    assert_eq!(run.count("SELECT count(*) FROM qd_dead_letters").await, 0);
}

async fn all_copies(run: &Workload) -> [Vec<Letter>; 3] {
    futures::future::join_all(HOPS.map(|hop| copies(run, hop))).await.try_into().unwrap()
}

#[tokio::test]
async fn a_batch_delivered_twice_is_evaluated_once_even_after_it_is_pruned() {
    let run = Workload::with(|options| options.workers(1)).await;
    run.flows_through_kafka().await;
    run.step_by_step(3).await;
    let early = all_copies(&run).await;
    assert_harmless(&run, early.clone()).await;
    assert!(run.metric("picket_inbox_claims_total", &[("outcome", "completed")]).await >= early[0].len() as f64);

    let trades_pruned = "SELECT count(*) FROM qd_hop_cursors c WHERE hop = 'trades' AND applied > 0
                         AND NOT EXISTS (SELECT FROM qd_messages WHERE hop = c.hop AND shard = c.shard AND number = 1)";
    run.until("every hop has pruned its first messages", async || run.count(trades_pruned).await > 0).await;
    run.settle().await;
    for rows in ["qd_messages GROUP BY hop, shard", "qd_event_inbox GROUP BY shard"] {
        let most = run.count(&format!("SELECT max(count) FROM (SELECT count(*) FROM {rows}) kept")).await;
        assert_eq!(most as u64, KEPT_MESSAGES, "{rows}");
    }
    assert!(!copies(&run, Hop::Batches).await.contains(&early[0][0]));
    assert_harmless(&run, early).await;
    run.finish().await;
}

#[tokio::test]
async fn messages_that_are_no_real_ones_become_dead_letters_and_hold_nothing_up() {
    let run = Workload::with(|options| options.workers(1)).await;
    run.flows_through_kafka().await;
    let publisher = Publisher::new(&run);
    for hop in HOPS {
        let (shard, real) = copies(&run, hop).await.pop().unwrap();
        let real = Envelope::decode(&real).unwrap();
        let letters = [
            b"\xff\xffgarbage".to_vec(),
            Envelope { hop: "elsewhere".into(), ..real.clone() }.encode(),
            Envelope { number: real.number + 1, ..real.clone() }.encode(),
            Envelope { number: u64::MAX, ..real }.encode(),
        ];
        publisher.send(hop.topic(), &letters.map(|bytes| (shard, bytes))).await;
    }
    let mut revised = run.bars.0[0].clone();
    revised["volume"] = "123456".into();
    publisher.send(Topic::Bars, &[(0, b"not a bar".into()), (0, revised.to_string().into())]).await;

    let list = async || run.json(&["dlq", "list"]).await.as_array().unwrap().clone();
    eventually("all are listed", async || list().await.len() == 14).await;
    let letters = list().await;
    let with_reason = |reason| letters.iter().filter(move |letter| letter["reason"].as_str().unwrap().contains(reason));
    for (reason, count) in [
        ("Protobuf", 3),
        ("no message of the", 3),
        ("no stored message", 6),
        ("no bar in JSON", 1),
        ("other values", 1),
    ] {
        assert_eq!(with_reason(reason).count(), count, "{reason} in {letters:#?}");
    }
    let id = with_reason("no bar in JSON").next().unwrap()["id"].to_string();
    let shown = run.cli(&["dlq", "show", &id]).await.success();
    assert!(shown.contains(Topic::Bars.name()) && shown.contains("not a bar"), "{shown}");
    eventually("the dead-letter topic has them too", async || publisher.length(Topic::DeadLetters) >= 14).await;

    run.finish().await;
    run.assert_unaided();
}

#[tokio::test]
async fn a_copy_that_arrives_before_its_assignment_has_been_read_is_still_judged() {
    let stack = TestStack::embedded(Options::no_roles).await;
    let forged = Envelope { hop: Hop::Trades.name().into(), shard: 5, number: 1, ..Envelope::default() };
    Publisher::new(&stack).send(Topic::Trades, &[(5, forged.encode())]).await;
    let mut settings = Settings::new(stack.database_url().into());
    settings.kafka.extend(stack.kafka().config_map().into_iter().map(|(key, value)| (key.into(), value.into())));
    let role = picket_platform::Role::connect("test", settings, Default::default()).unwrap();
    let mut receiver = Receiver::start(&role, Hop::Trades, None, role.presence()).unwrap();

    // Only `ready` looks for a new assignment by itself, so here the record is sure to come first.
    let (mut session, cursors) = (role.db.session().await.unwrap(), Cursors::from([(Shard(5), 0)]));
    eventually("the copy's shard is followed", async || {
        receiver.fetch(&mut session, &Lane::Authority, &cursors).await.unwrap();
        receiver.assigned().any(|shard| shard == Shard(5))
    })
    .await;
    receiver.ready(std::time::Duration::ZERO).await.unwrap();
    assert_eq!(stack.count("SELECT count(*) FROM qd_dead_letters").await, 1);
}
