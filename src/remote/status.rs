//! `picket status`.

use serde_json::Value;

use super::answers::{columns, counted, items, text};
use crate::output::table;

const SHOWN_STREAMS: usize = 20;

pub fn describe(status: &Value) -> String {
    let fleets = items(&status["fleets"]);
    let workers: Vec<_> = fleets
        .iter()
        .flat_map(|fleet| {
            let row = |worker: &Value| {
                [&fleet["name"], &worker["id"], &worker["host"], &worker["pid"], &worker["shards"]].map(text)
            };
            items(&fleet["workers"]).iter().map(row)
        })
        .collect();
    let fleet = |fleet: &Value| {
        ["name", "authoritative_shards", "unowned_shards", "dispatched", "completed"].map(|field| text(&fleet[field]))
    };
    let mut parts = vec![
        table(["fleet", "shards", "without owner", "dispatched", "completed"], fleets.iter().map(fleet)),
        match workers.is_empty() {
            true => "No worker is running, so no strategy is evaluated.".into(),
            false => table(["fleet", "worker", "host", "pid", "shards"], workers),
        },
        streams(items(&status["streams"])),
        format!(
            "{} ({} quarantined), {}, {}, {}.",
            counted(&status["strategies"], "strategy", "strategies"),
            status["quarantined"],
            counted(&status["traders"], "trader", "traders"),
            counted(&status["stale_streams"], "stale stream", "stale streams"),
            counted(&status["dead_letters"], "dead letter", "dead letters"),
        ),
    ];
    if status["quarantined"] != 0 {
        parts.push(columns(["name", "status", "line", "reason"], items(&status["quarantines"]), ""));
    }
    parts.join("\n\n")
}

/// Stale streams come first, so that a long list cannot hide them.
fn streams(streams: &[Value]) -> String {
    if streams.is_empty() {
        return "No streams yet; `picket bars replay` feeds a file in.".into();
    }
    let mut sorted: Vec<_> = streams.iter().collect();
    sorted.sort_by_key(|stream| stream["stale"] != true);
    let row = |stream: &Value| {
        let state = if stream["stale"] == true {
            "STALE"
        } else if stream["live"] == true {
            "live"
        } else {
            "historic"
        };
        [&stream["symbol"], &stream["timeframe"], &stream["bars"], &stream["last"], &state.into()].map(text)
    };
    let shown =
        table(["symbol", "timeframe", "bars", "last bar", "state"], sorted.into_iter().take(SHOWN_STREAMS).map(row));
    match streams.len().saturating_sub(SHOWN_STREAMS) {
        0 => shown,
        more => format!("{shown}\n and {more} more, which --json lists"),
    }
}
