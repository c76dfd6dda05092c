//! A trader places, reads and cancels orders.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use picket_api::{IDEMPOTENCY_KEY, OrderForm, OrderId, OrderRecord};
use picket_order_gateway::{DeskReply, NewOrder, orders};
use picket_trading::{AccountId, Bracket, OrderRequest, OrderStatus, OrderType, Quantity, SymbolId};
use serde_json::Value;

use crate::App;
use crate::http_error::{Answer, HttpError};
use crate::input::{JsonBody, Path};
use crate::limits::IDEMPOTENCY_KEY_BYTES;

fn check(form: OrderForm) -> Answer<NewOrder> {
    let is_trailing = form.r#type == OrderType::Stop && form.stop_price.is_none() && form.trail.is_some();
    let kind = if is_trailing { OrderType::TrailingStop } else { form.r#type };
    let has_limit = matches!(kind, OrderType::Limit | OrderType::StopLimit);
    let has_stop = matches!(kind, OrderType::Stop | OrderType::StopLimit);
    let quantity = form.side.signed(size(&form.quantity)?);
    let mut fields = vec![
        ("limit_price", form.limit_price.is_some(), has_limit),
        ("stop_price", form.stop_price.is_some(), has_stop),
    ];
    let bracket = Bracket { stop_loss: form.stop_loss, take_profit: form.take_profit, trail: form.trail };
    if kind == OrderType::TrailingStop {
        fields.extend([
            ("trail", bracket.trail.is_some(), true),
            ("stop_loss", bracket.stop_loss.is_some(), false),
            ("take_profit", bracket.take_profit.is_some(), false),
        ]);
    }
    if let Some((field, _, wanted)) = fields.into_iter().find(|(_, given, wanted)| given != wanted) {
        let fault = if wanted { "is required in" } else { "does not belong in" };
        return Err(HttpError::invalid(field, format!("{fault} a {} order", kind.name())));
    }
    let OrderForm { limit_price: limit, stop_price: stop, bars, reduce_only, .. } = form;
    let request =
        OrderRequest { limit, stop, bars, reduce_only, bracket, ..OrderRequest::market(SymbolId::default(), quantity) };
    let request = request.as_trailing_stop().filter(|_| kind == OrderType::TrailingStop).unwrap_or(request);
    Ok(NewOrder { symbol: form.symbol, request })
}

/// Refuses what would be rounded: the order would not be the one that was asked for.
fn size(value: &Value) -> Answer<Quantity> {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let invalid = |fault: String| HttpError::invalid("quantity", format!("`{text:.60}` {fault}"));
    let size = text.parse::<Quantity>().map_err(|error| invalid(error.to_string()))?;
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
    let fraction = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let zeros = mantissa.chars().rev().filter(|c| *c != '.').take_while(|c| *c == '0').count();
    if fraction as i64 - zeros as i64 - exponent.parse().unwrap_or(0) > Quantity::DECIMALS.into() {
        Err(invalid(format!("has more than {} decimals", Quantity::DECIMALS)))
    } else if size <= Quantity::ZERO || size > Quantity::MAX {
        Err(invalid(format!("must be above 0 and at most {}", Quantity::MAX)))
    } else {
        Ok(size)
    }
}

fn idempotency_key(headers: &HeaderMap) -> Answer<Option<String>> {
    let read = |value: &axum::http::HeaderValue| {
        let key = value.to_str().ok().filter(|key| (1..=IDEMPOTENCY_KEY_BYTES).contains(&key.len()));
        key.map(String::from).ok_or_else(|| {
            HttpError::invalid(IDEMPOTENCY_KEY, format!("must be 1 to {IDEMPOTENCY_KEY_BYTES} ASCII characters"))
        })
    };
    headers.get(IDEMPOTENCY_KEY).map(read).transpose()
}

/// Place an order
///
/// A rejected order is stored too, and answered with 422 and its code.
#[utoipa::path(
    post, path = "/orders", request_body = OrderForm,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 255,
            description = "The same key and order give the first order again. Another order gets 409.")),
    responses((status = CREATED, body = OrderRecord))
)]
pub async fn place(
    State(app): State<App>,
    Extension(account): Extension<AccountId>,
    headers: HeaderMap,
    JsonBody(form): JsonBody<OrderForm>,
) -> Answer<(StatusCode, Json<OrderRecord>)> {
    let symbol = form.symbol.clone();
    match app.desk.place(account, check(form)?, idempotency_key(&headers)?).await? {
        DeskReply::Order(order) if order.status == OrderStatus::Rejected => {
            let (code, reason) = (order.code.as_deref().unwrap_or("rejected"), order.reason.clone());
            Err(HttpError::unprocessable(code, reason.unwrap_or_default()).with_order(order))
        }
        DeskReply::Order(order) => Ok((StatusCode::CREATED, Json(*order))),
        DeskReply::UnknownSymbol => {
            let detail = format!("symbol {:?} has no bars, so it has no price", format!("{symbol:.200}"));
            Err(HttpError::unprocessable("unknown_symbol", detail).at("symbol"))
        }
        DeskReply::KeyReused => {
            Err(HttpError::conflict("key_reused", format!("this {IDEMPOTENCY_KEY} was already used for another order"))
                .at(IDEMPOTENCY_KEY))
        }
        DeskReply::NotFound | DeskReply::NoBook => Err(no_book()),
    }
}

