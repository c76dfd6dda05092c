//! Runs a sweep through the step function, one sandbox to a core.

use std::cmp::Reverse;
use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use picket_figures::{Close, EquityPoint, Scorecard, Statistics, bars_per_year, equity_curve};
use picket_strategy::{
    Input, Job, LogLine, MemoryLibrary, Quarantine, RunOptions, Sandbox, SandboxError, Strikes, budget,
};
use picket_trading::{
    AccountId, Bar, BarNumber, ChunkId, Command, Fill, Member, Money, OrderState, Params, Rejection, ScriptHash, Start,
    StreamId, SweepId, SymbolId, Terms, Time, Timeframe,
};

const STREAM: StreamId = StreamId(0);
const SYMBOL: SymbolId = SymbolId(0);
/// Bounds what one call of the sandbox returns, however long the data is.
const BARS_PER_CALL: usize = 2_048;

pub struct Backtest<'a> {
    /// The `picket` binary, which also serves as the sandbox.
    pub program: &'a Path,
    pub source: &'a str,
    pub timeframe: Timeframe,
    pub bars: &'a [Bar],
    /// This many of the bars only warm the indicators. At least one bar comes after them.
    pub warm_up: usize,
    pub cash: Money,
    pub terms: Terms,
}

/// What to keep of each run besides its statistics. These grow with the number of bars.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Detail {
    pub fills: bool,
    pub logs: bool,
}

/// One strategy's result.
#[derive(Debug)]
pub struct Run {
    /// Its place in the sweep.
    pub index: usize,
    pub statistics: Statistics,
    pub evaluations: u64,
    pub rejections: u64,
    pub first_rejection: Option<Rejection>,
    pub quarantine: Option<Quarantine>,
    /// The open time of the bar at whose close its equity was gone.
    pub closed_out: Option<Time>,
    /// How many bars the script needs, if it was still waiting for them at the end.
    pub bars_needed: Option<u32>,
    pub fills: Vec<Fill>,
    pub logs: Vec<LogLine>,
}

struct Tester<'a> {
    backtest: &'a Backtest<'a>,
    library: &'a MemoryLibrary,
    script: ScriptHash,
    detail: Detail,
    bars_per_year: f64,
    sandbox: Sandbox,
    strikes: Strikes,
}

