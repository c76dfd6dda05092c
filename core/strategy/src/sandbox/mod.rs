//! Scripts run in a child process, since some can abort or hang the interpreter. This is the
//! parent's side.

mod child;
mod confine;
mod process;
mod progress;
mod wire;

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use picket_trading::{BarNumber, Params};

pub use self::child::serve_if_sandbox;
use self::process::SandboxProcess;
use self::progress::{Progress, Slice};
use self::wire::{Reply, Request, Wanted};
use crate::guard::LastWords;
use crate::language::Failure;
use crate::step::Rules;
use crate::{
    Job, Library, LibraryError, MAX_SOURCE_BYTES, MemoryLibrary, Outcome, RunOptions, Script, ScriptError, Strikes,
    allowance,
};

/// One request to the child takes slices until it has passed one of these.
const REQUEST_EVALUATIONS: u64 = 8_192;
const REQUEST_STATE_BYTES: usize = 1 << 20;
/// The most bars that are fetched ahead of the slices that need them.
const UPCOMING_BARS: u64 = 200_000;
/// How many children in a row may vanish with no script to blame.
const MAX_LOSSES: u32 = 5;

/// Never a script's fault. The same call may be tried again.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("cannot read scripts or bars: {0}")]
    Library(LibraryError),
    #[error("the sandbox process failed: {0}")]
    Process(io::Error),
}

/// Why a conversation with the child ended early. The child is gone in each case.
enum Interruption {
    Script(LastWords),
    /// Killed or frozen from outside.
    Lost(io::Error),
    Fatal(SandboxError),
}

impl From<io::Error> for Interruption {
    fn from(error: io::Error) -> Self {
        Self::Lost(error)
    }
}

/// Starts its child when first needed, and again whenever it has died. The child exits when the
/// sandbox is dropped or its process ends.
pub struct Sandbox {
    program: PathBuf,
    process: Option<SandboxProcess>,
}

impl Sandbox {
    /// `program` must call [`serve_if_sandbox`] and allocate through [`crate::CountingAllocator`].
    pub fn new(program: PathBuf) -> Self {
        Self { program, process: None }
    }

    /// The next child starts with empty caches.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// The child's process id, if there is a child.
    pub fn child_id(&self) -> Option<u32> {
        self.process.as_ref().map(SandboxProcess::id)
    }

    /// Runs the script's top level but not `on_bar`. `file_name` serves only the error.
    pub fn compile(&mut self, file_name: &str, source: &str) -> Result<Result<Script, ScriptError>, SandboxError> {
        Ok(self.load(file_name, source, None)?.map(|(script, _)| script))
    }

    /// How many bars a stream must have before the script runs with these parameters.
    pub fn bars_needed(&mut self, source: &str, params: Params) -> Result<u32, SandboxError> {
        Ok(self.load("", source, Some(params))?.map_or(0, |(_, bars)| bars))
    }

    fn load(
        &mut self,
        file_name: &str,
        source: &str,
        params: Option<Params>,
    ) -> Result<Result<(Script, u32), ScriptError>, SandboxError> {
        let request = Request::Compile(source.to_owned(), params);
        let refuse = |(line, message)| ScriptError::new(file_name, source, line, message);
        if source.len() > MAX_SOURCE_BYTES {
            return Ok(Err(refuse((None, Failure::too_long(source).reason))));
        }
        let mut losses = 0;
        loop {
            let mut compiled = None;
            let ended = self.converse(&request, &mut MemoryLibrary::default(), |reply| {
                if let Reply::Compiled(result) = reply {
                    compiled = Some(result);
                }
                compiled.is_some()
            });
            if let Some(words) = tolerate(ended, &mut losses)? {
                return Ok(Err(refuse((
                    None,
                    format!("loading the script, which works out its constants, {}", words.cause),
                ))));
            }
            if let Some(compiled) = compiled {
                return Ok(compiled.map_err(refuse));
            }
        }
    }

    /// Gives one outcome for each job. After an error `strikes` is as it was.
    pub fn run(
        &mut self,
        jobs: &[Job],
        library: &mut dyn Library,
        options: RunOptions,
        strikes: &mut Strikes,
    ) -> Result<Vec<Outcome>, SandboxError> {
        let mut rules = Rules { options, strikes: strikes.clone(), suspects: BTreeSet::new() };
        let mut all: Vec<_> = jobs.iter().map(Progress::new).collect();
        // Jobs take turns, so that those on one stream find each other's indicator values.
        loop {
            let unfinished = all.iter_mut().filter(|progress| !progress.is_done());
            let mut round: Vec<_> = unfinished.map(|progress| (progress.slice(), progress)).collect();
            if round.is_empty() || rules.is_spent() {
                break;
            }
            self.run_round(&mut round, library, &mut rules)?;
        }
        *strikes = rules.strikes;
        Ok(all.into_iter().map(Progress::finish).collect())
    }

