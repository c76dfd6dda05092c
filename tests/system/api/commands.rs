//! The client commands, as a user runs them.

use serde_json::json;

use super::caller::*;
use crate::support::*;

const HOLD: &str = "PARAMS = {'size': 1, 'note': 'a'}\ndef on_bar(ctx):\n    print(ctx.params.note)\n    order_target(ctx.params.size)\n";

#[tokio::test]
async fn a_sweep_goes_through_its_whole_life() {
    let stack = TestStack::with(|options| options.workers(1)).await;
    let mut tape = Tape::start(&stack).await;
    let say = async |line: &str| stack.cli(&line.split(' ').collect::<Vec<_>>()).await;
    let ask = async |line: &str| say(&format!("{line} --json")).await.json();
    let add = format!(
        "strategy add {} --symbol S --timeframe 1d --param size=1..2 --param note=kept --board cup",
        stack.file("hold.star", HOLD)
    );
    assert_eq!(say(&add).await.success(), "Added 2 strategies on S 1d, from bar 1: hold-1 to hold-2\n");
    say("account create alice").await.success();
    tape.flat(100).await;
    tape.bar([100, 110, 100, 110]).await;

    assert_eq!(pluck(&ask("strategy list").await, "name"), json!(["hold-1", "hold-2"]));
    let fill = pick(&ask("strategy fills hold-2").await[0], ["time", "side", "quantity", "price"]);
    assert_eq!(fill, json!(["2000-01-03T00:00:00Z", "buy", "2", "100"]));
    assert_eq!(
        pick(&ask("strategy show hold-2").await, ["status", "equity", "board"]),
        json!(["running", "100020", "cup"])
    );
    assert_eq!(pluck(&ask("strategy logs hold").await, "strategy"), json!(["hold-1", "hold-1", "hold-2", "hold-2"]));
    assert_eq!(say("strategy logs hold-1 --tail 1").await.success(), "2000-01-03T00:00:00Z  kept\n");
    assert_eq!(pluck(&ask("leaderboard").await["entries"], "name"), json!(["hold-2", "hold-1", "alice"]));
    let page = ask("leaderboard --board cup --top 1 --page 2").await;
    assert_eq!((&page["total"], pluck(&page["entries"], "name")), (&json!(2), json!(["hold-1"])));
    assert_eq!(pick(&ask("leaderboard alice").await, ["rank", "net_pnl"]), json!([3, "0"]));
    assert!(say("leaderboard alice --board cup").await.failure().contains("not on this leaderboard"));
    assert!(say("strategy fills hold").await.failure().contains("is a sweep"));

    assert!(say("strategy pause hold-1").await.success().contains("from bar 3, which follows the bar of 2000-01-03"));
    assert_eq!(ask("strategy show hold").await["statuses"], json!({ "paused": 1, "running": 1 }));
    say("strategy resume hold").await.success();

    let tenfold =
        "PARAMS = {'size': 7, 'times': 1}\ndef on_bar(ctx):\n    order_target(ctx.params.size * ctx.params.times)\n";
    let update = format!("strategy update hold {} --param times=10 --from", stack.file("tenfold.star", tenfold));
    assert!(say(&format!("{update} 2000-01-02")).await.failure().contains("already past"));
    assert!(say(&format!("{update} 2000-01-05")).await.success().contains("at or after 2000-01-05T00:00:00Z"));
    for _ in 0..3 {
        tape.flat(110).await;
    }
    assert_eq!(
        pick(&ask("strategy fills hold-2").await[1], ["time", "quantity"]),
        json!(["2000-01-06T00:00:00Z", "18"])
    );
    assert_eq!(ask("strategy update hold-1 --param size=3").await["from_bar"], 6);
    assert_eq!(
        pluck(&ask("strategy list hold").await, "params"),
        json!([{ "size": 3, "times": 10 }, { "size": 2, "times": 10 }])
    );

    assert!(say("strategy archive hold").await.failure().contains("must be stopped"));
    say("strategy stop hold --flatten").await.success();
    tape.flat(110).await;
    assert_eq!(pick(&ask("strategy show hold-2").await, ["status", "positions"]), json!(["stopped", []]));
    assert!(say("strategy resume hold").await.failure().contains("final"));
    say("strategy archive hold").await.success();
    assert_eq!(ask("strategy list").await, json!([]));
    say(&add).await.success();
    stack.verified_digest().await;
}

