//! One strategy's or trader's page.

use axum::Extension;
use axum::extract::State;
use axum::response::{Redirect, Response};
use maud::{Markup, html};
use picket_api::{
    AdjustmentRecord, FillRecord, OrderRecord, Pnl, PositionRecord, Profile, StrategyRecord, StrategyStatus,
    UniverseRecord,
};
use picket_dispatcher::steering::Steer;
use picket_dispatcher::universes;
use picket_figures::EquityPoint;
use picket_figures::display::{self, moment};
use picket_ledger::reads;
use picket_order_gateway::orders;
use picket_platform::Result;
use picket_platform::db::Db;
use picket_trading::{AccountId, OrderStatus};
use serde::Deserialize;

use super::charts;
use super::layout::{self, Mood, Page, amount, badge, card, count, gain, price, prose, table, text, tile, when};
use super::session::Visitor;
use crate::http_error::{Answer, HttpError};
use crate::input::{Form, Path};
use crate::{App, directory};

const SHOWN_ROWS: u32 = 10;
const SHOWN_POSITIONS: usize = 100;
const SHOWN_SYMBOLS: usize = 100;
const SHOWN_LOG_LINES: u32 = 100;
const REFRESH_MS: u32 = 2_000;

fn unknown() -> HttpError {
    HttpError::not_found("there is no such account, or it is not yours")
}

pub async fn page(State(app): State<App>, visitor: Extension<Visitor>, Path(id): Path<AccountId>) -> Answer<Response> {
    const LISTED: &str = "SELECT EXISTS (SELECT FROM qd_accounts WHERE id = $1 AND NOT archived)";
    let db = &app.role.db;
    visitor.require_sign_in()?;
    if !visitor.may_see(id) || !db.one::<bool>(LISTED, &[&id]).await? {
        return Err(unknown());
    }
    let profile = directory::profile(&mut db.session().await?, id).await?;
    let (strategy, pnl) = (directory::strategy(db, id).await?, reads::pnl(db, id).await?);
    let rank = app.leaderboard.rank(None, id).await?.map(|entry| entry.rank);
    let slot = app.slots.curves.acquire().await;
    let newest =
        reads::equity(db, id, reads::EquityPage { after: None, newest_first: true, limit: picket_api::CURVE_POINTS })
            .await?;
    let curve: Vec<_> = newest.into_iter().rev().map(|record| record.point).collect();
    let fills = reads::fills(db, id, None, true, charts::SHOWN_BARS).await?;
    let prices = charts::traded(db, id, &fills).await?;
    drop(slot);
    let adjustments = reads::adjustments(db, id, None, true, SHOWN_ROWS).await?;
    let universe = universes::describe(db, id).await?;
    let (orders, rejections) =
        (latest_orders(db, id, &[]).await?, latest_orders(db, id, &[OrderStatus::Rejected]).await?);
    let script = match &strategy {
        Some(strategy) => script(db, strategy).await?,
        None => html! {},
    };

    let content = html! {
        div #live {
            (heading(&profile, strategy.as_ref(), &pnl, &visitor))
            div { @if let Some(waiting) = universe.as_ref().and_then(|it| it.waiting.as_ref()) { p.note { "It " (waiting) "." } } }
            (tiles(&pnl, &curve, rank))
            (charts::equity(&curve, profile.opening_cash))
            div { (prices) }
            (positions(&pnl.positions))
            (order_list(&orders))
            div.pair { (fill_list(&fills)) (rejection_list(&rejections)) }
            div { @if !adjustments.is_empty() { (adjustment_list(&adjustments)) } }
            div { @if let Some(universe) = &universe { (symbols(universe)) } }
            (script)
        }
    };
    Ok(Page::new(&profile.name, &visitor).at(&layout::account_path(id)).refreshed(Some(REFRESH_MS)).render(content))
}

async fn latest_orders(db: &Db, id: AccountId, statuses: &[OrderStatus]) -> Result<Vec<OrderRecord>> {
    let page = orders::OrderPage { statuses: statuses.into(), after: None, newest_first: true, limit: SHOWN_ROWS };
    orders::list(&mut db.session().await?, id, &page).await
}

