//! A steady load, under which memory and the hot tables must stay level.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use picket_stack::procfs;
use serde::Serialize;

use super::DrillPlan;
use super::trial::{Trial, in_scratch_folder};
use super::workload::Load;

const SAMPLES: u32 = 120;
const TABLES: [&str; 2] = ["qd_event_inbox", "qd_messages"];
/// Steady growth from nothing would double a figure between the second quarter and the last.
const TOLERATED_GROWTH_PERCENT: u64 = 20;
/// Allocators and vacuum work in steps, so a small figure may move by this much more.
const TOLERATED_STEP_KIB: u64 = 2_048;

#[derive(Serialize)]
pub struct Soak {
    pub ok: bool,
    pub digest: String,
    pub fills: usize,
    pub gauges: Vec<Gauge>,
}

#[derive(Serialize)]
pub struct Gauge {
    pub name: String,
    pub unit: Unit,
    /// The highest sample in each quarter of the run. The first quarter is for warming up.
    pub peaks: [u64; 4],
    pub level: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Kib,
    Rows,
}

impl Gauge {
    fn judge(name: String, unit: Unit, samples: &[u64]) -> Self {
        let quarter = |number: usize| &samples[samples.len() * number / 4..samples.len() * (number + 1) / 4];
        let peaks = [0, 1, 2, 3].map(|number| quarter(number).iter().copied().max().unwrap_or(0));
        let step = if unit == Unit::Kib { TOLERATED_STEP_KIB } else { 0 };
        Self { name, unit, peaks, level: peaks[3] <= peaks[1] * (100 + TOLERATED_GROWTH_PERCENT) / 100 + step }
    }
}

pub async fn soak(plan: &DrillPlan, length: Duration) -> Result<Soak> {
    in_scratch_folder(async |dir| {
        let trial = Trial::start(plan, dir).await?;
        let mut series = BTreeMap::<_, Vec<u64>>::new();
        let watch = async {
            let (started, mut tenths_told) = (Instant::now(), 0);
            while started.elapsed() < length {
                tokio::time::sleep(length / SAMPLES).await;
                for (name, unit, value) in sample(&trial).await? {
                    series.entry((name, unit)).or_default().push(value);
                }
                let tenths = (started.elapsed().div_duration_f64(length) * 10.0).min(10.0) as u32;
                if std::mem::replace(&mut tenths_told, tenths) < tenths {
                    eprintln!("{tenths}0% of the soak is done");
                }
            }
            Ok(())
        };
        let books = trial.under_load(Load::bars_for(length), watch).await?;
        let gauges: Vec<_> =
            series.into_iter().map(|((name, unit), values)| Gauge::judge(name, unit, &values)).collect();
        Ok(Soak { ok: gauges.iter().all(|gauge| gauge.level), digest: books.digest, fills: books.fills.len(), gauges })
    })
    .await
}

async fn sample(trial: &Trial) -> Result<Vec<(String, Unit, u64)>> {
    let mut figures = Vec::new();
    for role in trial.stack.roles() {
        let pid = role.pid().with_context(|| format!("{} has exited", role.name()))?;
        let bytes: u64 = procfs::descendants(pid).into_iter().chain([pid]).filter_map(procfs::anonymous_memory).sum();
        figures.push((format!("memory of {}", role.name()), Unit::Kib, bytes / 1024));
    }
    for name in TABLES {
        let bytes = trial.count(&format!("SELECT pg_total_relation_size('{name}')"), &[]).await?;
        figures.push((name.into(), Unit::Kib, bytes / 1024));
        figures.push((name.into(), Unit::Rows, trial.count(&format!("SELECT count(*) FROM {name}"), &[]).await?));
    }
    Ok(figures)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leak_is_not_level_but_a_warm_up_is() {
        let is_level = |shape: fn(u64) -> u64| {
            Gauge::judge(String::new(), Unit::Kib, &(0..120).map(shape).collect::<Vec<_>>()).level
        };
        assert!(!is_level(|sample| 10_000 + sample * 150));
        assert!(is_level(|sample| sample.min(25) * 1_000 + sample % 7 * 300));
    }
}
