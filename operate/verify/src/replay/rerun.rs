//! One chunk's input since its start or its base, handed out a stretch of bars at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use picket_platform::db::{Session, column};
use picket_platform::hop::Horizon;
use picket_platform::{Error, Result, row};
use picket_proto::ChunkCommand;
use picket_runner::{Backlog, SentCommands, StoredCommand, sent_commands, verdicts};
use picket_strategy::{ChunkState, Job, Outcome, Verdict};
use picket_trading::{AccountId, BarNumber, ChunkId, Command, OrderNumber, StreamId, Waypoint};

pub(super) struct Rerun {
    chunk: ChunkId,
    stream: StreamId,
    backlog: Backlog,
    verdicts: Vec<Verdict>,
    pub state: Option<ChunkState>,
    pub members: usize,
    /// Not a member that has rejoined: the gateway refused some of its orders, which a rerun cannot know.
    /// Each comes with its last order from before the rerun.
    pub comparable: BTreeMap<AccountId, OrderNumber>,
}

impl Rerun {
    pub fn next_job(&mut self, bars: u64) -> Job {
        let (first, inputs) = (self.backlog.next.bar, self.backlog.take_bars(bars.max(1)));
        let due = self.verdicts.iter().filter(|verdict| (first..=self.backlog.next.bar).contains(&verdict.bar));
        let Self { chunk, stream, .. } = *self;
        Job { chunk, stream, state: self.state.clone(), inputs, verdicts: due.cloned().collect(), halted: Vec::new() }
    }

    pub fn go_on(&mut self, outcome: &mut Outcome) {
        self.state = outcome.state.take().or(self.state.take());
        self.backlog.give_back(std::mem::take(&mut outcome.rest));
    }

    pub fn next_bar(&self) -> BarNumber {
        self.backlog.next.bar
    }

    pub fn is_done(&self) -> bool {
        self.backlog.is_empty()
    }
}

row! {
    struct Course {
        chunk: ChunkId,
        stream: StreamId,
        length: BarNumber,
    }
}

row! {
    struct Base {
        chunk_id: ChunkId,
        batch: u64,
        next: Waypoint,
        /// Of those up to its batch, it has not had the last so many.
        commands: u32,
        format: u16,
        state: Vec<u8>,
    }
}

/// Those of `chunks` whose start or base lies within the horizon.
pub(super) async fn read(snapshot: &mut Session, chunks: Range<ChunkId>, horizon: &Horizon) -> Result<Vec<Rerun>> {
    const STREAMS: &str = "
        SELECT DISTINCT chunk_id AS chunk, stream_id AS stream, (SELECT length FROM qd_streams WHERE id = stream_id)
        FROM qd_commands WHERE chunk_id >= $1 AND chunk_id < $2";
    const DELETED: &str = "SELECT unnest($1) EXCEPT SELECT id FROM qd_accounts WHERE id = ANY($1)";
    const BASES: &str = "SELECT * FROM qd_bases WHERE chunk_id >= $1 AND chunk_id < $2";
    let streams = snapshot.query::<Course>(STREAMS, &[&chunks.start, &chunks.end]).await?;
    let streams: BTreeMap<_, _> = streams.into_iter().map(|course| (course.chunk, course)).collect();
    let bases = snapshot.query::<Base>(BASES, &[&chunks.start, &chunks.end]).await?;
    let mut bases: BTreeMap<_, _> = bases.into_iter().map(|base| (base.chunk_id, base)).collect();
    let sent = |chunk: &ChunkId| SentCommands { chunk: *chunk, batch: horizon.batches[&chunk.shard()], last: None };
    let commands = sent_commands(snapshot, &Vec::from_iter(streams.keys().map(sent))).await?;
    let mut verdicts = verdicts(snapshot, &streams.keys().map(|chunk| (*chunk, BarNumber::FIRST)).collect()).await?;

    let mut reruns = Vec::new();
    for own in commands.chunk_by(|one, next| one.chunk == next.chunk) {
        let chunk = own[0].chunk;
        let rerun = begin(&streams[&chunk], own, bases.remove(&chunk), horizon)?;
        reruns.extend(rerun.map(|rerun| Rerun { verdicts: verdicts.remove(&chunk).unwrap_or_default(), ..rerun }));
    }
    // A base still has the strategies that have been deleted since.
    let named = column(reruns.iter().flat_map(|rerun| rerun.comparable.keys()), |account| *account);
    let deleted: Vec<AccountId> = snapshot.query(DELETED, &[&named]).await?;
    for rerun in &mut reruns {
        rerun.members -= rerun.comparable.extract_if(.., |account, _| deleted.contains(account)).count();
    }
    Ok(reruns)
}

fn begin(
    &Course { chunk, stream, length }: &Course,
    sent: &[StoredCommand],
    base: Option<Base>,
    horizon: &Horizon,
) -> Result<Option<Rerun>> {
    let (end, left) = match horizon.arrears.get(&chunk) {
        Some(arrear) => (arrear.next, arrear.commands as usize),
        // Without a subscription, all of its strategies leave before the end.
        None => (Waypoint::before(horizon.bars.get(&(chunk.shard(), stream)).copied().unwrap_or(length)), 0),
    };
    let mut commands = &sent[..sent.len().saturating_sub(left)];
    let (next, state, mut comparable): (_, _, BTreeMap<_, _>) = match (base, commands.first()) {
        (Some(base), _) if base.batch <= horizon.batches[&chunk.shard()] => {
            let had =
                sent.partition_point(|command| command.batch <= base.batch).saturating_sub(base.commands as usize);
            commands = commands.get(had..).unwrap_or_default();
            let unreadable = |error| Error::Inconsistent(format!("the base of chunk {chunk} cannot be read: {error}"));
            let state = ChunkState::read(base.format, base.state).map_err(unreadable)?;
            let orders = state.members().map_err(unreadable)?.into_iter().map(|it| (it.account, it.last_order));
            (base.next, Some(state), orders.collect())
        }
        (None, Some(first)) => {
            let ChunkCommand { from_bar, command: Command::Start(start), .. } = first.decode()? else {
                return Err(Error::Inconsistent(format!("chunk {chunk} was never started")));
            };
            let orders = start.members.iter().map(|member| (member.account, OrderNumber(0)));
            (Waypoint::before(from_bar), None, orders.collect())
        }
        _ => return Ok(None),
    };
    let (mut backlog, members) = (Backlog::new(next, end), comparable.len());
    for stored in commands {
        let command = stored.decode()?;
        if let Command::Rejoin(account, _) = &command.command {
            comparable.remove(account);
        }
        backlog.push(command);
    }
    Ok(Some(Rerun { chunk, stream, backlog, verdicts: Vec::new(), state, members, comparable }))
}
