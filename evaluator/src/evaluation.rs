//! From backlogs to sandbox jobs, and from their outcomes to what must be committed.

use std::time::Duration;

use picket_platform::arrears::Arrears;
use picket_proto::{IntentStretch, Intents};
use picket_runner::Backlog;
use picket_strategy::{Input, Job, Outcome};
use picket_trading::{ChunkId, Load, Waypoint};

use crate::checkpoint::NewState;
use crate::chunks::{Chunk, Chunks};
use crate::incidents::Incidents;
use crate::schedule::Turn;
use crate::shadow::Trace;

/// Input that has been taken from a chunk's backlog for one round.
pub(crate) struct Piece {
    pub rank: Duration,
    pub from: Waypoint,
    pub job: Job,
}

impl Piece {
    fn take(rank: Duration, id: ChunkId, chunks: &mut Chunks, take: impl FnOnce(&mut Backlog) -> Vec<Input>) -> Self {
        let Chunk { stream, state, backlog, .. } = chunks.get_mut(id).expect("a turn is made of these chunks");
        let backlog = backlog.as_mut().expect("a turn is made of backlogs");
        let (from, inputs, (verdicts, halted)) = (backlog.next, take(backlog), Default::default());
        Self { rank, from, job: Job { chunk: id, stream: *stream, state: state.clone(), inputs, verdicts, halted } }
    }

    pub fn of_turn(turn: &Turn, chunks: &mut Chunks) -> Vec<Self> {
        turn.chunks.iter().map(|&(rank, id, bars)| Self::take(rank, id, chunks, |it| it.take_bars(bars))).collect()
    }

    /// For a shadow: exactly what leaves the arrears that the authority left.
    pub fn up_to(left: &Arrears, chunks: &mut Chunks) -> Vec<Self> {
        let waiting: Vec<_> = chunks.waiting().map(|(id, ..)| id).collect();
        let piece = |id| {
            let kept = left.get(&id).map(|arrear| (arrear.next, arrear.commands as usize));
            Self::take(Duration::ZERO, id, chunks, |backlog| {
                let (until, commands) = kept.unwrap_or((backlog.end, 0));
                backlog.take(until, commands)
            })
        };
        waiting.into_iter().map(piece).filter(|piece| !piece.job.inputs.is_empty()).collect()
    }
}

/// What one batch came to.
pub(crate) struct Evaluated {
    pub changes: Vec<NewState>,
    pub intents: Intents,
    pub incidents: Incidents,
    pub evaluations: u64,
    pub load: Load,
    pub trace: Option<Trace>,
}

impl Evaluated {
    pub fn new(traced: bool) -> Self {
        let (changes, intents, incidents, evaluations, load) = Default::default();
        Self { changes, intents, incidents, evaluations, load, trace: traced.then(Trace::new) }
    }

    /// Also brings the chunk up to date. Its job began at `from`.
    pub fn add(&mut self, chunk: &mut Chunk, from: Waypoint, job: &Job, mut outcome: Outcome) {
        self.trace.iter_mut().for_each(|trace| trace.add(job, &mut outcome));
        self.incidents.take_from(job.chunk, &mut outcome);
        self.evaluations += outcome.evaluations;
        self.load += outcome.usage.load;
        if let Some(state) = outcome.state {
            (chunk.size, chunk.state) = (state.size() as u32, Some(state.clone()));
            self.changes.push(NewState { stream: job.stream, chunk: job.chunk, state });
        }
        let backlog = chunk.backlog.as_mut().expect("the job came from it");
        backlog.give_back(outcome.rest);
        let to = backlog.next;
        chunk.backlog.take_if(|backlog| backlog.is_empty());

        let opens = job.state.is_none() && chunk.state.is_some();
        // A job that begins or ends inside a bar has given its accounts different bars.
        let (first, end) = (chunk.accounts.start, chunk.accounts.end);
        let mut cuts = [first, from.account.clamp(first, end), to.account.clamp(first, end), end];
        cuts.sort();
        for [first, end] in cuts.array_windows().copied().filter(|[first, end]| first < end) {
            let (accounts, bars) = (first..end, from.bar_of(first)..to.bar_of(first));
            let intents: Vec<_> = outcome.intents.extract_if(.., |intent| accounts.contains(&intent.account)).collect();
            if opens || !bars.is_empty() || !intents.is_empty() {
                self.intents.stretches.push(IntentStretch { stream: job.stream, accounts, opens, bars, intents });
            }
        }
        debug_assert!(outcome.intents.is_empty(), "a chunk's intents are those of its accounts");
    }
}
