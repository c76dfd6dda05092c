//! One connection, in or out of a transaction.

use std::collections::BTreeMap;

use deadpool_postgres::Object;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::{Column, Db, FromRow, Row, SqlParam};
use crate::{Error, Result};

/// Dropping it rolls back an open transaction.
pub struct Session {
    db: Db,
    client: Option<Object>,
    in_transaction: bool,
    /// A statement was sent and no reply came, so the connection cannot be used again.
    unanswered: bool,
    /// Its server takes no writes any more, so the pool must not get it back.
    demoted: bool,
}

type Returned<T> = std::result::Result<T, tokio_postgres::Error>;

impl Session {
    pub(super) fn new(db: Db, client: Object) -> Self {
        Self { db, client: Some(client), in_transaction: false, unanswered: false, demoted: false }
    }

    pub(super) async fn begin(mut self, isolation: &str) -> Result<Self> {
        let ms = self.db.timeout.as_millis();
        self.in_transaction = true;
        // Compiling a plan takes longer than any of these statements.
        self.script(&format!(
            "BEGIN ISOLATION LEVEL {isolation}; SET LOCAL jit = off;
             SET LOCAL statement_timeout = {ms}; SET LOCAL idle_in_transaction_session_timeout = {}",
            ms * 4
        ))
        .await?;
        Ok(self)
    }

    /// After an error the outcome is unknown: the caller must read it from the database.
    pub async fn commit(mut self) -> Result<()> {
        // In a failed transaction a bare COMMIT rolls back and reports success. The SELECT fails instead.
        self.script("SELECT; COMMIT").await?;
        self.in_transaction = false;
        Ok(())
    }

    pub async fn query<T: FromRow>(&mut self, sql: &str, params: &[&dyn SqlParam]) -> Result<Vec<T>> {
        self.query_with(sql, params, T::from_row).await
    }

    /// For a type that is not the caller's own, which `fields!` can then fill.
    pub async fn query_with<T>(
        &mut self,
        sql: &str,
        params: &[&dyn SqlParam],
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.send()?;
        let answer = watched(&self.db, rows(self.client(), sql, params)).await;
        self.receive(answer)?.iter().map(read).collect()
    }

    /// For a query of two columns: a key and its value.
    pub async fn map<K: Column + Ord, V: Column>(
        &mut self,
        sql: &str,
        params: &[&dyn SqlParam],
    ) -> Result<BTreeMap<K, V>> {
        Ok(self.query_with(sql, params, |row| Ok((row.at(0)?, row.at(1)?))).await?.into_iter().collect())
    }

    pub(super) async fn query_unwatched<T: FromRow>(&mut self, sql: &str, params: &[&dyn SqlParam]) -> Result<Vec<T>> {
        self.send()?;
        let answer = tokio::time::timeout(self.db.timeout, rows(self.client(), sql, params)).await.ok();
        self.receive(answer)?.iter().map(T::from_row).collect()
    }

    pub async fn optional<T: FromRow>(&mut self, sql: &str, params: &[&dyn SqlParam]) -> Result<Option<T>> {
        Ok(self.query(sql, params).await?.pop())
    }

    pub async fn one<T: FromRow>(&mut self, sql: &str, params: &[&dyn SqlParam]) -> Result<T> {
        self.optional(sql, params).await?.ok_or_else(|| Error::Inconsistent(format!("no row for: {}", sql.trim())))
    }

    /// Returns the number of rows affected.
    pub async fn execute(&mut self, sql: &str, params: &[&dyn SqlParam]) -> Result<u64> {
        self.send()?;
        let bound: Vec<_> = params.iter().map(|param| param.bind()).collect();
        let typed: Vec<_> = bound.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone())).collect();
        let answer = watched(&self.db, self.client().execute_typed(sql, &typed)).await;
        self.receive(answer)
    }

    /// Runs statements that have no parameters.
    pub async fn script(&mut self, sql: &str) -> Result<()> {
        self.send()?;
        let answer = watched(&self.db, self.client().batch_execute(sql)).await;
        self.receive(answer)
    }

    fn client(&self) -> &Client {
        self.client.as_ref().expect("present until dropped")
    }

    fn send(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.unanswered, true) { Err(Error::Timeout(self.db.timeout)) } else { Ok(()) }
    }

    fn receive<T>(&mut self, answer: Option<Returned<T>>) -> Result<T> {
        let Some(answer) = answer else {
            // The idle connections take the same path, and each would cost another time-out. Those
            // that have served meanwhile show that only this statement was slow.
            self.db.pool.retain(|_, metrics| metrics.last_used() < self.db.timeout);
            return Err(Error::Timeout(self.db.timeout));
        };
        self.unanswered = false;
        if answer.as_ref().is_err_and(|error| error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION)) {
            // The idle connections lead to the same server. New ones look for the primary.
            self.demoted = true;
            self.db.pool.retain(|_, _| false);
        }
        Ok(answer?)
    }
}

async fn rows(client: &Client, sql: &str, params: &[&dyn SqlParam]) -> Returned<Vec<Row>> {
    let bound: Vec<_> = params.iter().map(|param| param.bind()).collect();
    let typed: Vec<_> = bound.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone())).collect();
    Ok(client.query_typed(sql, &typed).await?.into_iter().map(Row).collect())
}

/// Waits for a statement until the time-out, and meanwhile evicts whoever has stalled in its way.
async fn watched<T>(db: &Db, statement: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        answer = tokio::time::timeout(db.timeout, statement) => answer.ok(),
        never = db.keep_evicting() => never,
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some(client) = self.client.take() else { return };
        let runtime = tokio::runtime::Handle::try_current();
        let is_spent = self.unanswered || self.demoted;
        if let (true, false, Ok(runtime)) = (self.in_transaction, is_spent, runtime) {
            // Closes the connection unless the rollback is seen to succeed.
            let mut rollback = Self::new(self.db.clone(), client);
            rollback.unanswered = true;
            runtime.spawn(async move {
                let answer =
                    tokio::time::timeout(rollback.db.timeout, rollback.client().batch_execute("ROLLBACK")).await;
                rollback.unanswered = !matches!(answer, Ok(Ok(())));
                drop(rollback);
            });
        } else if self.in_transaction || is_spent {
            drop(Object::take(client));
        }
    }
}
