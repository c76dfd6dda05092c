//! What an account has done. A trader reads its own here, and the operator any account's by name.

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, Json};
use picket_api::{
    AdjustmentRecord, CURVE_POINTS, CurvePaging, EquityRecord, FillRecord, OrderQuery, OrderRecord, Paging, Pnl,
};
use picket_ledger::reads::{self, EquityPage};
use picket_order_gateway::orders::{self, OrderPage};
use picket_trading::{AccountId, OrderNumber, OrderStatus, TradeNumber};
use strum::VariantArray;
use utoipa_axum::routes;

use super::{Routes, paging};
use crate::http_error::{Answer, HttpError};
use crate::input::{self, Path, Query};
use crate::{App, directory};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(pnl))
        .routes(routes!(orders))
        .routes(routes!(rejections))
        .routes(routes!(fills))
        .routes(routes!(adjustments))
        .routes(routes!(equity))
}

/// Gives the handler the account that the path names, even an archived one.
pub async fn by_name(
    State(app): State<App>,
    Path(name): Path<String>,
    mut request: Request,
    next: Next,
) -> Answer<Response> {
    request.extensions_mut().insert(directory::any_account_named(&app.role.db, &name).await?);
    Ok(next.run(request).await)
}

/// Show cash, positions and P&L
#[utoipa::path(get, path = "/pnl", responses((status = OK, body = Pnl)))]
async fn pnl(State(app): State<App>, Extension(account): Extension<AccountId>) -> Answer<Json<Pnl>> {
    Ok(Json(reads::pnl(&app.role.db, account).await?))
}

/// List orders
#[utoipa::path(get, path = "/orders", params(OrderQuery), responses((status = OK, body = Vec<OrderRecord>)))]
async fn orders(
    State(app): State<App>,
    Extension(account): Extension<AccountId>,
    Query(query): Query<OrderQuery>,
) -> Answer<Json<Vec<OrderRecord>>> {
    let OrderQuery { status, after, limit, newest_first } = query;
    let statuses = status.iter().flat_map(|list| list.split(',')).map(str::parse).collect::<Result<_, _>>();
    let statuses = statuses.map_err(|_| {
        let known: Vec<_> = OrderStatus::VARIANTS.iter().map(|status| status.name()).collect();
        HttpError::invalid("status", format!("must list some of {}", known.join(", ")))
    })?;
    list(&app, account, statuses, Paging { after, limit, newest_first }).await
}

/// List rejected orders, each with its code and reason
#[utoipa::path(get, path = "/rejections", params(Paging), responses((status = OK, body = Vec<OrderRecord>)))]
async fn rejections(
    State(app): State<App>,
    Extension(account): Extension<AccountId>,
    Query(page): Query<Paging>,
) -> Answer<Json<Vec<OrderRecord>>> {
    list(&app, account, vec![OrderStatus::Rejected], page).await
}

async fn list(
    app: &App,
    account: AccountId,
    statuses: Vec<OrderStatus>,
    page: Paging,
) -> Answer<Json<Vec<OrderRecord>>> {
    let (after, limit) = (paging::number(&page)?.map(OrderNumber), paging::limit(page.limit)?);
    let page = OrderPage { statuses, after, newest_first: page.newest_first, limit };
    Ok(Json(orders::list(&mut app.role.db.session().await?, account, &page).await?))
}

/// List fills
#[utoipa::path(get, path = "/fills", params(Paging), responses((status = OK, body = Vec<FillRecord>)))]
async fn fills(
    State(app): State<App>,
    Extension(account): Extension<AccountId>,
    Query(page): Query<Paging>,
) -> Answer<Json<Vec<FillRecord>>> {
    let (after, limit) = (paging::number(&page)?.map(TradeNumber), paging::limit(page.limit)?);
    Ok(Json(reads::fills(&app.role.db, account, after, page.newest_first, limit).await?))
}

/// List splits, dividends and interest
#[utoipa::path(get, path = "/adjustments", params(Paging), responses((status = OK, body = Vec<AdjustmentRecord>)))]
async fn adjustments(
    State(app): State<App>,
    Extension(account): Extension<AccountId>,
    Query(page): Query<Paging>,
) -> Answer<Json<Vec<AdjustmentRecord>>> {
    let (after, limit) = (paging::number(&page)?.map(TradeNumber), paging::limit(page.limit)?);
    Ok(Json(reads::adjustments(&app.role.db, account, after, page.newest_first, limit).await?))
}

/// Compute equity and drawdown at every close
#[utoipa::path(get, path = "/equity", params(CurvePaging), responses((status = OK, body = Vec<EquityRecord>)))]
async fn equity(
    State(app): State<App>,
    Extension(account): Extension<AccountId>,
    Query(CurvePaging { after, limit, newest_first }): Query<CurvePaging>,
) -> Answer<Json<Vec<EquityRecord>>> {
    // Without a limit, one more than the most shows that the curve is too long to give whole.
    let limit = limit.map_or(Ok(CURVE_POINTS + 1), |limit| input::count("limit", limit, CURVE_POINTS))?;
    let _slot = app.slots.curves.acquire().await;
    let points = reads::equity(&app.role.db, account, EquityPage { after, newest_first, limit }).await?;
    if points.len() > CURVE_POINTS as usize {
        return Err(HttpError::invalid(
            "limit",
            format!("must be given for a curve of more than {CURVE_POINTS} points"),
        ));
    }
    Ok(Json(points))
}
