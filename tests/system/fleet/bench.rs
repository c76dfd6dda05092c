use crate::support::*;

#[tokio::test]
async fn the_benchmark_evaluates_every_strategy_on_every_bar() {
    let _turn = Turn::take().await;
    let arguments = "bench --json --strategies 203 --streams 2 --paced 3 --burst 7 --takeover";
    let report = picket(&arguments.split(' ').collect::<Vec<_>>()).await.json();
    assert_eq!(report["verified"], true);
    assert_eq!(report["paced"]["ledger"]["samples"], 3);
    assert!(report["paced"]["leaderboard_age_seconds"].as_f64().unwrap() > 0.0);
    let evaluations = ["paced", "burst"].map(|phase| report[phase]["evaluations"].as_u64().unwrap());
    assert_eq!(evaluations, [203 * 3, 203 * 7]);
    assert!(report["burst"]["fills"].as_u64().unwrap() > 0);
    assert!(report["takeover_seconds"].is_number());
}
