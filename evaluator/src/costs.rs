//! `qd_strategy_costs`: which strategies cost the most, averaged over the last seconds as a system's load is.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use picket_api::StrategyCost;
use picket_platform::db::{Db, Row, column};
use picket_platform::worker::Worker;
use picket_platform::{Result, fields};
use picket_strategy::Cost;
use picket_trading::{AccountId, Load};

const REPORT_INTERVAL: Duration = Duration::from_secs(2);
const AVERAGED_SECONDS: f64 = 10.0;
/// In cores. A sample or two of the clock stays below it.
const NEGLIGIBLE: f64 = 0.003;
const REMEMBERED: usize = 1_000;
const REPORTED: usize = 10;
const ORDER_SECONDS: f64 = Load::rows(1).time().as_secs_f64();

#[derive(Clone, Copy, Default)]
struct Rate {
    cores: f64,
    orders: f64,
}

impl Rate {
    /// In cores, here and after here.
    fn total(self) -> f64 {
        self.cores + self.orders * ORDER_SECONDS
    }
}

pub(crate) struct Costs {
    rates: BTreeMap<AccountId, Rate>,
    faded_at: Instant,
    has_rows: bool,
}

impl Costs {
    pub fn new() -> Self {
        Self { rates: BTreeMap::new(), faded_at: Instant::now(), has_rows: false }
    }

    pub fn add(&mut self, costs: &[(AccountId, Cost)]) {
        for (account, Cost { cpu, orders }) in costs {
            let rate = self.rates.entry(*account).or_default();
            rate.cores += cpu.as_secs_f64() / AVERAGED_SECONDS;
            rate.orders += *orders as f64 / AVERAGED_SECONDS;
        }
    }

    /// Cheap to call on every turn.
    pub async fn report(&mut self, db: &Db, worker: &Worker) -> Result<()> {
        const REPORT: &str = "
            WITH gone AS (DELETE FROM qd_strategy_costs
                          WHERE worker = $1 AND account_id <> ALL($2) OR worker <> $1 AND worker NOT IN (SELECT id FROM qd_workers))
            INSERT INTO qd_strategy_costs SELECT $1, * FROM unnest($2, $3, $4)
            ON CONFLICT (worker, account_id) DO UPDATE SET cores = excluded.cores, orders_per_second = excluded.orders_per_second";
        if self.faded_at.elapsed() < REPORT_INTERVAL {
            return Ok(());
        }
        let passed = std::mem::replace(&mut self.faded_at, Instant::now()).elapsed();
        let kept = (-passed.as_secs_f64() / AVERAGED_SECONDS).exp();
        let mut ranked = Vec::from_iter(std::mem::take(&mut self.rates));
        ranked.sort_by(|(_, one), (_, other)| other.total().total_cmp(&one.total()));
        let fade = |&(account, Rate { cores, orders })| (account, Rate { cores: cores * kept, orders: orders * kept });
        self.rates = ranked.iter().take(REMEMBERED).map(fade).filter(|(_, rate)| rate.total().is_normal()).collect();

        ranked.truncate(ranked.partition_point(|(_, rate)| rate.total() >= NEGLIGIBLE).min(REPORTED));
        if self.has_rows || !ranked.is_empty() {
            let (accounts, cores) = (column(&ranked, |(account, _)| *account), column(&ranked, |(_, rate)| rate.cores));
            db.execute(REPORT, &[&worker.id, &accounts, &cores, &column(&ranked, |(_, rate)| rate.orders)]).await?;
            self.has_rows = !ranked.is_empty();
        }
        Ok(())
    }
}

/// Over all live workers.
pub async fn costliest(db: &Db) -> Result<Vec<StrategyCost>> {
    const COSTLIEST: &str = "
        SELECT a.name, w.name AS sweep, c.cores, c.orders_per_second
        FROM (SELECT account_id, sum(cores) AS cores, sum(orders_per_second) AS orders_per_second
              FROM qd_strategy_costs JOIN qd_workers ON id = worker AND expires_at > now() GROUP BY 1) c,
             LATERAL (SELECT name FROM qd_accounts WHERE id = c.account_id LIMIT 1) a,
             LATERAL (SELECT name FROM qd_strategies JOIN qd_sweeps ON id = sweep_id WHERE account_id = c.account_id LIMIT 1) w
        ORDER BY c.cores + c.orders_per_second * $1 DESC, a.name LIMIT $2";
    let cost = |row: &Row| Ok(fields!(row => StrategyCost { name, sweep, cores, orders_per_second }));
    db.query_with(COSTLIEST, &[&ORDER_SECONDS, &(REPORTED as u32)], cost).await
}
