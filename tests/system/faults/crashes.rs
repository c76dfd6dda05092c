//! A `kill -9` between each two steps of every hop.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use picket_client::Client;
use picket_platform::kafka::Topic;
use serde_json::{Value, json};

use super::topics::Publisher;
use super::workload::Workload;
use crate::support::*;

/// Each role's points, in the order in which it is made to die at them.
fn cases() -> [(RoleKind, &'static [&'static str]); 5] {
    [
        (RoleKind::Api, &["bars.written", "bars.committed"]),
        (
            RoleKind::Dispatcher,
            &["dispatcher.written", "dispatcher.committed", "dispatcher.published", "dispatcher.bars-stored"],
        ),
        (
            RoleKind::worker(),
            &[
                "evaluator.committed",
                "evaluator.acquiring",
                "evaluator.acquired",
                "evaluator.restored",
                "evaluator.published",
                "evaluator.received",
                "evaluator.claimed",
                "evaluator.evaluated",
                "evaluator.written",
            ],
        ),
        (
            RoleKind::OrderGateway,
            &[
                "gateway.matched",
                "gateway.match-committed",
                "gateway.received",
                "gateway.written",
                "gateway.committed",
                "gateway.published",
            ],
        ),
        (RoleKind::Ledger, &["ledger.received", "ledger.written", "ledger.committed"]),
    ]
}

#[test]
fn every_crash_point_is_named_by_a_test() {
    let (code, tests) = (
        super::service_sources() + &super::sources("src") + &super::sources("operate"),
        super::sources("tests/system"),
    );
    let points: Vec<_> = code.split("crash::point(").skip(1).map(|rest| rest.split(')').next().unwrap()).collect();
    assert!(points.len() >= cases().iter().map(|(_, points)| points.len()).sum());
    for point in points {
        assert!(tests.contains(point), "no test crashes at {point}");
    }
}

/// Rests buy orders on both sides of the price, so that matching has fills to lose or double.
async fn place_ladder(run: &Workload) {
    let account = run.json(&["account", "create", "trader"]).await;
    let trader = Client::new(run.url(), account["token"].as_str().map(String::from)).unwrap();
    for price in 96..=105 {
        let order =
            json!({"symbol": "X", "side": "buy", "type": "limit", "quantity": "1", "limit_price": price.to_string()});
        trader.post::<Value>(&["account", "orders"], &order).await.unwrap();
    }
}

#[tokio::test]
async fn a_crash_at_every_point_changes_no_fill() {
    let run = Workload::with(|options| options.workers(1).env("PICKET_LEASE_MS", "1500")).await;
    run.step_by_step(10).await;
    place_ladder(&run).await;
    futures::future::join_all(cases().map(async |(role, _)| run.remove(&role.process_name(1)).await)).await;

    // The roles go through their points side by side, each on what the others got done between crashes.
    let die_everywhere = async |(role, points): (RoleKind, &[&str])| {
        for point in points {
            let process = run.spawn(Launch::from(role.clone()).env("PICKET_CRASH_AT", point)).unwrap();
            let status = in_time(&format!("a crash at {point}"), process.exited()).await.unwrap();
            assert_eq!(status.signal(), Some(Signal::SIGKILL as i32), "{point}");
            assert!(process.log().contains(&format!("crash point {point}")));
            run.remove(process.name()).await;
        }
        run.add(role).await.unwrap();
    };
    let feed = async {
        let publisher = Publisher::new(&run);
        loop {
            run.offer().await;
            // Kafka brings the first bar again, so that the dispatcher's intake has work too.
            publisher.send(Topic::Bars, &[(0, run.bars.0[0].to_string().into())]).await;
            tokio::time::sleep(std::time::Duration::from_millis(400)).await;
        }
    };
    tokio::select! {
        _ = futures::future::join_all(cases().map(die_everywhere)) => {}
        never = feed => never,
    }

    run.finish().await;
    assert!(run.count("SELECT count(*) FROM qd_trades JOIN qd_trader_books USING (account_id)").await > 0);
    assert_eq!(run.count("SELECT count(*) FROM qd_dead_letters").await, 0);
}
