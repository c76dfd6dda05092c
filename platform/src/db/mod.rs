//! PostgreSQL. Every wait is bounded, and nothing outlives a transaction unless the connection's
//! [`Route`] allows it, so it works through PgBouncer in transaction mode.
//!
//! Many statements look up a list of keys as `unnest(…) w, LATERAL (SELECT … LIMIT 1)`, or with
//! `OFFSET 0` where a key has several rows. Either clause stops the planner from merging the subquery
//! into a join, so each key stays one index lookup. Otherwise the statistics of a table that was
//! nearly empty a moment ago can make it scan the whole table. A statement that changes the rows
//! finds their `ctid` by such a lookup, under a lock that keeps other writers away. Of two indexes that start
//! with the same column, the planner may take either for an empty table, so an `ORDER BY` names the right one.
//!
//! Long lists of rows are sent as `SELECT unnest($1), unnest($2)`. In a `FROM`, each array would first be copied.

mod column;
mod connection;
mod cursor;
mod numeric;
mod pipeline;
mod pool;
mod route;
mod row;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, PoolError};
use tokio::sync::Semaphore;

pub use self::column::{Column, SqlParam, column};
pub(crate) use self::column::{columns, named_columns};
pub use self::cursor::Cursor;
use self::pool::{Connector, Pool, Pooled};
pub use self::route::Route;
pub use self::row::{FromRow, Row};
pub use self::session::Session;
use crate::{Error, Result, Settings};

const POOL_SIZE: usize = 12;
const PATIENT_TIMEOUT: Duration = Duration::from_secs(3_600);
/// How long a statement waits before its blockers are looked at, and between two looks.
const EVICTION_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Db {
    pool: Pool,
    /// For evictions, which must not queue behind the sessions that they are to free.
    spare: Pool,
    /// One look at a time serves all of the process's waiting statements.
    evicting: Arc<Semaphore>,
    timeout: Duration,
    /// The configured time-out, which `with_timeout` does not change.
    connect_timeout: Duration,
    /// A session that blocks another and has kept silent this long is evicted.
    stall: Duration,
    is_routine: bool,
}

impl Db {
    /// Checks the settings. Connections are made when they are first needed.
    pub fn connect(settings: &Settings, role: &str) -> Result<Self> {
        let (config, tls) = connection::parse(&settings.database_url, role)?;
        let pool = |size| Connector(Manager::new(config.clone(), tls.clone())).pool(size);
        Ok(Self {
            pool: pool(POOL_SIZE),
            spare: pool(1),
            evicting: Arc::new(Semaphore::new(1)),
            timeout: settings.database_timeout,
            connect_timeout: settings.database_timeout,
            stall: settings.lease,
            is_routine: false,
        })
    }

    /// The same pool with another time-out for each statement.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// For work that reads whole tables.
    pub fn patient(&self) -> Self {
        self.with_timeout(PATIENT_TIMEOUT)
    }

    /// For statements that run on every bar or all day. Each is prepared, and planned once for all values
    /// and for tables of any size. So it must reach the rows of a table that can grow by key, and name the
    /// columns that it returns, which a migration must not change. [`Session::plan_afresh`] is for the others.
    pub fn routine(&self) -> Self {
        Self { is_routine: true, ..self.clone() }
    }

    /// A connection on which each statement commits by itself.
    pub async fn session(&self) -> Result<Session> {
        Session::open(self.clone(), self.take(&self.pool).await?).await
    }

    pub async fn begin(&self) -> Result<Session> {
        self.session().await?.begin("READ COMMITTED").await
    }

    /// A read-only transaction in which every statement sees the same moment.
    pub async fn snapshot(&self) -> Result<Session> {
        self.session().await?.begin("REPEATABLE READ, READ ONLY").await
    }

    pub async fn query<T: FromRow>(&self, sql: &str, params: &[&dyn SqlParam]) -> Result<Vec<T>> {
        self.session().await?.query(sql, params).await
    }

    pub async fn query_with<T>(
        &self,
        sql: &str,
        params: &[&dyn SqlParam],
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.session().await?.query_with(sql, params, read).await
    }

    pub async fn map<K: Column + Ord, V: Column>(&self, sql: &str, params: &[&dyn SqlParam]) -> Result<BTreeMap<K, V>> {
        self.session().await?.map(sql, params).await
    }

    pub async fn one<T: FromRow>(&self, sql: &str, params: &[&dyn SqlParam]) -> Result<T> {
        self.session().await?.one(sql, params).await
    }

    pub async fn optional<T: FromRow>(&self, sql: &str, params: &[&dyn SqlParam]) -> Result<Option<T>> {
        self.session().await?.optional(sql, params).await
    }

    pub async fn execute(&self, sql: &str, params: &[&dyn SqlParam]) -> Result<u64> {
        self.session().await?.execute(sql, params).await
    }

    async fn take(&self, pool: &Pool) -> Result<Pooled> {
        // A connection is finished and pooled even if its caller gives up. Otherwise a server that is
        // slow to accept would be asked again and again, and a hasty caller would never get one.
        let (pool, limit) = (pool.clone(), self.connect_timeout.max(self.timeout));
        let taking = tokio::spawn(async move { tokio::time::timeout(limit, pool.get()).await });
        match tokio::time::timeout(self.timeout, taking).await {
            Ok(Ok(Ok(Ok(client)))) => Ok(client),
            Ok(Ok(Ok(Err(PoolError::Backend(error))))) => Err(error.into()),
            _ => Err(Error::Timeout(self.timeout)),
        }
    }

    /// Runs beside a waiting statement. Each look is a task, because cancelling one would cost its connection.
    async fn keep_evicting(&self) -> ! {
        loop {
            tokio::time::sleep(EVICTION_INTERVAL).await;
            if let Ok(turn) = self.evicting.clone().try_acquire_owned() {
                let db = self.with_timeout(self.connect_timeout);
                tokio::spawn(async move {
                    _ = db.evict_stalled().await;
                    tokio::time::sleep(EVICTION_INTERVAL / 2).await;
                    drop(turn);
                });
            }
        }
    }

    /// Ends Picket's own sessions that block another of them while they wait on a silent client.
    /// No server time-out does this for a client that froze in the middle of a message.
    async fn evict_stalled(&self) -> Result<()> {
        const EVICT: &str = "
            SELECT blocker.application_name, pg_terminate_backend(blocker.pid)
            FROM pg_stat_activity blocker
            WHERE blocker.application_name LIKE 'picket %' AND blocker.usename = current_user
              AND blocker.wait_event_type = 'Client'
              AND blocker.state_change < clock_timestamp() - $1 * interval '1 second'
              AND blocker.pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
                                  WHERE wait_event_type = 'Lock' AND datname = current_database()
                                    AND application_name LIKE 'picket %')";
        let mut session = Session::new(self.clone(), self.take(&self.spare).await?);
        for role in session.query_unwatched::<String>(EVICT, &[&self.stall.as_secs_f64()]).await? {
            metrics::counter!("picket_sessions_evicted_total").increment(1);
            tracing::warn!(role, "evicted a stalled session that held a lock");
        }
        Ok(())
    }
}
