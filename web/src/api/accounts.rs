//! Accounts for traders and bots, and their tokens.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use picket_api::{Issued, NewAccount, Profile};
use picket_dispatcher::roster;
use picket_order_gateway::open_book;
use picket_trading::AccountId;

use crate::http_error::{Answer, HttpError};
use crate::input::{JsonBody, Path};
use crate::{App, directory, tokens};

/// Open an account for a trader or a bot
#[utoipa::path(post, path = "/accounts", request_body = NewAccount, responses((status = CREATED, body = Issued)))]
pub async fn create(State(app): State<App>, JsonBody(new): JsonBody<NewAccount>) -> Answer<(StatusCode, Json<Issued>)> {
    let opening = new.opening()?;
    let mut tx = app.role.db.begin().await?;
    let id = roster::open_trader(&mut tx, &new.name, &opening).await?;
    open_book(&mut tx, id, opening.cash, opening.terms).await?;
    let token = tokens::issue(&mut tx, id).await?;
    let account = directory::profile(&mut tx, id).await?;
    tx.commit().await?;
    Ok((StatusCode::CREATED, Json(Issued { account, token })))
}

/// Show the account's name and terms
#[utoipa::path(get, path = "/", responses((status = OK, body = Profile)))]
pub async fn show(State(app): State<App>, Extension(account): Extension<AccountId>) -> Answer<Json<Profile>> {
    Ok(Json(directory::profile(&mut app.role.db.session().await?, account).await?))
}

async fn trader_named(app: &App, name: &str) -> Answer<AccountId> {
    let account = directory::account_named(&app.role.db, name).await?;
    match directory::strategy(&app.role.db, account).await? {
        Some(_) => Err(HttpError::conflict("not_a_trader", format!("{name:?} is a strategy, which has no token"))),
        None => Ok(account),
    }
}

/// Issue a new token, and end the old one
#[utoipa::path(post, path = "/accounts/{name}/token", responses((status = OK, body = Issued)))]
pub async fn rotate(State(app): State<App>, Path(name): Path<String>) -> Answer<Json<Issued>> {
    let account = trader_named(&app, &name).await?;
    let mut tx = app.role.db.begin().await?;
    let token = tokens::issue(&mut tx, account).await?;
    let account = directory::profile(&mut tx, account).await?;
    tx.commit().await?;
    Ok(Json(Issued { account, token }))
}

/// End the account's token
///
/// Its open orders keep working.
#[utoipa::path(delete, path = "/accounts/{name}/token", responses((status = OK, body = Profile)))]
pub async fn revoke(State(app): State<App>, Path(name): Path<String>) -> Answer<Json<Profile>> {
    let account = trader_named(&app, &name).await?;
    tokens::revoke(&mut app.role.db.session().await?, account).await?;
    show(State(app), Extension(account)).await
}
