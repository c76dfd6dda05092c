//! The last minutes of each fleet's progress. Longer history is Prometheus's job.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use picket_api::FleetProgress;
use picket_platform::{Result, Role, progress};
use picket_report::chart::Point;
use picket_trading::Time;

const INTERVAL: Duration = Duration::from_secs(2);
const KEPT_SAMPLES: usize = 300;

#[derive(Clone, Copy)]
struct Snapshot {
    time: Time,
    /// Dispatched and completed.
    batches: [u64; 2],
}

#[derive(Default)]
pub struct Throughput(Mutex<BTreeMap<String, VecDeque<Snapshot>>>);

impl Throughput {
    pub async fn sample(&self, role: &Role) {
        let sample = async || -> Result<()> {
            let fleets = progress::fleets(&role.db).await?;
            self.record(&fleets, picket_platform::now());
            Ok(())
        };
        role.repeat("throughput", INTERVAL, sample).await;
    }

    fn record(&self, fleets: &[FleetProgress], time: Time) {
        let mut kept = self.0.lock().expect("no holder panics");
        kept.retain(|name, _| fleets.iter().any(|fleet| fleet.name == *name));
        for fleet in fleets {
            let samples = kept.entry(fleet.name.clone()).or_default();
            samples.push_back(Snapshot { time, batches: [fleet.dispatched, fleet.completed] });
            samples.drain(..samples.len().saturating_sub(KEPT_SAMPLES));
        }
    }

    /// Batches dispatched and completed per second, oldest first.
    pub fn rates(&self, fleet: &str) -> [Vec<Point>; 2] {
        let samples = Vec::from(self.0.lock().expect("no holder panics").get(fleet).cloned().unwrap_or_default());
        [0, 1].map(|series| {
            let rate = |pair: &[Snapshot]| {
                let seconds = (pair[1].time.micros() - pair[0].time.micros()).max(1) as f64 / 1e6;
                (pair[1].time, pair[1].batches[series].saturating_sub(pair[0].batches[series]) as f64 / seconds)
            };
            samples.windows(2).map(rate).collect()
        })
    }
}
