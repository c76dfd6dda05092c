//! The public page: ranks, with search and paging.

use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use maud::{Markup, html};
use picket_api::{AccountKind, Ranking, Standings};
use picket_figures::display;
use picket_report::chart;
use serde::{Deserialize, Serialize};

use super::layout::{self, Mood, Page, count, text};
use super::session::Visitor;
use super::sparklines;
use crate::App;
use crate::http_error::Answer;
use crate::input::Query;

const ROWS: u32 = 25;
const SHOWN_BOARDS: u32 = 12;
const REFRESH_MS: u32 = 2_000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    #[serde(skip_serializing_if = "String::is_empty")]
    board: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    search: String,
    page: Option<u32>,
}

impl View {
    fn board(&self) -> Option<&str> {
        Some(self.board.as_str()).filter(|board| !board.is_empty())
    }

    fn page(&self) -> u32 {
        self.page.unwrap_or(1).max(1)
    }

    fn offset(&self) -> u64 {
        u64::from(self.page() - 1) * u64::from(ROWS)
    }

    fn url(&self) -> String {
        format!("/?{}", serde_urlencoded::to_string(self).expect("it is plain text"))
    }
}

pub async fn page(
    State(app): State<App>,
    visitor: Extension<Visitor>,
    headers: HeaderMap,
    Query(mut view): Query<View>,
) -> Answer<Response> {
    const BOARDS: &str = "
        SELECT board FROM qd_accounts WHERE board IS NOT NULL AND NOT archived GROUP BY board ORDER BY max(id) DESC LIMIT $1";
    view.search = view.search.trim().into();
    let _slot = app.slots.public_pages.acquire().await;
    let standings = match view.search.is_empty() {
        true => app.leaderboard.page(view.board(), view.offset(), ROWS).await?,
        false => app.leaderboard.search(view.board(), &view.search, view.offset(), ROWS).await?,
    };
    let accounts: Vec<_> = standings.entries.iter().map(|entry| entry.account).collect();
    let courses = sparklines::read(&app.role.db, &accounts).await?;
    // This reads every account, and a refresh does not show it.
    let mut boards: Vec<String> = match headers.contains_key("x-refresh") {
        true => Vec::new(),
        false => app.role.db.query(BOARDS, &[&SHOWN_BOARDS]).await?,
    };
    boards.extend(view.board().map(String::from));
    boards.sort();
    boards.dedup();

    let row = |entry: &Ranking| {
        [
            html! { span.rank.podium[entry.rank <= 3] { (count(entry.rank)) } },
            html! {
                @if visitor.may_see(entry.account) { a.name href=(layout::account_path(entry.account)) { (entry.name) } } @else { span.name { (entry.name) } }
                @if entry.kind == AccountKind::Trader { " " (layout::badge(entry.kind, Mood::Plain)) }
            },
            chart::sparkline(courses.get(&entry.account).map_or(&[], Vec::as_slice)),
            layout::gain(entry.net_pnl),
            layout::signed(entry.r#return, text(display::percent(entry.r#return))),
            text(count(entry.trades)),
        ]
    };
    let recent = format!("Last {} bars", sparklines::BARS);
    let headings = [">Rank", "Account", &recent, ">Net P&L", ">Return", ">Trades"];
    let content = html! {
        div.heading {
            div { h1 { "Leaderboard" } p { "Strategies, traders and bots, by net profit on paper." } }
            form.search role="search" action="/" {
                @if let Some(board) = view.board() { input type="hidden" name="board" value=(board); }
                input type="search" name="search" value=(view.search) placeholder="Find a name" aria-label="Find a name" maxlength="200";
                button { "Search" }
            }
        }
        @if !boards.is_empty() {
            nav.chips aria-label="Boards" {
                @for board in [String::new()].into_iter().chain(boards) {
                    a href=(View { board: board.clone(), page: None, ..view.clone() }.url()) aria-current=[(board == view.board).then_some("true")] {
                        @if board.is_empty() { "All accounts" } @else { (board) }
                    }
                }
            }
        }
        section #live.card.standings {
            (layout::table(headings, standings.entries.iter().map(row), nothing(&view)))
            (pager(&view, &standings))
        }
    };
    Ok(Page::new("Leaderboard", &visitor)
        .at("/")
        .refreshed(view.search.is_empty().then_some(REFRESH_MS))
        .render(content))
}

fn nothing(view: &View) -> Markup {
    html! {
        @if view.page() > 1 {
            "The list ends before this page. " a href=(View { page: None, ..view.clone() }.url()) { "Go to its start" } "."
        } @else if !view.search.is_empty() {
            "No name contains “" (view.search) "”. " a href=(View { search: String::new(), ..view.clone() }.url()) { "Show all" } "."
        } @else if view.board().is_some() {
            "No account is on this board. The option " code { "--board" } " puts new ones on it."
        } @else {
            strong { "No accounts yet" }
            "Start a strategy and feed it bars, and it shows here."
            code.block { "picket strategy new idea\npicket strategy add idea.star --symbol SPY --timeframe 1d\npicket bars replay prices.csv --symbol SPY" }
        }
    }
}

fn pager(view: &View, standings: &Standings) -> Markup {
    let last = view.offset() + standings.entries.len() as u64;
    let to = |page| View { page: Some(page), ..view.clone() }.url();
    html! {
        @if !standings.entries.is_empty() {
            nav.pager aria-label="Paging" {
                span { (count(view.offset() + 1)) "–" (count(last)) " of " (count(standings.total)) }
                @if view.page() > 1 { a.button rel="prev" href=(to(view.page() - 1)) { "Previous" } }
                @if last < standings.total { a.button rel="next" href=(to(view.page() + 1)) { "Next" } }
            }
        }
    }
}
