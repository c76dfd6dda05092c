use std::time::Duration;

use nix::unistd::{Uid, User};
use rdkafka::Message;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use tokio::process::Command;

use super::services_only;
use crate::support::{PATIENCE, TestStack, eventually, in_time};

const TOPIC: &str = "qd.strategy.evaluate.v1";

fn member(stack: &TestStack, protocol: &str) -> StreamConsumer {
    let mut config = stack.kafka();
    config.set("group.id", protocol).set("group.protocol", protocol).set("auto.offset.reset", "earliest");
    let consumer: StreamConsumer = config.create().unwrap();
    consumer.subscribe(&[TOPIC]).unwrap();
    consumer
}

async fn send(stack: &TestStack, text: &str) {
    let producer: FutureProducer = stack.kafka().create().unwrap();
    producer.send(FutureRecord::<(), _>::to(TOPIC).partition(31).payload(text), Duration::ZERO).await.unwrap();
}

async fn receive(consumer: &StreamConsumer) -> Vec<u8> {
    in_time("a message arrives", consumer.recv()).await.unwrap().payload().unwrap().into()
}

#[tokio::test]
async fn it_comes_back_empty_at_the_same_address_for_either_protocol() {
    let stack = services_only().await;
    send(&stack, "lost").await;
    stack.wipe_kafka().await.unwrap();
    send(&stack, "first").await;
    for protocol in ["consumer", "classic"] {
        assert_eq!(receive(&member(&stack, protocol)).await, b"first");
    }
}

#[tokio::test]
async fn partitions_are_shared_evenly() {
    let stack = services_only().await;
    let members = [(); 3].map(|()| member(&stack, "consumer"));
    eventually("32 partitions are split three ways", async || {
        for member in &members {
            let _ = tokio::time::timeout(Duration::from_millis(10), member.recv()).await;
        }
        let mut shares = members.each_ref().map(|member| member.assignment().unwrap().count());
        shares.sort();
        shares == [10, 11, 11]
    })
    .await;
}

#[tokio::test]
async fn on_request_it_acknowledges_a_roles_message_and_loses_it() {
    let stack = services_only().await;
    let role: FutureProducer = stack.kafka().set("client.id", "picket-ledger").create().unwrap();
    let is_kept = async || {
        let end = || role.client().fetch_watermarks(TOPIC, 3, PATIENCE).unwrap().1;
        let before = end();
        role.send(FutureRecord::<(), _>::to(TOPIC).partition(3).payload("x"), Duration::ZERO).await.unwrap();
        end() > before
    };
    stack.lose_messages(true);
    eventually("a message is lost", async || !is_kept().await).await;
    stack.lose_messages(false);
    eventually("a message is kept", is_kept).await;
}

#[tokio::test]
async fn members_and_producers_carry_on_after_it_comes_back_empty() {
    let stack = services_only().await;
    let (consumer, producer) = (member(&stack, "consumer"), stack.kafka().create::<FutureProducer>().unwrap());
    for text in ["before", "after"] {
        producer.send(FutureRecord::<(), _>::to(TOPIC).partition(31).payload(text), Duration::ZERO).await.unwrap();
        in_time(text, async {
            while !consumer.recv().await.is_ok_and(|got| got.payload() == Some(text.as_bytes())) {}
        })
        .await;
        stack.wipe_kafka().await.unwrap();
    }
}

/// Whether the broker answers a request for its versions from a process of `user`, which connects to `host`.
async fn answers(stack: &TestStack, host: &str, user: Uid) -> bool {
    const ASK: &str = r"exec 3<>/dev/tcp/$0/$1 || exit 9; printf '\0\0\0\12\0\22\0\0\0\0\0\1\0\0' >&3; head -c 4 <&3";
    let port = stack.env()["KAFKA_BOOTSTRAP_SERVERS"].rsplit_once(':').unwrap().1;
    let mut client = Command::new("bash");
    let output = in_time("it answers or hangs up", client.args(["-c", ASK, host, port]).uid(user.as_raw()).output())
        .await
        .unwrap();
    assert_ne!(output.status.code(), Some(9), "{output:?}");
    !output.stdout.is_empty()
}

/// Only root can act as another user.
#[tokio::test]
async fn it_has_one_port_and_serves_no_other_user_there() {
    let stack = services_only().await;
    let broker = stack.process("broker");
    for host in ["127.0.0.1", "::ffff:127.0.0.1"] {
        assert!(answers(&stack, host, Uid::effective()).await);
        if Uid::effective().is_root() {
            let nobody = User::from_name("nobody").unwrap().unwrap().uid;
            assert!(!answers(&stack, host, nobody).await);
            assert!(broker.log().contains(&format!("refused a connection from the user with id {nobody}")));
        }
    }

    let files = std::fs::read_dir(format!("/proc/{}/fd", broker.pid().unwrap())).unwrap();
    let files: Vec<_> = files.filter_map(|file| std::fs::read_link(file.ok()?.path()).ok()).collect();
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let listening = rows.filter(|row| row[3] == "0A" && files.contains(&format!("socket:[{}]", row[9]).into()));
    let mut ports: Vec<_> = listening.map(|row| u16::from_str_radix(&row[1][9..], 16).unwrap()).collect();
    ports.dedup();
    assert_eq!(
        ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>(),
        [&*stack.env()["KAFKA_BOOTSTRAP_SERVERS"]]
    );
}

#[tokio::test]
async fn nobody_takes_its_port_while_it_is_down() {
    let stack = services_only().await;
    send(&stack, "leaves a closed connection behind").await;
    stack.process("broker").kill().await;
    let refusal = std::net::TcpListener::bind(&stack.env()["KAFKA_BOOTSTRAP_SERVERS"]).unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::AddrInUse);
}
