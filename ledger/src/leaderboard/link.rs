//! The connection to Redis, and where this installation's keys are.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use picket_platform::db::Db;
use picket_platform::{Error, Result};
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ErrorKind, FromRedisValue, InfoDict, RedisError, RedisResult, ScriptInvocation,
};
use tokio::sync::OnceCell;
use tokio::time::Instant;

/// After a failure, calls fail at once for this long, so that few of them wait for a time-out.
const REST: Duration = Duration::from_secs(1);
/// The scripts use `UNLINK`, from 4, and are replicated by their effects, from 5.
const OLDEST_VERSION: u32 = 5;

pub(super) struct Link {
    db: Db,
    client: Client,
    timeout: Duration,
    prefix: OnceCell<String>,
    state: Mutex<State>,
}

enum State {
    Connected(MultiplexedConnection),
    Away { until: Instant, cause: String },
}

impl Link {
    pub fn new(db: &Db, url: &str, timeout: Duration) -> Result<Self> {
        // The library's own message may quote the address, and with it a password.
        let refused =
            |_| Error::Setting("REDIS_URL must look like redis://:PASSWORD@HOST:PORT, or rediss:// for TLS".into());
        let state = Mutex::new(State::Away { until: Instant::now(), cause: String::new() });
        Ok(Self {
            db: db.clone(),
            client: Client::open(url).map_err(refused)?,
            timeout,
            prefix: OnceCell::new(),
            state,
        })
    }

    pub async fn prefix(&self) -> Result<&str> {
        let read = || self.db.one("SELECT 'picket:{' || id || '}:' FROM qd_installation", &[]);
        self.prefix.get_or_try_init(read).await.map(String::as_str)
    }

    /// Any failure closes the connection: after a time-out it may lead nowhere.
    pub async fn call<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> RedisResult<T> {
        script.invoke_async(&mut self.connection().await?).await.inspect_err(|error| self.fail(error))
    }

    /// While one caller tries to connect, the others fail rather than wait for it.
    async fn connection(&self) -> RedisResult<MultiplexedConnection> {
        match &mut *self.state() {
            State::Connected(connection) => return Ok(connection.clone()),
            State::Away { until, cause } if Instant::now() < *until => {
                return Err((ErrorKind::Io, "not connected", cause.clone()).into());
            }
            State::Away { until, .. } => *until = Instant::now() + self.timeout,
        }
        let connection = self.connect().await.inspect_err(|error| self.fail(error))?;
        *self.state() = State::Connected(connection.clone());
        Ok(connection)
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let timeout = Some(self.timeout);
        let config = AsyncConnectionConfig::new().set_connection_timeout(timeout).set_response_timeout(timeout);
        let mut connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        match redis::cmd("INFO").query_async(&mut connection).await.map(|info| unfitness(&info)) {
            Ok(Some(why)) => Err((ErrorKind::InvalidClientConfig, "REDIS_URL names an unfit server", why).into()),
            Err(error) if error.is_io_error() => Err(error),
            // An ACL may forbid the question and still allow the work.
            _ => Ok(connection),
        }
    }

    fn fail(&self, cause: &RedisError) {
        *self.state() = State::Away { until: Instant::now() + REST, cause: cause.to_string() };
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

fn unfitness(info: &InfoDict) -> Option<String> {
    if info.get("cluster_enabled") == Some(1) {
        return Some("it is part of a Redis Cluster, and Picket needs a single server".into());
    }
    let version: String = info.get("redis_version")?;
    let major: u32 = version.split('.').next()?.parse().ok()?;
    (major < OLDEST_VERSION).then(|| format!("it is Redis {version}, and Picket needs {OLDEST_VERSION} or later"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_old_version_is_unfit() {
        let judge = |version| unfitness(&InfoDict::new(&format!("redis_version:{version}\r\ncluster_enabled:0\r\n")));
        assert_eq!(judge("4.0.14").unwrap(), "it is Redis 4.0.14, and Picket needs 5 or later");
        assert_eq!(["5.0.3", "6.0.16", "10.0.0"].map(judge), [None, None, None]);
    }
}
