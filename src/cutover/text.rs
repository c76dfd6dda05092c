//! Cutovers, as people read them.

use picket_api::{Differences, Gates, Move, Share};
use picket_figures::display::counted;

use crate::output::table;

pub fn differences(found: &Differences) -> String {
    let compared = counted(found.compared, "batch", "batches");
    match (found.total, found.compared) {
        (0, 0) => return format!("No batch of `{}` has been compared yet.", found.fleet),
        (0, _) => return format!("No differences in {compared}."),
        _ => {}
    }
    let rows = found.differences.iter().flat_map(|d| {
        let bar = d.time.map_or_else(|| d.bar.to_string(), |time| time.to_string());
        [
            [d.strategy.clone(), bar, format!("{} (authority)", d.authority), d.authority_answer.clone()],
            [String::new(), String::new(), format!("{} (shadow)", d.shadow), d.shadow_answer.clone()],
        ]
    });
    let (differing, listed) = (counted(found.total, "strategy differs", "strategies differ"), found.differences.len());
    let more = if (listed as u64) < found.total {
        format!(" The first {listed} are listed; see --limit.")
    } else {
        String::new()
    };
    format!("{}\n\n{differing} in {compared}.{more}", table(["STRATEGY", "FIRST BAR", "FLEET", "ANSWER"], rows))
}

pub fn gates(gates: &Gates) -> String {
    let lines = gates
        .gates
        .iter()
        .map(|gate| format!("{}  {}\n      {}", if gate.ok { "pass" } else { "FAIL" }, gate.name, gate.evidence));
    lines.collect::<Vec<_>>().join("\n")
}

pub fn moved(made: &Move) -> String {
    let Move { fleet, before, after, .. } = made;
    if made.shards.is_empty() {
        return format!("`{fleet}` has {after}% already; nothing moves.");
    }
    let (verb, has) = if made.id.is_some() { ("Moved", "now has") } else { ("Would move", "would have") };
    let (own, others) = (format!("`{fleet}`"), format!("`{}`", made.others.join("`, `")));
    let (from, to) = if after > before { (&others, &own) } else { (&own, &others) };
    format!(
        "{verb} {} with {} from {from} to {to}. {own} {has} {after}% instead of {before}%.",
        counted(made.shards.len() as u64, "shard", "shards"),
        counted(made.strategies, "strategy", "strategies"),
    )
}

pub fn history(moves: &[Move]) -> String {
    if moves.is_empty() {
        return "No shard has been moved yet.".into();
    }
    let row = |made: &Move| {
        [
            format!("{:.0}", made.at),
            made.operator.clone(),
            format!("{}{}", made.action, if made.forced { " (forced)" } else { "" }),
            made.fleet.clone(),
            format!("{}% -> {}%", made.before, made.after),
            made.shards.len().to_string(),
            made.strategies.to_string(),
            made.reason.clone(),
        ]
    };
    table(["WHEN", "WHO", "ACTION", "FLEET", "SHARE", "SHARDS", "STRATEGIES", "WHY"], moves.iter().map(row))
}

pub fn shares(shares: &[Share]) -> String {
    let row = |share: &Share| {
        [
            share.fleet.clone(),
            format!("{}%", share.percent),
            share.shards.to_string(),
            share.strategies.to_string(),
            share.workers.to_string(),
            format!("{:.1} s", share.lag_seconds),
            share.differences.to_string(),
            share.skipped.to_string(),
            share.builds.join(", "),
        ]
    };
    let header = ["FLEET", "SHARE", "SHARDS", "STRATEGIES", "WORKERS", "LAG", "DIFFERENCES", "SKIPPED", "BUILD"];
    table(header, shares.iter().map(row))
}
