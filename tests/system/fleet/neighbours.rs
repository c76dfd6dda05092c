//! A busy strategy is delayed alone. How soon its neighbours are served is for `benches/neighbours` to say.

use picket_trading::Load;
use serde_json::Value;

use super::SMA_CROSS;
use crate::support::*;

/// Many orders on every bar, each of which expires on the next.
const FLOOD: &str = "
PARAMS = {'k': 1}
def on_bar(ctx):
    for i in range(25):
        order(0.01, limit=1 + i / 100, bars=1)
";
/// Tens of milliseconds a call, and an order that depends on every call before it.
const SLOW: &str = "
PARAMS = {'k': 1}
def on_bar(ctx):
    for i in range(30):
        max(range(100000))
    ctx.state['sum'] = ctx.state.get('sum', 0) + ctx.bar.close * ctx.params.k
    order_target(int(ctx.state['sum']) % 7)
";

async fn fills(stack: &TestStack, name: &str) -> Vec<[Value; 4]> {
    let fills = stack.json(&["strategy", "fills", name]).await;
    let facts = |fill: &Value| ["time", "side", "quantity", "price"].map(|field| fill[field].clone());
    fills.as_array().unwrap().iter().map(facts).collect()
}

async fn bars_in_arrears(stack: &TestStack, sweep: &str) -> u64 {
    let status = stack.json(&["status"]).await;
    let own = status["arrears"].as_array().unwrap().iter().find(|it| it["sweep"] == sweep);
    own.map_or(0, |it| it["bars"].as_u64().unwrap())
}

async fn verifies(stack: &TestStack) {
    let report = stack.json(&["verify", "--replay"]).await;
    assert_eq!(report["ok"], true, "{report:#}");
}

#[tokio::test]
async fn a_flood_of_orders_falls_behind_alone_is_named_and_stops_at_once() {
    let stack = TestStack::start().await;
    let bars = Bars::walk("X", 5, 2_000);
    stack.add_strategy("alone", SMA_CROSS, "CALM", &[]).await;
    stack.feed(&Bars::walk("CALM", 5, 2_000)).await;
    stack.settle().await;
    let expected = fills(&stack, "alone").await;

    // It has a chunk on every shard, so each neighbour shares one with it.
    stack.add_strategy("flood", FLOOD, "X", &["--param", "k=1..1024"]).await;
    stack.add_strategy("beside", SMA_CROSS, "X", &[]).await;
    stack.feed(&bars).await;
    eventually("the flood is in arrears", async || bars_in_arrears(&stack, "flood").await > 0).await;
    stack.add_strategy("later", SMA_CROSS, "Y", &[]).await;
    stack.feed(&Bars::walk("Y", 5, 2_000)).await;
    for name in ["beside", "later"] {
        eventually("a neighbour has all its fills", async || fills(&stack, name).await == expected).await;
    }
    assert!(bars_in_arrears(&stack, "flood").await > 1_000);
    eventually("status names the costliest", async || {
        stack.json(&["status"]).await["costliest"][0]["sweep"] == "flood"
    })
    .await;
    let status = stack.cli(&["status"]).await.success();
    assert!(
        ["sweep in arrears", "costliest strategy", "order gateway"].iter().all(|it| status.contains(it)),
        "{status}"
    );

    let said = stack.cli(&["strategy", "stop", "flood", "--now"]).await.success();
    assert!(said.contains("1024 strategies at once"), "{said}");
    stack.verified_digest().await;
    let verdicts = "SELECT count(*) FROM qd_quarantines WHERE verdict AND bar < 1000 AND reason LIKE '%operator%'";
    assert_eq!(stack.count(verdicts).await, 1_024);
    assert_eq!(stack.count("SELECT count(*) FROM qd_orders WHERE status = 'open'").await, 0);
    assert_eq!(stack.json(&["strategy", "show", "flood-7"]).await["status"], "stopped");
    // The allowance of a round, and the one call that went past it.
    let largest = Load(stack.count("SELECT max(load) FROM qd_messages").await as u64);
    assert!(largest < Load::rows(10_000 + 300), "{largest:?}");
}

#[tokio::test]
async fn arrears_that_end_inside_a_bar_survive_crashes_commands_and_a_shadow() {
    let bars = Bars::walk("X", 9, 6);
    let play = async |stack: &TestStack, script: &str| {
        // Only the first chunks of an installation are small.
        stack
            .add_strategy("idle", "PARAMS = {'k': 1}\ndef on_bar(ctx):\n    pass\n", "Z", &["--param", "k=1..8192"])
            .await;
        stack.add_strategy("slow", script, "X", &["--param", "k=1..40"]).await;
        stack.feed(&bars.slice(..2)).await;
        stack.json(&["strategy", "pause", "slow-3"]).await;
        stack.feed(&bars.slice(2..4)).await;
        stack.json(&["strategy", "update", "slow", "--param", "k=11"]).await;
        stack.add_strategy("late", script, "X", &[]).await;
        stack.feed(&bars).await;
    };
    let quick = TestStack::start().await;
    play(&quick, &SLOW.replace("range(30)", "range(0)")).await;
    let digest = quick.verified_digest().await;
    drop(quick);

    let stack = TestStack::with(|options| options.workers(1)).await;

    stack.add(RoleKind::worker_of("next")).await.unwrap();
    eventually("the shadow is seeded", async || stack.count("SELECT count(*) FROM qd_shadow_shards").await == 128)
        .await;
    play(&stack, SLOW).await;
    let inside = "SELECT count(*) FROM qd_shard_arrears, unnest(arrears) WHERE next_account > 0 AND commands > 0";
    eventually("a turn ends inside a bar, before a command", async || stack.count(inside).await > 0).await;
    let worker = stack.process("worker-1");
    worker.kill().await;
    verifies(&stack).await;
    worker.restart().await.unwrap();
    assert_eq!(stack.verified_digest().await, digest);

    let lag = "SELECT count(*) FROM qd_hop_cursors s JOIN qd_hop_cursors a USING (hop, shard)
               WHERE s.lane = 'next' AND a.lane = '' AND s.applied < a.applied";
    eventually("the shadow has caught up", async || stack.count(lag).await == 0).await;
    assert!(stack.count("SELECT count(*) FROM qd_event_inbox WHERE lane = 'next' AND arrears IS NOT NULL").await > 1);
    assert_eq!(stack.count("SELECT count(*) FROM qd_shadow_differences").await, 0);
}
