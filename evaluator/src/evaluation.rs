//! From batches to sandbox jobs, and from their outcomes to what must be committed.

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::{Batch, BatchStretch, IntentStretch, Intents};
use picket_runner::inputs;
use picket_strategy::{Job, Outcome, Verdict};
use picket_trading::{BarNumber, ChunkId};

use crate::checkpoint::{Checkpoint, NewState};
use crate::incidents::Incidents;
use crate::shadow::Trace;

fn concerned(stretch: &BatchStretch, checkpoint: &Checkpoint) -> BTreeSet<ChunkId> {
    let fed = checkpoint.streams.get(&stretch.stream).filter(|_| !stretch.bars.is_empty());
    fed.into_iter().flat_map(BTreeMap::keys).copied().chain(stretch.commands.iter().map(|c| c.chunk)).collect()
}

/// The chunks that the batch concerns, each with its first bar.
pub(crate) fn chunks(batch: &Batch, checkpoint: &Checkpoint) -> impl Iterator<Item = (ChunkId, BarNumber)> {
    let of =
        |stretch: &BatchStretch| concerned(stretch, checkpoint).into_iter().zip(std::iter::repeat(stretch.bars.start));
    batch.stretches.iter().flat_map(of)
}

/// A job for each chunk that the batch concerns, by stream and then chunk. Each takes its own `verdicts`.
pub(crate) fn jobs(batch: &Batch, checkpoint: &Checkpoint, verdicts: &mut BTreeMap<ChunkId, Vec<Verdict>>) -> Vec<Job> {
    let mut jobs = Vec::new();
    for stretch in &batch.stretches {
        let states = checkpoint.streams.get(&stretch.stream);
        let mut commands = BTreeMap::<ChunkId, Vec<_>>::new();
        stretch.commands.iter().for_each(|command| commands.entry(command.chunk).or_default().push(command));
        for chunk in concerned(stretch, checkpoint) {
            jobs.push(Job {
                chunk,
                stream: stretch.stream,
                state: states.and_then(|states| states.get(&chunk)).cloned(),
                inputs: inputs(stretch.bars.clone(), commands.get(&chunk).into_iter().flatten().copied()),
                verdicts: verdicts.remove(&chunk).unwrap_or_default(),
            });
        }
    }
    jobs
}

/// What one batch came to.
pub(crate) struct Evaluated {
    pub changes: Vec<NewState>,
    pub intents: Intents,
    pub incidents: Incidents,
    pub evaluations: u64,
    pub trace: Option<Trace>,
}

impl Evaluated {
    /// `results` are those of this batch's jobs, in order.
    pub fn gather(batch: &Batch, results: impl Iterator<Item = (Job, Outcome)>, traced: bool) -> Self {
        let mut trace = traced.then(Trace::default);
        let (mut changes, mut incidents, mut evaluations) = (Vec::new(), Incidents::default(), 0);
        let mut intents = BTreeMap::<_, Vec<_>>::new();
        for (job, mut outcome) in results {
            trace.iter_mut().for_each(|trace| trace.add(&job, &mut outcome));
            incidents.take_from(job.chunk, &mut outcome);
            changes.extend(outcome.state.map(|state| NewState { stream: job.stream, chunk: job.chunk, state }));
            intents.entry(job.stream).or_default().extend(outcome.intents);
            evaluations += outcome.evaluations;
        }
        let stretches = batch.stretches.iter().map(|s| IntentStretch {
            stream: s.stream,
            bars: s.bars.clone(),
            intents: intents.remove(&s.stream).unwrap_or_default(),
        });
        Self { changes, intents: Intents { stretches: stretches.collect() }, incidents, evaluations, trace }
    }
}
