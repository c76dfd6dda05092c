//! The operator's page: progress, shards, workers and streams.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use picket_api::{FleetProgress, StrategyRecord, StreamSummary, SystemStatus, WorkerProgress};
use picket_figures::display::{moment, number};
use picket_platform::row;
use picket_report::chart::{self, Line, Tone};
use picket_trading::Shard;

use super::layout::{self, Mood, Page, badge, card, count, prose, table, text, tile};
use super::session::Visitor;
use super::{cutover, strain};
use crate::http_error::Answer;
use crate::{App, status};

/// As many as the style sheet has.
const COLOURS: usize = 8;
const SHOWN_STREAMS: usize = 10;
const REFRESH_MS: u32 = 1_000;

row! {
    struct Cell {
        shard: Shard,
        /// The authoritative one.
        fleet: String,
        owner: Option<String>,
        /// Batches.
        waiting: u64,
    }
}

pub async fn page(State(app): State<App>, visitor: Extension<Visitor>) -> Answer<Response> {
    const LEASES: &str = "
        SELECT l.shard, l.fleet, l.owner, h.sent - c.applied AS waiting
        FROM qd_strategy_shard_leases l JOIN qd_hop_heads h USING (shard) JOIN qd_hop_cursors c USING (hop, shard)
        WHERE l.role = 'authoritative' AND hop = 'batches' AND c.lane = '' ORDER BY l.shard";
    visitor.require_operator()?;
    let db = &app.role.db;
    let (leases, status): (Vec<Cell>, _) = (db.query(LEASES, &[]).await?, status::read(db).await?);
    let workers: Vec<_> =
        status.fleets.iter().flat_map(|fleet| fleet.workers.iter().map(move |worker| (fleet, worker))).collect();
    let swatches = Swatches::of(workers.iter().map(|(_, worker)| worker.id.as_str()));
    let cutover = cutover::section(db).await?;
    let worker = |&(fleet, worker): &(&FleetProgress, &WorkerProgress)| {
        [
            html! { (swatches.swatch(&worker.id)) " " (worker.host) span.note { " pid " (worker.pid) } },
            text(&fleet.name),
            text(worker.shards),
        ]
    };
    let no_workers =
        html! { "No worker is running, so no strategy is evaluated. Start one with " code { "picket evaluator" } "." };
    let content = html! {
        div.heading { div { h1 { "Fleet" } p { "Each of the " (Shard::COUNT) " shards has one owner at a time. Stop a worker to watch the others take over." } } }
        div #live {
            (tiles(&status, workers.len()))
            div { @for waiting in &status.awaited { p.note { strong { (waiting.sweep) } " " (waiting) "." } } }
            (shard_map(&leases, &swatches))
            div { @for fleet in &status.fleets { (progress(&app, fleet)) } }
            div.pair {
                (card("Workers", html! {}, table(["Worker", "Fleet", ">Leases"], workers.iter().map(worker), no_workers)))
                (streams(&status.streams))
            }
            (strain::section(&status))
            div { @if status.quarantined > 0 { (quarantines(&status)) } }
            (cutover)
        }
    };
    Ok(Page::new("Fleet", &visitor).at("/fleet").refreshed(Some(REFRESH_MS)).render(content))
}

/// A letter and a colour for each live worker. They follow from its id, so that they seldom change
/// when another worker comes or goes.
struct Swatches<'a>(BTreeMap<&'a str, usize>);

impl<'a> Swatches<'a> {
    fn of(workers: impl Iterator<Item = &'a str>) -> Self {
        let mut swatches = BTreeMap::new();
        for id in workers {
            let wish = BuildHasherDefault::<DefaultHasher>::default().hash_one(id) as usize % COLOURS;
            let mut candidates = (wish..COLOURS).chain(0..);
            let free = candidates.find(|swatch| !swatches.values().any(|taken| taken == swatch));
            swatches.insert(id, free.expect("the candidates never end"));
        }
        Self(swatches)
    }

    /// The class and the letter.
    fn get(&self, worker: Option<&str>) -> Option<(String, String)> {
        let swatch = *self.0.get(worker?)?;
        Some((format!("owner-{}", swatch % COLOURS), ('A'..='Z').nth(swatch).map_or(swatch.to_string(), String::from)))
    }

    fn swatch(&self, worker: &str) -> Markup {
        html! { @if let Some((class, letter)) = self.get(Some(worker)) { span.shard.(class) title=(worker) { (letter) } } }
    }
}

