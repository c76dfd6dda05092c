//! One stream and a sandbox, without the rest of the system.

use std::ops::Range;

use picket_strategy::{Input, Job, MemoryLibrary, Outcome, Reporting, RunOptions, Sandbox, Strikes};
use picket_trading::{
    AccountId, Bar, BarNumber, ChunkId, Command, Fill, Listing, Member, Money, Quantity, Start, StreamId, SweepId,
    SymbolId, Terms, Time,
};

use crate::support::PICKET;

pub const STREAM: StreamId = StreamId(1);
pub const JUDGE: RunOptions =
    RunOptions { reporting: Reporting::Both, trace: true, judge: true, interpret: false, allowance: None };

pub struct Rig {
    pub sandbox: Sandbox,
    pub library: MemoryLibrary,
    pub strikes: Strikes,
    pub terms: Terms,
    pub bars: u64,
    chunks: u64,
}

pub fn sample() -> Vec<Bar> {
    picket_bar_files::series(picket_samples::SP500.file).unwrap().bars
}

/// Daily bars from Monday, 2024-01-01, that each stay at one price.
pub fn flat(prices: &[u32]) -> Vec<Bar> {
    let bar = |(price, day): (&u32, i64)| {
        let (price, time) = (price.to_string().parse().unwrap(), Time::from_seconds((19_723 + day) * 86_400));
        Bar::new(time, [price; 4], Quantity::whole(7))
    };
    prices.iter().zip(0..).map(bar).collect()
}

/// A script whose body starts on line 2.
pub fn on_bar(body: &str) -> String {
    body.lines().fold("def on_bar(ctx):\n".to_owned(), |script, line| script + "    " + line + "\n")
}

pub fn fills(outcome: &Outcome) -> Vec<Fill> {
    outcome.reports.iter().filter_map(|(_, report)| report.order()?.state.fill()).collect()
}

/// Each line as `bar: text`.
pub fn printed(outcome: &Outcome) -> Vec<String> {
    outcome.logs.iter().map(|line| format!("{}: {}", line.bar.0, line.text)).collect()
}

/// What a body of `on_bar` prints on bars at these prices.
pub fn says(prices: &[u32], body: &str) -> Vec<String> {
    printed(&Rig::new(&flat(prices)).play(&on_bar(body)))
}

impl Rig {
    pub fn new(bars: &[Bar]) -> Self {
        let mut library = MemoryLibrary::default();
        let listing = Listing { symbol: SymbolId(1), stream: STREAM, name: "SPY".into() };
        library.add_stream(listing, bars.to_vec(), Default::default());
        let (strikes, terms) = Default::default();
        Self { sandbox: Sandbox::new(PICKET.into()), library, strikes, terms, bars: bars.len() as u64, chunks: 0 }
    }

    /// A new chunk with a sweep of its own, over all the bars.
    pub fn job(&mut self, source: &str) -> Job {
        self.sweep(source, "", 0..1).remove(0)
    }

    /// One strategy for each value of `param`, if the script has it.
    pub fn sweep(&mut self, source: &str, param: &str, values: Range<u64>) -> Vec<Job> {
        let script = self.sandbox.compile("test.star", source).unwrap().unwrap_or_else(|error| panic!("{error}"));
        self.library.add_script(source);
        let sweep = SweepId(self.chunks);
        let job = |values: &[u64]| {
            self.chunks += 1;
            let member = |(value, place): (&u64, u64)| {
                let setting = script.defaults.contains_key(param).then(|| (param.to_owned(), value.to_string()));
                Member {
                    account: AccountId(self.chunks * 100 + place),
                    params: script.params(setting.as_slice()).unwrap(),
                }
            };
            let start = Start {
                sweep,
                timeframe: "1d".parse().unwrap(),
                script: script.hash,
                cash: Money::whole(100_000),
                terms: self.terms,
                members: values.iter().zip(0..).map(member).collect(),
            };
            let inputs = vec![
                Input::Command { from_bar: BarNumber(0), command: Command::Start(start) },
                bar_range(0..self.bars),
            ];
            Job {
                chunk: ChunkId(self.chunks),
                stream: STREAM,
                state: None,
                inputs,
                verdicts: Vec::new(),
                halted: Vec::new(),
            }
        };
        values.collect::<Vec<_>>().chunks(ChunkId::MAX_MEMBERS).map(job).collect()
    }

    pub fn run_all(&mut self, jobs: &[Job], options: RunOptions) -> Vec<Outcome> {
        self.sandbox.run(jobs, &mut self.library, options, &mut self.strikes).unwrap()
    }

    pub fn run(&mut self, job: &Job) -> Outcome {
        self.run_all(std::slice::from_ref(job), JUDGE).remove(0)
    }

    /// Runs a script that must not be quarantined.
    pub fn play(&mut self, source: &str) -> Outcome {
        let job = self.job(source);
        let outcome = self.run(&job);
        assert_eq!(outcome.quarantines, [], "in\n{source}");
        outcome
    }
}

pub fn bar_range(bars: Range<u64>) -> Input {
    Input::Bars(BarNumber(bars.start)..BarNumber(bars.end))
}
