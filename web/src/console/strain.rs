//! On the fleet's page: where work is waiting, and who causes it.

use maud::{Markup, html};
use picket_api::{HopBacklog, StrategyCost, StuckShard, SweepArrears, SystemStatus};
use picket_figures::display::{number, percent};

use super::layout::{card, count, prose, table, text};

fn age(seconds: f64) -> Markup {
    html! { (number(seconds, 1)) " s" }
}

fn waiting(amount: u64, unit: &str) -> Markup {
    html! { (count(amount)) " " (unit) @if amount != 1 { "s" } }
}

pub fn section(SystemStatus { hops, arrears, costliest, stuck, .. }: &SystemStatus) -> Markup {
    let hop =
        |it: &HopBacklog| [html! { "For the " (it.receiver()) }, waiting(it.messages, "message"), age(it.seconds)];
    let sweep = |it: &SweepArrears| [html! { "In arrears: " (it.sweep) }, waiting(it.bars, "bar"), age(it.seconds)];
    let cost = |it: &StrategyCost| [text(&it.name), text(percent(it.cores)), text(number(it.orders_per_second, 0))];
    let shard = |it: &StuckShard| [text(it.shard), text(&it.hop), prose(&it.reason)];
    let backlog = hops.iter().map(hop).chain(arrears.iter().map(sweep));
    let none = html! { "No strategy stands out." };
    html! {
        div.pair {
            (card("Backlog", html! {}, table(["Work", ">Waiting", ">Oldest"], backlog, html! {})))
            (card("Costliest strategies", html! {}, table(["Strategy", ">Of a core", ">Order changes/s"], costliest.iter().map(cost), none)))
        }
        div { @if !stuck.is_empty() { (card("Stuck shards", html! {}, table(["Shard", "Hop", "Reason"], stuck.iter().map(shard), html! {}))) } }
    }
}
