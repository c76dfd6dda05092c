use super::*;

#[tokio::test]
async fn no_evidence_is_no_pass() {
    let scene = Scene::empty().await;
    let shadow = scene.join(next()).await;
    let gates = scene.check("1s").await;
    assert_fails(&gates[0], "no work has been compared");
    assert_fails(&gates[1], "no drill of build");
    assert_fails(&gates[2], "no shard is in use");
    let refusal = scene.cli(&["cutover", "set", "next", "10"]).await.failure();
    assert_has(&refusal, "no drill of build");
    assert_eq!(scene.share("next").await["shards"], 0);

    shadow.stop().await;
    assert!(scene.check("1s").await.iter().all(Result::is_err));
}

#[tokio::test]
async fn a_good_fleet_passes_and_each_gate_fails_for_its_own_cause() {
    // The shadow is older than the strategies, so its first state is no one else's checkpoint.
    let scene = Scene::empty().await;
    scene.join(next()).await;
    scene.add_swings().await;
    scene.compare(0).await;
    assert_fails(&scene.check("1s").await[2], "no agreement after a restore on 24 of the 24 shards");
    scene.record_drill(true).await;
    scene.once_gates_pass(&["cutover", "check", "next"]).await;
    assert_fails(&scene.check("10m").await[0], "of the 600 s needed");
    scene.once_gates_pass(&["cutover", "set", "next", "10%"]).await;
    assert_eq!(scene.json(&["cutover", "history"]).await[0]["forced"], false);

    scene.compare(0).await;
    let idle = async || scene.check("2s").await[0].as_ref().is_err_and(|evidence| evidence.contains("not sustained"));
    eventually("idleness is not a pass", idle).await;

    scene.record_drill(false).await;
    assert_fails(&scene.check("1s").await[1], "failed its drill");

    let sql = scene.sql().await;
    sql.execute("UPDATE qd_worker_builds SET format = 1 WHERE fleet = 'next'", &[]).await.unwrap();
    assert_fails(&scene.check("1s").await[4], "`next` reads formats up to 1, but format 2 is written");

    scene.process("order-gateway").stop().await;
    scene.process("worker-1").stop().await;
    let gates = scene.check("1s").await;
    assert_eq!(gates[3], Err("the gateway did not answer the probe".into()));
    assert_fails(&gates[4], "`main` has no live worker");
    assert_has(&scene.cli(&["cutover", "rollback"]).await.failure(), "`main` has no live worker");
}

#[tokio::test]
async fn a_probe_changes_nothing_and_raises_no_alarm() {
    let scene = Scene::shadowed(next()).await;
    scene.compare(10).await;
    let tokens = "SELECT sum(fencing_token)::bigint FROM qd_strategy_shard_leases";
    let before = (scene.verified_digest().await, scene.count(tokens).await);
    assert_has(scene.check("1s").await[3].as_ref().unwrap(), "both refused an old token");
    assert_eq!((scene.verified_digest().await, scene.count(tokens).await), before);
    for alarm in ["picket_stale_tokens_refused_total", "picket_fenced_writes_total"] {
        assert_eq!(scene.metric(alarm, &[]).await, 0.0);
    }
}

#[tokio::test]
async fn a_gateway_whose_check_of_tokens_is_broken_fails_the_gate() {
    let scene = Scene::shadowed(next()).await;
    scene.process("order-gateway").stop().await;
    scene.add(Launch::from(RoleKind::OrderGateway).env("PICKET_BROKEN_FENCE", "1")).await.unwrap();
    let answered = async || scene.check("1s").await[3].clone().err().filter(|why| !why.contains("did not answer"));
    assert_eq!(eventually_some("the probe is answered", answered).await, "the gateway accepted an old token");
}
