//! Whose turn it is. The sweep that has lately cost the least goes first, and a round is kept short, so a
//! cheap strategy waits for one round of a costly neighbour and not for its backlog. No result depends on this.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use picket_strategy::{Allowance, Usage};
use picket_trading::{ChunkId, Load, SweepId};

use crate::chunks::{Chunk, Chunks};

/// What a round is planned to cost, in this worker and after it.
const ROUND: Duration = Duration::from_millis(250);
/// The same for one shard's part of it. States and books are written after each, so 50 ms costs a burst a fifth of its speed.
const TURN: Duration = Duration::from_millis(125);
/// Where a round ends, however wrong the plan was.
pub(crate) const ALLOWANCE: Allowance = Allowance { time: Duration::from_millis(300), load: Load::rows(10_000) };
const MOST_BARS: u64 = 8_192;

/// Keeps a turn at 40,960 evaluations or fewer, and with that a shadow's trace. No chunk's bar is planned to
/// cost less either, which bounds the bars that the gateway reads for a round.
const FASTEST_PACE: Duration = TURN.checked_div(40_960).unwrap();
/// Is planned for a sweep that has not run yet.
const USUAL_PACE: Duration = Duration::from_micros(20);
/// Puts such a sweep after those that are known to be cheap, and before those that are known to be slow.
const NEWCOMERS_RANK: Duration = Duration::from_millis(2);
const HALF_LIFE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Record {
    recent: Duration,
    pace: Option<Duration>,
}

pub(crate) struct Schedule {
    sweeps: BTreeMap<SweepId, Record>,
    halved_at: Instant,
    /// The last round was short, and left someone waiting.
    cut_short: bool,
}

/// What a shard would run, if it got a turn now.
pub(crate) struct Turn {
    /// Each chunk's rank, and how many bars it is to take.
    pub chunks: Vec<(Duration, ChunkId, u64)>,
    /// That of its best chunk. The lowest goes first.
    pub rank: Duration,
    pub cost: Duration,
}

/// A shard's part in a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Choice {
    Run,
    /// Its batch is completed with all of it left in arrears, since the one behind it may hold cheap work.
    Pass,
    Wait,
}

impl Schedule {
    pub fn new() -> Self {
        Self { sweeps: BTreeMap::new(), halved_at: Instant::now(), cut_short: false }
    }

    pub fn learn(&mut self, chunk: &mut Chunk, usage: &Usage) {
        let (record, cost) = (self.sweeps.entry(chunk.sweep).or_default(), usage.cpu + usage.load.time());
        record.recent += cost;
        if let Some(pace) = cost.checked_div(usage.turns as u32) {
            (record.pace, chunk.pace) = (Some(pace), Some(pace));
        }
    }

    pub fn forget(&mut self, now: Instant) {
        while now >= self.halved_at + HALF_LIFE {
            self.halved_at += HALF_LIFE;
            self.sweeps.values_mut().for_each(|record| record.recent /= 2);
            self.sweeps.retain(|_, record| !record.recent.is_zero());
        }
    }

    /// The shard's sweeps share its turn equally. Each takes at least one bar.
    pub fn turn(&self, chunks: &Chunks) -> Turn {
        let mut waiting = Vec::new();
        let mut bar_costs = BTreeMap::<SweepId, Duration>::new();
        for (id, chunk, backlog) in chunks.waiting() {
            let record = self.sweeps.get(&chunk.sweep);
            let pace = chunk.pace.or(record.and_then(|record| record.pace));
            let rank = record.map_or(Duration::ZERO, |record| record.recent) + pace.unwrap_or(NEWCOMERS_RANK);
            let pace = pace.unwrap_or(USUAL_PACE);
            *bar_costs.entry(chunk.sweep).or_default() += pace.max(FASTEST_PACE) * chunk.size;
            waiting.push((id, chunk.sweep, rank, FASTEST_PACE.max(pace * chunk.size), backlog.bars()));
        }
        let share = TURN / bar_costs.len().max(1) as u32;
        let rank = waiting.iter().map(|(_, _, rank, ..)| *rank).min().unwrap_or_default();
        let mut turn = Turn { chunks: Vec::with_capacity(waiting.len()), rank, cost: Duration::ZERO };
        for (id, sweep, rank, bar_cost, owed) in waiting {
            let bars = (share.div_duration_f64(bar_costs[&sweep]) as u64).clamp(1, MOST_BARS);
            turn.cost += bar_cost * bars.min(owed).max(1) as u32;
            turn.chunks.push((rank, id, bars));
        }
        turn
    }

