//! Pages for people. The server renders all of them; a small script only fetches them again.

mod account;
mod assets;
mod charts;
mod cutover;
mod fleet;
mod layout;
mod leaderboard;
mod session;
mod sign_in;
mod sparklines;
mod strain;
pub mod throughput;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use maud::html;

use self::layout::Page;
use self::session::Visitor;
use crate::access::{Peer, forbidden};
use crate::http_error::{Answer, HttpError};
use crate::{App, limits};

pub fn routes(app: &App) -> Router<App> {
    Router::new()
        .route("/", get(leaderboard::page))
        .route("/accounts/{id}", get(account::page).post(account::steer))
        .route("/fleet", get(fleet::page))
        .route("/sign-in", get(sign_in::by_link).post(sign_in::by_form))
        .route("/sign-out", post(sign_in::sign_out))
        .fallback(async || HttpError::not_found("there is no such page"))
        .method_not_allowed_fallback(crate::http_error::wrong_method)
        .layer(DefaultBodyLimit::max(limits::BODY_BYTES))
        .layer(from_fn_with_state(app.clone(), visit))
        .route("/assets/{name}", get(assets::serve))
}

/// Gives the handler the [`Visitor`], and shows a browser its problems as pages.
async fn visit(State(app): State<App>, peer: Peer, mut request: Request, next: Next) -> Response {
    let accept = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let wants_page = accept.is_some_and(|accept| accept.contains("text/html"));
    let path = request.uri().path().to_owned();
    let origin = check_origin(&request);
    let (visitor, response) = match origin.and(Visitor::of(&app, request.headers(), *peer).await) {
        Ok(visitor) => {
            request.extensions_mut().insert(visitor.clone());
            (visitor, next.run(request).await)
        }
        Err(problem) => (Visitor::default(), problem.into_response()),
    };
    match response.extensions().get::<HttpError>().filter(|_| wants_page) {
        None => response,
        Some(error) if error.status() == StatusCode::UNAUTHORIZED => {
            Redirect::to(&format!("/sign-in?next={path}")).into_response()
        }
        Some(error @ HttpError(problem)) => {
            let content = html! { section.card.notice { h1 { (problem.title) } p { (layout::sentence(&problem.detail)) } a.button href="/" { "Go to the leaderboard" } } };
            let mut page = Page::new(&problem.title, &visitor).render(content);
            *page.status_mut() = error.status();
            page
        }
    }
}

/// Forms also carry a secret of the session. This guards the sign-in form too, which has no session yet.
fn check_origin(request: &Request) -> Answer<()> {
    match request.headers().get("sec-fetch-site") {
        Some(site) if request.method() == Method::POST && site != "same-origin" => {
            Err(forbidden("this form was sent from another site"))
        }
        _ => Ok(()),
    }
}
