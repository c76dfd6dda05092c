//! One connection, in or out of a transaction.

use std::collections::BTreeMap;

use tokio_postgres::error::SqlState;

use super::pipeline::{self, Reply, Request};
use super::pool::Pooled;
use super::{Column, Db, FromRow, Route, Row, SqlParam};
use crate::{Error, Result};

/// A plan that is kept may have been made for an empty table, so it must use an index wherever there is one.
/// Unlike a bitmap, a plain scan of an index also marks the dead rows that it meets.
const ROUTINE_PLANNING: [(&str, &str); 3] =
    [("plan_cache_mode", "force_generic_plan"), ("enable_seqscan", "off"), ("enable_bitmapscan", "off")];

fn planning(scope: &str, is_routine: bool) -> String {
    let set = |(name, value)| format!("SET {scope} {name} = {};", if is_routine { value } else { "DEFAULT" });
    ROUTINE_PLANNING.map(set).concat()
}

/// Dropping it rolls back an open transaction.
pub struct Session {
    db: Db,
    connection: Option<Pooled>,
    in_transaction: bool,
    /// The planner has [`ROUTINE_PLANNING`].
    is_routine: bool,
    /// The `BEGIN`, until it is sent.
    opening: Option<Request>,
    queued: Vec<Request>,
    /// A statement was sent and no reply came, so the connection cannot be used again.
    unanswered: bool,
    /// Its server or its prepared statements are of no more use, so the pool must not get it back.
    outdated: bool,
}

type Returned<T> = std::result::Result<T, tokio_postgres::Error>;

impl Session {
    pub(super) fn new(db: Db, connection: Pooled) -> Self {
        let (in_transaction, opening, queued, unanswered, outdated) = Default::default();
        let is_routine = connection.is_routine;
        Self { db, connection: Some(connection), in_transaction, is_routine, opening, queued, unanswered, outdated }
    }

    /// With the planner's settings for the work of `db`, if the connection can keep them.
    pub(super) async fn open(db: Db, connection: Pooled) -> Result<Self> {
        let is_routine = db.is_routine && connection.route == Route::Direct;
        let mut session = Self::new(db, connection);
        if session.is_routine != is_routine {
            // A table without an index looks so costly under them that its scan would be compiled.
            let jit = if is_routine { "off" } else { "DEFAULT" };
            session.script(&format!("{} SET jit = {jit}", planning("SESSION", is_routine))).await?;
            session.is_routine = is_routine;
            session.connection.as_mut().expect("present until dropped").is_routine = is_routine;
        }
        Ok(session)
    }

    pub(super) async fn begin(mut self, isolation: &str) -> Result<Self> {
        let ms = self.db.timeout.as_millis();
        let planning = if self.is_routine == self.db.is_routine { String::new() } else { planning("LOCAL", true) };
        (self.in_transaction, self.is_routine) = (true, self.db.is_routine);
        // Compiling a plan takes longer than any of these statements.
        self.opening = Some(Request::Script(format!(
            "BEGIN ISOLATION LEVEL {isolation}; SET LOCAL jit = off; {planning}
             SET LOCAL statement_timeout = {ms}; SET LOCAL idle_in_transaction_session_timeout = {}",
            ms * 4
        )));
        // A routine transaction starts with a query that only locks or reads, which is harmless should the `BEGIN`
        // before it fail. So those two are sent together.
        if !self.is_routine {
            self.send_opening().await?;
        }
        Ok(self)
    }

    /// After an error the outcome is unknown: the caller must read it from the database.
    pub async fn commit(mut self) -> Result<()> {
        // In a failed transaction a bare COMMIT rolls back and reports success. The SELECT fails instead.
        self.script("SELECT; COMMIT").await?;
        self.in_transaction = false;
        Ok(())
    }

    /// The rest of the transaction is no [routine](Db::routine) work: each statement is planned for its values.
    pub fn plan_afresh(&mut self) {
        assert!(self.in_transaction, "the settings end with the transaction");
        if std::mem::take(&mut self.is_routine) {
            self.queued.push(Request::Script(planning("LOCAL", false)));
        }
    }

