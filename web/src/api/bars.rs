//! Bars in, and the streams that they make.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use picket_api::{BarsQuery, NewBar, Passed, StreamSummary, Tally};
use picket_dispatcher::{bars, universes};

use crate::App;
use crate::http_error::Answer;
use crate::input::{self, JsonBody, Query};

/// Store closed bars
///
/// All are stored or none. A bar that is already stored counts as repeated, so a request is safe to repeat.
#[utoipa::path(post, path = "/bars", params(BarsQuery), request_body = Vec<NewBar>, responses((status = OK, body = Tally)))]
pub async fn store(
    State(app): State<App>,
    Query(query): Query<BarsQuery>,
    JsonBody(bars): JsonBody<Vec<NewBar>>,
) -> Answer<Json<Tally>> {
    input::bar_count(bars.len())?;
    let tally = bars::store(&app.role.db, &bars, query.sender(), app.bar_limits).await?;
    if tally.stored > 0 {
        app.role.kafka.wake_dispatcher();
    }
    Ok(Json(tally))
}

/// Say that symbols have no more bars up to a time
///
/// A universe on historic streams then closes its moments up to that time without them. It is safe to repeat.
#[utoipa::path(post, path = "/bars/passed", request_body = Passed, responses((status = NO_CONTENT)))]
pub async fn pass(State(app): State<App>, JsonBody(passed): JsonBody<Passed>) -> Answer<StatusCode> {
    universes::pass(&app.role.db, &passed).await?;
    app.role.kafka.wake_dispatcher();
    Ok(StatusCode::NO_CONTENT)
}

/// List the streams
#[utoipa::path(get, path = "/streams", responses((status = OK, body = Vec<StreamSummary>)))]
pub async fn streams(State(app): State<App>) -> Answer<Json<Vec<StreamSummary>>> {
    Ok(Json(bars::streams(&app.role.db).await?))
}