    fn run_round(
        &mut self,
        round: &mut [(Slice, &mut Progress<'_>)],
        library: &mut dyn Library,
        rules: &mut Rules,
    ) -> Result<(), SandboxError> {
        let (mut next, mut losses) = (0, 0);
        let mut charged_until = allowance::now();
        while next < round.len() && !rules.is_spent() {
            let slices = round[next..].iter().map(|(slice, _)| slice);
            let jobs = one_request(slices.clone());
            let end = next + jobs.len();
            let upcoming = if next == 0 || self.process.is_none() { upcoming(slices) } else { Vec::new() };
            let ended = self.converse(&Request::Run { jobs, rules: rules.clone(), upcoming }, library, |reply| {
                if let Reply::Stepped(stepped) = reply {
                    let (slice, progress) = &mut round[next];
                    // A child that dies charges nothing until the next has got further, so that it reaches the suspect.
                    let time = std::mem::replace(&mut charged_until, allowance::now()).elapsed();
                    let allowance = &mut rules.options.allowance;
                    *allowance = allowance.map(|left| left.less(time, stepped.outcome.usage.load));
                    progress.accept(slice, stepped.outcome);
                    stepped.strikes.into_iter().for_each(|(sweep, weight)| rules.strikes.add(sweep, weight));
                    (next, losses) = (next + 1, 0);
                }
                next == end
            });

            // A call is tried once more in a fresh child, in case the old child was the trouble.
            if let Some(words) = tolerate(ended, &mut losses)?
                && !rules.suspects.insert((words.culprit.account, words.culprit.bar))
            {
                let owner = round[next..end].iter_mut().find(|(slice, _)| slice.job.chunk == words.culprit.chunk);
                let (slice, progress) = owner.ok_or_else(|| broken("it blamed a chunk that it was not given"))?;
                progress.convict(words);
                *slice = progress.slice();
                if rules.options.judge {
                    rules.strikes.add(words.culprit.sweep, Strikes::FATAL);
                }
            }
        }
        Ok(())
    }

    /// Sends a request, and serves the child's needs until `take` has had its last reply.
    fn converse(
        &mut self,
        request: &Request,
        library: &mut dyn Library,
        mut take: impl FnMut(Reply) -> bool,
    ) -> Result<(), Interruption> {
        let unread = |error| Interruption::Fatal(SandboxError::Library(error));
        let mut process = match self.process.take() {
            Some(process) => process,
            None => SandboxProcess::start(&self.program)
                .map_err(|error| Interruption::Fatal(SandboxError::Process(error)))?,
        };
        process.send(request)?;
        loop {
            match process.receive()? {
                Reply::NeedScript(hash) => process.send(&library.script(hash).map_err(unread)?)?,
                Reply::NeedListings(streams) => process.send(&library.listings(&streams).map_err(unread)?)?,
                Reply::NeedMoments(wanted) => {
                    process.send(&whole(&wanted, library.moments(&wanted)).map_err(unread)?)?
                }
                Reply::NeedBars(wanted) => process.send(&whole(&wanted, library.bars(&wanted)).map_err(unread)?)?,
                Reply::NeedColumns(wanted) => {
                    process.send(&whole(&wanted, library.columns(&wanted)).map_err(unread)?)?
                }
                Reply::Dying(words) => return Err(Interruption::Script(words)),
                Reply::Broken(reason) => return Err(Interruption::Fatal(broken(&reason))),
                reply => {
                    if take(reply) {
                        self.process = Some(process);
                        return Ok(());
                    }
                }
            }
        }
    }
}

/// The child would ask again for ever for what an answer lacks.
fn whole<T>(wanted: &Wanted, answer: Result<Vec<Vec<T>>, LibraryError>) -> Result<Vec<Vec<T>>, LibraryError> {
    let answer = answer?;
    let covers = |((_, range), found): (&(_, Range<BarNumber>), &Vec<T>)| found.len() as u64 >= range.end - range.start;
    let is_whole = wanted.len() == answer.len() && wanted.iter().zip(&answer).all(covers);
    if is_whole { Ok(answer) } else { Err(format!("some bars are missing from {wanted:?}").into()) }
}

fn broken(reason: &str) -> SandboxError {
    SandboxError::Process(io::Error::other(reason))
}

/// Sorts out what can be tried again, and gives the child's last words if a script was to blame.
fn tolerate(ended: Result<(), Interruption>, losses: &mut u32) -> Result<Option<LastWords>, SandboxError> {
    match ended {
        Ok(()) => Ok(None),
        Err(Interruption::Script(words)) => Ok(Some(words)),
        Err(Interruption::Lost(_)) if *losses < MAX_LOSSES => {
            *losses += 1;
            Ok(None)
        }
        Err(Interruption::Lost(error)) => Err(broken(&format!("it keeps being killed or frozen ({error})"))),
        Err(Interruption::Fatal(error)) => Err(error),
    }
}

fn one_request<'a>(slices: impl Iterator<Item = &'a Slice>) -> Vec<Job> {
    let (mut jobs, mut evaluations, mut bytes) = (Vec::new(), 0, 0);
    for slice in slices {
        jobs.push(slice.job.clone());
        evaluations += slice.evaluations;
        bytes += slice.job.state.as_ref().map_or(0, |state| state.as_bytes().len());
        if evaluations >= REQUEST_EVALUATIONS || bytes >= REQUEST_STATE_BYTES {
            break;
        }
    }
    jobs
}

fn upcoming<'a>(slices: impl Iterator<Item = &'a Slice>) -> Wanted {
    let (mut ranges, mut total) = (BTreeSet::new(), 0);
    for slice in slices {
        for bars in slice.bars() {
            if total < UPCOMING_BARS && ranges.insert((slice.job.stream, bars.start, bars.end)) {
                total += bars.end - bars.start;
            }
        }
    }
    ranges.into_iter().map(|(stream, start, end)| (stream, start..end)).collect()
}
