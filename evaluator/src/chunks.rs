//! A shard's chunks in a worker's memory, each with the input that it has yet to run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use picket_platform::arrears::Arrear;
use picket_proto::{Batch, ChunkCommand};
use picket_runner::Backlog;
use picket_strategy::{ChunkState, StateError};
use picket_trading::{AccountId, BarNumber, ChunkId, Command, StreamId, SweepId, Waypoint};

pub(crate) struct Chunk {
    pub stream: StreamId,
    pub sweep: SweepId,
    /// No other chunk has an account among them.
    pub accounts: Range<AccountId>,
    pub size: u32,
    /// `None` until it has run its `Start`.
    pub state: Option<ChunkState>,
    /// Never empty between rounds.
    pub backlog: Option<Backlog>,
    /// What one of its strategies last cost for one bar.
    pub pace: Option<Duration>,
}

impl Chunk {
    pub fn of(stream: StreamId, state: ChunkState) -> Result<Self, StateError> {
        let (sweep, accounts) = state.roll()?;
        Ok(Self { state: Some(state), ..Self::new(stream, sweep, &accounts) })
    }

    pub fn new(stream: StreamId, sweep: SweepId, accounts: &[AccountId]) -> Self {
        let (size, ends) = (accounts.len() as u32, accounts.first().zip(accounts.last()));
        let accounts = ends.map(|(first, last)| *first..AccountId(last.0 + 1)).unwrap_or_default();
        Self { stream, sweep, accounts, size, state: None, backlog: None, pace: None }
    }
}

#[derive(Default)]
pub(crate) struct Chunks(BTreeMap<ChunkId, Chunk>);

impl Chunks {
    pub fn insert(&mut self, id: ChunkId, chunk: Chunk) {
        self.0.insert(id, chunk);
    }

    pub fn remove(&mut self, id: ChunkId) {
        self.0.remove(&id);
    }

    pub fn get_mut(&mut self, id: ChunkId) -> Option<&mut Chunk> {
        self.0.get_mut(&id)
    }

    pub fn waiting(&self) -> impl Iterator<Item = (ChunkId, &Chunk, &Backlog)> {
        self.0.iter().filter_map(|(id, chunk)| Some((*id, chunk, chunk.backlog.as_ref()?)))
    }

    /// Adds a batch to the backlogs.
    pub fn offer(&mut self, batch: Batch) {
        let fed = batch.stretches.iter().filter(|stretch| !stretch.bars.is_empty());
        let fed: BTreeMap<_, _> = fed.map(|stretch| (stretch.stream, stretch.bars.clone())).collect();
        for chunk in self.0.values_mut() {
            if let Some(bars) = fed.get(&chunk.stream) {
                let [start, end] = [bars.start, bars.end].map(Waypoint::before);
                let backlog = chunk.backlog.get_or_insert_with(|| Backlog::new(start, start));
                debug_assert_eq!(backlog.end, start, "a batch's bars follow those of the one before");
                backlog.end = end;
            }
        }
        for stretch in batch.stretches {
            stretch.commands.into_iter().for_each(|command| self.receive(stretch.stream, stretch.bars.end, command));
        }
    }

    /// Adds a command to its chunk's backlog. The stream's bars have been sent up to `end`.
    pub fn receive(&mut self, stream: StreamId, end: BarNumber, command: ChunkCommand) {
        if let Command::Start(start) = &command.command {
            let accounts: Vec<_> = start.members.iter().map(|member| member.account).collect();
            self.0.insert(command.chunk, Chunk::new(stream, start.sweep, &accounts));
        }
        // All of its strategies may have left.
        let Some(chunk) = self.0.get_mut(&command.chunk) else { return };
        let [next, end] = [command.from_bar, end].map(Waypoint::before);
        chunk.backlog.get_or_insert_with(|| Backlog::new(next, end)).push(command);
    }

    pub fn arrears(&self) -> impl Iterator<Item = Arrear> {
        self.waiting().map(|(chunk_id, chunk, backlog)| Arrear {
            chunk_id,
            sweep_id: chunk.sweep,
            stream_id: chunk.stream,
            next: backlog.next,
            end_bar: backlog.end.bar,
            commands: backlog.commands() as u32,
        })
    }
}