impl Backtest<'_> {
    /// The bars that the script runs on.
    pub fn tested(&self) -> &[Bar] {
        &self.bars[self.warm_up..]
    }

    pub fn curve(&self, fills: &[Fill]) -> Vec<EquityPoint> {
        equity_curve(self.cash, fills, self.tested().iter().map(|bar| Close::of(SYMBOL, self.timeframe, bar)))
    }

    /// Runs the strategies at `indexes` of a sweep. The highest net P&L comes first, and quarantined
    /// strategies last. `progress` is told of each further count of strategies times bars.
    pub fn run(
        &self,
        indexes: &[usize],
        params: impl Fn(usize) -> Params + Sync,
        detail: Detail,
        progress: impl Fn(u64) + Sync,
    ) -> Result<Vec<Run>, SandboxError> {
        let mut library = MemoryLibrary::default();
        let script = library.add_script(self.source);
        library.add_bars(STREAM, self.bars.iter().copied());

        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let rounds = indexes.len().div_ceil(cores * ChunkId::MAX_MEMBERS).max(1);
        let chunks: Vec<_> = indexes.chunks(indexes.len().div_ceil(cores * rounds).max(1)).collect();
        let bars_per_year = bars_per_year(self.tested(), self.timeframe);
        let next = AtomicUsize::new(0);
        let work = || {
            let sandbox = Sandbox::new(self.program.into());
            let mut worker = Tester {
                backtest: self,
                library: &library,
                script,
                detail,
                bars_per_year,
                sandbox,
                strikes: Strikes::default(),
            };
            let mut runs = Vec::new();
            while let Some(chunk) = chunks.get(next.fetch_add(1, Ordering::Relaxed)) {
                let outcome = worker.run_chunk(chunk, &params, &progress);
                runs.extend(outcome.inspect_err(|_| next.store(chunks.len(), Ordering::Relaxed))?);
            }
            Ok::<_, SandboxError>(runs)
        };
        let mut runs = Vec::new();
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..cores.min(chunks.len())).map(|_| scope.spawn(work)).collect();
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
        params: &impl Fn(usize) -> Params,
        progress: &impl Fn(u64),
    ) -> Result<Vec<Run>, SandboxError> {
        let Backtest { timeframe, warm_up, cash, terms, .. } = *self.backtest;
        let tested = self.backtest.tested();
        let members =
            (0..).zip(indexes).map(|(place, &index)| Member { account: AccountId(place), params: params(index) });
        let start = Start {
            sweep: SweepId(0),
            symbol: SYMBOL,
            timeframe,
            script: self.script,
            cash,
            terms,
            members: members.collect(),
        };
        let mut job = Job {
            chunk: ChunkId(indexes[0] as u64),
            stream: STREAM,
            state: None,
            inputs: vec![Input::Command { from_bar: BarNumber(warm_up as u64), command: Command::Start(start) }],
            verdicts: Vec::new(),
        };
        let mut cards: Vec<_> = indexes.iter().map(|_| Scorecard::new(cash)).collect();
        let blank = |&index| Run {
            index,
            statistics: cards[0].finish(tested.len(), self.bars_per_year),
            evaluations: tested.len() as u64,
            rejections: 0,
            first_rejection: None,
            quarantine: None,
            closed_out: None,
            bars_needed: None,
            fills: Vec::new(),
            logs: Vec::new(),
        };
        let mut runs: Vec<_> = indexes.iter().map(blank).collect();

        // A call returns only so many lines, so short calls keep a log whole.
        let step = if self.detail.logs { budget::KEPT_LOG_LINES / budget::LOG_LINES } else { BARS_PER_CALL };
        for (first, bars) in (warm_up as u64..).step_by(step).map(BarNumber).zip(tested.chunks(step)) {
            job.inputs.push(Input::Bars(first..first + bars.len() as u64));
            let options = RunOptions { reports: true, trace: false, judge: true };
            let outcome =
                self.sandbox.run(std::slice::from_ref(&job), &mut self.library, options, &mut self.strikes)?.remove(0);
            job.inputs.clear();
            job.state = outcome.state.or(job.state);

            let known: Vec<_> = runs.iter().map(|run| run.fills.len()).collect();
            for (account, report) in outcome.reports {
                let run = &mut runs[account.0 as usize];
                run.fills.extend(report.state.fill());
                if let OrderState::Rejected(rejection) = report.state {
                    run.rejections += 1;
                    run.first_rejection.get_or_insert(rejection);
                }
            }
            for line in outcome.logs.into_iter().filter(|_| self.detail.logs) {
                runs[line.account.0 as usize].logs.push(line);
            }
            for (account, time) in outcome.close_outs {
                runs[account.0 as usize].closed_out = Some(time);
            }
            for quarantine in outcome.quarantines {
                let run = &mut runs[quarantine.account.0 as usize];
                run.evaluations = quarantine.bar.stream_length().saturating_sub(warm_up as u64);
                run.quarantine = Some(quarantine);
            }
            for ((run, card), known) in runs.iter_mut().zip(&mut cards).zip(known) {
                card.advance(bars, &run.fills[known..]);
                if !self.detail.fills {
                    run.fills = Vec::new();
                }
            }
            progress((bars.len() * indexes.len()) as u64);
        }
        let standings = job.state.and_then(|state| state.members().ok()).expect("this build has just written it");
        for ((run, card), standing) in runs.iter_mut().zip(cards).zip(standings) {
            run.bars_needed = standing.bars_needed;
            run.statistics = card.finish(tested.len(), self.bars_per_year);
        }
        Ok(runs)
    }
}
