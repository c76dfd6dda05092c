//! Record batches as other producers write them.

use picket_platform::kafka::Topic;
use rdkafka::mocking::MockCluster;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::logs;
use crate::faults::topics::Publisher;
use crate::support::*;

#[tokio::test]
async fn bars_are_read_under_every_compression() {
    let stack = TestStack::with(|options| options.no_roles().with(RoleKind::Dispatcher)).await;
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let mut config = stack.kafka();
        // A batch is sent as it is unless compression makes it smaller, so the bars go together.
        config.set("compression.type", codec).set("batch.num.messages", "50").set("linger.ms", "10000");
        let bars = Bars::walk(&codec.to_uppercase(), 1, 50);
        let letters: Vec<_> = bars.0.iter().map(|bar| (0, bar.to_string().into_bytes())).collect();
        Publisher::with(&stack, config).send(Topic::Bars, &letters).await;
    }
    eventually("the bars are stored", async || stack.count("SELECT count(*) FROM qd_bars").await == 200).await;
}

/// A Produce request (version 3) for partition 0, with one batch that claims to be zstd and is not.
fn damaged_batch(topic: &str) -> Vec<u8> {
    const ZSTD: i16 = 4;
    let sized = |bytes: Vec<u8>| [&(bytes.len() as i32).to_be_bytes()[..], &bytes].concat();
    let (one, null) = (1_i32.to_be_bytes(), (-1_i16).to_be_bytes());
    // Leader epoch, magic, CRC, attributes, last offset and times, no producer, count, records.
    let batch = [&[0; 4][..], &[2], &[0; 4], &ZSTD.to_be_bytes(), &[0; 20], &[0xff; 14], &one, b"damaged"].concat();
    let records = sized([&[0; 8][..], &sized(batch)].concat());
    // API key and version, correlation, no client, no transaction, acks, time-out.
    let header = [&[0, 0, 0, 3][..], &one, &null, &null, &1_i16.to_be_bytes(), &5_000_i32.to_be_bytes()].concat();
    let name = (topic.len() as i16).to_be_bytes();
    sized([&header[..], &one, &name, topic.as_bytes(), &one, &[0; 4], &records].concat())
}

#[tokio::test]
async fn a_batch_that_cannot_be_decoded_is_reported_and_holds_up_only_its_partition() {
    // Apache Kafka would refuse the batch, so there only a damaged disk makes one.
    let broker = MockCluster::new(1).unwrap();
    Topic::ALL.iter().for_each(|topic| broker.create_topic(topic.name(), 4, 1).unwrap());
    let mut connection = TcpStream::connect(broker.bootstrap_servers()).await.unwrap();
    connection.write_all(&damaged_batch(Topic::Bars.name())).await.unwrap();
    in_time("the broker answers", connection.read_i32()).await.unwrap();

    let stack = TestStack::embedded(|options| {
        let options = options.no_roles().with(RoleKind::Dispatcher).env("KAFKA_GROUP_PROTOCOL", "consumer");
        options.env("KAFKA_BOOTSTRAP_SERVERS", &broker.bootstrap_servers())
    })
    .await;
    let dispatcher = stack.process("dispatcher");
    logs(&dispatcher, "a batch cannot be decoded").await;
    let log = dispatcher.log();
    let line = log.lines().find(|line| line.contains("cannot be decoded")).unwrap();
    assert!(["ERROR", "picket.dispatcher", "message at 0"].iter().all(|part| line.contains(part)), "{line}");
    eventually("it is counted again and again", async || {
        stack.metric("picket_kafka_undecodable_total", &[]).await > 1.0
    })
    .await;

    Publisher::new(&stack).send(Topic::Bars, &[(1, Bars::flat("X", &[1]).0[0].to_string().into())]).await;
    eventually("another partition flows", async || stack.count("SELECT count(*) FROM qd_bars").await == 1).await;
}
