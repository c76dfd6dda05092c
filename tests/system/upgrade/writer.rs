//! Writes the fixture of a release: a database caught in mid-flight, and what it went on to.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use picket_client::Client;
use serde_json::{Value, json};

use super::{DATABASE, SEQUEL, Sequel, folder, results};
use crate::support::*;

const COUNTER: &str = r#"
PARAMS = {"period": 5, "every": 3, "label": "a", "size": 1.5, "short": True}
def on_bar(ctx):
    average = sma(ctx.params.period)
    seen = ctx.state.get("seen", 0) + 1
    ctx.state["seen"] = seen
    ctx.state["trail"] = (ctx.state.get("trail", []) + [(ctx.bar.date, average)])[-3:]
    if seen % ctx.params.every == 0:
        size = ctx.params.size * (1 + seen % 5)
        order_target(size if ctx.bar.close > average else -size if ctx.params.short else 0)
    if seen % 10 == 0:
        print(ctx.params.label, ctx.state["trail"], ctx.entry_price, len(ctx.fills), ema(4), rsi(4), stddev(4))
"#;

const RESTING: &str = r#"
def on_bar(ctx):
    low, swing = ctx.bar.low, atr(5)
    for fill in ctx.fills:
        if fill.side == "buy":
            order(-fill.quantity, stop=fill.price - swing)
    if ctx.position == 0 and not ctx.orders:
        order(10, limit=low, bars=3)
    elif ctx.position > 0 and not ctx.fills and crossed_above(ctx.bar.close, sma(3)):
        cancel_all()
        order_target(0)
"#;

const PATIENT: &str = r#"
def on_bar(ctx):
    if ctx.bar.number == 30:
        order(1, limit=1)
        order(2, stop=ctx.bar.close * 0.9, limit=ctx.bar.close * 0.96)
        order(3, stop=ctx.bar.close * 1.04, bars=60)
        order(1000000)
    for fill in ctx.fills:
        print("fill", fill.order, fill.price)
    for refusal in ctx.rejections:
        print(refusal.code, refusal.quantity)
"#;

const BROKEN: &str = "def on_bar(ctx):\n    order(1)\n    if ctx.bar.number == 20:\n        fail('on purpose')\n";
const RARE: &str = "def on_bar(ctx):\n    if ctx.bar.number % 90 == 0:\n        order(3)\n";
const EAGER: &str = "def on_bar(ctx):\n    order(1000)\n";

/// Files that a later build may read differently, and must still be able to replay again.
fn files() -> Vec<(String, String)> {
    let file = |symbol: &str, times: &[&str], price: &str| {
        let rows: String = times.iter().map(|time| format!("{time},{price},{price},{price},{price},10\n")).collect();
        (symbol.to_owned(), format!("Date,Open,High,Low,Close,Volume\n{rows}"))
    };
    let midnights = |offset| ["2024-05-29", "2024-05-30", "2024-05-31"].map(|date| format!("{date} 00:00:00{offset}"));
    vec![
        file("TOKYO", &midnights("+09:00").each_ref().map(String::as_str), "10"),
        file("YORK", &midnights("-04:00").each_ref().map(String::as_str), "10"),
        file("MONTHS", &["2024-01-01", "2024-02-01", "2024-03-01", "2024-04-01"], "10"),
        file("TINY", &["2024-05-29", "2024-05-30", "2024-05-31"], "0.00000000124"),
    ]
}

async fn order(trader: &Client, side: &str, quantity: u32, more: Value) -> String {
    let mut order = json!({ "symbol": "X", "side": side, "type": "market", "quantity": quantity });
    order.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    trader.post::<Value>(&["account", "orders"], &order).await.unwrap()["id"].as_str().unwrap().into()
}

fn save(name: &str, text: &str) {
    let folder = folder(env!("CARGO_PKG_VERSION"));
    std::fs::create_dir_all(&folder).unwrap();
    let file = std::fs::File::create_new(folder.join(name)).expect("a release's fixture is written once");
    let mut packer = GzEncoder::new(file, Compression::best());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap();
}

