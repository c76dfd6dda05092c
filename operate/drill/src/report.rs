//! What a drill found.

use picket_stack::Timing;
use serde::Serialize;

use super::fills::FillChanges;

#[derive(Serialize)]
pub struct DrillReport {
    pub ok: bool,
    pub undisturbed: Undisturbed,
    pub runs: Vec<SeedRun>,
    pub takeovers: Vec<Takeovers>,
}

#[derive(Serialize)]
pub struct Undisturbed {
    pub digest: String,
    pub fills: usize,
    pub messages: u64,
    pub read_from_postgres: u64,
}

#[derive(Serialize)]
pub struct SeedRun {
    pub seed: u32,
    pub ok: bool,
    pub failure: Option<String>,
    pub seconds: f64,
    pub faults: Vec<Struck>,
    /// Missing if the run did not get to its end.
    #[serde(flatten)]
    pub outcome: Option<RunEnd>,
}

#[derive(Serialize)]
pub struct RunEnd {
    pub digest: String,
    pub fills: FillChanges,
    pub duplicates_absorbed: u64,
    pub stale_tokens_refused: u64,
    /// Acknowledged, and each found again.
    pub trader_orders: usize,
}

#[derive(Serialize)]
pub struct Struck {
    pub fault: String,
    pub hit: String,
    pub takeover: Option<Takeover>,
}

/// From the fault to the first batch completed by a new owner.
#[derive(Clone, Copy, Serialize)]
pub struct Takeover {
    pub after: Departure,
    pub seconds: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Departure {
    Stop,
    Kill,
    Freeze,
    Cutover,
}

/// Reported, not judged: these depend on how busy the machine is.
#[derive(Serialize)]
pub struct Takeovers {
    pub after: Departure,
    pub count: usize,
    pub median_seconds: f64,
    pub worst_seconds: f64,
    pub target_seconds: f64,
}

impl Undisturbed {
    pub fn stored_share(&self) -> f64 {
        self.read_from_postgres as f64 / self.messages as f64
    }
}

impl Takeovers {
    fn of(after: Departure, timing: Timing, runs: &[SeedRun]) -> Option<Self> {
        let takeovers = runs.iter().flat_map(|run| &run.faults).filter_map(|struck| struck.takeover);
        let mut times: Vec<_> = takeovers.filter(|one| one.after == after).map(|one| one.seconds).collect();
        times.sort_by(f64::total_cmp);
        let target_seconds = match (after, timing) {
            (Departure::Stop | Departure::Cutover, _) => 2.0,
            (_, Timing::Local) => 5.0,
            (_, Timing::Production) => 10.0,
        };
        let (worst_seconds, count) = (*times.last()?, times.len());
        Some(Self { after, count, median_seconds: times[count / 2], worst_seconds, target_seconds })
    }
}

impl DrillReport {
    pub(super) fn new(timing: Timing, undisturbed: Undisturbed, runs: Vec<SeedRun>) -> Self {
        let departures = [Departure::Stop, Departure::Kill, Departure::Freeze, Departure::Cutover];
        let takeovers = departures.into_iter().filter_map(|after| Takeovers::of(after, timing, &runs)).collect();
        Self { ok: runs.iter().all(|run| run.ok), undisturbed, runs, takeovers }
    }
}
