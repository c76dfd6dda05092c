//! Runs one seed after another on one thread and one database, and judges each.

use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use picket_api::Verification;
use picket_platform::{Role, Settings};
use tokio_util::sync::CancellationToken;

use super::database::Database;
use super::faults::{DATABASE_TIMEOUT, Faults, LEASE};
use super::outside::Outside;
use super::pooler::Pooler;
use super::trace::Trace;
use super::workload::{TRADER, TRADERS_ORDERS};
use super::world::World;
use super::{clock, events, sandbox};

pub struct Job {
    database: Database,
    listener: UnixListener,
    model: Role,
    /// That of the undisturbed run.
    digest: String,
}

impl Job {
    pub fn prepare(outside: Outside, server: &str, folder: &Path, number: usize) -> Result<Self> {
        // The port is only a part of the socket's name.
        let port = number + 1;
        let listener = UnixListener::bind(folder.join(format!(".s.PGSQL.{port}")))?;
        listener.set_nonblocking(true)?;
        let host = folder.to_string_lossy().replace('/', "%2F");
        let settings = Settings {
            database_timeout: DATABASE_TIMEOUT,
            lease: LEASE,
            kafka: [("bootstrap.servers".into(), String::new())].into(),
            ..Settings::new(format!("postgres://picket@{host}:{port}/picket?sslmode=disable"))
        };
        let model = Role::connect("simulated", settings, CancellationToken::new())?;
        let database = Database::create(outside, server, &format!("job_{number}"))?;
        let mut job = Self { database, listener, model, digest: String::new() };
        let undisturbed = job.run(None, &mut Trace::default()).context("the undisturbed run failed")?;
        let (trades, strategies) = (undisturbed.counts.trades, undisturbed.counts.strategies);
        ensure!(trades > strategies, "the undisturbed run has only {trades} trades");
        job.digest = undisturbed.digest;
        Ok(job)
    }

    pub fn try_seed(&mut self, seed: u64, trace: &mut Trace) -> Result<()> {
        let digest = self.run(Some(seed), trace)?.digest;
        ensure!(digest == self.digest, "the digest is {digest}, and the undisturbed run's is {}", self.digest);
        Ok(())
    }

    fn run(&mut self, seed: Option<u64>, trace: &mut Trace) -> Result<Verification> {
        let mut faults = seed.map_or_else(Faults::none, Faults::of_seed);
        clock::set(Duration::ZERO);
        events::listen();
        // The roles' back-off takes its jitter from this thread's generator.
        fastrand::seed(faults.rng.u64(..));
        self.database.reset()?;
        sandbox::replace(&self.database, seed.map(|_| faults.rng.fork()))?;
        World::new(&self.model, Pooler::new(&mut self.database, &self.listener), faults, trace).run()?;
        self.check()
    }

    fn check(&mut self) -> Result<Verification> {
        let (Database { outside, direct, .. }, program) = (&self.database, std::env::current_exe()?);
        let verification = outside.run(async || picket_verify::verify(direct, program, true).await)?;
        let faults = verification.checks.iter().filter(|check| !check.ok);
        let faults: Vec<_> = faults.map(|check| format!("{}: {}", check.name, check.detail)).collect();
        ensure!(verification.ok, "verify fails: {}", faults.join("; "));

        let orders = self.database.query(&format!("SELECT number FROM qd_orders WHERE account_id = {TRADER}"))?.len();
        ensure!(orders == TRADERS_ORDERS, "the trader placed {TRADERS_ORDERS} orders and has {orders}");
        for (wrong, sql) in [
            ("a shadow of the same build differs", "SELECT d::text FROM qd_shadow_differences d"),
            ("a script was quarantined", "SELECT reason FROM qd_quarantines"),
            ("a shard with sound data was reported as stuck", "SELECT reason FROM qd_shard_faults"),
            ("a real message was taken for a dead letter", "SELECT reason FROM qd_dead_letters"),
        ] {
            let found = self.database.query(sql)?;
            ensure!(found.is_empty(), "{wrong}: {}", found.join("; "));
        }
        Ok(verification)
    }
}
