//! What an account has done. A trader reads its own here, and the operator any account's by name.

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, Json};
use picket_figures::EquityPoint;
use picket_ledger::reads::{self, FillRecord, Pnl};
use picket_order_gateway::orders::{self, OrderRecord, Page};
use picket_trading::{AccountId, OrderNumber, TradeNumber};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::paging::Paging;
use super::{Routes, schemas};
use crate::input::{Path, Query};
use crate::problem::{Answer, Problem};
use crate::{App, directory};

const STATUSES: [&str; 6] = ["open", "cancelling", "filled", "cancelled", "expired", "rejected"];

type Account = Extension<AccountId>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(pnl))
        .routes(routes!(orders))
        .routes(routes!(rejections))
        .routes(routes!(fills))
        .routes(routes!(equity))
}

/// Gives the handler the account that the path names.
pub async fn by_name(
    State(app): State<App>,
    Path(name): Path<String>,
    mut request: Request,
    next: Next,
) -> Answer<Response> {
    request.extensions_mut().insert(directory::account_named(&app.role.db, &name).await?);
    Ok(next.run(request).await)
}

/// Show cash, positions and P&L
#[utoipa::path(get, path = "/pnl", responses((status = OK, body = schemas::Pnl)))]
async fn pnl(State(app): State<App>, Extension(account): Account) -> Answer<Json<Pnl>> {
    Ok(Json(reads::pnl(&app.role.db, account).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OrderQuery {
    /// Statuses, with commas between them.
    #[param(example = "open,cancelling", nullable = false)]
    status: Option<String>,
    /// The `id` of the last order of the page before.
    #[param(pattern = "^([0-9]{1,15}-)?[0-9]{1,15}$", nullable = false)]
    after: Option<String>,
    #[param(minimum = 1, maximum = 10000, default = 100, nullable = false)]
    limit: Option<u32>,
    #[serde(default)]
    newest_first: bool,
}

/// List orders
#[utoipa::path(get, path = "/orders", params(OrderQuery), responses((status = OK, body = Vec<schemas::Order>)))]
async fn orders(
    State(app): State<App>,
    Extension(account): Account,
    Query(query): Query<OrderQuery>,
) -> Answer<Json<Vec<OrderRecord>>> {
    let OrderQuery { status, after, limit, newest_first } = query;
    let statuses: Vec<_> = status.iter().flat_map(|list| list.split(',')).map(String::from).collect();
    if statuses.iter().any(|status| !STATUSES.contains(&status.as_str())) {
        return Err(Problem::invalid("status", format!("must list some of {}", STATUSES.join(", "))));
    }
    list(&app, account, statuses, Paging { after, limit, newest_first }).await
}

/// List rejected orders, each with its code and reason
#[utoipa::path(get, path = "/rejections", params(Paging), responses((status = OK, body = Vec<schemas::Order>)))]
async fn rejections(
    State(app): State<App>,
    Extension(account): Account,
    Query(paging): Query<Paging>,
) -> Answer<Json<Vec<OrderRecord>>> {
    list(&app, account, vec!["rejected".into()], paging).await
}

async fn list(app: &App, account: AccountId, statuses: Vec<String>, paging: Paging) -> Answer<Json<Vec<OrderRecord>>> {
    let (after, limit) = (paging.number()?.map(OrderNumber), paging.limit()?);
    let page = Page { statuses, after, newest_first: paging.newest_first, limit };
    Ok(Json(orders::list(&mut app.role.db.session().await?, account, &page).await?))
}

/// List fills
#[utoipa::path(get, path = "/fills", params(Paging), responses((status = OK, body = Vec<schemas::Fill>)))]
async fn fills(
    State(app): State<App>,
    Extension(account): Account,
    Query(paging): Query<Paging>,
) -> Answer<Json<Vec<FillRecord>>> {
    let (after, limit) = (paging.number()?.map(TradeNumber), paging.limit()?);
    Ok(Json(reads::fills(&app.role.db, account, after, paging.newest_first, limit).await?))
}

/// Compute equity and drawdown at every close
#[utoipa::path(get, path = "/equity", responses((status = OK, body = Vec<schemas::EquityPoint>)))]
async fn equity(State(app): State<App>, Extension(account): Account) -> Answer<Json<Vec<EquityPoint>>> {
    let _slot = app.slots.curves.acquire().await;
    Ok(Json(reads::equity(&app.role.db, account).await?))
}
