//! One chunk's input that has yet to be run, handed out a piece at a time.

use std::collections::VecDeque;

use picket_platform::db::{Session, column};
use picket_platform::{Result, row};
use picket_proto::{Body, ChunkCommand};
use picket_strategy::Input;
use picket_trading::{BarNumber, ChunkId, Command, Waypoint};

#[derive(Debug, Clone, PartialEq)]
pub struct Backlog {
    pub next: Waypoint,
    pub end: Waypoint,
    /// In order, each with its bar.
    commands: VecDeque<(BarNumber, Command)>,
}

impl Backlog {
    pub fn new(next: Waypoint, end: Waypoint) -> Self {
        Self { next, end, commands: VecDeque::new() }
    }

    pub fn push(&mut self, ChunkCommand { from_bar, command, .. }: ChunkCommand) {
        debug_assert!((self.next..=self.end).contains(&Waypoint::before(from_bar)), "a command comes among its bars");
        self.commands.push_back((from_bar, command));
    }

    pub fn is_empty(&self) -> bool {
        self.next >= self.end && self.commands.is_empty()
    }

    /// One that some of the strategies have had counts.
    pub fn bars(&self) -> u64 {
        self.end.bar - self.next.bar
    }

    pub fn commands(&self) -> usize {
        self.commands.len()
    }

    /// Takes up to so many bars, with the commands that they reach.
    pub fn take_bars(&mut self, bars: u64) -> Vec<Input> {
        let until = self.end.min(Waypoint::before(self.next.bar + bars));
        let due = self.commands.partition_point(|(from_bar, _)| *from_bar <= until.bar);
        self.take(until, self.commands.len() - due)
    }

    /// Takes the bars up to `until`, and all but the last `kept` commands.
    pub fn take(&mut self, until: Waypoint, kept: usize) -> Vec<Input> {
        let mut inputs = Vec::new();
        for (from_bar, command) in self.commands.drain(..self.commands.len().saturating_sub(kept)) {
            let place = Waypoint::before(from_bar);
            inputs.extend(Input::between(std::mem::replace(&mut self.next, place), place));
            inputs.push(Input::Command { from_bar, command });
        }
        inputs.extend(Input::between(std::mem::replace(&mut self.next, until), until));
        inputs
    }

    /// Puts back the end of what was last taken.
    pub fn give_back(&mut self, rest: Vec<Input>) {
        self.next = rest.first().map_or(self.next, Input::start);
        for input in rest.into_iter().rev() {
            if let Input::Command { from_bar, command } = input {
                self.commands.push_front((from_bar, command));
            }
        }
    }
}

/// Which of a chunk's commands to read: the last so many up to a batch of its shard, or all of those.
pub struct SentCommands {
    pub chunk: ChunkId,
    pub batch: u64,
    pub last: Option<u32>,
}

row! {
    pub struct StoredCommand {
        pub chunk: ChunkId,
        pub batch: u64,
        from_bar: BarNumber,
        format: u16,
        command: Vec<u8>,
    }
}

impl StoredCommand {
    pub fn decode(&self) -> Result<ChunkCommand> {
        let command = Command::decode_format(self.format.into(), &self.command)?;
        Ok(ChunkCommand { chunk: self.chunk, from_bar: self.from_bar, command })
    }
}

/// By chunk, and in the order in which they were sent.
pub async fn sent_commands(session: &mut Session, wanted: &[SentCommands]) -> Result<Vec<StoredCommand>> {
    const SENT: &str = "
        SELECT w.chunk, c.batch, c.from_bar, c.format, c.command FROM unnest($1, $2, $3) w (chunk, batch, last),
            LATERAL (SELECT * FROM qd_commands WHERE chunk_id = w.chunk AND batch <= w.batch
                     ORDER BY batch DESC, from_bar DESC, id DESC LIMIT w.last) c
        ORDER BY w.chunk, c.batch, c.from_bar, c.id";
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let (chunks, batches) = (column(wanted, |it| it.chunk), column(wanted, |it| it.batch));
    session.query(SENT, &[&chunks, &batches, &column(wanted, |it| it.last)]).await
}

#[cfg(test)]
mod tests {
    use picket_trading::AccountId;

    use super::*;

    #[test]
    fn what_is_given_back_comes_again_from_the_same_strategy() {
        let at = |bar, account| Waypoint { bar: BarNumber(bar), account: AccountId(account) };
        let bars = |first, end| Input::Bars(BarNumber(first)..BarNumber(end));
        let part = |bar, first, end| Input::Part { bar: BarNumber(bar), accounts: AccountId(first)..AccountId(end) };
        let pause = Input::Command { from_bar: BarNumber(7), command: Command::Pause(Vec::new()) };
        let mut backlog = Backlog::new(at(3, 0), at(12, 0));
        backlog.push(ChunkCommand { chunk: ChunkId(1), from_bar: BarNumber(7), command: Command::Pause(Vec::new()) });

        assert_eq!(backlog.take_bars(4), [bars(3, 7), pause.clone()]);
        backlog.give_back(vec![part(5, 9, u64::MAX), bars(6, 7), pause.clone()]);
        assert_eq!((backlog.next, backlog.bars(), backlog.commands()), (at(5, 9), 7, 1));

        assert_eq!(backlog.take(at(5, 11), 1), [part(5, 9, 11)]);
        assert_eq!(backlog.take(at(8, 2), 0), [part(5, 11, u64::MAX), bars(6, 7), pause, bars(7, 8), part(8, 0, 2)]);
        assert_eq!(backlog.take_bars(100), [part(8, 2, u64::MAX), bars(9, 12)]);
        assert!(backlog.is_empty());
    }
}
