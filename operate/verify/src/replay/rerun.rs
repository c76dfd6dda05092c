//! One chunk's input since its start or its base, handed out a stretch of bars at a time.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use picket_platform::db::Session;
use picket_platform::hop::Horizon;
use picket_platform::{Error, Result, row};
use picket_proto::{Body, ChunkCommand};
use picket_runner::{inputs, verdicts};
use picket_strategy::{ChunkState, Job, Verdict};
use picket_trading::{AccountId, BarNumber, ChunkId, Command, OrderNumber, StreamId};

pub(super) struct Rerun {
    chunk: ChunkId,
    stream: StreamId,
    bars: Range<BarNumber>,
    commands: VecDeque<ChunkCommand>,
    verdicts: Vec<Verdict>,
    pub state: Option<ChunkState>,
    pub members: usize,
    /// Each may have an order in every moment.
    pub symbols: usize,
    /// Not a member that has rejoined: the gateway refused some of its orders, which a rerun cannot know.
    /// Each comes with its last order from before the rerun.
    pub comparable: BTreeMap<AccountId, OrderNumber>,
}

impl Rerun {
    pub fn next_job(&mut self, bars: u64) -> Job {
        let stretch = self.bars.start..self.bars.end.min(self.bars.start + bars.max(1));
        self.bars.start = stretch.end;
        let due = self.commands.partition_point(|command| command.from_bar <= stretch.end);
        let commands: Vec<_> = self.commands.drain(..due).collect();
        Job {
            chunk: self.chunk,
            stream: self.stream,
            state: self.state.clone(),
            verdicts: self.verdicts.iter().filter(|verdict| stretch.contains(&verdict.bar)).cloned().collect(),
            inputs: inputs(stretch, &commands),
        }
    }

    pub fn is_done(&self) -> bool {
        self.bars.is_empty()
    }
}

row! {
    /// A command or a base: something that a chunk had in a batch, before a bar.
    struct Milestone {
        chunk: ChunkId,
        stream: StreamId,
        batch: u64,
        from_bar: BarNumber,
        format: u16,
        bytes: Vec<u8>,
    }
}

/// Those of `chunks` whose start or base lies within the horizon.
pub(super) async fn read(snapshot: &mut Session, chunks: Range<ChunkId>, horizon: &Horizon) -> Result<Vec<Rerun>> {
    const COMMANDS: &str = "
        SELECT chunk_id AS chunk, stream_id AS stream, batch, from_bar, format, command AS bytes FROM qd_commands
        WHERE chunk_id >= $1 AND chunk_id < $2 AND batch IS NOT NULL ORDER BY chunk_id, batch, from_bar, id";
    const BASES: &str = "
        SELECT chunk_id AS chunk, (SELECT stream_id FROM qd_commands WHERE chunk_id = b.chunk_id LIMIT 1) AS stream,
               batch, next_bar AS from_bar, format, state AS bytes
        FROM qd_bases b WHERE chunk_id >= $1 AND chunk_id < $2";
    const SIZES: &str = "
        SELECT stream_id, size FROM qd_universes
        WHERE stream_id IN (SELECT stream_id FROM qd_commands WHERE chunk_id >= $1 AND chunk_id < $2)";
    let sizes: BTreeMap<StreamId, u32> = snapshot.map(SIZES, &[&chunks.start, &chunks.end]).await?;
    let begin = |chunk: ChunkId, stream, first, state, comparable: BTreeMap<_, _>| {
        let (bars, members) = (first..*horizon.bars.get(&(chunk.shard(), stream))?, comparable.len());
        let symbols = sizes.get(&stream).map_or(1, |size| *size as usize);
        let (commands, verdicts) = Default::default();
        Some((chunk, Rerun { chunk, stream, bars, commands, verdicts, state, members, symbols, comparable }))
    };
    let (mut reruns, mut based_after) = (BTreeMap::new(), BTreeMap::new());
    let bases = snapshot.query(BASES, &[&chunks.start, &chunks.end]).await?;
    for Milestone { chunk, stream, batch, from_bar, format, bytes } in bases {
        based_after.insert(chunk, batch);
        if batch <= horizon.batches[&chunk.shard()] {
            let unreadable = |error| Error::Inconsistent(format!("the base of chunk {chunk} cannot be read: {error}"));
            let state = ChunkState::read(format, bytes).map_err(unreadable)?;
            let orders =
                state.members().map_err(unreadable)?.into_iter().map(|it| (it.account, it.last_order)).collect();
            reruns.extend(begin(chunk, stream, from_bar, Some(state), orders));
        }
    }
    let rows = snapshot.query(COMMANDS, &[&chunks.start, &chunks.end]).await?;
    for Milestone { chunk, stream, batch, from_bar, format, bytes } in rows {
        if batch > horizon.batches[&chunk.shard()] || Some(&batch) <= based_after.get(&chunk) {
            continue;
        }
        let command = Command::decode_format(format.into(), &bytes)?;
        if let Command::Start(start) = &command {
            let orders = start.members.iter().map(|member| (member.account, OrderNumber(0))).collect();
            reruns.extend(begin(chunk, stream, from_bar, None, orders));
        }
        let rerun =
            reruns.get_mut(&chunk).ok_or_else(|| Error::Inconsistent(format!("chunk {chunk} was never started")))?;
        if let Command::Rejoin(account, _) = &command {
            rerun.comparable.remove(account);
        }
        rerun.commands.push_back(ChunkCommand { chunk, from_bar, command });
    }
    let mut verdicts = verdicts(snapshot, &reruns.keys().map(|chunk| (*chunk, BarNumber::FIRST)).collect()).await?;
    Ok(reruns
        .into_values()
        .map(|rerun| Rerun { verdicts: verdicts.remove(&rerun.chunk).unwrap_or_default(), ..rerun })
        .collect())
}
