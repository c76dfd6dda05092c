//! `bars replay` against a running stack.

use std::sync::{Arc, Mutex};

use axum::routing::{get, post};
use axum::{Json, Router};
use picket_api::Problem;
use serde_json::{Value, json};

use super::{spawn, stored};
use crate::support::*;

fn tally(answer: &Value) -> (u64, u64) {
    (answer["stored"].as_u64().unwrap(), answer["repeated"].as_u64().unwrap())
}

#[tokio::test]
async fn an_interrupted_replay_carries_on_and_a_revised_bar_is_refused() {
    let stack = TestStack::start().await;
    let mut bars = Bars::walk("S", 1, 3_000);
    let file = stack.file("bars.csv", bars.csv());
    let command = ["bars", "replay", &file, "--symbol", "S", "--wait"];

    let mut slow = spawn(&stack, &[&command[..], &["--rate", "10"]].concat());
    eventually("some bars are stored", async || stored(&stack, "S").await >= 3).await;
    slow.kill().await.unwrap();
    let (new, repeated) = tally(&stack.json(&command).await);
    assert!(new > 0 && repeated >= 3 && new + repeated == 3_000, "{new} and {repeated}");
    // At this rate, pacing the bars that are already stored would take days.
    assert_eq!(tally(&stack.json(&[&command[..], &["--rate", "0.01"]].concat()).await), (0, 3_000));

    bars = Bars::walk("S", 1, 3_010);
    bars.0[7]["volume"] = json!("1");
    stack.file("bars.csv", bars.csv());
    let message = stack.cli(&command).await.failure();
    assert!(message.contains("2000-01-08"), "{message}");
    assert_eq!(stored(&stack, "S").await, 3_000);
}

#[tokio::test]
async fn nothing_of_a_bad_file_is_loaded_unless_its_bad_rows_are_skipped() {
    let stack = TestStack::start().await;
    let good = Bars::walk("S", 2, 20).csv();
    let unfinished = format!("{},1,1,1,1,1\n", jiff::Timestamp::now().strftime("%FT%TZ"));
    for (symbol, row, cause) in [("A", "2001-01-01,5,4,6,5,1\n", "line 22"), ("B", &unfinished, "has not closed")] {
        let file = stack.file("bars.csv", good.clone() + row);
        let command = ["bars", "replay", &file, "--symbol", symbol];
        let message = stack.cli(&command).await.failure();
        assert!(message.contains(cause) && message.contains("--skip-invalid"), "{message}");
        assert_eq!(stored(&stack, symbol).await, 0);
        assert_eq!(tally(&stack.json(&[&command[..], &["--skip-invalid"]].concat()).await), (20, 0));
    }

    let older = stack.file("older.csv", "date,open,high,low,close\n1999-01-04,1,1,1,1\n1999-01-05,1,1,1,1");
    let message = stack.cli(&["bars", "replay", &older, "--symbol", "A"]).await.failure();
    assert!(message.contains("1999-01-04"), "{message}");

    let mut open = Bars::flat("B", &[1]).0;
    open[0]["time"] = json!(jiff::Timestamp::now().strftime("%FT%TZ").to_string());
    let refusal = stack.client().post::<Value>(&["bars"], &open).await.unwrap_err();
    assert_eq!(refusal.downcast::<Problem>().unwrap().code, "bar_not_closed");
}

#[tokio::test]
async fn a_replay_rides_out_a_restart_of_the_database_and_of_the_api() {
    let stack = TestStack::start().await;
    let file = stack.file("bars.csv", Bars::walk("S", 3, 5_000).csv());
    let mut replay = spawn(&stack, &["bars", "replay", &file, "--symbol", "S", "--rate", "10"]);
    eventually("the replay has begun", async || stored(&stack, "S").await > 0).await;
    for name in ["postgres", "api"] {
        stack.process(name).restart().await.unwrap();
    }
    let resumed_at = stored(&stack, "S").await;
    eventually("the replay goes on", async || stored(&stack, "S").await > resumed_at + 10).await;
    assert!(replay.try_wait().unwrap().is_none());
}

#[tokio::test]
async fn a_replay_without_a_server_fails_at_once() {
    let message = picket(&["bars", "replay", "sample-data/sp500.csv.gz", "--symbol", "S"]).await.failure();
    assert!(message.contains("picket up"), "{message}");
}

#[tokio::test]
async fn a_folder_is_sent_in_time_order_and_then_the_symbol_that_ended_is_passed() {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let record = |requests: Arc<Mutex<Vec<Value>>>| {
        post(async move |Json(body): Json<Value>| {
            let stored = body.as_array().map_or(0, Vec::len);
            requests.lock().unwrap().push(body);
            Json(json!({"stored": stored, "repeated": 0}))
        })
    };
    let routes = Router::new()
        .route("/api/v1/streams", get(async || Json(json!([]))))
        .route("/api/v1/bars", record(requests.clone()))
        .route("/api/v1/bars/passed", record(requests.clone()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());

    let folder = Folder::new();
    let header = "date,open,high,low,close,split,dividend,pe";
    folder.file("B.csv", &format!("{header}\n2024-01-02,1,1,1,1,1,0,3"));
    let file = folder.file("A.csv", &format!("{header}\n2024-01-02,8,8,8,8,1,0,\n2024-01-03,4,4,4,4,2,0.5,6.5"));
    let env = [("PICKET_URL", &*url), ("PICKET_TOKEN", "t")].map(|(name, value)| (name.into(), value.into())).into();
    let replayed = picket_with(&env, &["bars", "replay", file.trim_end_matches("A.csv"), "--json"]).await.json();
    assert_eq!(replayed, json!({"symbols": ["A", "B"], "timeframe": "1d", "stored": 3, "repeated": 0}));

    let [bars, passed] = &requests.lock().unwrap().clone()[..] else { panic!("{requests:?}") };
    let sent = |bar: &Value| json!([bar["symbol"], bar["split"], bar["dividend"], bar["pe"]]);
    let sent: Vec<_> = bars.as_array().unwrap().iter().map(sent).collect();
    assert_eq!(json!(sent), json!([["A", null, null, null], ["B", null, null, 3.0], ["A", "2", "0.5", 6.5]]));
    assert_eq!(*passed, json!({"symbols": ["B"], "timeframe": "1d", "time": "2024-01-03T00:00:00+00:00"}));
}
