//! Scripts run in a real sandbox. The seed, not a clock, says how far a round gets and what it has cost.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use picket_runner::{DETOUR, Error, Ran, Runner};
use picket_strategy::{Allowance, Input, Job, RunOptions, Strikes};
use picket_trading::Load;

use super::database::Database;
use super::events::{self, Event};
use super::outside::Outside;

/// An allowance is below 2 to the power of one of these. The least stops a run after one call.
const ALLOWANCE_BITS: std::ops::RangeInclusive<u32> = 7..=14;
/// What a call is said to cost. The slowest makes a worker plan one bar, and pass some shards over.
const PACES: [Duration; 4] =
    [Duration::from_micros(10), Duration::from_micros(100), Duration::from_millis(1), Duration::from_millis(30)];

struct Sandbox {
    outside: Outside,
    runner: Runner,
    /// None in the undisturbed run.
    rng: Option<Rng>,
}

thread_local! {
    static SANDBOX: RefCell<Option<Sandbox>> = const { RefCell::new(None) };
}

/// Gives this thread's workers a new one, which they share.
pub fn replace(database: &Database, rng: Option<Rng>) -> Result<()> {
    let (outside, program) = (database.outside.clone(), std::env::current_exe()?);
    let runner = outside.run(async || Runner::new(&database.direct, program));
    SANDBOX.set(Some(Sandbox { outside, runner, rng }));
    DETOUR.set(Some(|jobs, options, strikes| {
        SANDBOX.with_borrow_mut(|sandbox| sandbox.as_mut().expect("it was set first").run(jobs, options, strikes))
    }));
    Ok(())
}

impl Sandbox {
    fn run(&mut self, jobs: Vec<Job>, mut options: RunOptions, strikes: Strikes) -> Result<Ran, Error> {
        options.allowance = Some(match &mut self.rng {
            Some(rng) if options.judge => {
                let bits = rng.u32(ALLOWANCE_BITS);
                Allowance { load: Load(rng.u64(1..1 << bits)), ..Allowance::UNLIMITED }
            }
            _ => Allowance::UNLIMITED,
        });
        let runner = &self.runner;
        let (mut results, strikes) = self.outside.run(async || runner.run(jobs, options, strikes).await)?;
        for (_, outcome) in &mut results {
            let pace = self.rng.as_mut().and_then(|rng| rng.choice(PACES)).unwrap_or(PACES[0]);
            outcome.usage.cpu = pace * outcome.usage.turns as u32;
            outcome.usage.costs.clear();
        }
        let left = results.iter().find_map(|(_, outcome)| outcome.rest.first());
        events::push(Event::Remark(match left {
            _ if !options.judge => "evaluates as a shadow",
            Some(Input::Part { .. }) => "evaluates and stops inside a bar",
            Some(_) => "evaluates and stops between bars",
            None => "evaluates all that it planned",
        }));
        Ok((results, strikes))
    }
}
