//! A job on its way through the sandbox, a slice at a time. Slices bound the child's memory and
//! the work that is lost when it dies.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use picket_trading::{BarNumber, ChunkId, Command};

use crate::budget::KEPT_LOG_LINES;
use crate::guard::LastWords;
use crate::{ChunkState, Input, Job, Outcome, Verdict};

const SLICE_EVALUATIONS: u64 = 8_192;

pub struct Progress<'a> {
    job: &'a Job,
    /// The inputs that no finished slice has covered.
    rest: VecDeque<Input>,
    convictions: Vec<LastWords>,
    outcome: Outcome,
}

pub struct Slice {
    pub job: Job,
    /// At most this many.
    pub evaluations: u64,
    /// It covers so many inputs, apart from these last bars.
    inputs: usize,
    left: Option<Input>,
}

impl Slice {
    pub fn bars(&self) -> impl Iterator<Item = &Range<BarNumber>> {
        self.job.inputs.iter().filter_map(|input| if let Input::Bars(bars) = input { Some(bars) } else { None })
    }
}

fn verdict(words: &LastWords) -> Verdict {
    Verdict { account: words.culprit.account, bar: words.culprit.bar, reason: words.cause.to_string() }
}

impl<'a> Progress<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, rest: job.inputs.iter().cloned().collect(), convictions: Vec::new(), outcome: Outcome::default() }
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    /// Stays the same until `accept`, but for new verdicts.
    pub fn slice(&self) -> Slice {
        let state = self.outcome.state.as_ref().or(self.job.state.as_ref());
        let verdicts = self.job.verdicts.iter().cloned().chain(self.convictions.iter().map(verdict)).collect();
        let job =
            Job { state: state.cloned(), inputs: Vec::new(), verdicts, halted: self.job.halted.clone(), ..*self.job };
        let mut slice = Slice { job, evaluations: 0, inputs: 0, left: None };
        let mut members = state.map_or(0, ChunkState::size);
        for input in &self.rest {
            slice.inputs += 1;
            let &Input::Bars(Range { start, end: last }) = input else {
                if let Input::Command { command: Command::Start(start), .. } = input {
                    members = start.members.len();
                }
                slice.evaluations += members as u64;
                slice.job.inputs.push(input.clone());
                continue;
            };
            let each = members.clamp(1, ChunkId::MAX_MEMBERS) as u64;
            let end = last.min(start + SLICE_EVALUATIONS.saturating_sub(slice.evaluations) / each).max(start);
            slice.job.inputs.extend((start < end).then_some(Input::Bars(start..end)));
            slice.evaluations += (end - start) * each;
            if end < last {
                slice.left = Some(Input::Bars(end..last));
                break;
            }
        }
        slice
    }

    /// Issues a verdict, for the next attempt at the slice to obey.
    pub fn convict(&mut self, words: LastWords) {
        self.convictions.push(words);
    }

    pub fn accept(&mut self, slice: &Slice, mut part: Outcome) {
        self.rest.drain(..slice.inputs);
        part.rest.into_iter().chain(slice.left.clone()).rev().for_each(|input| self.rest.push_front(input));
        for words in self.convictions.drain(..) {
            let issued = verdict(&words);
            if let Some(obeyed) =
                part.quarantines.iter_mut().find(|q| (q.account, q.bar) == (issued.account, issued.bar))
            {
                obeyed.line = words.line;
                part.verdicts.push(issued);
            }
        }
        let whole = &mut self.outcome;
        whole.state = part.state.or(whole.state.take());
        whole.evaluations += part.evaluations;
        whole.usage.add(part.usage);
        join(&mut whole.intents, part.intents);
        join(&mut whole.reports, part.reports);
        join(&mut whole.entries, part.entries);
        join(&mut whole.quarantines, part.quarantines);
        join(&mut whole.verdicts, part.verdicts);
        join(&mut whole.close_outs, part.close_outs);
        join(&mut whole.trace, part.trace);
        join(&mut whole.logs, part.logs);
        if whole.logs.len() > 2 * KEPT_LOG_LINES * ChunkId::MAX_MEMBERS {
            self.drop_old_logs();
        }
    }

    pub fn finish(mut self) -> Outcome {
        self.drop_old_logs();
        self.outcome.state.take_if(|state| Some(&*state) == self.job.state.as_ref());
        Outcome { rest: self.rest.into(), ..self.outcome }
    }

    fn drop_old_logs(&mut self) {
        let mut left = BTreeMap::<_, usize>::new();
        for line in &self.outcome.logs {
            *left.entry(line.account).or_default() += 1;
        }
        self.outcome.logs.retain(|line| {
            let left = left.entry(line.account).or_default();
            *left -= 1;
            *left < KEPT_LOG_LINES
        });
    }
}

fn join<T>(whole: &mut Vec<T>, part: Vec<T>) {
    if whole.is_empty() { *whole = part } else { whole.extend(part) }
}
