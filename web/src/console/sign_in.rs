//! Signing in with a token, by the link that `picket up` prints or by the form.

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use serde::Deserialize;

use super::layout::Page;
use super::session::{self, Visitor};
use crate::App;
use crate::access::{Caller, Peer};
use crate::http_error::Answer;
use crate::input::{Form, Query};
use crate::tokens::TokenHash;

#[derive(Deserialize)]
pub struct Attempt {
    token: Option<String>,
    /// The page that asked for the sign-in.
    #[serde(default)]
    next: String,
}

pub async fn by_link(
    app: State<App>,
    peer: Peer,
    visitor: Extension<Visitor>,
    headers: HeaderMap,
    Query(attempt): Query<Attempt>,
) -> Answer<Response> {
    by_form(app, peer, visitor, headers, Form(attempt)).await
}

pub async fn by_form(
    State(app): State<App>,
    peer: Peer,
    visitor: Extension<Visitor>,
    headers: HeaderMap,
    Form(attempt): Form<Attempt>,
) -> Answer<Response> {
    let Some(token) = attempt.token else { return Ok(form(&visitor, &attempt.next, false)) };
    let Some(caller) = app.doorkeeper.identify(Some(TokenHash::of(token.trim())), *peer).await? else {
        return Ok((StatusCode::FORBIDDEN, form(&visitor, &attempt.next, true)).into_response());
    };
    // Only pages of our own, so that the link cannot send anyone elsewhere.
    let known =
        attempt.next == "/fleet" || attempt.next.strip_prefix("/accounts/").is_some_and(|id| id.parse::<u64>().is_ok());
    let next = match caller {
        Caller::Trader(holder) => format!("/accounts/{}", holder.account),
        Caller::Operator if known => attempt.next,
        Caller::Operator => "/".into(),
    };
    Ok((session::start(&app, &headers, caller), Redirect::to(&next)).into_response())
}

fn form(visitor: &Visitor, next: &str, refused: bool) -> Response {
    Page::new("Sign in", visitor).render(html! {
        form.card.notice method="post" action="/sign-in" {
            h1 { "Sign in" }
            p { "Operators use the link that " code { "picket up" } " prints, or " code { "PICKET_TOKEN" } ". Traders use their account's token." }
            @if refused { p.alert role="alert" { "That token is wrong, or it was rotated or revoked." } }
            input type="hidden" name="next" value=(next);
            label for="token" { "Token" }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            button.primary { "Sign in" }
        }
    })
}

#[derive(Deserialize)]
pub struct SignOut {
    #[serde(default)]
    secret: String,
}

pub async fn sign_out(
    State(app): State<App>,
    visitor: Extension<Visitor>,
    headers: HeaderMap,
    Form(form): Form<SignOut>,
) -> Answer<Response> {
    visitor.check_form(&form.secret)?;
    Ok((session::end(&app, &headers), Redirect::to("/")).into_response())
}
