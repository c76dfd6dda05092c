//! One job's database, which has the simulated clock and is emptied for each run.

use std::time::Duration;

use anyhow::Result;
use picket_platform::db::Db;
use picket_platform::{Settings, schema};
use url::Url;

use super::backend::Backend;
use super::clock;
use super::outside::Outside;

/// Its clock moves in such steps, since each costs a statement.
const RESOLUTION_MICROS: u128 = 20_000;

pub struct Database {
    pub outside: Outside,
    /// For work outside the simulation.
    pub direct: Db,
    url: Url,
    control: Backend,
    /// Kept from run to run, because a new one takes longer to warm up than a run's statements do.
    idle: Vec<Backend>,
    micros: u128,
}

impl Database {
    pub fn create(outside: Outside, server: &str, name: &str) -> Result<Self> {
        let mut url: Url = server.parse()?;
        let mut server = Backend::connect(&outside, &url)?;
        server.query(&format!("CREATE DATABASE {name}"))?;
        // The pooler finds deadlocks, which the server would do by its own clock.
        server.query(&format!(
            "ALTER DATABASE {name} SET search_path = public, simulated, pg_catalog;
             ALTER DATABASE {name} SET deadlock_timeout = '1d'"
        ))?;
        url.set_path(name);
        let mut control = Backend::connect(&outside, &url)?;
        control.query(include_str!("setup.sql"))?;
        let direct = Db::connect(&Settings::new(url.to_string()), "simulation")?.patient();
        outside.run(async || schema::migrate(&direct).await)?;
        control.query(include_str!("pristine.sql"))?;
        Ok(Self { outside, direct, url, control, idle: Vec::new(), micros: 0 })
    }

    pub fn reset(&mut self) -> Result<()> {
        self.query("CALL simulated.reset()")?;
        // Each run leaves dead rows in these, and autovacuum is off.
        self.query("VACUUM pg_class, simulated.pg_stat_activity").map(drop)
    }

    /// Outside any role's transaction.
    pub fn query(&mut self, sql: &str) -> Result<Vec<String>> {
        self.control.query(sql)
    }

    pub fn catch_up_with_clock(&mut self) -> Result<()> {
        let micros = micros(clock::now());
        if std::mem::replace(&mut self.micros, micros) != micros {
            self.query(&format!("SELECT setval('simulated.clock', {micros})"))?;
        }
        Ok(())
    }

    pub fn take(&mut self) -> Result<Backend> {
        self.idle.pop().map_or_else(|| Backend::connect(&self.outside, &self.url), Ok)
    }

    pub fn give_back(&mut self, mut backend: Backend) -> Result<()> {
        if backend.in_transaction {
            backend.query("ROLLBACK")?;
        }
        self.idle.push(backend);
        Ok(())
    }

    /// Ends the statement with which `backend` waits for a lock.
    pub fn cancel(&mut self, backend: &mut Backend) -> Result<()> {
        self.query(&format!("SELECT pg_cancel_backend({})", backend.pid))?;
        backend.reply(None).map(drop)
    }
}

/// What the database's clock shows at this time of a run.
pub fn micros(time: Duration) -> u128 {
    (clock::EPOCH + time).as_micros() / RESOLUTION_MICROS * RESOLUTION_MICROS
}
