//! What the benchmark measured.

use std::time::Duration;

use serde::Serialize;

use super::BenchPlan;
use super::meter::{PerRole, Reading};

#[derive(Serialize)]
pub struct BenchReport {
    pub plan: BenchPlan,
    /// Until every strategy is started on its worker.
    pub add_seconds: f64,
    pub paced: Option<Paced>,
    pub burst: Option<Stage>,
    pub idle: Option<Idle>,
    /// From the kill until a bar sent right after it is completed on every shard.
    pub takeover_seconds: Option<f64>,
    pub traders: Option<Traders>,
    pub peak_memory_bytes: PerRole<u64>,
    /// The workers' and sandboxes' peak, less what they held with no strategies.
    pub worker_bytes_per_strategy: u64,
    pub verified: bool,
}

#[derive(Serialize)]
pub struct Paced {
    pub interval_ms: u64,
    /// From when a bar was due until all of its batches were committed.
    pub completed: Spread,
    /// And until all of its fills were.
    pub ledger: Spread,
    /// The most that the top 1,000 trailed the ledger and the prices.
    pub leaderboard_age_seconds: f64,
    #[serde(flatten)]
    pub stage: Stage,
}

#[derive(Serialize)]
pub struct Traders {
    pub orders_per_second: f64,
    pub order: Spread,
    /// Reading the top 20.
    pub leaderboard: Spread,
}

#[derive(Serialize)]
pub struct Idle {
    pub percent_of_a_core: f64,
    pub cpu_seconds: PerRole<f64>,
}

impl Idle {
    pub fn of(stage: Stage) -> Self {
        Self {
            percent_of_a_core: 100.0 * stage.cpu_seconds.values().sum::<f64>() / stage.seconds,
            cpu_seconds: stage.cpu_seconds,
        }
    }
}

#[derive(Serialize)]
pub struct Stage {
    pub seconds: f64,
    pub evaluations: u64,
    pub evaluations_per_second: f64,
    pub orders: u64,
    pub fills: u64,
    pub cpu_seconds: PerRole<f64>,
    pub cpu_micros_per_evaluation: f64,
    /// The busiest worker's evaluations over the mean.
    pub imbalance: f64,
    /// PostgreSQL's write-ahead log.
    pub bytes_written: u64,
}

impl Stage {
    pub fn between(before: &Reading, after: &Reading) -> Self {
        let seconds = (after.at - before.at).as_secs_f64();
        let shares: Vec<_> =
            after.evaluations.iter().zip(&before.evaluations).map(|(after, before)| after - before).collect();
        let evaluations: f64 = shares.iter().sum();
        let spent =
            |(role, seconds): (&String, &f64)| (role.clone(), seconds - before.cpu_seconds.get(role).unwrap_or(&0.0));
        let cpu_seconds: PerRole<f64> = after.cpu_seconds.iter().map(spent).collect();
        Self {
            seconds,
            evaluations: evaluations as u64,
            evaluations_per_second: evaluations / seconds,
            orders: after.orders - before.orders,
            fills: after.fills - before.fills,
            cpu_micros_per_evaluation: 1e6 * cpu_seconds.values().sum::<f64>() / evaluations,
            cpu_seconds,
            imbalance: shares.iter().copied().fold(0.0, f64::max) * shares.len() as f64 / evaluations,
            bytes_written: after.wal_bytes - before.wal_bytes,
        }
    }
}

/// Percentiles by nearest rank, in milliseconds.
#[derive(Serialize)]
pub struct Spread {
    pub samples: usize,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

impl Spread {
    pub fn of(delays: impl IntoIterator<Item = Duration>) -> Self {
        let mut delays: Vec<_> = delays.into_iter().collect();
        delays.sort_unstable();
        let rank = |percent: usize| {
            delays
                .get((delays.len() * percent).div_ceil(100).saturating_sub(1))
                .map_or(0.0, |delay| delay.as_secs_f64() * 1e3)
        };
        Self { samples: delays.len(), p50_ms: rank(50), p99_ms: rank(99), max_ms: rank(100) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_99th_percentile_of_few_samples_is_the_worst() {
        let spread = |count| Spread::of((1..=count).map(Duration::from_secs));
        assert_eq!((spread(20).p50_ms, spread(20).p99_ms), (10_000.0, 20_000.0));
        assert_eq!(spread(200).p99_ms, 198_000.0);
    }
}
