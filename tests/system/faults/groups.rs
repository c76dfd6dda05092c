//! Rebalances, under both group protocols.

use std::collections::BTreeMap;

use super::workload::Workload;
use crate::support::*;

/// The shards that a worker's process holds, with their tokens.
async fn leases(run: &Workload, pid: u32) -> BTreeMap<i32, i64> {
    let query = "SELECT shard::integer, fencing_token FROM qd_strategy_shard_leases
                 WHERE owner IN (SELECT id FROM qd_workers WHERE pid = $1)";
    run.db.map(query, &[&pid]).await.unwrap()
}

fn one_steady_worker(options: Options) -> Options {
    options.workers(1).proxied().env("PICKET_DATABASE_TIMEOUT_MS", "120000").env("PICKET_LEASE_MS", "600000")
}

async fn move_partitions_away_and_back(run: Workload) {
    let a = run.process("worker-1").pid().unwrap();
    run.flows_through_kafka().await;
    let first = leases(&run, a).await;
    assert_eq!(first.len(), 128);

    // A learns that its commit succeeded, and stores the offsets, only after the partitions have gone.
    let proxy = run.proxy("worker-1");
    proxy.arm(TrapPoint::AfterCommit, TrapEffect::Stall, "INSERT INTO qd_checkpoints");
    run.step().await;
    in_time("the commit stalls", proxy.sprung()).await;
    let second = run.spawn(RoleKind::worker()).unwrap();
    eventually("B is given partitions", async || second.log().contains("partitions=16")).await;
    proxy.heal();
    let b = second.pid().unwrap();
    let completed_by_b = format!(
        "SELECT count(*) FROM qd_event_inbox WHERE status = 'completed' AND owner IN (SELECT id FROM qd_workers WHERE pid = {b})"
    );
    run.until("B has taken over", async || leases(&run, b).await.len() == 64 && run.count(&completed_by_b).await > 0)
        .await;
    let stayed = leases(&run, a).await;
    assert_eq!(stayed.len(), 64);

    // From here until B's leases are made to expire, only A's shards can flow.
    let rebalances = || run.process("worker-1").log().matches("partitions=32").count();
    let earlier = rebalances();
    second.kill().await;
    let shards = format!("'{{{}}}'", stayed.keys().map(i32::to_string).collect::<Vec<_>>().join(","));
    let progress = format!(
        "SELECT min(applied) FROM qd_hop_cursors WHERE hop = 'batches' AND applied > 0 AND shard = ANY({shards})"
    );
    let start = run.count(&progress).await;
    run.until("A is given B's partitions, and its own shards flow", async || {
        rebalances() > earlier && run.count(&progress).await > start + 2
    })
    .await;
    assert_eq!(leases(&run, a).await, stayed);
    run.db.execute("UPDATE qd_workers SET expires_at = now() WHERE pid = $1", &[&b]).await.unwrap();
    run.until("A has every shard again", async || leases(&run, a).await.len() == 128).await;
    let last = leases(&run, a).await;
    assert!(stayed.keys().all(|shard| last[shard] == first[shard]), "a shard that stayed was given up on the way");

    run.remove(second.name()).await;
    run.finish().await;
    run.assert_unaided();
}

#[tokio::test]
async fn partitions_move_with_a_batch_in_flight_under_the_consumer_protocol() {
    move_partitions_away_and_back(Workload::start(TestStack::under_consumer_protocol(one_steady_worker)).await).await;
}

#[tokio::test]
async fn partitions_move_with_a_batch_in_flight_under_the_classic_protocol() {
    let run = Workload::with(|options| {
        let options = one_steady_worker(options).env("KAFKA_GROUP_PROTOCOL", "classic");
        // The embedded broker waits out most of a session in each rebalance. A real one refuses so short a session.
        let is_embedded = !options.env.contains_key("KAFKA_BOOTSTRAP_SERVERS");
        if is_embedded { options.env("KAFKA_SESSION_TIMEOUT_MS", "3000") } else { options }
    });
    move_partitions_away_and_back(run.await).await;
}

#[tokio::test]
async fn a_process_that_loses_only_postgresql_hands_its_partitions_to_one_that_has_it() {
    let run = Workload::with(|options| options.workers(1).proxied().env("PICKET_DATABASE_TIMEOUT_MS", "4000")).await;
    run.step_by_step(1).await;
    let spares =
        [RoleKind::Dispatcher, RoleKind::worker(), RoleKind::OrderGateway, RoleKind::Ledger].map(|role| run.add(role));
    futures::future::try_join_all(spares).await.unwrap();
    for name in ["dispatcher", "worker-1", "order-gateway", "ledger"] {
        run.proxy(name).black_hole();
    }
    run.finish().await;
    run.assert_unaided();
}
