//! Every choice of a run, and how likely each is.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use super::clock::{self, millis};

pub const LEASE: Duration = millis(1_000);
pub const DATABASE_TIMEOUT: Duration = millis(3_000);
/// No fault begins after this, so that a run which still does not finish is stuck.
pub const CALM: Duration = millis(4_000);

/// What may strike a process at a crash point, or before a statement.
#[derive(Clone, Copy)]
pub enum Blow {
    Kill,
    /// SIGTERM.
    Stop,
    Stall(Duration),
}

/// What may become of a statement.
#[derive(Clone, Copy)]
pub enum Mishap {
    /// The connection breaks before it arrives.
    Unsent,
    /// It takes effect, and the connection breaks before the reply.
    Unanswered,
    /// It takes effect, and the connection stays open and silent.
    Swallowed,
}

/// Chances. Each seed leaves some kinds of fault out and makes others common, which reaches more than an even mix.
#[derive(Default)]
struct Rates {
    kill: f64,
    stop: f64,
    long_stall: f64,
    short_stall: f64,
    mishap: f64,
    lost_copy: f64,
    repeated_copy: f64,
    late_copy: f64,
    rebalance: f64,
    late_news: f64,
}

pub struct Faults {
    pub rng: Rng,
    /// A second fleet shadows the first, and shards move between them.
    pub with_cutovers: bool,
    rates: Rates,
}

/// There are several statements to each crash point, and most of them find nothing to do.
const STATEMENT_WEIGHT: f64 = 0.05;

impl Faults {
    pub fn none() -> Self {
        Self { rng: Rng::with_seed(0), with_cutovers: false, rates: Rates::default() }
    }

    pub fn of_seed(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut up_to = |most: f64| if rng.u8(..4) == 0 { 0.0 } else { most * rng.f64() };
        let rates = Rates {
            kill: up_to(0.03),
            stop: up_to(0.01),
            long_stall: up_to(0.04),
            short_stall: up_to(0.1),
            mishap: up_to(0.06),
            lost_copy: up_to(0.2),
            repeated_copy: up_to(0.3),
            late_copy: up_to(0.3),
            rebalance: up_to(0.015),
            late_news: up_to(0.5),
        };
        Self { with_cutovers: seed.is_multiple_of(3), rng, rates }
    }

    pub fn millis(&mut self, range: Range<u64>) -> Duration {
        millis(self.rng.u64(range))
    }

    fn chance(&mut self, rate: f64) -> bool {
        clock::now() < CALM && self.rng.f64() < rate
    }

    pub fn at_point(&mut self) -> Option<Blow> {
        self.blow(1.0)
    }

    pub fn before_statement(&mut self) -> Option<Blow> {
        self.blow(STATEMENT_WEIGHT)
    }

    fn blow(&mut self, weight: f64) -> Option<Blow> {
        if self.chance(self.rates.kill * weight) {
            Some(Blow::Kill)
        } else if self.chance(self.rates.stop * weight) {
            Some(Blow::Stop)
        } else if self.chance(self.rates.long_stall * weight) {
            Some(Blow::Stall(LEASE + self.millis(100..1_500)))
        } else {
            self.chance(self.rates.short_stall * weight).then(|| Blow::Stall(self.millis(1..200)))
        }
    }

    /// Whether one that has stalled past its lease comes back just as another is at a crash point.
    pub fn returns_now(&mut self) -> bool {
        self.chance(0.2)
    }

    pub fn mishap(&mut self, commits: bool) -> Option<Mishap> {
        use Mishap::{Swallowed, Unanswered, Unsent};
        let rate = self.rates.mishap * if commits { 1.0 } else { STATEMENT_WEIGHT };
        self.chance(rate).then(|| self.rng.choice([Unsent, Unsent, Unanswered, Unanswered, Unanswered, Swallowed]))?
    }

    /// How long each copy of a published message takes. There may be none, or two.
    pub fn copies(&mut self) -> Vec<Duration> {
        if self.chance(self.rates.lost_copy) {
            return Vec::new();
        }
        let mut delays = vec![if self.chance(self.rates.late_copy) { self.millis(10..600) } else { Duration::ZERO }];
        delays.extend(self.chance(self.rates.repeated_copy).then(|| self.millis(0..1_500)));
        delays
    }

    /// Asked at every tick, for each group.
    pub fn rebalances(&mut self) -> bool {
        self.chance(self.rates.rebalance)
    }

    /// Until a member learns of its new assignment. Meanwhile it goes on with the old one.
    pub fn news_delay(&mut self) -> Duration {
        if self.chance(self.rates.late_news) { self.millis(50..1_500) } else { Duration::ZERO }
    }
}