fn heading(profile: &Profile, strategy: Option<&StrategyRecord>, pnl: &Pnl, visitor: &Visitor) -> Markup {
    let terms = profile.terms;
    html! {
        div.heading {
            div {
                h1 {
                    span.name { (profile.name) } " "
                    (strategy.map_or(badge(profile.kind, Mood::Plain), |strategy| layout::strategy_badge(strategy.status)))
                    @if pnl.closed_out { " " (badge("closed out", Mood::Bad)) }
                }
                p.facts {
                    @if let Some(strategy) = strategy { span { (strategy.symbols()) " " (strategy.timeframe) } }
                    span { "opened with " (amount(profile.opening_cash)) }
                    @if terms.charge_ppm > 0 { span { "charge " (terms.charge_ppm) " ppm" @if let Some(cap) = terms.charge_cap { " up to " (cap) } } }
                    @if !terms.charge_flat.is_zero() { span { (terms.charge_flat) " a fill" } }
                    @if terms.slippage_ppm > 0 { span { "slippage " (terms.slippage_ppm) " ppm" } }
                    @for (name, value) in terms.limits() { span { (name.replace('_', " ")) " " (value) } }
                    @if let Some(board) = &profile.board { span { "board " (board) } }
                    span { "shard " (profile.shard) }
                }
            }
            @if let Some(strategy) = strategy.filter(|strategy| strategy.status != StrategyStatus::Stopped) { (actions(strategy, visitor)) }
        }
        div { @if let Some((strategy, reason)) = strategy.and_then(|strategy| Some((strategy, strategy.reason.as_ref()?))) {
            p.alert {
                strong { "Halted" @if let Some(time) = strategy.quarantined_at { " on the bar of " (moment(time)) } }
                @if let Some(line) = strategy.line { " at " a href="#failed" { "line " (line) } } ": " (reason)
            }
        } }
    }
}

fn actions(strategy: &StrategyRecord, visitor: &Visitor) -> Markup {
    html! {
        form.actions method="post" action=(layout::account_path(strategy.id)) {
            (layout::secret(visitor))
            @if strategy.status == StrategyStatus::Running { button name="steer" value="pause" { "Pause" } } @else { button.primary name="steer" value="resume" { "Resume" } }
            details {
                summary.button { "Stop…" }
                div.card.confirm {
                    p { "Stopping is final. It cancels the open orders." }
                    button.danger name="steer" value="flatten" { "Stop and close the position" }
                    button name="steer" value="stop" { "Stop and keep the position" }
                }
            }
        }
    }
}

fn tiles(pnl: &Pnl, curve: &[EquityPoint], rank: Option<u64>) -> Markup {
    let gained = pnl.net_pnl.to_f64() / pnl.opening_cash.to_f64();
    let deepest = curve.iter().map(EquityPoint::drawdown_ratio).fold(0.0, f64::max);
    html! {
        dl.tiles {
            (tile("Net P&L", gain(pnl.net_pnl)))
            (tile("Return", layout::signed(gained, text(display::percent(gained)))))
            (tile("Max drawdown", text(display::percent(deepest))))
            (tile("Rank", text(rank.map_or("–".into(), count))))
            (tile("Equity", amount(pnl.equity)))
            (tile("Cash", amount(pnl.cash)))
            (tile("Trades", text(count(pnl.trades))))
            (tile("Charges", amount(pnl.charges)))
            @if !pnl.dividends.is_zero() { (tile("Dividends", amount(pnl.dividends))) }
            @if !pnl.interest.is_zero() { (tile("Interest", amount(pnl.interest))) }
        }
    }
}

fn positions(positions: &[PositionRecord]) -> Markup {
    let row = |held: &PositionRecord| {
        [text(&held.symbol), text(held.quantity), price(held.average_price), price(held.mark), gain(held.unrealised)]
    };
    let headings = ["Symbol", ">Quantity", ">Average price", ">Last price", ">Unrealised"];
    let (mut shown, mut note) = (Vec::from_iter(positions), html! {});
    if shown.len() > SHOWN_POSITIONS {
        shown.sort_by_key(|held| std::cmp::Reverse((held.quantity * held.mark).abs()));
        shown.truncate(SHOWN_POSITIONS);
        note = html! { "the largest " (SHOWN_POSITIONS) " of " (count(positions.len() as u64)) };
    }
    card("Positions", note, table(headings, shown.into_iter().map(row), html! { "The account is flat." }))
}

fn symbols(UniverseRecord { symbols, ended, .. }: &UniverseRecord) -> Markup {
    let note = html! { @if symbols.len() > SHOWN_SYMBOLS { "the first " (SHOWN_SYMBOLS) " of " (count(symbols.len() as u64)) } };
    let list = html! {
        ul.chips aria-label="Symbols" {
            @for symbol in symbols.iter().take(SHOWN_SYMBOLS) { li { strong { (symbol) } @if ended.contains(symbol) { " ended" } } }
        }
    };
    card("Symbols", note, list)
}

