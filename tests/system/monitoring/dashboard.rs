use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use picket_platform::kafka::Topic;
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::Value;

use super::prometheus::Prometheus;
use super::{ALERTS, FLIPPER};
use crate::support::*;

const DASHBOARD: &str = include_str!("../../../deploy/grafana/dashboards/picket.json");

/// The query of each line on the dashboard, as Grafana would send it.
fn queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    assert_eq!(panels[0]["title"], "Dispatched versus completed");
    let targets = panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "5m")).collect()
}

fn metrics_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("picket_")).collect()
}

#[tokio::test]
async fn every_panel_shows_data_from_a_working_stack() {
    let stack = TestStack::with(|options| options.workers(1).with(RoleKind::worker_of("next"))).await;
    let prometheus = Prometheus::scraping(&stack).await;
    let bars = Bars::walk("S", 1, 40);
    stack.add_strategy("flip", FLIPPER, "S", &["--param", "size=1..4"]).await;
    stack.feed(&bars.slice(..20)).await;
    // A rate needs work between two scrapes.
    prometheus.wait_for("count(picket_bar_to_ledger_seconds_count > 0)", 1.0).await;
    stack.settle().await;
    stack.feed(&bars.slice(20..)).await;

    // Garbage gives the panel of alerts something to show.
    let topic = stack.topic(Topic::Bars);
    let producer: FutureProducer = stack.kafka().create().unwrap();
    producer.send(FutureRecord::<(), _>::to(&topic).payload(b"\xffno bar"), Duration::ZERO).await.unwrap();
    prometheus.wait_for(r#"ALERTS{alertname="PicketDeadLetters", alertstate="firing"}"#, 1.0).await;

    for query in queries().iter().map(String::as_str).chain(metrics_in(ALERTS)) {
        eventually(&format!("{query} has data"), async || !prometheus.values(query).await.is_empty()).await;
    }
    prometheus.wait_for("min(picket_books_balanced)", 1.0).await;
    prometheus.wait_for(r#"sum(picket_leases_held{fleet="main"})"#, 128.0).await;
    for role in stack.roles() {
        assert_conventional_names(&role).await;
    }
}

/// Picket's metrics have no help texts, which is the only complaint allowed.
async fn assert_conventional_names(role: &Process) {
    let url = format!("http://{}/metrics", role.operations_address().unwrap());
    let page = reqwest::get(url).await.unwrap().bytes().await.unwrap();
    let mut lint = Command::new("promtool");
    let mut lint = lint.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    lint.stdin.take().unwrap().write_all(&page).unwrap();
    let complaints = String::from_utf8(lint.wait_with_output().unwrap().stderr).unwrap();
    assert!(complaints.lines().all(|line| line.ends_with("no help text")), "{}: {complaints}", role.name());
}

#[tokio::test]
async fn the_backlog_on_the_dashboard_is_the_true_one_across_replicas_and_restarts() {
    let stack = TestStack::with(|options| options.workers(0).with(RoleKind::Dispatcher)).await;
    let prometheus = Prometheus::scraping(&stack).await;
    let backlog = queries().into_iter().find(|query| query.contains("dispatched_total - ")).unwrap();
    let dispatched = async || stack.json(&["status"]).await["fleets"][0]["dispatched"].as_f64().unwrap();
    let shows_all_that_was_dispatched = async || {
        let waiting = dispatched().await;
        waiting > 0.0 && prometheus.values(&backlog).await == [waiting]
    };

    stack.add_strategy("flip", FLIPPER, "S", &["--param", "size=1..4"]).await;
    stack.feed(&Bars::walk("S", 1, 20)).await;
    prometheus.wait_for("count(picket_batches_dispatched_total > 0)", 2.0).await;
    eventually("the backlog is all that was dispatched", shows_all_that_was_dispatched).await;

    stack.add(RoleKind::worker()).await.unwrap();
    stack.settle().await;
    stack.process("dispatcher").kill_and_restart().await.unwrap();
    stack.process("dispatcher-2").kill().await;
    prometheus.wait_for("count(picket_batches_completed_total)", 1.0).await;
    prometheus.wait_for("picket_batches_completed_total", dispatched().await).await;
    prometheus.wait_for(&backlog, 0.0).await;
}
