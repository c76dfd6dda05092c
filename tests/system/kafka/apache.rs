//! What only real brokers show: authorisation, replication and their limits.

use futures::future::try_join_all;
use picket_platform::kafka::Topic;

use super::cluster::Cluster;
use super::logs;
use crate::faults::topics::Publisher;
use crate::faults::workload::Workload;
use crate::support::*;

/// Adds a role of each kind to a stack that has none, and strategies to run.
async fn put_to_work(stack: TestStack) -> Workload {
    let roles = [RoleKind::Api, RoleKind::Dispatcher, RoleKind::worker(), RoleKind::OrderGateway, RoleKind::Ledger];
    try_join_all(roles.map(|role| stack.add(role))).await.unwrap();
    Workload::start(async { stack }).await
}

#[tokio::test]
#[ignore = "needs Apache Kafka"]
async fn with_tls_scram_and_the_documented_acls_a_broker_can_be_killed() {
    let cluster = Cluster::take().await;
    let stack = TestStack::embedded(|options| cluster.secure(options)).await;
    cluster.grant(&stack).await;
    let run = put_to_work(stack).await;
    run.flows_through_kafka().await;

    cluster.script("broker", "kill 1").await;
    run.flows_through_kafka().await;
    let publisher = Publisher::new(&run);
    publisher.send(Topic::Bars, &[(0, b"no bar".into())]).await;
    eventually("a dead letter is published", async || publisher.length(Topic::DeadLetters) > 0).await;
    run.finish().await;
    run.assert_unaided();
    for role in run.roles() {
        assert!(!role.log().to_lowercase().contains("authorization failed"), "{}", role.log());
    }
}

async fn do_without_the_bars_topic(protocol: &str) {
    let cluster = Cluster::take().await;
    let stack = TestStack::embedded(|options| cluster.secure(options).env("KAFKA_GROUP_PROTOCOL", protocol)).await;
    let bars = stack.topic(Topic::Bars);
    let denial = format!("--deny-principal User:picket --operation All --topic {bars}");
    cluster.script("acls", &format!("--add {denial}")).await;
    cluster.grant(&stack).await;
    let run = put_to_work(stack).await;
    run.flows_through_kafka().await;
    let log = run.process("dispatcher").log();
    assert!(log.lines().any(|line| line.contains(&bars) && line.contains("ACL")), "{log}");

    cluster.script("acls", &format!("--remove --force {denial}")).await;
    Publisher::new(&run).send(Topic::Bars, &[(0, b"no bar".into())]).await;
    eventually("the topic is read", async || run.count("SELECT count(*) FROM qd_dead_letters").await == 1).await;
    run.finish().await;
    run.assert_unaided();
}

#[tokio::test]
#[ignore = "needs Apache Kafka"]
async fn a_forbidden_topic_stops_no_other_under_the_classic_protocol() {
    do_without_the_bars_topic("classic").await;
}

#[tokio::test]
#[ignore = "needs Apache Kafka"]
async fn a_forbidden_topic_stops_no_other_under_the_consumer_protocol() {
    do_without_the_bars_topic("consumer").await;
}

#[tokio::test]
#[ignore = "needs Apache Kafka"]
async fn a_forbidden_group_is_reported_and_joined_once_it_is_allowed() {
    let cluster = Cluster::take().await;
    let stack = TestStack::embedded(|options| cluster.secure(options)).await;
    let groups = format!("--resource-pattern-type prefixed --group {}", stack.topic_prefix());
    let denial = format!("--deny-principal User:picket --operation Read {groups}");
    cluster.script("acls", &format!("--add {denial}")).await;
    cluster.grant(&stack).await;
    let members = [(RoleKind::Ledger, "classic"), (RoleKind::OrderGateway, "consumer")]
        .map(|(role, protocol)| stack.spawn(Launch::from(role).env("KAFKA_GROUP_PROTOCOL", protocol)).unwrap());
    for member in &members {
        logs(member, "the broker's ACLs forbid this group").await;
        assert!(!member.is_ready().await);
    }
    cluster.script("acls", &format!("--remove --force {denial}")).await;
    try_join_all(members.iter().map(Process::ready)).await.unwrap();
}

async fn assert_new_topics_have(copies: usize, cluster: &Cluster) {
    let stack = TestStack::embedded(|options| cluster.plain(options).with(RoleKind::Api)).await;
    let publisher = Publisher::new(&stack);
    for topic in Topic::ALL {
        let replicas = async || Some(publisher.replicas(topic)).filter(|replicas| !replicas.is_empty());
        assert_eq!(eventually_some("the topic exists", replicas).await, vec![copies; topic.partitions() as usize]);
    }
}

#[tokio::test]
#[ignore = "needs Apache Kafka"]
async fn topics_made_while_a_broker_is_down_have_three_copies() {
    let cluster = Cluster::take().await;
    cluster.script("broker", "stop 3").await;
    assert_new_topics_have(3, &cluster).await;
}

#[tokio::test]
#[ignore = "needs Apache Kafka"]
async fn topics_on_a_cluster_of_one_broker_have_one_copy() {
    assert_new_topics_have(1, &Cluster::of_one_broker().await).await;
}

#[tokio::test]
#[ignore = "needs Apache Kafka"]
async fn a_session_that_the_broker_refuses_is_explained() {
    let cluster = Cluster::take().await;
    let stack = TestStack::embedded(|options| cluster.plain(options)).await;
    let ledger = stack.spawn(Launch::from(RoleKind::Ledger).env("KAFKA_SESSION_TIMEOUT_MS", "5999")).unwrap();
    logs(&ledger, "set KAFKA_SESSION_TIMEOUT_MS between the broker's group.min.session.timeout.ms and").await;
    assert!(!ledger.is_ready().await);
}