fn adjustment_list(adjustments: &[AdjustmentRecord]) -> Markup {
    let row = |it: &AdjustmentRecord| {
        let words = html! {
            @if let Some(symbol) = &it.symbol { (symbol) " " } (it.kind)
            @if let Some(split) = it.split { " " (split) " for 1" }
            @if let Some(each) = it.dividend { " of " (price(each)) }
        };
        let quantity = html! { @if !it.quantity.is_zero() { (it.quantity) } };
        [when(it.time), words, quantity, html! { @if !it.cash.is_zero() { (gain(it.cash)) } }]
    };
    let rows = table(["Bar", "Entry", ">Quantity", ">Cash"], adjustments.iter().map(row), html! {});
    card("Splits, dividends and interest", latest(), rows)
}

fn order_words(order: &OrderRecord) -> Markup {
    html! {
        (order.side.name()) " " (order.quantity) " " (order.symbol)
        @if let Some(stop) = order.stop_price { ", stop " (price(stop)) }
        @if let Some(limit) = order.limit_price { ", limit " (price(limit)) }
        @if let Some(stop) = order.stop_loss { ", stop loss " (price(stop)) }
        @if let Some(target) = order.take_profit { ", take profit " (price(target)) }
        @if let Some(trail) = order.trail { ", trail " (display::percent(trail.to_f64())) }
        @if let Some(purpose) = order.purpose { " (" (purpose.to_string().replace('_', " ")) ")" }
        @else if order.reduce_only { " (exit)" }
    }
}

fn latest() -> Markup {
    html! { "latest " (SHOWN_ROWS) }
}

fn order_list(orders: &[OrderRecord]) -> Markup {
    let row = |order: &OrderRecord| {
        [
            when(order.placed_at),
            order_words(order),
            html! { (layout::order_badge(order.status)) @if let Some(code) = &order.code { " " span.note title=[&order.reason] { (code.replace('_', " ")) } } },
            html! { @if let Some(at) = order.fill_price { (order.filled_quantity) " at " (price(at)) } },
        ]
    };
    card(
        "Orders",
        latest(),
        table(["Placed", "Order", "Status", ">Filled"], orders.iter().map(row), html! { "No orders yet." }),
    )
}

fn fill_list(fills: &[FillRecord]) -> Markup {
    let row = |fill: &FillRecord| {
        [
            when(fill.time),
            html! { (fill.side.name()) " " (fill.quantity) " " (fill.symbol) },
            price(fill.price),
            gain(fill.realised),
        ]
    };
    let rows = fills.iter().take(SHOWN_ROWS as usize).map(row);
    card(
        "Fills",
        latest(),
        table(["Bar", "Trade", ">Price", ">Realised"], rows, html! { "No fills yet. An order fills on a later bar." }),
    )
}

fn rejection_list(orders: &[OrderRecord]) -> Markup {
    let row = |order: &OrderRecord| {
        [
            when(order.placed_at),
            html! { (order_words(order)) div.note { (prose(order.reason.as_deref().unwrap_or_default())) } },
        ]
    };
    card("Rejections", latest(), table(["Placed", "Order"], orders.iter().map(row), html! { "No order was rejected." }))
}

async fn script(db: &Db, strategy: &StrategyRecord) -> Result<Markup> {
    let source = directory::source(db, strategy.id).await?;
    let lines = directory::logs(db, &strategy.name, None, true, SHOWN_LOG_LINES).await?;
    let log = html! {
        @if lines.is_empty() { p.empty { "What the script passes to " code { "print" } " shows here." } } @else {
            ol.listing.log tabindex="0" aria-label="Log" { @for line in &lines { li { time { (moment(line.time)) } (line.text) } } }
        }
    };
    let listing = html! {
        ul.chips aria-label="Parameters" { @for (name, value) in &strategy.params { li { (name) " " strong { (value) } } } }
        ol.listing.source tabindex="0" aria-label="Source" {
            @for (line, number) in source.lines().zip(1..) { li id=[(strategy.line == Some(number)).then_some("failed")] { (line) } }
        }
    };
    Ok(html! { (card("Log", html! { "newest first" }, log)) (card("Script", html! {}, listing)) })
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Button {
    Pause,
    Resume,
    Stop,
    Flatten,
}

#[derive(Deserialize)]
pub struct Pressed {
    #[serde(default)]
    secret: String,
    steer: Button,
}

pub async fn steer(
    State(app): State<App>,
    visitor: Extension<Visitor>,
    Path(id): Path<AccountId>,
    Form(form): Form<Pressed>,
) -> Answer<Redirect> {
    visitor.require_operator()?;
    visitor.check_form(&form.secret)?;
    let strategy = directory::strategy(&app.role.db, id).await?.ok_or_else(unknown)?;
    let steer = match form.steer {
        Button::Pause => Steer::Pause,
        Button::Resume => Steer::Resume,
        Button::Stop => Steer::Stop { flatten: false, now: false },
        Button::Flatten => Steer::Stop { flatten: true, now: false },
    };
    app.steer(&strategy.name, steer).await?;
    Ok(Redirect::to(&layout::account_path(id)))
}
