//! What Picket asks of Kafka. The tests in `apache` need the cluster that `make test-kafka` starts.

mod apache;
mod batches;
mod cluster;

use crate::support::*;

async fn logs(process: &Process, text: &str) {
    eventually(&format!("{} logs `{text}`", process.name()), async || process.log().contains(text)).await;
}

#[tokio::test]
async fn under_the_consumer_protocol_a_member_without_partitions_is_ready() {
    let stack = TestStack::under_consumer_protocol(Options::no_roles).await;
    // One at a time, so that the last finds a settled group with nothing to spare.
    for _ in 0..picket_platform::kafka::Topic::Trades.partitions() {
        logs(&stack.add(RoleKind::Ledger).await.unwrap(), "rebalanced").await;
    }
    let spare = stack.spawn(RoleKind::Ledger).unwrap();
    eventually("the spare is ready", async || spare.is_ready().await).await;
    assert!(!spare.log().contains("rebalanced"), "it was given a partition");
}
