//! A simulated process: a role on a runtime of its own, which runs only when the scheduler lets it.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use picket_platform::Role;
use picket_platform::db::Db;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::workload::Input;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// What the API does for its callers.
    Input,
    Dispatcher,
    /// Of this fleet.
    Worker(&'static str),
    Gateway,
    Ledger,
}

/// A place in the fleet, which a new process takes after each exit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub Kind, pub u8);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self(Kind::Worker(fleet), number) => write!(f, "worker-{fleet}-{number}"),
            Self(kind, number) => write!(f, "{}-{number}", format!("{kind:?}").to_lowercase()),
        }
    }
}

/// Dropping it is `kill -9`: its tasks are never polled again.
pub struct Process {
    /// One future, which this polls only when it has been woken.
    service: FuturesUnordered<LocalBoxFuture<'static, Result<()>>>,
    runtime: Runtime,
    at_rest: Arc<Notify>,
    pub shutdown: CancellationToken,
}

impl Process {
    /// It shares only `model`'s settings, and its Kafka client, for which the stand-in answers.
    pub fn start(kind: Kind, model: &Role, input: Rc<Input>) -> Result<Self> {
        let (at_rest, shutdown, mut role) = (Arc::new(Notify::new()), CancellationToken::new(), model.clone());
        (role.db, role.shutdown) = (Db::connect(&role.settings, "simulated")?, shutdown.clone());
        let parking = at_rest.clone();
        let runtime =
            Builder::new_current_thread().enable_all().on_thread_park(move || parking.notify_waiters()).build()?;
        let service = async move {
            match kind {
                Kind::Input => role.shutdown.run_until_cancelled(input.serve(&role)).await.unwrap_or(Ok(()))?,
                Kind::Dispatcher => picket_dispatcher::run(role).await?,
                Kind::Worker(fleet) => picket_evaluator::run(role, fleet.parse()?, std::env::current_exe()?).await?,
                Kind::Gateway => picket_order_gateway::run(role).await?,
                Kind::Ledger => picket_ledger::start_booking(&role, Arc::default())?.await,
            }
            Ok(())
        };
        Ok(Self { service: FuturesUnordered::from_iter([service.boxed_local()]), runtime, at_rest, shutdown })
    }

    /// Runs it until all of its tasks wait. Returns whether it has exited.
    pub fn run(&mut self) -> Result<bool> {
        let rest = async {
            // Lets the runtime look at its sockets and timers.
            tokio::task::yield_now().await;
            self.at_rest.notified().await;
        };
        let run = async {
            tokio::select! {
                biased;
                Some(outcome) = self.service.next() => outcome.map(|()| true),
                () = rest => Ok(false),
            }
        };
        catch_unwind(AssertUnwindSafe(|| self.runtime.block_on(run))).unwrap_or_else(|_| Err(anyhow!("it panicked")))
    }
}
