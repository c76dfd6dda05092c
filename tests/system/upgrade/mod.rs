//! What a released build stored opens in this one, and goes on to the same results.

mod writer;

use std::fs::File;
use std::path::PathBuf;

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

const DATABASE: &str = "database.sql.gz";
const SEQUEL: &str = "sequel.json.gz";

/// What came after the dump, in the build that made it.
#[derive(Serialize, Deserialize)]
struct Sequel {
    /// Symbols and the files that had been replayed into them.
    files: Vec<(String, String)>,
    bars: Vec<Value>,
    results: Value,
}

fn folder(release: &str) -> PathBuf {
    in_checkout("tests/system/upgrade").join(release)
}

fn read(release: &str, name: &str) -> String {
    std::io::read_to_string(GzDecoder::new(File::open(folder(release).join(name)).unwrap())).unwrap()
}

/// A release's database, not yet migrated, and no role.
pub async fn restored(release: &str) -> TestStack {
    let stack = TestStack::with(|options| Options { migrate: false, ..options.no_roles() }).await;
    stack.sql().await.batch_execute(&read(release, DATABASE)).await.unwrap();
    stack
}

/// The same, migrated, with every role.
async fn upgraded(release: &str) -> (TestStack, Sequel) {
    let stack = restored(release).await;
    stack.migrate().await.unwrap();
    let roles = [
        RoleKind::Api,
        RoleKind::Dispatcher,
        RoleKind::worker(),
        RoleKind::worker(),
        RoleKind::OrderGateway,
        RoleKind::Ledger,
    ];
    futures::future::try_join_all(roles.map(|role| stack.add(role))).await.unwrap();
    (stack, serde_json::from_str(&read(release, SEQUEL)).unwrap())
}

/// All that a user can read of the accounts, once `bars` have been through.
async fn results(stack: &TestStack, bars: &[Value]) -> Value {
    stack.feed(&Bars(bars.to_vec())).await;
    let mut results = json!({ "digest": stack.verified_digest().await });
    let client = stack.client();
    let accounts = "SELECT name, kind = 'strategy' FROM qd_accounts WHERE NOT archived ORDER BY id";
    for row in stack.sql().await.query(accounts, &[]).await.unwrap() {
        let (name, is_strategy): (&str, bool) = (row.get(0), row.get(1));
        for part in ["pnl", "equity"] {
            results[name][part] = client.get(&["accounts", name, part]).await.unwrap();
        }
        for part in ["orders", "fills"] {
            let request = client.request(reqwest::Method::GET, &["accounts", name, part]).query(&[("limit", 10_000)]);
            results[name][part] = client.json(request).await.unwrap();
        }
        if is_strategy {
            results[name]["strategy"] = client.get(&["strategies", name]).await.unwrap();
            results[name]["logs"] = client.get(&["strategies", name, "logs"]).await.unwrap();
        }
    }
    results["leaderboard"] = client.get(&["leaderboard"]).await.unwrap();
    results
}

/// Objects may have gained fields since. Nothing else may differ.
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                let path = format!("{path}.{key}");
                assert_kept(old, new.get(key).unwrap_or_else(|| panic!("{path} is gone")), &path);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            old.iter().zip(new).zip(0..).for_each(|((old, new), at)| assert_kept(old, new, &format!("{path}[{at}]")));
            assert_eq!(old.len(), new.len(), "the length of {path}");
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[tokio::test]
async fn a_released_database_carries_on_to_the_results_that_its_own_build_reached() {
    let (stack, sequel) = upgraded("0.1.0").await;
    assert_kept(&sequel.results, &results(&stack, &sequel.bars).await, "results");
    assert_eq!(stack.count("SELECT count(*) FROM qd_disputes").await, 0);
    assert_eq!(stack.count("SELECT count(*) FROM qd_dead_letters").await, 0);
}

#[tokio::test]
async fn a_file_that_a_release_has_replayed_carries_on_with_no_bar_refused_or_doubled() {
    let (stack, sequel) = upgraded("0.1.0").await;
    for (symbol, text) in sequel.files {
        let replay = async |text: &str| {
            stack.cli(&["bars", "replay", &stack.file("again.csv", text), "--symbol", &symbol, "--json"]).await
        };
        let tally =
            |answer: Value| [&answer["stored"], &answer["repeated"]].map(|count| count.as_u64().unwrap() as usize);
        let (known, last) = (text.lines().count() - 1, text.lines().last().unwrap());
        assert_eq!(tally(replay(&text).await.json()), [0, known], "{symbol}");
        let longer = format!("{text}{}\n", last.replace("05-31", "06-01").replace("04-01", "05-01"));
        assert_eq!(tally(replay(&longer).await.json()), [1, known], "{symbol}");
        assert_eq!(tally(replay(&longer).await.json()), [0, known + 1], "{symbol}");
        assert!(replay(&longer.replace(",10\n", ",11\n")).await.failure().contains("other values"), "{symbol}");
    }
    let streams: Value = stack.client().get(&["streams"]).await.unwrap();
    let last =
        ["2024-05-01", "2024-06-01", "2024-06-01", "2000-02-29", "2024-06-01"].map(|date| format!("{date}T00:00:00Z"));
    assert_eq!(crate::api::caller::pluck(&streams, "last"), json!(last));
    stack.settle().await;
    assert!(stack.cli(&["verify", "--replay"]).await.success().contains("from their base"));
}
