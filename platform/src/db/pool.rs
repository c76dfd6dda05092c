//! The pool's connections, and when it gives one up.

use std::time::Duration;

use deadpool::managed::{self, Metrics, QueueMode, RecycleError, RecycleResult};
use deadpool_postgres::{ClientWrapper, Manager};
use tokio_postgres::{Error, SimpleQueryMessage};

use super::route::Route;

/// How long a process that only reads may go on reading from a server that is no longer the primary.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(super) type Pool = managed::Pool<Connector>;
pub(super) type Pooled = managed::Object<Connector>;

pub(super) struct Connection {
    pub client: ClientWrapper,
    pub route: Route,
    /// Its server session has the planner's settings for routine work.
    pub is_routine: bool,
}

pub(super) struct Connector(pub Manager);

impl Connector {
    /// The connection that was used last is taken first, since it has the statements prepared.
    pub fn pool(self, size: usize) -> Pool {
        Pool::builder(self).max_size(size).queue_mode(QueueMode::Lifo).build().expect("it has no time-outs to set up")
    }
}

impl managed::Manager for Connector {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection, Error> {
        let client = self.0.create().await?;
        Ok(Connection { route: Route::find(&client).await?, client, is_routine: false })
    }

    /// The driver asks only a new connection whether its server takes writes. This asks again, when a
    /// connection is first taken in each interval of its life.
    async fn recycle(&self, Connection { client, .. }: &mut Connection, metrics: &Metrics) -> RecycleResult<Error> {
        self.0.recycle(client, metrics).await?;
        let interval = |age: Duration| age.as_secs() / CHECK_INTERVAL.as_secs();
        let is_due = interval(metrics.age()) != interval(metrics.age().saturating_sub(metrics.last_used()));
        let says_on =
            |message: &SimpleQueryMessage| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == Some("on"));
        if is_due && client.simple_query("SHOW transaction_read_only").await?.iter().any(says_on) {
            return Err(RecycleError::message("the server takes no writes"));
        }
        Ok(())
    }

    fn detach(&self, connection: &mut Connection) {
        self.0.detach(&mut connection.client);
    }
}
