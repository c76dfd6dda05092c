//! The HTTP API and the console. A process keeps no state that matters, so any number may run.

mod access;
mod api;
mod connections;
mod console;
mod directory;
mod http_error;
mod input;
mod limits;
mod observe;
mod scripts;
mod status;
mod tokens;
mod warm_up;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::middleware;
use picket_api::Steered;
use picket_dispatcher::steering::{self, Steer};
use picket_dispatcher::{Refusal, bars};
use picket_ledger::leaderboard::{self, Reader};
use picket_order_gateway::Desk;
use picket_platform::{Error, Result, Role, setting};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use self::access::Doorkeeper;
use self::connections::Connections;
use self::console::throughput::Throughput;
use self::limits::Slots;
use self::scripts::RecentScripts;
pub use self::tokens::{ACCOUNT_TOKEN_PREFIX, Grants};

/// Sweeps that are added within this are started together. A bar for one of them starts it at once.
const START_INTERVAL: Duration = Duration::from_millis(100);

/// What every request shares.
struct Server {
    role: Role,
    /// This binary, which runs again as the sandbox.
    program: PathBuf,
    doorkeeper: Doorkeeper,
    desk: Desk,
    leaderboard: Reader,
    bar_limits: bars::Limits,
    slots: Slots,
    recent_scripts: RecentScripts,
    throughput: Throughput,
    /// Told of each sweep that is added.
    added: Notify,
}

type App = Arc<Server>;

impl Server {
    async fn steer(&self, name: &str, steer: Steer) -> Result<Steered, Refusal> {
        let steered = steering::steer(&self.role.db, name, steer).await?;
        self.role.kafka.wake_dispatcher();
        Ok(steered)
    }

    async fn start_sweeps(&self) {
        let wake = async || -> Result<()> {
            self.added.notified().await;
            self.role.kafka.wake_dispatcher();
            Ok(())
        };
        self.role.repeat("start sweeps", START_INTERVAL, wake).await;
    }
}

pub async fn run(role: Role, program: PathBuf) -> Result<()> {
    let listening = role.require("not listening yet");
    let address = setting("PICKET_API_ADDR")?.unwrap_or(SocketAddr::from(([127, 0, 0, 1], 8080)));
    let connections = Connections::from_env()?;
    let app = Arc::new(Server {
        doorkeeper: Doorkeeper::from_env(role.db.clone())?,
        desk: Desk::start(role.db.clone()),
        leaderboard: Reader::connect(&role.db, &leaderboard::redis_url()?)?,
        bar_limits: bars::Limits::from_env()?,
        slots: Slots::default(),
        recent_scripts: RecentScripts::default(),
        throughput: Throughput::default(),
        added: Notify::new(),
        program,
        role: role.clone(),
    });
    let routes = console::routes(&app)
        .nest(picket_api::PREFIX, api::routes(&app))
        .layer(middleware::from_fn(observe::request))
        .with_state(app.clone());

    let refused = |error| Error::Setting(format!("cannot listen on {address} (PICKET_API_ADDR): {error}"));
    let listener = TcpListener::bind(address).await.map_err(refused)?;
    tracing::info!(address = %listener.local_addr().map_err(refused)?, "API open");
    listening.set(true);
    let serve = connections.serve(listener, routes, &role.shutdown);
    tokio::join!(serve, app.doorkeeper.forget_idle_callers(&role), app.throughput.sample(&role), app.start_sweeps());
    role.kafka.flush().await;
    Ok(())
}