    /// Takes each shard's cost, and whether another batch waits behind its own, in the order of their ranks.
    ///
    /// Cheap work gets a round to itself. Costly work gets the round after it, so that it cannot starve.
    pub fn choose(&mut self, shards: &[(Duration, bool)]) -> Vec<Choice> {
        let none_hidden = shards.iter().all(|(_, overtaken)| !overtaken);
        let (mut taken, mut total) = (0, Duration::ZERO);
        for &(cost, _) in shards {
            let is_due = self.cut_short && total < TURN || taken == 0 && none_hidden;
            if total + cost > ROUND && !is_due {
                break;
            }
            (taken, total) = (taken + 1, total + cost);
        }
        self.cut_short = taken < shards.len() && total < TURN;
        let rest = shards[taken..].iter().map(|(_, overtaken)| Choice::without_turn(*overtaken));
        std::iter::repeat_n(Choice::Run, taken).chain(rest).collect()
    }

    /// How many of these turns make a shadow's round. It has no say in what they hold.
    pub fn fitting(costs: impl Iterator<Item = Duration>) -> usize {
        let mut total = Duration::ZERO;
        let had_room = |cost: &Duration| {
            total += *cost;
            total - *cost < ROUND
        };
        costs.take_while(had_room).count()
    }

    /// Whether a round of this cost leaves time for other things.
    pub fn is_short(cost: Duration) -> bool {
        cost < TURN
    }
}

impl Choice {
    pub fn without_turn(overtaken: bool) -> Self {
        if overtaken { Self::Pass } else { Self::Wait }
    }
}

#[cfg(test)]
mod tests {
    use picket_runner::Backlog;
    use picket_trading::{AccountId, BarNumber, StreamId, Waypoint};

    use super::Choice::{Pass, Run, Wait};
    use super::*;

    fn choose(schedule: &mut Schedule, shards: &[(u64, bool)]) -> Vec<Choice> {
        schedule.choose(&Vec::from_iter(shards.iter().map(|&(millis, it)| (Duration::from_millis(millis), it))))
    }

    #[test]
    fn cheap_work_goes_alone_but_never_twice_in_a_row() {
        let (schedule, shards) = (&mut Schedule::new(), [(1, false), (600, false), (600, false)]);
        assert_eq!(choose(schedule, &shards), [Run, Wait, Wait]);
        assert_eq!(choose(schedule, &shards), [Run, Run, Wait]);
        assert_eq!(choose(schedule, &shards), [Run, Wait, Wait]);
        assert_eq!(choose(schedule, &[(100, false), (100, true), (100, true), (1, false)]), [Run, Run, Pass, Wait]);
    }

    #[test]
    fn a_batch_that_hides_another_makes_way_but_never_twice_in_a_row() {
        let (schedule, shards) = (&mut Schedule::new(), [(600, true), (600, false), (600, true)]);
        assert_eq!(choose(schedule, &shards), [Pass, Wait, Pass]);
        assert_eq!(choose(schedule, &shards), [Run, Wait, Pass]);
        assert_eq!(choose(schedule, &[(600, false), (600, false)]), [Run, Wait]);
    }

    #[test]
    fn a_slow_sweep_ranks_last_and_takes_one_bar_while_its_neighbour_takes_many() {
        let (mut schedule, mut chunks) = (Schedule::new(), Chunks::default());
        for (id, micros) in [(1, Some(60_000)), (2, None), (3, Some(1))] {
            let mut chunk = Chunk::new(StreamId(1), SweepId(id), &[AccountId(id); 4]);
            chunk.backlog = Some(Backlog::new(Waypoint::before(BarNumber(0)), Waypoint::before(BarNumber(5_000))));
            if let Some(micros) = micros {
                schedule.learn(&mut chunk, &Usage { cpu: Duration::from_micros(micros), turns: 1, ..Usage::default() });
            }
            chunks.insert(ChunkId(id), chunk);
        }
        let order = |schedule: &Schedule| {
            let mut planned = schedule.turn(&chunks).chunks;
            planned.sort();
            Vec::from_iter(planned.into_iter().map(|(_, id, bars)| (id.0, bars)))
        };
        assert_eq!(order(&schedule), [(3, 3_414), (2, 520), (1, 1)]);
        schedule.forget(Instant::now() + HALF_LIFE * 1_000);
        assert_eq!(order(&schedule), [(3, 3_414), (2, 520), (1, 1)], "a long pause does not hide who is slow");
    }
}