    /// Sends a statement together with the next that is waited for, or with the commit. That one gets its error.
    pub fn queue(&mut self, sql: &str, params: &[&dyn SqlParam]) {
        assert!(self.in_transaction, "only a commit is sure to follow");
        self.queued.push(self.statement(sql, params));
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
        if !self.queued.is_empty() {
            self.send_opening().await?;
        }
        self.exchange(self.statement(sql, params)).await?.rows.iter().map(read).collect()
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
        let requests = [self.statement(sql, params)];
        let answer = tokio::time::timeout(self.db.timeout, pipeline::run(&self.connection().client, &requests)).await;
        self.receive(answer.ok())?.rows.iter().map(T::from_row).collect()
    }

    pub async fn optional<T: FromRow>(&mut self, sql: &str, params: &[&dyn SqlParam]) -> Result<Option<T>> {
        Ok(self.query(sql, params).await?.pop())
    }

    pub async fn one<T: FromRow>(&mut self, sql: &str, params: &[&dyn SqlParam]) -> Result<T> {
        self.optional(sql, params).await?.ok_or_else(|| Error::Inconsistent(format!("no row for: {}", sql.trim())))
    }

    /// Returns the number of rows affected.
    pub async fn execute(&mut self, sql: &str, params: &[&dyn SqlParam]) -> Result<u64> {
        self.send_opening().await?;
        Ok(self.exchange(self.statement(sql, params)).await?.affected)
    }

    /// Runs statements that have no parameters.
    pub async fn script(&mut self, sql: &str) -> Result<()> {
        self.send_opening().await?;
        self.exchange(Request::Script(sql.into())).await.map(drop)
    }

    pub fn route(&self) -> Route {
        self.connection().route
    }

    fn connection(&self) -> &Pooled {
        self.connection.as_ref().expect("present until dropped")
    }

    fn statement(&self, sql: &str, params: &[&dyn SqlParam]) -> Request {
        Request::statement(sql, params, self.is_routine && self.route() != Route::Pooler)
    }

    async fn send_opening(&mut self) -> Result<()> {
        let Some(opening) = self.opening.take() else { return Ok(()) };
        self.run(&[opening]).await.map(drop)
    }

    async fn exchange(&mut self, request: Request) -> Result<Reply> {
        let requests = Vec::from_iter(self.opening.take().into_iter().chain(self.queued.drain(..)).chain([request]));
        self.run(&requests).await
    }

    async fn run(&mut self, requests: &[Request]) -> Result<Reply> {
        self.send()?;
        let answer = watched(&self.db, pipeline::run(&self.connection().client, requests)).await;
        self.receive(answer)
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
        // The server takes no writes any more, a migration has changed what a prepared statement returns, or a
        // pooler has stopped keeping those.
        const OUTDATING: [SqlState; 4] = [
            SqlState::READ_ONLY_SQL_TRANSACTION,
            SqlState::FEATURE_NOT_SUPPORTED,
            SqlState::INVALID_SQL_STATEMENT_NAME,
            SqlState::DUPLICATE_PSTATEMENT,
        ];
        if answer.as_ref().is_err_and(|error| error.code().is_some_and(|code| OUTDATING.contains(code))) {
            // The idle connections are no better. New ones look for the primary, and for their route.
            self.outdated = true;
            self.db.pool.retain(|_, _| false);
        }
        Ok(answer?)
    }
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
        let Some(connection) = self.connection.take() else { return };
        let runtime = tokio::runtime::Handle::try_current();
        let (has_begun, is_spent) = (self.in_transaction && self.opening.is_none(), self.unanswered || self.outdated);
        if let (true, false, Ok(runtime)) = (has_begun, is_spent, runtime) {
            // Closes the connection unless the rollback is seen to succeed.
            let mut rollback = Self::new(self.db.clone(), connection);
            rollback.unanswered = true;
            runtime.spawn(async move {
                let sent = rollback.connection().client.batch_execute("ROLLBACK");
                let answer = tokio::time::timeout(rollback.db.timeout, sent).await;
                rollback.unanswered = !matches!(answer, Ok(Ok(())));
                drop(rollback);
            });
        } else if has_begun || is_spent {
            drop(Pooled::take(connection));
        }
    }
}
