//! CPU, memory and bytes written, per role. A role includes its children: PostgreSQL's backends,
//! and the workers' sandboxes.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use picket_stack::{Process, Stack, procfs};
use tokio_util::task::AbortOnDropHandle;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// Finding the children reads every process on the machine, which would delay the bars being timed.
const SAMPLES_PER_CENSUS: usize = 8;
/// Linux reports CPU time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

pub type PerRole<T> = BTreeMap<String, T>;

pub struct Reading {
    pub at: Instant,
    pub cpu_seconds: PerRole<f64>,
    /// For each worker.
    pub evaluations: Vec<f64>,
    pub orders: u64,
    pub fills: u64,
    pub wal_bytes: u64,
}

pub struct Meter {
    processes: Vec<Process>,
    workers: Vec<Process>,
    sql: tokio_postgres::Client,
    peaks: Arc<Mutex<PerRole<u64>>>,
    _sampler: AbortOnDropHandle<()>,
}

impl Meter {
    pub async fn start(stack: &Stack) -> Result<Self> {
        let peaks = Arc::new(Mutex::new(PerRole::new()));
        let (processes, seen) = (stack.processes(), peaks.clone());
        let sampler = tokio::spawn(async move {
            loop {
                let families = families(&processes);
                for _ in 0..SAMPLES_PER_CENSUS {
                    raise(&seen, memory(&families));
                    tokio::time::sleep(SAMPLE_INTERVAL).await;
                }
            }
        });
        Ok(Self {
            processes: stack.processes(),
            workers: stack.workers(),
            sql: stack.connect().await?,
            peaks,
            _sampler: AbortOnDropHandle::new(sampler),
        })
    }

    pub fn memory(&self) -> PerRole<u64> {
        memory(&families(&self.processes))
    }

    pub fn peaks(&self) -> PerRole<u64> {
        // The sampler may not know a young child yet.
        raise(&self.peaks, self.memory());
        self.peaks.lock().expect("no holder panics").clone()
    }

    pub async fn read(&self) -> Result<Reading> {
        let at = Instant::now();
        let mut cpu_seconds = PerRole::new();
        for (role, family) in families(&self.processes) {
            *cpu_seconds.entry(role).or_default() +=
                family.into_iter().filter_map(cpu_ticks).sum::<u64>() as f64 / TICKS_PER_SECOND;
        }
        let (mut evaluations, mut orders, mut fills) = (Vec::new(), 0.0, 0.0);
        for worker in &self.workers {
            evaluations.push(worker.metrics().await?.sum("picket_evaluations_total"));
        }
        for process in self.processes.iter().filter(|process| matches!(process.name(), "order-gateway" | "ledger")) {
            let metrics = process.metrics().await?;
            orders += ["open", "rejected"]
                .map(|status| metrics.sum_where("picket_order_changes_total", &[("status", status)]))
                .iter()
                .sum::<f64>();
            fills += metrics.sum("picket_trades_booked_total");
        }
        let wal_bytes: i64 = self.sql.query_one("SELECT (pg_current_wal_lsn() - '0/0')::bigint", &[]).await?.get(0);
        Ok(Reading {
            at,
            cpu_seconds,
            evaluations,
            orders: orders as u64,
            fills: fills as u64,
            wal_bytes: wal_bytes as u64,
        })
    }
}

fn raise(peaks: &Mutex<PerRole<u64>>, sample: PerRole<u64>) {
    let mut peaks = peaks.lock().expect("no holder panics");
    for (role, bytes) in sample {
        let peak = peaks.entry(role).or_default();
        *peak = bytes.max(*peak);
    }
}

fn families(processes: &[Process]) -> Vec<(String, Vec<u32>)> {
    let tree = procfs::Tree::read();
    processes
        .iter()
        .filter_map(|process| {
            let role = if process.name().starts_with("worker") { "evaluator" } else { process.name() };
            let pid = process.pid()?;
            Some((role.to_owned(), [vec![pid], tree.descendants(pid)].concat()))
        })
        .collect()
}

/// Its own, and that of its children that have ended.
fn cpu_ticks(pid: u32) -> Option<u64> {
    procfs::stat(pid)?.get(11..15)?.iter().map(|field| field.parse::<u64>().ok()).sum()
}

/// Private memory, plus shared memory once.
fn memory(families: &[(String, Vec<u32>)]) -> PerRole<u64> {
    let mut roles = PerRole::new();
    for (role, family) in families {
        let statuses: Vec<_> =
            family.iter().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/status")).ok()).collect();
        let field = |name| statuses.iter().filter_map(move |status| procfs::status_bytes(status, name));
        *roles.entry(role.clone()).or_default() +=
            field("RssAnon:").sum::<u64>() + field("RssShmem:").max().unwrap_or(0);
    }
    roles
}
