//! Runs a sweep through the step function, one sandbox to a core.

mod data;
mod run;
mod spool;

use std::cmp::Reverse;
use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use picket_figures::{Scorecard, bars_per_year};
use picket_strategy::{Input, Job, MemoryLibrary, Reporting, RunOptions, Sandbox, SandboxError, Strikes, budget};
use picket_trading::{AccountId, ChunkId, Command, Member, Money, Params, ScriptHash, Start, SweepId, Terms};

pub use self::data::{MarketData, SymbolBars};
pub use self::run::Run;
pub use self::spool::Spool;

/// These bound what one call of the sandbox returns, however long and wide the data is. A turn is one strategy's on one bar.
const MOMENTS_PER_CALL: usize = 2_048;
const TURNS_PER_CALL: usize = MOMENTS_PER_CALL * ChunkId::MAX_MEMBERS;

pub struct Backtest<'a> {
    /// The `picket` binary, which also serves as the sandbox.
    pub program: &'a Path,
    pub source: &'a str,
    pub data: &'a MarketData,
    pub cash: Money,
    pub terms: Terms,
}

/// What to keep of each run besides its statistics. These grow with the number of bars.
#[derive(Clone, Copy, Default)]
pub struct Detail<'a> {
    pub entries: Entries<'a>,
    pub logs: bool,
}

#[derive(Clone, Copy, Default)]
pub enum Entries<'a> {
    #[default]
    Dropped,
    InMemory,
    Spooled(&'a Spool),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error("cannot keep the sweep's fills in a temporary file; set TMPDIR to a folder with room, or use --top")]
    Spool(#[from] std::io::Error),
}

struct Tester<'a> {
    backtest: &'a Backtest<'a>,
    library: MemoryLibrary,
    script: ScriptHash,
    detail: Detail<'a>,
    bars_per_year: f64,
    sandbox: Sandbox,
    strikes: Strikes,
}

impl Backtest<'_> {
    /// Runs the strategies at `indexes` of a sweep. The highest net P&L comes first, and quarantined
    /// strategies last. `progress` is told of each further count of strategies times bars. `sandbox` is for the
    /// first core, which saves starting one; it must not have run any bars.
    pub fn run(
        &self,
        sandbox: Sandbox,
        indexes: &[usize],
        params: &(dyn Fn(usize) -> Params + Sync),
        detail: Detail<'_>,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Vec<Run>, Error> {
        let mut library = self.data.library.clone();
        let script = library.add_script(self.source);

        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let rounds = indexes.len().div_ceil(cores * ChunkId::MAX_MEMBERS).max(1);
        let chunks: Vec<_> = indexes.chunks(indexes.len().div_ceil(cores * rounds).max(1)).collect();
        let bars_per_year = bars_per_year(self.data.times(), self.data.timeframe);
        let next = AtomicUsize::new(0);
        let work = |sandbox| {
            let mut worker = Tester {
                backtest: self,
                library: library.clone(),
                script,
                detail,
                bars_per_year,
                sandbox,
                strikes: Strikes::default(),
            };
            let mut runs = Vec::new();
            while let Some(chunk) = chunks.get(next.fetch_add(1, Ordering::Relaxed)) {
                let outcome = worker.run_chunk(chunk, params, progress);
                runs.extend(outcome.inspect_err(|_| next.store(chunks.len(), Ordering::Relaxed))?);
            }
            Ok::<_, Error>(runs)
        };
        let (mut runs, others) = (Vec::new(), std::iter::repeat_with(|| Sandbox::new(self.program.into())));
        let sandboxes = std::iter::once(sandbox).chain(others);
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                sandboxes.take(cores.min(chunks.len())).map(|sandbox| scope.spawn(move || work(sandbox))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().expect("a worker does not panic").map(|more| runs.extend(more)))
        })?;
        runs.sort_unstable_by_key(|run| (run.quarantine.is_some(), Reverse(run.statistics.net_pnl), run.index));
        Ok(runs)
    }
}

impl Tester<'_> {
    fn run_chunk(
        &mut self,
        indexes: &[usize],
        params: &dyn Fn(usize) -> Params,
        progress: &dyn Fn(u64),
    ) -> Result<Vec<Run>, Error> {
        let Backtest { data, cash, terms, .. } = *self.backtest;
        let (timeframe, tested, close) = (data.timeframe, data.times(), data.closes());
        let members =
            (0..).zip(indexes).map(|(place, &index)| Member { account: AccountId(place), params: params(index) });
        let start =
            Start { sweep: SweepId(0), timeframe, script: self.script, cash, terms, members: members.collect() };
        let mut job = Job {
            chunk: ChunkId(indexes[0] as u64),
            stream: data.stream(),
            state: None,
            inputs: vec![Input::Command { from_bar: data.first, command: Command::Start(start) }],
            verdicts: Vec::new(),
            halted: Vec::new(),
        };
        let mut cards: Vec<_> = indexes.iter().map(|_| Scorecard::new(cash)).collect();
        let blank = |&index| Run::blank(index, cards[0].finish(tested.len(), self.bars_per_year), tested.len() as u64);
        let mut runs: Vec<_> = indexes.iter().map(blank).collect();

        // A call returns only so many lines, so short calls keep a log whole.
        let step = if self.detail.logs { budget::KEPT_LOG_LINES / budget::LOG_LINES } else { MOMENTS_PER_CALL };
        let step = (TURNS_PER_CALL / (indexes.len() * data.symbols().len())).clamp(1, step);
        for (done, bars) in (0..).step_by(step).zip(tested.chunks(step)) {
            let first = data.first + done as u64;
            job.inputs.push(Input::Bars(first..first + bars.len() as u64));
            let options = RunOptions { reporting: Reporting::Results, judge: true, ..RunOptions::default() };
            let outcome =
                self.sandbox.run(std::slice::from_ref(&job), &mut self.library, options, &mut self.strikes)?.remove(0);
            job.inputs.clear();
            job.state = outcome.state.or(job.state);

            let known: Vec<_> = runs.iter().map(|run| run.entries.len()).collect();
            for (account, entry) in outcome.entries {
                runs[account.0 as usize].entries.push(entry);
            }
            for (account, report) in outcome.reports {
                runs[account.0 as usize].note(&report);
            }
            for line in outcome.logs.into_iter().filter(|_| self.detail.logs) {
                runs[line.account.0 as usize].logs.push(line);
            }
            for (account, time) in outcome.close_outs {
                runs[account.0 as usize].closed_out = Some(time);
            }
            for quarantine in outcome.quarantines {
                let run = &mut runs[quarantine.account.0 as usize];
                run.evaluations = quarantine.bar.stream_length().saturating_sub(data.first.0);
                run.quarantine = Some(quarantine);
            }
            for ((run, card), known) in runs.iter_mut().zip(&mut cards).zip(known) {
                card.advance(bars, &run.entries[known..], |symbol, moment| close(symbol, done + moment));
                match self.detail.entries {
                    Entries::Dropped => run.entries.clear(),
                    Entries::InMemory => {}
                    Entries::Spooled(spool) => spool.take(run)?,
                }
            }
            progress((bars.len() * indexes.len()) as u64);
        }
        let standings = job.state.and_then(|state| state.members().ok()).expect("this build has just written it");
        for ((run, card), standing) in runs.iter_mut().zip(cards).zip(standings) {
            run.entries.shrink_to_fit();
            run.waits_for = standing.waits_for;
            run.statistics = card.finish(tested.len(), self.bars_per_year);
        }
        Ok(runs)
    }
}
