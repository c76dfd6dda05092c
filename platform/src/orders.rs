//! Reading `qd_orders`. The gateway writes it.

use std::num::NonZeroU32;

use picket_trading::{AccountId, Bracket, OrderNumber, OrderRequest, Price, Quantity, Report, Time};
use tokio_postgres::Row;

use crate::Result;
use crate::db::{FromRow, Param, Session, get};

#[derive(Debug, Clone, PartialEq)]
pub struct StoredOrder {
    pub account: AccountId,
    pub number: OrderNumber,
    pub placed: Time,
    pub request: OrderRequest,
    pub parent: Option<OrderNumber>,
    pub status: String,
    pub reason: Option<String>,
    pub filled: Option<(Quantity, Price)>,
    pub idempotency_key: Option<String>,
}

impl StoredOrder {
    pub fn of(account: AccountId, &Report { number, request, placed, parent, status }: &Report) -> Self {
        let filled = status.fill().map(|fill| (fill.quantity, fill.price));
        let (status, reason) = (status.name().into(), status.reason().map(Into::into));
        Self { account, number, placed, request, parent, status, reason, filled, idempotency_key: None }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.status.as_str(), "open" | "cancelling")
    }

    /// `source` is what follows `FROM`, and has the columns of `qd_orders` as `r`.
    pub async fn select(session: &mut Session, source: &str, params: &[&dyn Param]) -> Result<Vec<Self>> {
        let sql = format!(
            "SELECT r.account_id, r.number, placed_at, symbol_id, quantity, limit_price, stop_price, trail, bars, reduce_only,
                    stop_loss, take_profit, exit_trail, parent, status, reason, filled_quantity, fill_price, idempotency_key
             FROM {source}"
        );
        session.query(&sql, params).await
    }
}

impl FromRow for StoredOrder {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self {
            account: get(row, 0)?,
            number: get(row, 1)?,
            placed: get(row, 2)?,
            request: OrderRequest {
                symbol: get(row, 3)?,
                quantity: get(row, 4)?,
                limit: get(row, 5)?,
                stop: get(row, 6)?,
                trail: get(row, 7)?,
                bars: get::<Option<u64>>(row, 8)?.and_then(|bars| NonZeroU32::new(bars as u32)),
                reduce_only: get(row, 9)?,
                bracket: Bracket { stop_loss: get(row, 10)?, take_profit: get(row, 11)?, trail: get(row, 12)? },
            },
            parent: get(row, 13)?,
            status: get(row, 14)?,
            reason: get(row, 15)?,
            filled: Option::zip(get(row, 16)?, get(row, 17)?),
            idempotency_key: get(row, 18)?,
        })
    }
}

/// In words, for messages about it.
impl std::fmt::Display for StoredOrder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[{}, placed {}, {}", self.request, self.placed, self.status)?;
        self.reason.as_ref().map_or(Ok(()), |reason| write!(f, " ({reason})"))?;
        self.filled.map_or(Ok(()), |(quantity, price)| write!(f, ", {} at {price}", quantity.abs()))?;
        write!(f, "]")
    }
}
