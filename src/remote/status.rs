//! `picket status`.

use picket_api::{
    FleetProgress, Formats, HopBacklog, StrategyCost, StrategyRecord, StreamSummary, StuckShard, SweepArrears,
    SystemStatus, WorkerProgress,
};
use picket_figures::display::{counted, moment, number, percent};

use super::describe::{list, or_blank};
use crate::output::{cells, table};

const SHOWN_STREAMS: usize = 20;

pub fn describe(status: &SystemStatus) -> String {
    let fleet = |it: &FleetProgress| {
        cells([&it.name, &it.authoritative_shards, &it.unowned_shards, &it.dispatched, &it.completed])
    };
    let workers: Vec<_> =
        status.fleets.iter().flat_map(|fleet| fleet.workers.iter().map(|worker| (&fleet.name, worker))).collect();
    let worker = |&(fleet, WorkerProgress { id, host, pid, shards }): &(&String, &WorkerProgress)| {
        cells([fleet, id, host, pid, shards])
    };
    let no_workers = "No worker is running, so no strategy is evaluated.";
    let mut parts = vec![
        table(["fleet", "shards", "without owner", "dispatched", "completed"], status.fleets.iter().map(fleet)),
        list(["fleet", "worker", "host", "pid", "shards"], &workers, worker, no_workers),
        table(["waiting for", "messages", "oldest"], status.hops.iter().map(hop)),
        streams(&status.streams),
        format!(
            "{} ({} quarantined), {}, {}, {}.",
            counted(status.strategies, "strategy", "strategies"),
            status.quarantined,
            counted(status.traders, "trader", "traders"),
            counted(status.stale_streams, "stale stream", "stale streams"),
            counted(status.dead_letters, "dead letter", "dead letters"),
        ),
    ];
    if let Formats { written, held_back_by: older } = &status.formats
        && !older.is_empty()
    {
        parts.push(format!("Format {written} is written for as long as older builds are left: {}.", older.join(", ")));
    }
    parts.extend(strain(status));
    if !status.awaited.is_empty() {
        let lines: Vec<_> = status.awaited.iter().map(|it| format!("{} {it}.", it.sweep)).collect();
        parts.push(lines.join("\n"));
    }
    if status.quarantined > 0 {
        let row =
            |it: &StrategyRecord| cells([&it.name, &it.status, &or_blank(it.line), &or_blank(it.reason.as_ref())]);
        parts.push(list(["name", "status", "line", "reason"], &status.quarantines, row, ""));
    }
    parts.join("\n\n")
}

fn age(seconds: f64) -> String {
    format!("{} s", number(seconds, 1))
}

fn hop(backlog: &HopBacklog) -> [String; 3] {
    let oldest = (backlog.messages > 0).then(|| age(backlog.seconds));
    cells([&backlog.receiver(), &backlog.messages, &or_blank(oldest)])
}

/// Only the tables that have something to tell.
fn strain(SystemStatus { arrears, costliest, stuck, .. }: &SystemStatus) -> impl Iterator<Item = String> {
    let behind = |it: &SweepArrears| cells([&it.sweep, &it.bars, &age(it.seconds)]);
    let cost = |it: &StrategyCost| cells([&it.name, &percent(it.cores), &number(it.orders_per_second, 0)]);
    let shard = |it: &StuckShard| cells([&it.shard, &it.hop, &moment(it.since), &it.reason]);
    let tables = [
        list(["sweep in arrears", "bars", "oldest"], arrears, behind, ""),
        list(["costliest strategy", "of a core", "order changes a second"], costliest, cost, ""),
        list(["STUCK shard", "hop", "since", "reason"], stuck, shard, ""),
    ];
    tables.into_iter().filter(|table| !table.is_empty())
}

/// Stale streams come first, so that a long list cannot hide them.
fn streams(streams: &[StreamSummary]) -> String {
    if streams.is_empty() {
        return "No streams yet; `picket bars replay` feeds a file in.".into();
    }
    let mut sorted: Vec<_> = streams.iter().collect();
    sorted.sort_by_key(|stream| !stream.stale);
    let row = |stream: &StreamSummary| {
        let state = match (stream.stale, stream.live) {
            (true, _) => "STALE",
            (_, true) => "live",
            _ => "historic",
        };
        cells([&stream.symbol, &stream.timeframe, &stream.bars, &or_blank(stream.last), &state])
    };
    let shown =
        table(["symbol", "timeframe", "bars", "last bar", "state"], sorted.into_iter().take(SHOWN_STREAMS).map(row));
    match streams.len().saturating_sub(SHOWN_STREAMS) {
        0 => shown,
        more => format!("{shown}\n and {more} more, which --json lists"),
    }
}
