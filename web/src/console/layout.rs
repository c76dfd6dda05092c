//! The frame of every page, and the pieces that pages share.

use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};
use picket_api::StrategyStatus;
use picket_figures::display;
use picket_report::chart::Tone;
use picket_trading::{AccountId, Money, OrderStatus, Price, Time};
use strum::Display;

use super::assets;
use super::session::Visitor;

pub struct Page<'a> {
    title: &'a str,
    visitor: &'a Visitor,
    path: &'a str,
    refresh_ms: Option<u32>,
}

impl<'a> Page<'a> {
    pub fn new(title: &'a str, visitor: &'a Visitor) -> Self {
        Self { title, visitor, path: "", refresh_ms: None }
    }

    /// Marks the page's link in the header.
    pub fn at(self, path: &'a str) -> Self {
        Self { path, ..self }
    }

    /// The browser keeps the element `#live` up to date.
    pub fn refreshed(self, refresh_ms: Option<u32>) -> Self {
        Self { refresh_ms, ..self }
    }

    pub fn render(self, content: Markup) -> Response {
        let link = |path: &str, label: &str| html! { a href=(path) aria-current=[(path == self.path).then_some("page")] { (label) } };
        let head = html! {
            link rel="icon" href=(assets::url("icon.svg"));
            link rel="stylesheet" href=(assets::url("console.css"));
            @if self.refresh_ms.is_some() { script type="module" src=(assets::url("live.js")) {} }
        };
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header.top {
                a.brand href="/" { img src=(assets::url("icon.svg")) alt="Picket" width="24" height="24"; span aria-hidden="true" { "Picket" } }
                nav aria-label="Pages" {
                    (link("/", "Leaderboard"))
                    @match self.visitor.own_account() {
                        Some(account) => (link(&account_path(account), "My account")),
                        None => (link("/fleet", "Fleet")),
                    }
                }
                @if let Some(refresh_ms) = self.refresh_ms {
                    button #pulse.quiet data-ms=(refresh_ms) title="Pause or resume updates" hidden { span { "Live" } }
                }
                @if self.visitor.caller.is_some() {
                    form method="post" action="/sign-out" { (secret(self.visitor)) button.quiet { "Sign out" } }
                } @else {
                    a.button.quiet href="/sign-in" { "Sign in" }
                }
            }
            main #main { (content) }
        };
        Html(picket_report::document(&format!("{} · Picket", self.title), head, body)).into_response()
    }
}

pub fn account_path(account: AccountId) -> String {
    format!("/accounts/{account}")
}

pub fn secret(visitor: &Visitor) -> Markup {
    html! { input type="hidden" name="secret" value=(visitor.form_secret); }
}

pub fn card(title: &str, note: Markup, content: Markup) -> Markup {
    html! { section.card { header { h2 { (title) } div.note { (note) } } (content) } }
}

pub fn tile(label: &str, value: Markup) -> Markup {
    html! { div { dt { (label) } dd { (value) } } }
}

/// A column whose heading starts with `>` holds numbers, and is set to the right.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
    if_empty: Markup,
) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    let numeric = |column: usize| headings[column].starts_with('>');
    html! {
        @if rows.is_empty() { p.empty { (if_empty) } } @else {
            div.scroll {
                table {
                    thead { tr { @for (column, heading) in headings.iter().enumerate() {
                        th.number[numeric(column)] scope="col" { (heading.trim_start_matches('>')) }
                    } } }
                    tbody { @for row in rows { tr { @for (column, cell) in row.iter().enumerate() { td.number[numeric(column)] { (cell) } } } } }
                }
            }
        }
    }
}

pub fn text(value: impl std::fmt::Display) -> Markup {
    html! { (value.to_string()) }
}

/// A sentence that may take several lines of a cell.
pub fn prose(value: &str) -> Markup {
    html! { span.prose { (value) } }
}

/// A narrow cell may break it between the date and the time of day.
pub fn when(time: Time) -> Markup {
    html! { @for part in display::moment(time).split(' ') { time { (part) } " " } }
}

pub fn count(count: u64) -> String {
    display::number(count as f64, 0)
}

/// Rounded, with the exact amount as its title.
pub fn amount(money: Money) -> Markup {
    html! { span title=(money) { (display::amount(money)) } }
}

/// Up to six digits and at least two decimals, with the exact price as its title.
pub fn price(price: Price) -> Markup {
    let decimals = (5.0 - price.to_f64().log10().floor()).clamp(2.0, Price::DECIMALS.into());
    let written = price.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
    html! { span title=(price) { (display::number(price.to_f64(), written.clamp(2, decimals as usize))) } }
}

pub fn gain(money: Money) -> Markup {
    signed(money.to_f64(), amount(money))
}

pub fn signed(value: f64, shown: Markup) -> Markup {
    html! { span class=[(value != 0.0).then(|| Tone::of(value).class())] { @if value > 0.0 { "+" } (shown) } }
}

#[derive(Clone, Copy, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Mood {
    Good,
    Waiting,
    Bad,
    Plain,
}

pub fn badge(label: impl std::fmt::Display, mood: Mood) -> Markup {
    html! { span.badge.(mood) { (label.to_string()) } }
}

pub fn order_badge(status: OrderStatus) -> Markup {
    let mood = match status {
        OrderStatus::Filled => Mood::Good,
        OrderStatus::Open | OrderStatus::Cancelling => Mood::Waiting,
        OrderStatus::Rejected => Mood::Bad,
        OrderStatus::Cancelled | OrderStatus::Expired => Mood::Plain,
    };
    badge(status, mood)
}

pub fn strategy_badge(status: StrategyStatus) -> Markup {
    let mood = match status {
        StrategyStatus::Running => Mood::Good,
        StrategyStatus::Paused => Mood::Waiting,
        StrategyStatus::Quarantined => Mood::Bad,
        StrategyStatus::Stopped => Mood::Plain,
    };
    badge(status, mood)
}

/// A message of the API, with a capital, a full stop, and its backticks as code.
pub fn sentence(message: &str) -> Markup {
    let mut letters = message.trim_end_matches('.').chars();
    let whole: String = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect();
    html! { span.prose { @for (index, part) in whole.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } } }
}
