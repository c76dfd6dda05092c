//! The operator's view of the system and its books.

use axum::Json;
use axum::extract::State;
use picket_api::{DeadLetter, Newest, OpenedLetter, PostTrade, Settled, SystemStatus, Verification, VerifyQuery};
use picket_ledger::reads;
use picket_platform::{dead_letter, progress};

use super::paging;
use crate::App;
use crate::http_error::{Answer, HttpError};
use crate::input::{Path, Query};

/// Show fleets, backlogs, costly strategies, streams, quarantines and dead letters
#[utoipa::path(get, path = "/status", responses((status = OK, body = SystemStatus)))]
pub async fn status(State(app): State<App>) -> Answer<Json<SystemStatus>> {
    Ok(Json(crate::status::read(&app.role.db).await?))
}

/// Say whether all input has reached the ledger and the leaderboard
#[utoipa::path(get, path = "/settled", responses((status = OK, body = Settled)))]
pub async fn settled(State(app): State<App>) -> Answer<Json<Settled>> {
    Ok(Json(Settled { settled: progress::settled(&app.role.db).await? && app.leaderboard.is_current().await? }))
}

/// Check the books
#[utoipa::path(get, path = "/verify", params(VerifyQuery), responses((status = OK, body = Verification)))]
pub async fn verify(State(app): State<App>, Query(query): Query<VerifyQuery>) -> Answer<Json<Verification>> {
    Ok(Json(picket_verify::verify(&app.role.db, app.program.clone(), query.replay).await?))
}

/// Show the ledger's lag and its zero-sum totals
#[utoipa::path(get, path = "/post-trade/status", responses((status = OK, body = PostTrade)))]
pub async fn post_trade(State(app): State<App>) -> Answer<Json<PostTrade>> {
    Ok(Json(reads::post_trade(&app.role.db).await?))
}

/// List dead letters, newest first
#[utoipa::path(get, path = "/dead-letters", params(Newest), responses((status = OK, body = Vec<DeadLetter>)))]
pub async fn dead_letters(State(app): State<App>, Query(newest): Query<Newest>) -> Answer<Json<Vec<DeadLetter>>> {
    Ok(Json(dead_letter::list(&app.role.db, None, paging::limit(newest.limit)?).await?))
}

/// Show a dead letter with its bytes
#[utoipa::path(get, path = "/dead-letters/{id}", params(("id" = u64, Path)), responses((status = OK, body = OpenedLetter)))]
pub async fn dead_letter(State(app): State<App>, Path(id): Path<u64>) -> Answer<Json<OpenedLetter>> {
    let db = &app.role.db;
    let found = dead_letter::list(db, Some(id), 1).await?.pop().zip(dead_letter::bytes(db, id).await?);
    let (letter, bytes) = found.ok_or_else(|| HttpError::not_found(format!("there is no dead letter {id}")))?;
    Ok(Json(OpenedLetter { letter, hex: hex::encode(bytes) }))
}
