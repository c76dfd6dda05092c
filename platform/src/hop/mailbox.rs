//! What a receiver knows about one shard: the Kafka copies it holds, and how long it has waited.

use std::time::Duration;

use picket_proto::Envelope;
use picket_trading::Shard;
use tokio::time::Instant;

use crate::kafka::Record;
use crate::row;

/// How long a stored message waits for its Kafka copy.
const PATIENCE: Duration = Duration::from_secs(1);
/// Past this, a new copy replaces the oldest. The stored message stands in for it.
const HELD_COPIES: usize = 64;

pub(super) struct Copy {
    pub record: Record,
    pub envelope: Envelope,
    pub digest: Vec<u8>,
}

row! {
    /// A shard's stored head, and the cursor that is behind it.
    #[derive(Clone, Copy)]
    pub(super) struct Behind {
        pub shard: Shard,
        sent: u64,
        applied: u64,
    }
}

pub(super) struct Mailbox {
    pub copies: Vec<Copy>,
    /// The cursor, as last seen.
    pub applied: u64,
    /// Messages up to this number are read from PostgreSQL if their copy is not here.
    pub overdue: u64,
    /// A head that was ahead of the cursor, and when that was seen.
    noticed: Option<(u64, Instant)>,
    /// Newly assigned: the copies of what is stored by now may have gone to the last owner.
    pub taken_over: bool,
    pub rests_until: Instant,
    /// It was in a round that failed on stored data, and works alone until it has applied a message.
    pub suspect: bool,
}

impl Mailbox {
    pub fn new() -> Self {
        Self {
            copies: Vec::new(),
            applied: 0,
            overdue: 0,
            noticed: None,
            taken_over: true,
            rests_until: Instant::now(),
            suspect: false,
        }
    }

    pub fn has_work(&self) -> bool {
        !self.copies.is_empty() || self.overdue > self.applied
    }

    pub fn hold(&mut self, copy: Copy) {
        if self.copies.len() == HELD_COPIES {
            let oldest = self.copies.remove(0);
            self.overdue = self.overdue.max(oldest.envelope.number);
        }
        self.copies.push(copy);
    }

    /// Takes note of the stored head and cursor, if the head is ahead.
    pub fn observe(&mut self, behind: Option<Behind>, now: Instant) {
        let taken_over = std::mem::take(&mut self.taken_over);
        let Some(Behind { sent, applied, .. }) = behind else {
            (self.noticed, self.overdue) = (None, 0);
            return;
        };
        self.applied = applied;
        match self.noticed {
            _ if taken_over => self.overdue = sent,
            Some((head, since)) if head > applied && now < since + PATIENCE => return,
            Some((head, _)) => self.overdue = self.overdue.max(head),
            None => {}
        }
        self.noticed = Some((sent, now));
    }

    /// Moves to `cursor`, and returns how many copies that made needless.
    pub fn pass(&mut self, cursor: u64) -> u64 {
        self.applied = cursor;
        self.copies.extract_if(.., |copy| copy.envelope.number <= cursor).count() as u64
    }
}
