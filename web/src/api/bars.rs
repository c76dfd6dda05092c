//! Bars in, and the streams that they make.

use axum::Json;
use axum::extract::State;
use picket_dispatcher::bars::{self, NewBar, Sender, StreamSummary, Tally};
use serde::Deserialize;
use utoipa::IntoParams;

use super::schemas;
use crate::App;
use crate::input::{self, Body, Query};
use crate::limits::BARS_PER_REQUEST;
use crate::problem::Answer;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Origin {
    /// The bars are history, however recent, and make no stream live.
    #[serde(default)]
    replay: bool,
}

/// Store closed bars
///
/// All are stored or none. A bar that is already stored counts as repeated, so a request is safe to repeat.
#[utoipa::path(post, path = "/bars", params(Origin), request_body = Vec<schemas::Bar>, responses((status = OK, body = schemas::Tally)))]
pub async fn store(
    State(app): State<App>,
    Query(origin): Query<Origin>,
    Body(bars): Body<Vec<NewBar>>,
) -> Answer<Json<Tally>> {
    if bars.len() > BARS_PER_REQUEST {
        return Err(input::too_large(format!("a request may hold {BARS_PER_REQUEST} bars, not {}", bars.len())));
    }
    let sender = if origin.replay { Sender::Replay } else { Sender::Feed };
    let tally = bars::store(&app.role.db, &bars, sender, app.bar_limits).await?;
    if tally.stored > 0 {
        app.role.kafka.wake_dispatcher();
    }
    Ok(Json(tally))
}

/// List the streams
#[utoipa::path(get, path = "/streams", responses((status = OK, body = Vec<schemas::Stream>)))]
pub async fn streams(State(app): State<App>) -> Answer<Json<Vec<StreamSummary>>> {
    Ok(Json(bars::streams(&app.role.db).await?))
}
