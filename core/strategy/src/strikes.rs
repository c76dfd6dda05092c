//! How much harm each sweep has done.

use std::collections::BTreeMap;

use picket_trading::SweepId;
use serde::{Deserialize, Serialize};

/// A run only adds to the weights. A sweep whose weight reaches [`Strikes::THRESHOLD`] is
/// quarantined whole. One unit stands for about 10 ms of CPU time lost to a call that failed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Strikes(pub BTreeMap<SweepId, u32>);

impl Strikes {
    pub const THRESHOLD: u32 = 300;
    /// The weight of a call that took the sandbox down.
    pub(crate) const FATAL: u32 = Self::THRESHOLD / 3;

    pub(crate) fn add(&mut self, sweep: SweepId, weight: u32) {
        let total = self.0.entry(sweep).or_default();
        *total = total.saturating_add(weight);
    }

    pub(crate) fn condemn(&self, sweep: SweepId) -> bool {
        self.0.get(&sweep).is_some_and(|weight| *weight >= Self::THRESHOLD)
    }
}
