//! The life cycle of a strategy or of a whole sweep. Each change applies from one exact bar.

use axum::Json;
use axum::extract::State;
use picket_api::{Steered, Stop, SymbolChange, UniverseRecord, Update};
use picket_dispatcher::steering::{self, Steer};
use picket_dispatcher::universes;

use crate::http_error::{Answer, HttpError};
use crate::input::{self, JsonBody, Path};
use crate::{App, directory, scripts};

async fn steer(app: &App, name: &str, steer: Steer) -> Answer<Json<Steered>> {
    Ok(Json(app.steer(name, steer).await?))
}

/// Stop calling the script
///
/// Open orders keep working.
#[utoipa::path(post, path = "/strategies/{name}/pause", responses((status = OK, body = Steered)))]
pub async fn pause(State(app): State<App>, Path(name): Path<String>) -> Answer<Json<Steered>> {
    steer(&app, &name, Steer::Pause).await
}

/// Carry on after a pause or a quarantine
#[utoipa::path(post, path = "/strategies/{name}/resume", responses((status = OK, body = Steered)))]
pub async fn resume(State(app): State<App>, Path(name): Path<String>) -> Answer<Json<Steered>> {
    steer(&app, &name, Steer::Resume).await
}

/// Stop for good, and cancel open orders
#[utoipa::path(post, path = "/strategies/{name}/stop", request_body = Option<Stop>, responses((status = OK, body = Steered)))]
pub async fn stop(
    State(app): State<App>,
    Path(name): Path<String>,
    JsonBody(stop): JsonBody<Option<Stop>>,
) -> Answer<Json<Steered>> {
    let Stop { flatten, now } = stop.unwrap_or_default();
    steer(&app, &name, Steer::Stop { flatten, now }).await
}

/// Take stopped strategies off every list, and free their names
///
/// They meet no more bars. What they did stays readable.
#[utoipa::path(post, path = "/strategies/{name}/archive", responses((status = OK, body = Steered)))]
pub async fn archive(State(app): State<App>, Path(name): Path<String>) -> Answer<Json<Steered>> {
    steer(&app, &name, Steer::Archive).await
}

/// Add symbols to a universe, or remove some
///
/// It applies to the whole sweep, from the next moment.
#[utoipa::path(post, path = "/strategies/{name}/symbols", request_body = SymbolChange, responses((status = OK, body = UniverseRecord)))]
pub async fn change_symbols(
    State(app): State<App>,
    Path(name): Path<String>,
    JsonBody(change): JsonBody<SymbolChange>,
) -> Answer<Json<UniverseRecord>> {
    let universe = universes::change(&app.role.db, &name, &change).await?;
    app.role.kafka.wake_dispatcher();
    Ok(Json(universe))
}

/// Swap the script or its parameters, keeping account and state
#[utoipa::path(post, path = "/strategies/{name}/update", request_body = Update, responses((status = OK, body = Steered)))]
pub async fn update(
    State(app): State<App>,
    Path(name): Path<String>,
    JsonBody(update): JsonBody<Update>,
) -> Answer<Json<Steered>> {
    let Update { source, file_name, params, from } = update;
    if source.is_none() && params.is_empty() {
        return Err(HttpError::invalid("source", "or params must be given"));
    }
    from.map_or(Ok(()), |from| input::storable("from", from))?;
    let mut targets = steering::targets(&mut app.role.db.session().await?, &name).await?;
    // If all are stopped, the dispatcher says so.
    if targets.iter().any(|target| !target.stopped) {
        targets.retain(|target| !target.stopped);
    }
    let source = match source {
        Some(source) => source,
        None if targets.iter().any(|target| target.script != targets[0].script) => {
            let detail =
                format!("the strategies of {name:?} run different scripts; give a script, or name one strategy");
            return Err(HttpError::conflict("mixed_scripts", detail));
        }
        None => directory::source(&app.role.db, targets[0].account).await?,
    };
    let params =
        scripts::compiled(&app, file_name, source.clone(), move |script| scripts::updated(script, &targets, params))
            .await?;
    steer(&app, &name, Steer::Update { source, params, from }).await
}
