//! Adding strategies and looking at them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use picket_api::{
    Added, LogRecord, NewStrategy, Paging, Profile, Shown, StrategyDetail, StrategyQuery, StrategyRecord, SweepSummary,
    UniverseRecord,
};
use picket_dispatcher::roster::{self, NewSweep, Symbols};
use picket_dispatcher::{check_name, universes};
use picket_ledger::reads;
use picket_strategy::ScriptError;

use super::paging;
use crate::http_error::{Answer, HttpError};
use crate::input::{JsonBody, Path, Query};
use crate::{App, directory, scripts};

/// Add a strategy or a sweep
#[utoipa::path(post, path = "/strategies", request_body = NewStrategy, responses((status = CREATED, body = Added)))]
pub async fn add(State(app): State<App>, JsonBody(new): JsonBody<NewStrategy>) -> Answer<(StatusCode, Json<Added>)> {
    let opening = new.opening()?;
    let NewStrategy { name, symbol, symbols, grace_seconds, timeframe, source, .. } = new;
    let symbols = match (symbol, symbols) {
        (None, Some(names)) => Symbols::Universe { names, grace_seconds },
        (Some(_), None) if grace_seconds.is_some() => return Err(HttpError::invalid("grace_seconds", "needs symbols")),
        (Some(symbol), None) => Symbols::One(symbol),
        _ => return Err(HttpError::invalid("symbol", "or symbols must be given, and not both")),
    };
    check_name("name", "invalid_name", &name)?;
    let (sweep, stem) = (scripts::sweep(new.params)?, name.clone());
    let members =
        scripts::compiled(&app, new.file_name, source.clone(), move |script| scripts::members(script, &stem, &sweep))
            .await?;

    let strategies = members.len() as u64;
    let [first, last] = [0, members.len() - 1].map(|index| members[index].name.clone());
    let sweep = NewSweep { name: name.clone(), symbols, timeframe, source, opening, members };
    let from_bar = roster::add_sweep(&app.role.db, sweep).await?;
    app.added.notify_one();
    Ok((StatusCode::CREATED, Json(Added { name, strategies, first, last, from_bar })))
}

/// List strategies, oldest first
#[utoipa::path(get, path = "/strategies", params(StrategyQuery), responses((status = OK, body = Vec<StrategyRecord>)))]
pub async fn list(State(app): State<App>, Query(query): Query<StrategyQuery>) -> Answer<Json<Vec<StrategyRecord>>> {
    let (name, after) = (query.sweep.as_deref(), query.after.map(|after| after.min(i64::MAX as u64)));
    let (db, limit) = (&app.role.db, paging::limit(query.limit)?);
    let found = directory::strategies(db, name, query.archived, after, limit).await?;
    match (found, name, after) {
        (found, Some(name), None) if found.is_empty() => Err(unknown(name)),
        (found, ..) => Ok(Json(found)),
    }
}

fn unknown(name: &str) -> HttpError {
    HttpError::not_found(format!("there is no strategy or sweep named {name:?}"))
}

/// Show a strategy, or sum up a sweep
#[utoipa::path(get, path = "/strategies/{name}", responses((status = OK, body = Shown)))]
pub async fn show(State(app): State<App>, Path(name): Path<String>) -> Answer<Json<Shown>> {
    let db = &app.role.db;
    let strategy = directory::first_named(db, &name).await?.ok_or_else(|| unknown(&name))?;
    if strategy.name != name {
        let statuses = directory::statuses(db, &name).await?;
        return Ok(Json(Shown::Sweep(SweepSummary::new(name, statuses))));
    }
    let Profile { board, terms, .. } = directory::profile(&mut db.session().await?, strategy.id).await?;
    let (pnl, source) = (reads::pnl(db, strategy.id).await?, directory::source(db, strategy.id).await?);
    let source_line = ScriptError::new("", &source, strategy.line, String::new()).source_line;
    let warm_up = crate::warm_up::of(&app, &strategy, &source).await?;
    let universe = universes::describe(db, strategy.id).await?;
    Ok(Json(Shown::Strategy(Box::new(StrategyDetail {
        strategy,
        board,
        terms,
        pnl,
        universe,
        warm_up,
        source_line,
        source,
    }))))
}

/// Show a strategy's or a sweep's universe
#[utoipa::path(get, path = "/strategies/{name}/symbols", responses((status = OK, body = UniverseRecord)))]
pub async fn symbols(State(app): State<App>, Path(name): Path<String>) -> Answer<Json<UniverseRecord>> {
    Ok(Json(universes::show(&app.role.db, &name).await?))
}

/// List what a strategy or a sweep printed
#[utoipa::path(get, path = "/strategies/{name}/logs", params(Paging), responses((status = OK, body = Vec<LogRecord>)))]
pub async fn logs(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(page): Query<Paging>,
) -> Answer<Json<Vec<LogRecord>>> {
    let db = &app.role.db;
    let lines =
        directory::logs(db, &name, paging::cursor(&page)?, page.newest_first, paging::limit(page.limit)?).await?;
    if lines.is_empty() && directory::first_named(db, &name).await?.is_none() {
        return Err(unknown(&name));
    }
    Ok(Json(lines))
}
