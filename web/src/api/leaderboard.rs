//! The public ranking by net P&L.

use axum::Json;
use axum::extract::State;
use picket_api::{RankQuery, Ranking, Standings, StandingsQuery};

use crate::http_error::{Answer, HttpError};
use crate::input::{self, Path, Query};
use crate::limits::{LEADERBOARD_OFFSET, LEADERBOARD_ROWS};
use crate::{App, directory};

/// Show a page of the leaderboard
#[utoipa::path(get, path = "/leaderboard", params(StandingsQuery), responses((status = OK, body = Standings)))]
pub async fn page(State(app): State<App>, Query(window): Query<StandingsQuery>) -> Answer<Json<Standings>> {
    let limit = input::count("limit", window.limit.unwrap_or(20), LEADERBOARD_ROWS)?;
    if window.offset > LEADERBOARD_OFFSET {
        return Err(HttpError::invalid("offset", format!("must be at most {LEADERBOARD_OFFSET}")));
    }
    Ok(Json(app.leaderboard.page(board(&window.board)?, window.offset.into(), limit).await?))
}

fn board(name: &Option<String>) -> Answer<Option<&str>> {
    name.iter().try_for_each(|name| picket_dispatcher::check_name("board", "invalid_name", name))?;
    Ok(name.as_deref())
}

/// Show one account's rank
#[utoipa::path(get, path = "/leaderboard/{name}", params(RankQuery), responses((status = OK, body = Ranking)))]
pub async fn rank(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(query): Query<RankQuery>,
) -> Answer<Json<Ranking>> {
    let account = directory::account_named(&app.role.db, &name).await?;
    let entry = app.leaderboard.rank(board(&query.board)?, account).await?;
    entry.map(Json).ok_or_else(|| HttpError::not_found(format!("{name:?} is not on this leaderboard")))
}
