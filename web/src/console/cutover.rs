//! The fleet page's part on upgrades: shares, gates and a shadow's differences.

use maud::{Markup, html};
use picket_api::{Difference, Gate, Share};
use picket_cutover::DEFAULT_WINDOW;
use picket_figures::display::moment;
use picket_platform::db::Db;
use picket_platform::worker::Fleet;
use picket_trading::Shard;

use super::layout::{Mood, badge, card, count, prose, sentence, table, text};
use crate::http_error::{Answer, HttpError};

const SHOWN_DIFFERENCES: u32 = 10;

pub async fn section(db: &Db) -> Answer<Markup> {
    let shares = picket_cutover::shares(db).await?;
    if shares.len() < 2 {
        let hint = html! { p.empty { "One fleet has every shard. To try a new build beside it, start a shadow with " code { "picket evaluator --fleet next" } "." } };
        return Ok(card("Cutover", html! {}, hint));
    }
    let row = |share: &Share| {
        [
            text(&share.fleet),
            html! { meter value=(share.shards) max=(Shard::COUNT) aria-label="Share of the shards" {} " " (share.percent) "%" },
            text(share.shards),
            text(count(share.strategies)),
            text(share.workers),
            html! { span.tone-loss[share.differences > 0] { (count(share.differences)) } },
        ]
    };
    let headings = ["Fleet", "Share", ">Shards", ">Strategies", ">Workers", ">Differences"];
    let mut cards = vec![card("Cutover", html! {}, table(headings, shares.iter().map(row), html! {}))];
    // A fleet with every shard has nothing left to prove.
    for share in shares.iter().filter(|share| share.shards < Shard::COUNT as u64) {
        cards.push(evidence(db, &share.fleet.parse().map_err(HttpError::internal)?).await?);
    }
    Ok(html! { @for card in cards { (card) } })
}

async fn evidence(db: &Db, fleet: &Fleet) -> Answer<Markup> {
    let gates = picket_cutover::gates(db, fleet, DEFAULT_WINDOW).await?;
    let found = picket_cutover::differences(db, fleet, SHOWN_DIFFERENCES).await?;
    let gate = |gate: &Gate| {
        [
            if gate.ok { badge("pass", Mood::Good) } else { badge("fail", Mood::Bad) },
            html! { (prose(&gate.name)) div.note { (sentence(&gate.evidence)) } },
        ]
    };
    let difference = |difference: &Difference| {
        [
            text(&difference.strategy),
            text(difference.time.map_or(difference.bar.to_string(), moment)),
            html! { span.note { (difference.authority) ": " } (prose(&difference.authority_answer)) },
            html! { span.note { (difference.shadow) ": " } (prose(&difference.shadow_answer)) },
        ]
    };
    let agreed = html! { @if found.compared == 0 { "No batch has been compared yet." } @else { "No difference in " (count(found.compared)) " compared batches." } };
    let passed = html! { (gates.gates.iter().filter(|gate| gate.ok).count()) " of " (gates.gates.len()) " pass" };
    let shown = html! { @if found.total > 0 { "earliest " (found.differences.len()) " of " (count(found.total)) } };
    let headings = ["Strategy", "First bar", "Authority", "Shadow"];
    Ok(html! {
        (card(&format!("Gates of fleet {}", gates.fleet), passed, table(["Result", "Gate"], gates.gates.iter().map(gate), html! {})))
        (card(&format!("Differences of fleet {}", gates.fleet), shown, table(headings, found.differences.iter().map(difference), agreed)))
    })
}
