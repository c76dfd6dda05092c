//! Mending bars, and deleting. Without `apply`, each route only says what it would change.

use axum::Json;
use axum::extract::{DefaultBodyLimit, State};
use picket_api::{Act, Consent, DropBars, MendBars, Newest, Prune};
use picket_dispatcher::bars::mending::Mending;
use picket_trading::Timeframe;
use picket_upkeep::{self as upkeep, Doomed};
use utoipa_axum::routes;

use super::{Routes, paging};
use crate::http_error::{Answer, HttpError};
use crate::input::{self, JsonBody, Path, Query};
use crate::limits::OPERATOR_BODY_BYTES;
use crate::{App, tokens};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(mend_bars))
        .routes(routes!(drop_bars))
        .layer(DefaultBodyLimit::max(OPERATOR_BODY_BYTES))
        .routes(routes!(delete_strategy))
        .routes(routes!(delete_account))
        .routes(routes!(prune))
        .routes(routes!(acts))
}

fn check_count(field: &str, count: usize) -> Answer<()> {
    if count == 0 { Err(HttpError::invalid(field, "must not be empty")) } else { input::bar_count(count) }
}

async fn mend(
    app: &App,
    symbol: &str,
    timeframe: Timeframe,
    wish: Mending<'_>,
    consent: &Consent,
) -> Answer<Json<Act>> {
    let act = upkeep::mend(&app.role.db, symbol, timeframe, wish, consent).await?;
    app.role.kafka.wake_dispatcher();
    Ok(Json(act))
}

/// Correct stored bars or fill gaps, and recompute the strategies that read them
#[utoipa::path(post, path = "/bars/mend", request_body = MendBars, responses((status = OK, body = Act)))]
async fn mend_bars(
    State(app): State<App>,
    JsonBody(MendBars { bars, consent }): JsonBody<MendBars>,
) -> Answer<Json<Act>> {
    check_count("bars", bars.len())?;
    mend(&app, &bars[0].symbol, bars[0].timeframe, Mending::Put(&bars), &consent).await
}

/// Remove some of a stream's bars or all, and recompute the strategies that read them
#[utoipa::path(post, path = "/bars/drop", request_body = DropBars, responses((status = OK, body = Act)))]
async fn drop_bars(State(app): State<App>, JsonBody(drop): JsonBody<DropBars>) -> Answer<Json<Act>> {
    if let Some(times) = &drop.times {
        check_count("times", times.len())?;
        times.iter().try_for_each(|time| input::storable("times", time.instant))?;
    }
    let wish = drop.times.as_deref().map_or(Mending::RemoveAll, Mending::Remove);
    mend(&app, &drop.symbol, drop.timeframe, wish, &drop.consent).await
}

async fn delete(app: &App, doomed: Doomed, name: &str, consent: &Consent) -> Answer<Json<Act>> {
    Ok(Json(upkeep::delete(&app.role, doomed, name, consent, tokens::revoke).await?))
}

/// Delete a stopped or archived strategy or sweep, with all that it has done
#[utoipa::path(post, path = "/strategies/{name}/delete", request_body = Consent, responses((status = OK, body = Act)))]
async fn delete_strategy(
    State(app): State<App>,
    Path(name): Path<String>,
    JsonBody(consent): JsonBody<Consent>,
) -> Answer<Json<Act>> {
    delete(&app, Doomed::Strategies, &name, &consent).await
}

/// Delete a trader's account, with all that it has done
#[utoipa::path(post, path = "/accounts/{name}/delete", request_body = Consent, responses((status = OK, body = Act)))]
async fn delete_account(
    State(app): State<App>,
    Path(name): Path<String>,
    JsonBody(consent): JsonBody<Consent>,
) -> Answer<Json<Act>> {
    delete(&app, Doomed::Trader, &name, &consent).await
}

/// Delete old orders, fills and events, keeping every balance
#[utoipa::path(post, path = "/prune", request_body = Prune, responses((status = OK, body = Act)))]
async fn prune(State(app): State<App>, JsonBody(Prune { before, consent }): JsonBody<Prune>) -> Answer<Json<Act>> {
    input::storable("before", before)?;
    Ok(Json(upkeep::prune(&app.role.db, before, &consent).await?))
}

/// List what has been mended and deleted, newest first
#[utoipa::path(get, path = "/acts", params(Newest), responses((status = OK, body = Vec<Act>)))]
async fn acts(State(app): State<App>, Query(newest): Query<Newest>) -> Answer<Json<Vec<Act>>> {
    Ok(Json(upkeep::history(&app.role.db, paging::limit(newest.limit)?).await?))
}