fn tiles(status: &SystemStatus, workers: usize) -> Markup {
    let alarm = |value: u64| html! { span.tone-loss[value > 0] { (count(value)) } };
    html! {
        dl.tiles.six {
            (tile("Strategies", text(count(status.strategies))))
            (tile("Workers", text(workers)))
            (tile("Batches waiting", text(count(status.fleets.iter().map(|fleet| fleet.dispatched.saturating_sub(fleet.completed)).sum()))))
            (tile("Shards unowned", alarm(status.fleets.iter().map(|fleet| fleet.unowned_shards).sum())))
            (tile("Quarantined", alarm(status.quarantined)))
            (tile("Dead letters", alarm(status.dead_letters)))
        }
    }
}

fn shard_map(leases: &[Cell], swatches: &Swatches<'_>) -> Markup {
    let cell = |Cell { shard, fleet, owner, waiting }: &Cell| {
        let swatch = swatches.get(owner.as_deref());
        let owner = owner.as_deref().filter(|_| swatch.is_some());
        let title = format!("Shard {shard}: {} of fleet {fleet}, {waiting} waiting", owner.unwrap_or("no worker"));
        let (class, letter) = swatch.unwrap_or(("unowned".into(), "!".into()));
        html! { li.shard.(class).waiting[*waiting > 0] title=(title) aria-label=(title) data-owner=[owner] { (letter) } }
    };
    let legend = html! { "by owner · " span.dot {} " has batches waiting · " span.shard.unowned { "!" } " no owner" };
    card("Shards", legend, html! { ol.shards { @for lease in leases { (cell(lease)) } } })
}

fn progress(app: &App, fleet: &FleetProgress) -> Markup {
    let [dispatched, completed] = app.throughput.rates(&fleet.name);
    let legend = html! {
        span.key.tone-second {} (count(fleet.dispatched)) " dispatched "
        span.key.tone-main {} (count(fleet.completed)) " completed"
        @if fleet.backlog_seconds >= 1.0 { span.tone-loss { " · " (number(fleet.backlog_seconds, 0)) " s behind" } }
    };
    let lines = [
        Line { points: &dispatched, tone: Tone::Second, baseline: Some(0.0) },
        Line { points: &completed, tone: Tone::Main, baseline: None },
    ];
    let chart = html! {
        @if dispatched.len() < 2 { p.empty { "The graph starts in a few seconds." } }
        @else if dispatched.iter().chain(&completed).all(|point| point.1 == 0.0) {
            p.empty { "No batches in the last minutes. Bars that reach a strategy show here." }
        } @else { (chart::lines("Batches dispatched and completed per second", "/s", 190, &lines)) }
    };
    card(&format!("Batches of fleet {}", fleet.name), legend, chart)
}

fn streams(streams: &[StreamSummary]) -> Markup {
    let mut shown: Vec<_> = streams.iter().collect();
    shown.sort_by_key(|stream| !stream.stale);
    let row = |stream: &StreamSummary| {
        let state = if stream.stale {
            badge("stale", Mood::Bad)
        } else if stream.live {
            badge("live", Mood::Good)
        } else {
            badge("historic", Mood::Plain)
        };
        [
            html! { (stream.symbol) " " span.note { (stream.timeframe) } },
            state,
            text(stream.last.map(moment).unwrap_or_default()),
            text(count(stream.bars)),
        ]
    };
    let note = html! { @if streams.len() > SHOWN_STREAMS { (SHOWN_STREAMS) " of " (count(streams.len() as u64)) ", stale ones first" } };
    let none = html! { "No bars yet. " code { "picket bars replay" } " feeds a file in." };
    card(
        "Streams",
        note,
        table(["Stream", "State", "Last bar", ">Bars"], shown.into_iter().take(SHOWN_STREAMS).map(row), none),
    )
}

fn quarantines(status: &SystemStatus) -> Markup {
    let row = |strategy: &StrategyRecord| {
        [
            html! { a.name href=(layout::account_path(strategy.id)) { (strategy.name) } },
            prose(strategy.reason.as_deref().unwrap_or_default()),
        ]
    };
    let note = html! { (status.quarantines.len()) " of " (count(status.quarantined)) };
    card("Quarantined", note, table(["Strategy", "Reason"], status.quarantines.iter().map(row), html! {}))
}
