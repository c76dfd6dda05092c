//! Reading `qd_orders`. The gateway writes it.

use std::num::NonZeroU32;

use picket_trading::{
    AccountId, Bracket, Execution, OrderNumber, OrderReport, OrderRequest, OrderStatus, Purpose, Time,
};

use crate::db::{FromRow, Row, Session, SqlParam};
use crate::{Result, fields};

#[derive(Debug, Clone, PartialEq)]
pub struct StoredOrder {
    pub account: AccountId,
    pub number: OrderNumber,
    pub placed: Time,
    pub request: OrderRequest,
    pub parent: Option<OrderNumber>,
    pub status: OrderStatus,
    pub reason: Option<String>,
    pub filled: Option<Execution>,
    pub purpose: Option<Purpose>,
    /// A split has changed its quantities and prices.
    pub rescaled: bool,
    pub idempotency_key: Option<String>,
}

impl StoredOrder {
    pub fn of(account: AccountId, report: &OrderReport) -> Self {
        let (OrderReport { number, request, placed, parent, purpose, rescaled, state, .. }, filled) =
            (*report, report.filled());
        let (status, reason) = (state.status(), state.reason().map(Into::into));
        Self {
            account,
            number,
            placed,
            request,
            parent,
            status,
            reason,
            filled,
            purpose,
            rescaled,
            idempotency_key: None,
        }
    }

    /// `source` is what follows `FROM`, and has the columns of `qd_orders` as `r`.
    pub async fn select(session: &mut Session, source: &str, params: &[&dyn SqlParam]) -> Result<Vec<Self>> {
        let sql = format!(
            "SELECT r.account_id, r.number, placed_at, symbol_id, quantity, limit_price, stop_price, trail, bars, reduce_only,
                    stop_loss, take_profit, exit_trail, parent, status, reason, filled_quantity, fill_price, idempotency_key, purpose, rescaled
             FROM {source}"
        );
        session.query(&sql, params).await
    }
}

impl FromRow for StoredOrder {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self {
            account: row.get("account_id")?,
            number: row.get("number")?,
            placed: row.get("placed_at")?,
            request: OrderRequest {
                symbol: row.get("symbol_id")?,
                quantity: row.get("quantity")?,
                limit: row.get("limit_price")?,
                stop: row.get("stop_price")?,
                trail: row.get("trail")?,
                bars: row.get::<Option<u64>>("bars")?.and_then(|bars| NonZeroU32::new(bars as u32)),
                reduce_only: row.get("reduce_only")?,
                bracket: fields!(row => Bracket { stop_loss, take_profit, trail: row.get("exit_trail")? }),
            },
            parent: row.get("parent")?,
            status: row.get("status")?,
            reason: row.get("reason")?,
            filled: Option::zip(row.get("filled_quantity")?, row.get("fill_price")?)
                .map(|(quantity, price)| Execution { quantity, price }),
            purpose: row.get("purpose")?,
            rescaled: row.get("rescaled")?,
            idempotency_key: row.get("idempotency_key")?,
        })
    }
}

/// In words, for messages about it.
impl std::fmt::Display for StoredOrder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[{}, placed {}, {}", self.request, self.placed, self.status)?;
        self.reason.as_ref().map_or(Ok(()), |reason| write!(f, " ({reason})"))?;
        self.filled.map_or(Ok(()), |Execution { quantity, price }| write!(f, ", {} at {price}", quantity.abs()))?;
        write!(f, "]")
    }
}
