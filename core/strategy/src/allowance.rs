//! Stopping a run between two calls once it has used its share, and finding out who used it.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};
use picket_trading::{AccountId, Load};
use serde::{Deserialize, Serialize};

use crate::guard;

/// A strategy with fewer changes of orders in one job, and no tick of the clock, is not named.
const NOTABLE_ORDERS: u64 = 16;

/// A run goes past it by at most one call or one command, and always does at least that much.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowance {
    /// On the wall's clock, since that is what others wait for.
    pub time: Duration,
    pub load: Load,
}

impl Allowance {
    /// For a run that is only to be measured.
    pub const UNLIMITED: Self = Self { time: Duration::MAX, load: Load(u64::MAX) };

    pub(crate) fn less(self, time: Duration, load: Load) -> Self {
        Self { time: self.time.saturating_sub(time), load: self.load.saturating_sub(load) }
    }

    pub(crate) fn is_spent(self) -> bool {
        self.time.is_zero() || self.load == Load(0)
    }
}

/// What a job used.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu: Duration,
    pub load: Load,
    /// Each strategy's part in each moment, whether or not its script was called.
    pub turns: u64,
    /// The calls that were made, since they were not known to do nothing, and how many of them the interpreter made.
    pub calls: u64,
    pub interpreted: u64,
    /// The strategies that stand out. One may be listed more than once.
    pub costs: Vec<(AccountId, Cost)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    /// Sampled, so it is exact only over many calls.
    pub cpu: Duration,
    /// Changes of its orders.
    pub orders: u64,
}

impl Usage {
    pub(crate) fn add(&mut self, more: Self) {
        self.cpu += more.cpu;
        self.load += more.load;
        self.turns += more.turns;
        self.calls += more.calls;
        self.interpreted += more.interpreted;
        self.costs.extend(more.costs);
    }
}

/// The child's count against the allowance of one request.
pub struct Meter {
    allowance: Allowance,
    started: Instant,
    /// Of the jobs that are finished.
    load: Load,
    is_late: bool,
    job: Usage,
    job_began: Duration,
    /// By place in the chunk.
    costs: Vec<Cost>,
    /// The guard's clock, as last seen. Reading the wall's after every call would cost too much.
    tick: u64,
}

#[expect(clippy::disallowed_methods, reason = "it decides where a run stops, and nothing of what the run does")]
pub fn now() -> Instant {
    Instant::now()
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).expect("every thread has this clock").into()
}

impl Meter {
    pub fn new(allowance: Allowance) -> Self {
        let (load, is_late, job, job_began, costs, tick) = Default::default();
        Self { allowance, started: now(), load, is_late, job, job_began, costs, tick }
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.is_late || self.load + self.job.load >= self.allowance.load
    }

    pub fn begin_job(&mut self) {
        self.job_began = cpu_time();
    }

    /// What came before was no strategy's doing.
    pub fn begin_moments(&mut self) {
        self.tick = guard::ticks();
    }

    #[inline]
    pub fn charge(&mut self, load: Load) {
        self.job.load += load;
    }

    #[inline]
    pub fn count_call(&mut self, is_interpreted: bool) {
        self.job.calls += 1;
        self.job.interpreted += u64::from(is_interpreted);
    }

    pub fn count_orders(&mut self, place: usize, orders: usize) {
        self.charge(Load::rows(orders));
        self.cost(place).orders += orders as u64;
    }

    #[inline]
    pub fn end_turn(&mut self, place: usize, load: Load) {
        self.job.turns += 1;
        self.charge(load);
        let tick = guard::ticks();
        if tick != self.tick {
            let passed = tick - std::mem::replace(&mut self.tick, tick);
            self.cost(place).cpu += guard::TICK * passed as u32;
            self.look_at_clock();
        }
    }

    /// `accounts` are the chunk's, in order.
    pub fn name_costs(&mut self, accounts: impl Iterator<Item = AccountId>) {
        let is_notable = |(_, cost): &(_, Cost)| !cost.cpu.is_zero() || cost.orders >= NOTABLE_ORDERS;
        self.job.costs = accounts.zip(self.costs.drain(..)).filter(is_notable).collect();
    }

    pub fn end_job(&mut self) -> Usage {
        self.look_at_clock();
        self.load += self.job.load;
        Usage { cpu: cpu_time() - self.job_began, ..std::mem::take(&mut self.job) }
    }

    fn look_at_clock(&mut self) {
        self.is_late = self.started.elapsed() >= self.allowance.time;
    }

    fn cost(&mut self, place: usize) -> &mut Cost {
        if self.costs.len() <= place {
            self.costs.resize(place + 1, Cost::default());
        }
        &mut self.costs[place]
    }
}