fn no_book() -> HttpError {
    let detail = "the account's book cannot be used at the moment; the operator's `picket status` says why";
    HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "book_away", detail)
}

fn no_order() -> HttpError {
    HttpError::not_found("the account has no such order")
}

/// Another account's order is as unknown as one that does not exist.
fn own(account: AccountId, id: &str) -> Answer<OrderId> {
    id.parse().ok().filter(|id: &OrderId| id.account == account).ok_or_else(no_order)
}

/// Show an order
#[utoipa::path(get, path = "/orders/{id}", params(("id" = String, Path)), responses((status = OK, body = OrderRecord)))]
pub async fn show(
    State(app): State<App>,
    Extension(account): Extension<AccountId>,
    Path(id): Path<String>,
) -> Answer<Json<OrderRecord>> {
    let id = own(account, &id)?;
    orders::find(&mut app.role.db.session().await?, &[id]).await?.remove(&id).map(Json).ok_or_else(no_order)
}

/// Cancel an order
///
/// An order that was resting when the current bar opened answers `cancelling`, and that bar may still fill it.
/// One that has filled, expired or been rejected, or that closes out the account or meets a margin call, gets 409.
#[utoipa::path(delete, path = "/orders/{id}", params(("id" = String, Path)), responses((status = OK, body = OrderRecord)))]
pub async fn cancel(
    State(app): State<App>,
    Extension(account): Extension<AccountId>,
    Path(id): Path<String>,
) -> Answer<Json<OrderRecord>> {
    let order = match app.desk.cancel(own(account, &id)?).await? {
        DeskReply::Order(order) => order,
        DeskReply::NoBook => return Err(no_book()),
        _ => return Err(no_order()),
    };
    let refusal = match order.status {
        OrderStatus::Cancelled | OrderStatus::Cancelling => return Ok(Json(*order)),
        OrderStatus::Open => HttpError::conflict(
            "closing_out",
            format!("order {id} closes out the account or meets a margin call, and cannot be cancelled"),
        ),
        status => HttpError::conflict("not_open", format!("order {id} is {status}, so it cannot be cancelled")),
    };
    Err(refusal.with_order(order))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantity_is_exact_or_refused() {
        let read = |json: &str| size(&serde_json::from_str(json).unwrap()).map(|size| size.to_string()).ok();
        for (json, exact) in [
            ("1e-8", "0.00000001"),
            ("\"1.500000000000\"", "1.5"),
            ("100e-10", "0.00000001"),
            ("100.0e-10", "0.00000001"),
            ("123456789012.12345678", "123456789012.12345678"),
        ] {
            assert_eq!(read(json).as_deref(), Some(exact), "{json}");
        }
        for json in [
            "1.000000001",
            "15e-9",
            "1.0000000000000000000000001",
            "0",
            "-1",
            "1e25",
            "1e999",
            "\"NaN\"",
            "null",
            "true",
        ] {
            assert_eq!(read(json), None, "{json}");
        }
    }
}
