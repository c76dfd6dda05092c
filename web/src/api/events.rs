//! A trader's events, as server-sent events. They are read from PostgreSQL, so only what is committed shows.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::{Stream, StreamExt};
use picket_api::EventsQuery;
use picket_order_gateway::events::{self, AccountEvent, Feed};

use crate::App;
use crate::http_error::{Answer, HttpError};
use crate::input::Query;
use crate::tokens::Holder;

const LAST_ID: &str = "Last-Event-ID";
const POLL_MICROS: i64 = 100_000;
const RETRY_MICROS: i64 = 1_000_000;
const EVENTS_AT_ONCE: u32 = 500;

/// Follow the account's orders, cash and positions
///
/// Each event holds an order as it was after a change. With `portfolio`, those of that name hold a
/// `PortfolioChange`. Ids count from 1 without gaps.
#[utoipa::path(
    get, path = "/events",
    params(EventsQuery, ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Resume after this event.")),
    responses((status = OK, content_type = "text/event-stream", body = String))
)]
pub async fn stream(
    State(app): State<App>,
    Extension(holder): Extension<Holder>,
    Query(start): Query<EventsQuery>,
    headers: HeaderMap,
) -> Answer<Sse<impl Stream<Item = Result<Event, Infallible>>>> {
    let feed = if start.portfolio { Feed::OrdersAndPortfolio } else { Feed::Orders };
    let last = holder.last(feed);
    let mut sent = match headers.get(LAST_ID).filter(|id| !id.is_empty()) {
        Some(id) => (id.to_str().ok().and_then(|id| id.parse().ok()).filter(|id| *id <= last))
            .ok_or_else(|| HttpError::invalid(LAST_ID, format!("must be from 0 to {last}")))?,
        None if start.only_new => last,
        None => 0,
    };
    let open = app.doorkeeper.open_stream(holder.account)?;
    let shutdown = app.role.shutdown.clone().cancelled_owned();
    let events = async_stream::stream! {
        let _open = open;
        yield Ok(Event::default().comment("open"));
        while let Some(events) = next(&app, holder, feed, sent).await {
            for (number, event) in events {
                sent = number;
                let numbered = Event::default().id(number.to_string());
                let event = match event {
                    AccountEvent::Order(order) => numbered.json_data(order),
                    AccountEvent::Portfolio(change) => numbered.event("portfolio").json_data(change),
                };
                yield Ok(event.expect("an event is plain data"));
            }
        }
    };
    Ok(Sse::new(events.take_until(shutdown)).keep_alive(KeepAlive::default()))
}

/// Waits for events, also through an outage. Ends when the token does.
async fn next(app: &App, holder: Holder, feed: Feed, sent: u64) -> Option<BTreeMap<u64, AccountEvent>> {
    let read =
        async || events::read(&mut app.role.db.session().await?, holder.account, feed, sent, EVENTS_AT_ONCE).await;
    loop {
        let period = match app.doorkeeper.lookups.holder(holder.token).await {
            Ok(None) => return None,
            Ok(Some(current)) if current.last(feed) <= sent => POLL_MICROS,
            Ok(Some(_)) => match read().await {
                Ok(events) if events.is_empty() => RETRY_MICROS,
                Ok(events) => return Some(events),
                Err(_) => RETRY_MICROS,
            },
            Err(_) => RETRY_MICROS,
        };
        // All streams wake together, so that they share a query.
        let wait = period - picket_platform::now().micros() % period;
        tokio::time::sleep(Duration::from_micros(wait as u64)).await;
    }
}
