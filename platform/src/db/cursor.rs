//! Reading a long result a page at a time, inside a transaction.

use std::collections::VecDeque;

use super::{FromRow, Session, SqlParam};
use crate::Result;

const PAGE_ROWS: usize = 10_000;

/// It sees the rows as they were when it was opened, whatever the transaction does to them later.
pub struct Cursor<T> {
    fetch: String,
    page: VecDeque<T>,
    has_more: bool,
}

impl<T: FromRow> Cursor<T> {
    /// No other cursor of the transaction may have this `name`.
    pub async fn open(tx: &mut Session, name: &'static str, sql: &str, params: &[&dyn SqlParam]) -> Result<Self> {
        tx.execute(&format!("DECLARE {name} NO SCROLL CURSOR FOR {sql}"), params).await?;
        Ok(Self { fetch: format!("FETCH {PAGE_ROWS} FROM {name}"), page: VecDeque::new(), has_more: true })
    }

    /// The next row, unless it is not `wanted` yet.
    pub async fn next_if(&mut self, tx: &mut Session, wanted: impl FnOnce(&T) -> bool) -> Result<Option<T>> {
        if self.page.is_empty() && self.has_more {
            self.page = tx.query(&self.fetch, &[]).await?.into();
            self.has_more = self.page.len() == PAGE_ROWS;
        }
        Ok(self.page.pop_front_if(|row| wanted(row)))
    }
}
