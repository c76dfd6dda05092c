//! Adding strategies and looking at them.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use picket_dispatcher::check_name;
use picket_dispatcher::roster::{self, NewSweep};
use picket_ledger::reads::{self, Pnl};
use picket_strategy::ScriptError;
use picket_trading::{BarNumber, Terms, Timeframe};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::opening::with_opening;
use super::paging::{self, Paging};
use super::schemas;
use crate::directory::{self, LogLine, Strategy};
use crate::input::{Body, Path, Query};
use crate::problem::{Answer, Problem};
use crate::{App, scripts};

with_opening! {
    pub struct NewStrategy {
        #[schema(example = "hold", min_length = 1)]
        name: String,
        #[schema(example = "SPY", min_length = 1)]
        symbol: String,
        #[schema(value_type = schemas::Timeframe)]
        timeframe: Timeframe,
        #[schema(example = "def on_bar(ctx):\n    order_target(1)\n")]
        source: String,
        /// Shown in error messages.
        file_name: Option<String>,
        /// Each parameter's value, or an array of the values to sweep. Swept values are added to the name, in this order.
        #[serde(default)]
        #[schema(value_type = Object)]
        params: Map<String, Value>,
    }
}

#[derive(Serialize, ToSchema)]
pub struct Added {
    name: String,
    strategies: usize,
    /// The names of the first and the last strategy.
    first: String,
    last: String,
    /// The number of the first bar that they will see. A stream's bars count from 0.
    #[schema(value_type = u64)]
    from_bar: BarNumber,
}

/// Add a strategy or a sweep
#[utoipa::path(post, path = "/strategies", request_body = NewStrategy, responses((status = CREATED, body = Added)))]
pub async fn add(State(app): State<App>, Body(new): Body<NewStrategy>) -> Answer<(StatusCode, Json<Added>)> {
    let opening = new.opening()?;
    let NewStrategy { name, symbol, timeframe, source, .. } = new;
    check_name("name", "invalid_name", &name)?;
    let (sweep, stem) = (scripts::sweep(new.params)?, name.clone());
    let members =
        scripts::compiled(&app, new.file_name, source.clone(), move |script| scripts::members(script, &stem, &sweep))
            .await?;

    let strategies = members.len();
    let [first, last] = [0, strategies - 1].map(|index| members[index].0.clone());
    let sweep = NewSweep { name: name.clone(), symbol, timeframe, source, opening, members };
    let from_bar = roster::add_sweep(&app.role.db, sweep).await?;
    app.role.kafka.wake_dispatcher();
    Ok((StatusCode::CREATED, Json(Added { name, strategies, first, last, from_bar })))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// Only the members of this sweep.
    #[param(nullable = false)]
    sweep: Option<String>,
    /// The `id` of the last row of the page before.
    #[param(nullable = false)]
    after: Option<u64>,
    #[param(minimum = 1, maximum = 10000, default = 100, nullable = false)]
    limit: Option<u32>,
}

/// List strategies, oldest first
#[utoipa::path(get, path = "/strategies", params(Listing), responses((status = OK, body = Vec<Strategy>)))]
pub async fn list(State(app): State<App>, Query(query): Query<Listing>) -> Answer<Json<Vec<Strategy>>> {
    let (name, after) = (query.sweep.as_deref(), query.after.map(|after| after.min(i64::MAX as u64)));
    match (directory::strategies(&app.role.db, name, after, paging::limit(query.limit)?).await?, name, after) {
        (found, Some(name), None) if found.is_empty() => Err(unknown(name)),
        (found, ..) => Ok(Json(found)),
    }
}

fn unknown(name: &str) -> Problem {
    Problem::not_found(format!("there is no strategy or sweep named {name:?}"))
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Shown {
    Strategy(Box<StrategyDetail>),
    Sweep {
        name: String,
        /// The status of all of its strategies, or `mixed`.
        status: String,
        strategies: u64,
        statuses: BTreeMap<String, u64>,
    },
}

#[derive(Serialize, ToSchema)]
pub struct StrategyDetail {
    #[serde(flatten)]
    strategy: Strategy,
    board: Option<String>,
    #[schema(value_type = schemas::Terms)]
    terms: Terms,
    #[serde(flatten)]
    #[schema(value_type = schemas::Pnl)]
    pnl: Pnl,
    /// Present while it waits for bars.
    warm_up: Option<crate::warm_up::WarmUp>,
    /// The text of `line`.
    source_line: Option<String>,
    source: String,
}

/// Show a strategy, or sum up a sweep
#[utoipa::path(get, path = "/strategies/{name}", responses((status = OK, body = Shown)))]
pub async fn show(State(app): State<App>, Path(name): Path<String>) -> Answer<Json<Shown>> {
    let db = &app.role.db;
    let strategy = directory::strategies(db, Some(&name), None, 1).await?.pop().ok_or_else(|| unknown(&name))?;
    if strategy.name != name {
        let statuses = directory::statuses(db, &name).await?;
        let status = statuses.keys().next().filter(|_| statuses.len() == 1).map_or("mixed".into(), String::clone);
        return Ok(Json(Shown::Sweep { name, status, strategies: statuses.values().sum(), statuses }));
    }
    let directory::Profile { board, terms, .. } = directory::profile(&mut db.session().await?, strategy.id).await?;
    let (pnl, source) = (reads::pnl(db, strategy.id).await?, directory::source(db, strategy.id).await?);
    let source_line = ScriptError::new("", &source, strategy.line, String::new()).source_line;
    let warm_up = crate::warm_up::of(&app, &strategy, &source).await?;
    Ok(Json(Shown::Strategy(Box::new(StrategyDetail { strategy, board, terms, pnl, warm_up, source_line, source }))))
}

/// List what a strategy or a sweep printed
#[utoipa::path(get, path = "/strategies/{name}/logs", params(Paging), responses((status = OK, body = Vec<LogLine>)))]
pub async fn logs(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Vec<LogLine>>> {
    let db = &app.role.db;
    let lines = directory::logs(db, &name, paging.cursor()?, paging.newest_first, paging.limit()?).await?;
    if lines.is_empty() && directory::strategies(db, Some(&name), None, 1).await?.is_empty() {
        return Err(unknown(&name));
    }
    Ok(Json(lines))
}