#[tokio::test]
#[ignore = "run once for each release"]
async fn write_fixture() {
    let stack = TestStack::with(|options| options.workers(1)).await;
    let cli = async |line: &str| stack.json(&line.split(' ').collect::<Vec<_>>()).await;
    let costs = ["--charge-ppm", "500", "--charge-cap", "0.3", "--charge-flat", "0.1", "--slippage-ppm", "200"];
    stack.add_strategy("counter", COUNTER, "X", &["--param", "period=5..7", "--param", "every=2,3"]).await;
    stack.add_strategy("costly", COUNTER, "X", &costs).await;
    for (name, script) in
        [("resting", RESTING), ("patient", PATIENT), ("broken", BROKEN), ("rejoined", RARE), ("old", COUNTER)]
    {
        stack.add_strategy(name, script, "X", &[]).await;
    }
    for (symbol, text) in files() {
        if symbol != "MONTHS" {
            stack.add_strategy(&symbol.to_lowercase(), EAGER, &symbol, &[]).await;
        }
        stack.json(&["bars", "replay", &stack.file("bars.csv", text), "--symbol", &symbol]).await;
    }

    let bars = Bars::walk("X", 11, 120);
    stack.feed(&bars.slice(..31)).await;
    cli("strategy pause patient").await;
    cli("strategy stop old --flatten").await;
    cli("strategy archive old").await;
    cli("strategy update counter --param size=2 --from 2000-03-21T00:00:00Z").await;
    let token = cli("account create alice --cash 25000 --board cup --charge-ppm 100").await;
    let alice = Client::new(stack.url(), token["token"].as_str().map(Into::into)).unwrap();
    order(&alice, "buy", 20, json!({})).await;
    stack.feed(&bars.slice(..40)).await;
    stack.settle().await;
    order(&alice, "buy", 5, json!({ "type": "limit", "limit_price": 2 })).await;
    order(&alice, "sell", 20, json!({ "type": "stop", "stop_price": 92 })).await;
    let regretted = order(&alice, "buy", 5, json!({ "type": "limit", "limit_price": 3 })).await;

    // From the last role to the first, each stops and leaves work waiting for it.
    let waiting = |hop| {
        format!(
            "SELECT count(*) FROM qd_hop_heads JOIN qd_hop_cursors USING (hop, shard) WHERE hop = '{hop}' AND sent > applied"
        )
    };
    for (role, hop, end) in [("ledger", "trades", 45), ("order-gateway", "intents", 50), ("worker-1", "batches", 55)] {
        stack.process(role).stop().await;
        stack.feed(&bars.slice(..end)).await;
        eventually("work waits", async || stack.count(&waiting(hop)).await >= 5).await;
    }
    stack.process("dispatcher").stop().await;
    let dispute = "INSERT INTO qd_disputes SELECT id, 1, 'staged' FROM qd_accounts WHERE name = 'rejoined'";
    stack.sql().await.execute(dispute, &[]).await.unwrap();
    stack.feed(&bars.slice(..60)).await;
    cli("strategy resume rejoined").await;
    cli("strategy resume patient").await;
    stack.add_strategy("late", COUNTER, "X", &[]).await;
    alice.json::<Value>(alice.request(reqwest::Method::DELETE, &["account", "orders", &regretted])).await.unwrap();
    order(&alice, "buy", 1, json!({})).await;
    for hop in ["trades", "intents", "batches"] {
        assert!(stack.count(&waiting(hop)).await > 0, "{hop}");
    }

    let arguments = ["--no-owner", "--no-privileges", "--rows-per-insert=200", "--exclude-table-data=qd_workers"];
    let dump =
        tokio::process::Command::new("pg_dump").args(arguments).arg(stack.database_url()).output().await.unwrap();
    assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
    let dump = String::from_utf8(dump.stdout).unwrap();
    // Only psql understands the lines with a backslash.
    save(DATABASE, &dump.split_inclusive('\n').filter(|line| !line.starts_with('\\')).collect::<String>());

    stack.roles().iter().for_each(Process::start);
    futures::future::try_join_all(stack.roles().iter().map(Process::ready)).await.unwrap();
    let bars = bars.slice(60..).0;
    let sequel = Sequel { files: files(), results: results(&stack, &bars).await, bars };
    save(SEQUEL, &serde_json::to_string(&sequel).unwrap());
}
