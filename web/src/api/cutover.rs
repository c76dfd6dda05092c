//! Judging fleets and moving shards between them.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use picket_api::{Author, Differences, DrillResult, GateWindow, Gates, Move, MoveTerms, Newest, Share};
use picket_cutover::{self as cutover, Conditions, Error, MoveRequest};
use utoipa_axum::routes;

use super::{Routes, paging};
use crate::App;
use crate::http_error::{Answer, HttpError};
use crate::input::{JsonBody, Path, Query};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(shares))
        .routes(routes!(differences))
        .routes(routes!(check))
        .routes(routes!(set_share))
        .routes(routes!(withdraw))
        .routes(routes!(retire))
        .routes(routes!(rollback))
        .routes(routes!(moves))
        .routes(routes!(record_drill))
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        match error {
            Error::UnknownFleet { .. } => Self::not_found(error.to_string()),
            Error::Invalid(detail) => Self::unprocessable("invalid_cutover", detail),
            Error::Refused(detail) => Self::conflict("cutover_refused", detail),
            Error::GatesFailed(_) => Self::conflict("gates_failed", error.to_string()),
            Error::Platform(error) => error.into(),
        }
    }
}

fn window(seconds: Option<u64>) -> Duration {
    seconds.map_or(cutover::DEFAULT_WINDOW, Duration::from_secs)
}

async fn carry_out(app: &App, request: MoveRequest, terms: MoveTerms) -> Answer<Json<Move>> {
    let MoveTerms { percent, from, force, dry_run, window_seconds, by } = terms;
    if percent.is_some() && !matches!(request, MoveRequest::Share { .. }) {
        return Err(HttpError::invalid("percent", "does not apply here"));
    }
    let conditions = Conditions { force, dry_run, window: window(window_seconds), from };
    Ok(Json(cutover::carry_out(&app.role.db, &request, conditions, by).await?))
}

/// List the fleets and their shares of the shards
#[utoipa::path(get, path = "/fleets", responses((status = OK, body = Vec<Share>)))]
async fn shares(State(app): State<App>) -> Answer<Json<Vec<Share>>> {
    Ok(Json(cutover::shares(&app.role.db).await?))
}

/// List the strategies on which a fleet and its counterpart differ
#[utoipa::path(get, path = "/fleets/{name}/differences", params(Newest), responses((status = OK, body = Differences)))]
async fn differences(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(most): Query<Newest>,
) -> Answer<Json<Differences>> {
    let db = &app.role.db;
    Ok(Json(cutover::differences(db, &cutover::fleet(db, &name).await?, paging::limit(most.limit)?).await?))
}

/// Probe the fences and judge a fleet by the five gates
#[utoipa::path(post, path = "/fleets/{name}/check", request_body = GateWindow, responses((status = OK, body = Gates)))]
async fn check(
    State(app): State<App>,
    Path(name): Path<String>,
    JsonBody(body): JsonBody<GateWindow>,
) -> Answer<Json<Gates>> {
    let db = &app.role.db;
    Ok(Json(cutover::check(db, &cutover::fleet(db, &name).await?, window(body.window_seconds)).await?))
}

/// Set a fleet's share of the shards
#[utoipa::path(post, path = "/fleets/{name}/share", request_body = MoveTerms, responses((status = OK, body = Move)))]
async fn set_share(
    State(app): State<App>,
    Path(fleet): Path<String>,
    JsonBody(terms): JsonBody<MoveTerms>,
) -> Answer<Json<Move>> {
    let percent = terms.percent.ok_or_else(|| HttpError::invalid("percent", "is required"))?;
    carry_out(&app, MoveRequest::Share { fleet, percent }, terms).await
}

/// Give back every shard that a fleet took from another
#[utoipa::path(post, path = "/fleets/{name}/withdraw", request_body = MoveTerms, responses((status = OK, body = Move)))]
async fn withdraw(
    State(app): State<App>,
    Path(fleet): Path<String>,
    JsonBody(terms): JsonBody<MoveTerms>,
) -> Answer<Json<Move>> {
    carry_out(&app, MoveRequest::Withdraw { fleet }, terms).await
}

/// Remove a fleet that has no shards and no workers
#[utoipa::path(post, path = "/fleets/{name}/retire", request_body = Author, responses((status = OK, body = Move)))]
async fn retire(
    State(app): State<App>,
    Path(name): Path<String>,
    JsonBody(by): JsonBody<Author>,
) -> Answer<Json<Move>> {
    Ok(Json(cutover::retire(&app.role.db, &name, by).await?))
}

/// Undo the last move of shards
#[utoipa::path(post, path = "/cutover/rollback", request_body = MoveTerms, responses((status = OK, body = Move)))]
async fn rollback(State(app): State<App>, JsonBody(terms): JsonBody<MoveTerms>) -> Answer<Json<Move>> {
    carry_out(&app, MoveRequest::Rollback, terms).await
}

/// List moves of shards, newest first
#[utoipa::path(get, path = "/cutover/history", params(Newest), responses((status = OK, body = Vec<Move>)))]
async fn moves(State(app): State<App>, Query(most): Query<Newest>) -> Answer<Json<Vec<Move>>> {
    Ok(Json(cutover::history(&app.role.db, paging::limit(most.limit)?).await?))
}

/// Record the result of a build's drill
#[utoipa::path(post, path = "/cutover/drills", request_body = DrillResult, responses((status = OK, body = DrillResult)))]
async fn record_drill(State(app): State<App>, JsonBody(drill): JsonBody<DrillResult>) -> Answer<Json<DrillResult>> {
    cutover::record_drill(&app.role.db, &drill).await?;
    Ok(Json(drill))
}
