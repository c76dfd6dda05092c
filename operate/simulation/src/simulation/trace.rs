//! The record of a run's decisions. Two runs of one seed have the same.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hasher};
use std::time::Duration;

use super::clock;

/// How often each kind of thing has happened.
pub type Tally = BTreeMap<&'static str, u64>;

#[derive(Default)]
pub struct Trace {
    printed: bool,
    hash: DefaultHasher,
    tally: Tally,
    last_at: Duration,
}

impl Trace {
    pub fn new(printed: bool) -> Self {
        Self { printed, ..Self::default() }
    }

    pub fn note(&mut self, who: impl Display, what: &'static str, detail: impl Display) {
        self.last_at = clock::now();
        let line = format!("{:9.4} {who} {what} {detail}", self.last_at.as_secs_f64());
        self.hash.write(line.as_bytes());
        *self.tally.entry(what).or_default() += 1;
        if self.printed {
            println!("{line}");
        }
    }

    pub fn add_to(&self, total: &mut Tally) {
        self.tally.iter().for_each(|(what, count)| *total.entry(what).or_default() += count);
    }
}

impl Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (events, seconds) = (self.tally.values().sum::<u64>(), self.last_at.as_secs_f64());
        write!(f, "trace {:016x}, {events} events in {seconds:.1} simulated seconds", self.hash.finish())
    }
}
