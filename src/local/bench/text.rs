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
        ]);
        rows.extend(phase(&paced.phase, "Paced"));
    }
    rows.extend(report.burst.iter().flat_map(|burst| phase(burst, "Burst")));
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

    let phases = [
        report.paced.as_ref().map(|paced| &paced.phase.cpu_seconds),
        report.burst.as_ref().map(|burst| &burst.cpu_seconds),
        report.idle.as_ref().map(|idle| &idle.cpu_seconds),
    ];
    let roles = report.peak_memory_bytes.iter().map(|(role, bytes)| {
        let [paced, burst, idle] =
            phases.map(|cpu| cpu.and_then(|cpu| cpu.get(role)).map_or("-".into(), |seconds| format!("{seconds:.2}")));
        [role.clone(), paced, burst, idle, megabytes(*bytes)]
    });
    format!(
        "{}\n\n{}",
        table(["Measure", "Result"], rows),
        table(["Role", "Paced CPU s", "Burst CPU s", "Idle CPU s", "Peak memory"], roles)
    )
}

fn phase(phase: &Stage, name: &str) -> [[String; 2]; 3] {
    let share = 100.0 * phase.orders as f64 / phase.evaluations as f64;
    let cost = format!(
        "{:.2} µs of CPU an evaluation; {} written; busiest worker {:.2} times the mean",
        phase.cpu_micros_per_evaluation,
        megabytes(phase.bytes_written),
        phase.imbalance
    );
    [
        [
            format!("{name}: rate"),
            format!("{:.0} evaluations a second for {:.1} s", phase.evaluations_per_second, phase.seconds),
        ],
        [
            format!("{name}: trading"),
            format!("{} orders ({share:.1}% of evaluations), {} fills", phase.orders, phase.fills),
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
