//! The life of a service process: start, readiness and shutdown.

use std::io::IsTerminal;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::backoff::Backoff;
use crate::db::Db;
use crate::format::{REPORT_INTERVAL, Reader};
use crate::kafka::{Kafka, Presence};
use crate::ops::{self, Condition, Readiness};
use crate::{Error, Result, Settings, schema};

/// From SIGTERM to exit, whatever is unreachable. Orchestrators kill after 10 s.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(8);
const FAREWELL_LIMIT: Duration = Duration::from_millis(500);
const PRESENCE_RETRY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Role {
    pub db: Db,
    pub kafka: Kafka,
    pub settings: Settings,
    /// Cancelled by SIGTERM or SIGINT.
    pub shutdown: CancellationToken,
    readiness: Readiness,
}

pub fn init_logging() {
    // librdkafka reports each failed reconnection twice; the client's own error event is enough.
    let filter = EnvFilter::try_from_env("PICKET_LOG")
        .unwrap_or_else(|_| EnvFilter::new("info,librdkafka=off,tokio_postgres=warn"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal());
    _ = if std::env::var("PICKET_LOG_FORMAT").is_ok_and(|format| format == "json") {
        logs.json().flatten_event(true).try_init()
    } else {
        logs.try_init()
    };
}

impl Role {
    /// Returns at once: PostgreSQL and Kafka are reached when they are first needed.
    pub fn connect(name: &'static str, settings: Settings, shutdown: CancellationToken) -> Result<Self> {
        let (db, kafka) = (Db::connect(&settings, name)?, Kafka::connect(&settings, name)?);
        Ok(Self { db, kafka, settings, shutdown, readiness: Readiness::default() })
    }

    /// Waits for a schema that this build runs on, then runs `service` until it returns. The service should
    /// return soon after `shutdown` is cancelled, which a schema or format that is too new also does.
    pub async fn run<E: From<Error>, F: Future<Output = Result<(), E>>>(
        name: &'static str,
        service: impl FnOnce(Self) -> F,
    ) -> Result<(), E> {
        init_logging();
        // A dead task would leave a process that looks healthy and does nothing.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            if name != "api" {
                std::process::exit(101);
            }
        }));
        let shutdown = on_signal()?;
        let role = Self::connect(name, Settings::from_env()?, shutdown.clone())?;
        let started = role.require("starting or stopping");
        ops::serve(role.settings.ops_address, role.db.clone(), role.readiness.clone()).await?;
        let (db, reader) = (role.db.routine(), Reader::new(name));
        match shutdown.run_until_cancelled(await_fit(&db, &reader, &mut Backoff::new("start"))).await {
            Some(outcome) => outcome?,
            None => return Ok(()),
        }

        tracing::info!(role = name, version = env!("CARGO_PKG_VERSION"), "started");
        let service = service(role);
        let mut outdated = None;
        let serving = async {
            started.set(true);
            outdated = shutdown.run_until_cancelled(until_outdated(&db, &reader)).await;
            started.set(false);
            shutdown.cancel();
            tokio::time::sleep(SHUTDOWN_LIMIT).await;
        };
        // Biased, so that the service has added its own conditions before the role can be ready.
        let outcome = tokio::select! {
            biased;
            outcome = service => outcome,
            () = serving => Ok(()),
        };
        _ = tokio::time::timeout(FAREWELL_LIMIT, reader.leave(&db)).await;
        outdated.map_or(outcome, |error| Err(error.into()))
    }

    /// Adds a condition of readiness. Until it is set, `/readyz` answers with `unmet`.
    pub fn require(&self, unmet: &'static str) -> Condition {
        self.readiness.require(unmet)
    }

    /// Holds while PostgreSQL answers. A consumer that is cut off from it for a whole time-out then
    /// hands its partitions to one that is not.
    pub fn presence(&self) -> Presence {
        let (presence, db) = (Presence::lapsed(), self.db.routine());
        let (extended, timeout) = (presence.clone(), self.settings.database_timeout);
        tokio::spawn(async move {
            loop {
                let mut pause = PRESENCE_RETRY;
                if db.execute("SELECT", &[]).await.is_ok() {
                    pause = timeout / 5;
                    extended.extend(timeout + pause);
                }
                tokio::time::sleep(pause).await;
            }
        });
        presence
    }

    /// Runs `attempt` again and again, `pause` apart and with back-off after a failure, until shutdown.
    pub async fn repeat<E: std::fmt::Display>(
        &self,
        task: &'static str,
        pause: Duration,
        mut attempt: impl AsyncFnMut() -> Result<(), E>,
    ) {
        let mut backoff = Backoff::new(task);
        let work = async {
            loop {
                if backoff.after(attempt().await).await.is_some() && !pause.is_zero() {
                    tokio::time::sleep(pause).await;
                }
            }
        };
        // Dropping an attempt is as safe as a crash: its transaction commits whole or not at all.
        self.shutdown.run_until_cancelled(work).await;
    }
}

fn on_signal() -> Result<CancellationToken> {
    let shutdown = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signal = signal(kind).map_err(|error| Error::Setting(format!("cannot catch signals: {error}")))?;
        let shutdown = shutdown.clone();
        tokio::spawn(async move {
            signal.recv().await;
            shutdown.cancel();
            // A thread, because closing a Kafka client can block the runtime's.
            std::thread::spawn(|| {
                std::thread::sleep(SHUTDOWN_LIMIT);
                tracing::warn!("leaving without a clean stop");
                std::process::exit(0);
            });
        });
    }
    Ok(shutdown)
}

/// Returns once this build can run on the database, or never will.
async fn await_fit(db: &Db, reader: &Reader, backoff: &mut Backoff) -> Result<()> {
    loop {
        let fit = async {
            schema::check(db).await?;
            reader.report(db).await
        };
        match fit.await {
            Err(error) if error.outdates_this_build() => return Err(error),
            outcome => {
                if backoff.after(outcome).await.is_some() {
                    return Ok(());
                }
            }
        }
    }
}

async fn until_outdated(db: &Db, reader: &Reader) -> Error {
    let mut backoff = Backoff::new("schema");
    loop {
        tokio::time::sleep(REPORT_INTERVAL).await;
        if let Err(error) = await_fit(db, reader, &mut backoff).await {
            return error;
        }
    }
}
