//! A benchmark, as people read it.

use picket_bench::{BenchPlan, BenchReport, Spread, Stage};

use crate::output::table;

pub fn report(report: &BenchReport) -> String {
    let BenchPlan { strategies, streams, workers, .. } = report.plan;
    let row = |name: &str, value: String| [name.to_owned(), value];
    let mut rows = vec![
        row("Load", format!("strategies {strategies}, streams {streams}, workers {workers}")),
        row("Adding", format!("{:.1} s", report.add_seconds)),
    ];
    if let Some(paced) = &report.paced {
        rows.extend([
            row("Paced: completed", spread(&paced.completed)),
            row("Paced: in the ledger", spread(&paced.ledger)),
            row("Paced: leaderboard", format!("its top 1,000 were at most {:.1} s old", paced.leaderboard_age_seconds)),
        ]);
        rows.extend(stage(&paced.stage, "Paced"));
    }
    rows.extend(report.burst.iter().flat_map(|burst| stage(burst, "Burst")));
    rows.extend(report.idle.as_ref().map(|idle| row("Idle", format!("{:.1}% of a core", idle.percent_of_a_core))));
    rows.extend(report.takeover_seconds.map(|seconds| row("Takeover", format!("{seconds:.1} s"))));
    if let Some(traders) = &report.traders {
        rows.push(row(
            "Traders' orders",
            format!("{:.0} a second; {}", traders.orders_per_second, spread(&traders.order)),
        ));
        rows.push(row("Leaderboard, top 20", spread(&traders.leaderboard)));
    }
    rows.push(row("Worker memory", format!("{} bytes a strategy", report.worker_bytes_per_strategy)));
    rows.push(row("Verify", if report.verified { "ok" } else { "FAILED" }.into()));

    let stages = [
        report.paced.as_ref().map(|paced| &paced.stage.cpu_seconds),
        report.burst.as_ref().map(|burst| &burst.cpu_seconds),
        report.idle.as_ref().map(|idle| &idle.cpu_seconds),
    ];
    let roles = report.peak_memory_bytes.iter().map(|(role, bytes)| {
        let [paced, burst, idle] =
            stages.map(|cpu| cpu.and_then(|cpu| cpu.get(role)).map_or("-".into(), |seconds| format!("{seconds:.2}")));
        [role.clone(), paced, burst, idle, megabytes(*bytes)]
    });
    format!(
        "{}\n\n{}",
        table(["Measure", "Result"], rows),
        table(["Role", "Paced CPU s", "Burst CPU s", "Idle CPU s", "Peak memory"], roles)
    )
}

fn stage(stage: &Stage, name: &str) -> [[String; 2]; 3] {
    let share = 100.0 * stage.orders as f64 / stage.evaluations as f64;
    let cost = format!(
        "{:.2} µs of CPU an evaluation; {} written; busiest worker {:.2} times the mean",
        stage.cpu_micros_per_evaluation,
        megabytes(stage.bytes_written),
        stage.imbalance
    );
    [
        [
            format!("{name}: rate"),
            format!("{:.0} evaluations a second for {:.1} s", stage.evaluations_per_second, stage.seconds),
        ],
        [
            format!("{name}: trading"),
            format!("{} orders ({share:.1}% of evaluations), {} fills", stage.orders, stage.fills),
        ],
        [format!("{name}: cost"), cost],
    ]
}

fn spread(Spread { samples, p50_ms, p99_ms, max_ms }: &Spread) -> String {
    format!("median {p50_ms:.1} ms, 99th percentile {p99_ms:.1} ms, worst {max_ms:.1} ms of {samples}")
}

fn megabytes(bytes: u64) -> String {
    format!("{:.0} MB", bytes as f64 / 1e6)
}
