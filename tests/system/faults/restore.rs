//! Backup and restore, with the commands that the manual gives.

use tokio::process::Command;

use super::workload::Workload;
use crate::support::*;

async fn succeed(program: &str, arguments: &[&str]) {
    let output = Command::new(program).args(arguments).output().await.unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
}

async fn restore(url: &str, dump: &str) {
    succeed("pg_restore", &["--clean", "--if-exists", "--no-owner", "--single-transaction", "--dbname", url, dump])
        .await;
}

#[tokio::test]
async fn a_restored_database_carries_on_to_the_same_digest_although_kafka_and_redis_are_ahead() {
    let run = Workload::with(|options| options.workers(1)).await;
    run.flows_through_kafka().await;
    let (dump, url) = (run.file("picket.dump", ""), run.database_url());
    let arguments = ["--format=custom", "--file", &dump, url];
    let mut backup = std::pin::pin!(succeed("pg_dump", &arguments));
    tokio::select! {
        () = &mut backup => {}
        () = run.until("the backup is taken under load", async || false) => {}
    }

    // From the last receiver to the first, each stops and leaves later messages unread in Kafka.
    run.step_by_step(3).await;
    for (receiver, hop) in [("ledger", "trades"), ("order-gateway", "intents"), ("worker-1", "batches")] {
        run.process(receiver).stop().await;
        let unread = format!(
            "SELECT count(*) FROM qd_hop_heads JOIN qd_hop_cursors USING (hop, shard) WHERE hop = '{hop}' AND sent > applied"
        );
        run.until("messages wait", async || run.count(&unread).await > 0).await;
    }
    let later = run.count("SELECT count(*) FROM qd_bars").await;
    futures::future::join_all(run.roles().iter().map(Process::stop)).await;
    restore(url, &dump).await;
    assert!(run.count("SELECT count(*) FROM qd_bars").await < later);

    run.roles().iter().for_each(Process::start);
    futures::future::try_join_all(run.roles().iter().map(Process::ready)).await.unwrap();
    let topics = "SELECT count(DISTINCT topic) FROM qd_dead_letters";
    eventually("each hop sets its later messages aside", async || run.count(topics).await == 3).await;
    run.verified_digest().await;
    let board = run.json(&["leaderboard"]).await;
    run.wipe_redis().await.unwrap();
    run.settle().await;
    assert_eq!(run.json(&["leaderboard"]).await, board, "the leaderboard kept scores from after the backup");
    run.finish().await;
}

#[tokio::test]
async fn the_manuals_steps_keep_a_revoked_token_revoked() {
    let stack = TestStack::with(|options| options.no_roles().with(RoleKind::Api)).await;
    let (dump, url) = (stack.file("picket.dump", ""), stack.database_url());
    let mut shells = Vec::new();
    for name in ["kept", "revoked"] {
        let token = stack.json(&["account", "create", name]).await["token"].as_str().unwrap().to_owned();
        shells.push([("PICKET_URL".into(), stack.url().into()), ("PICKET_TOKEN".into(), token)].into());
    }
    succeed("pg_dump", &["--format=custom", "--file", &dump, url]).await;
    stack.json(&["account", "revoke", "revoked"]).await;

    stack.process("api").stop().await;
    succeed("psql", &[url, "-c", "CREATE TABLE live_tokens AS SELECT hash FROM qd_tokens"]).await;
    restore(url, &dump).await;
    succeed(
        "psql",
        &[url, "-c", "DELETE FROM qd_tokens WHERE hash NOT IN (TABLE live_tokens); DROP TABLE live_tokens"],
    )
    .await;
    stack.process("api").restart().await.unwrap();
    picket_with(&shells[0], &["account", "show"]).await.success();
    assert!(picket_with(&shells[1], &["account", "show"]).await.failure().contains("revoked"));
}