#[tokio::test]
async fn bad_input_gets_one_clear_message_and_changes_nothing() {
    let stack = TestStack::with(|options| options.workers(0)).await;
    stack.add_strategy("taken", HOLD, "S", &[]).await;
    let (good, broken) = (stack.file("good.star", HOLD), stack.file("broken.star", "def on_bar(ctx):\n    ordr(1)\n"));
    for (arguments, cause) in [
        (&[broken.as_str()][..], "broken.star:2"),
        (&["missing.star"], "cannot read the script missing.star"),
        (&[&good, "--param", "sise=1"], "did you mean \"size\""),
        (&[&good, "--param", "size=1,many"], "size must be a number"),
        (&[&good, "--name", "taken"], "\"taken\" is already in use"),
        (&[&good, "--cash", "-5"], "--cash must be above 0"),
        (&[&good, "--param", "size=1..1001", "--param", "note=1..1000"], "the limit is 1000000"),
    ] {
        let message = stack
            .cli(&[&["strategy", "add", "--symbol", "NEW", "--timeframe", "1d"], arguments].concat())
            .await
            .failure();
        assert!(message.contains(cause), "{arguments:?}: {message}");
    }
    for (arguments, cause) in [
        (&["strategy", "show", "nobody"][..], "no strategy or sweep named \"nobody\""),
        (&["strategy", "logs", "nobody"], "no strategy or sweep named"),
        (&["strategy", "show", ".."], "\"..\""),
        (&["strategy", "update", "taken", "--param", "size=1,2"], "one value"),
        (&["account", "rotate", "taken"], "is a strategy"),
        (&["dlq", "show", "7"], "no dead letter 7"),
    ] {
        let message = stack.cli(arguments).await.failure();
        assert!(message.contains(cause), "{arguments:?}: {message}");
    }
    let status = stack.json(&["status"]).await;
    assert_eq!((&status["strategies"], pluck(&status["streams"], "symbol")), (&json!(1), json!(["S"])));
    stack.process("api").stop().await;
    assert!(stack.cli(&["status"]).await.failure().contains("cannot reach Picket at http://127.0.0.1:"));
}

#[tokio::test]
async fn a_list_longer_than_a_page_is_whole() {
    let stack = TestStack::with(|options| options.no_roles().with(RoleKind::Api)).await;
    stack.add_strategy("many", HOLD, "S", &["--param", "size=1..10001"]).await;
    let names: Vec<_> = (1..=10_001).map(|size| format!("many-{size}")).collect();
    assert_eq!(pluck(&stack.json(&["strategy", "list", "many"]).await, "name"), json!(names));
}

#[tokio::test]
async fn status_and_verify_show_what_is_wrong() {
    let stack = TestStack::with(|options| options.workers(1)).await;
    stack.add_strategy("sound", HOLD, "S", &[]).await;
    stack.add_strategy("faulty", "def on_bar(ctx):\n    order(1 // 0)\n", "S", &[]).await;
    Tape::start(&stack).await.flat(101).await;
    let damage = "UPDATE qd_streams SET live_from = 0; DELETE FROM qd_trades;
                  INSERT INTO qd_dead_letters VALUES (DEFAULT, now(), 'topic', 0, 0, '', 'not protobuf', 2, '\\x1b41')";
    stack.sql().await.batch_execute(damage).await.unwrap();

    let status = stack.cli(&["status"]).await.success();
    for shown in ["STALE", "2 strategies (1 quarantined), 0 traders, 1 stale stream, 1 dead letter.", "faulty"] {
        assert!(status.contains(shown), "{status}");
    }
    assert!(stack.cli(&["strategy", "show", "faulty"]).await.success().contains("2 |     order(1 // 0)"));
    assert!(stack.cli(&["dlq", "list"]).await.success().contains("not protobuf"));
    assert!(stack.cli(&["dlq", "show", "1"]).await.success().ends_with("\\x1bA\n"));
    let verify = stack.cli(&["verify"]).await;
    assert!(verify.stdout.contains("FAILED"), "{}", verify.stdout);
    assert!(verify.failure().contains("the books do not hold"));
}

#[tokio::test]
async fn exports_hold_no_formula() {
    const SYMBOL: &str = "=1+1,\"x\";@SUM(1)";
    const NAME: &str = "a/b?c#d %2F";
    let stack = TestStack::with(for_traders).await;
    let (trader, bars) = (Caller::operator(&stack).open(NAME, 1_000).await, Bars::flat(SYMBOL, &[100, 100, 101]));
    stack.feed(&bars.slice(..1)).await;
    trader.accepted(&with(market("sell", 2), json!({ "symbol": SYMBOL }))).await;
    stack.feed(&bars).await;
    stack.settle().await;

    let cell = r#""'=1+1,""x"";'@SUM(1)""#;
    let export = async |what| stack.cli(&["export", what, NAME]).await.success();
    let fills = format!(
        "number,order,time,symbol,side,quantity,price,charges,realised\n1,1,2000-01-02T00:00:00Z,{cell},sell,2,100,0,0\n"
    );
    assert_eq!(export("fills").await, fills);
    assert!(export("orders").await.ends_with(&format!("Z,{cell},sell,market,2,,,,filled,,,2,100\n")));
    assert_eq!(
        export("equity").await,
        "time,equity,drawdown\n2000-01-02T00:00:00Z,1000,0\n2000-01-03T00:00:00Z,998,2\n"
    );

    let mut env = stack.env().clone();
    env.insert("PICKET_TOKEN".into(), trader.token.unwrap());
    assert_eq!(picket_with(&env, &["export", "fills"]).await.success(), fills);
    assert_eq!(
        pick(&picket_with(&env, &["account", "show", "--json"]).await.json(), ["name", "cash"]),
        json!([NAME, "1200"])
    );
}
