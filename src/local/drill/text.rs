//! A drill and a soak, as people read them.

use picket_drill::{Departure, DrillReport, FillChanges, Gauge, SeedRun, Soak, Struck, Takeovers, Undisturbed, Unit};

use crate::output::table;

pub fn report(report: &DrillReport) -> String {
    let mut parts = Vec::new();
    if let [run] = &report.runs[..] {
        let row = |Struck { fault, hit, takeover }: &Struck| {
            [fault.clone(), hit.clone(), takeover.map(|one| in_seconds(one.seconds)).unwrap_or_default()]
        };
        parts.push(table(["Fault", "What it hit", "Takeover"], run.faults.iter().map(row)));
    }
    parts.push(table(["Takeover after", "Count", "Median", "Worst", "Target"], report.takeovers.iter().map(takeovers)));
    let header = [
        "Seed",
        "Faults",
        "Duplicates\nabsorbed",
        "Stale tokens\nrefused",
        "Traders' orders\naccounted for",
        "Fills\nlost",
        "Fills\ndoubled",
        "Fills\nchanged",
        "Result",
    ];
    parts.push(table(header, report.runs.iter().map(run)));
    let Undisturbed { digest, fills, messages, .. } = &report.undisturbed;
    parts.push(format!(
        "Undisturbed: {fills} fills; {:.2}% of {messages} messages read from PostgreSQL; digest {digest}",
        report.undisturbed.stored_share() * 100.0
    ));
    parts.extend(report.runs.iter().filter_map(|run| Some(format!("Seed {}: {}", run.seed, run.failure.as_ref()?))));
    if report.ok {
        parts.push("Every run under faults gave the same digest.".into());
    }
    parts.join("\n\n")
}

fn takeovers(times: &Takeovers) -> [String; 5] {
    let after = match times.after {
        Departure::Stop => "graceful stop",
        Departure::Kill => "kill -9",
        Departure::Freeze => "freeze",
        Departure::Cutover => "cutover",
    };
    let [median, worst, target] = [times.median_seconds, times.worst_seconds, times.target_seconds].map(in_seconds);
    [after.into(), times.count.to_string(), median, worst, target]
}

fn run(run: &SeedRun) -> [String; 9] {
    let figures = run.outcome.as_ref().map(|outcome| {
        let FillChanges { lost, doubled, changed } = outcome.fills;
        let counts = [outcome.duplicates_absorbed as usize, outcome.stale_tokens_refused as usize];
        [counts[0], counts[1], outcome.trader_orders, lost, doubled, changed].map(|count| count.to_string())
    });
    let [duplicates, stale, orders, lost, doubled, changed] = figures.unwrap_or_default();
    let (seed, faults) = (run.seed.to_string(), run.faults.len().to_string());
    let verdict = if run.ok { "passed" } else { "FAILED" }.into();
    [seed, faults, duplicates, stale, orders, lost, doubled, changed, verdict]
}

fn in_seconds(seconds: f64) -> String {
    format!("{seconds:.2} s")
}

pub fn soak(soak: &Soak) -> String {
    let row = |gauge: &Gauge| {
        let name = format!("{} ({})", gauge.name, if gauge.unit == Unit::Kib { "KiB" } else { "rows" });
        let [first, second, third, last] = gauge.peaks.map(|peak| peak.to_string());
        [name, first, second, third, last, if gauge.level { "level" } else { "GROWING" }.into()]
    };
    let peaks = table(["Peak in quarter", "1", "2", "3", "4", "Result"], soak.gauges.iter().map(row));
    format!("{peaks}\n\n{} fills verified; digest {}", soak.fills, soak.digest)
}
