use serde_json::json;

use crate::support::{PATIENCE, Turn, picket, picket_within};

#[tokio::test]
async fn the_short_drill_changes_no_fill() {
    let _turn = Turn::take().await;
    let arguments = ["drill", "--short", "--seed", "1", "--json"];
    let report = picket_within(10 * PATIENCE, &Default::default(), &arguments).await.json();
    let (undisturbed, run) = (&report["undisturbed"], &report["runs"][0]);
    let number = |value: &serde_json::Value| value.as_u64().unwrap();
    assert!(number(&undisturbed["fills"]) > 1_000);
    assert!(number(&undisturbed["read_from_postgres"]) * 100 < number(&undisturbed["messages"]));
    assert_eq!(run["digest"], undisturbed["digest"]);
    assert_eq!(run["fills"], json!({"lost": 0, "doubled": 0, "changed": 0}));
    assert_eq!(run["faults"].as_array().unwrap().len(), 6);
    for figure in ["duplicates_absorbed", "stale_tokens_refused", "trader_orders"] {
        assert!(number(&run[figure]) > 0, "{figure}");
    }
}

#[tokio::test]
async fn a_drill_on_an_outside_cluster_needs_its_address() {
    assert!(picket(&["drill", "--kafka"]).await.failure().contains("KAFKA_BOOTSTRAP_SERVERS"));
}

#[tokio::test]
async fn a_backward_range_of_seeds_is_refused() {
    assert!(picket(&["drill", "--seeds", "9..1"]).await.failure().contains("such as 1..30"));
}
