//! The one way in which a service hands work to the next.
//!
//! The sender stores a numbered message in the transaction that produced it, then publishes the
//! same bytes. The receiver applies messages in order and moves its cursor in one transaction. It
//! uses a Kafka copy only if that matches what is stored, and reads the stored message when the
//! copy is late. So nobody re-sends, and Kafka may lose, repeat or reorder anything.

pub mod cursor;
mod horizon;
mod listing;
mod mailbox;
pub mod outbox;
mod receiver;
pub mod stuck;

use picket_proto::{Body, Envelope};
use picket_trading::{Shard, Time};
use sha2::{Digest, Sha256};

pub use self::horizon::Horizon;
pub use self::receiver::{Discarded, Receiver};
use crate::kafka::Topic;
use crate::lease::FencingToken;
use crate::worker::Fleet;
use crate::{Result, row};

/// Applied messages and inbox rows kept per shard, for shadows and the leaderboard to catch up from.
pub const KEPT_MESSAGES: u64 = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hop {
    /// From the dispatcher to the evaluators.
    Batches,
    /// From the evaluators to the gateway. Message `n` answers batch `n`.
    Intents,
    /// From the gateway to the ledger.
    Trades,
}

impl Hop {
    pub fn name(self) -> &'static str {
        match self {
            Self::Batches => "batches",
            Self::Intents => "intents",
            Self::Trades => "trades",
        }
    }

    pub fn topic(self) -> Topic {
        match self {
            Self::Batches => Topic::Batches,
            Self::Intents => Topic::Intents,
            Self::Trades => Topic::Trades,
        }
    }

    /// How many messages a shard's sender may be ahead of its receiver. It is small for batches,
    /// so that bars which come one by one to a busy fleet are cut into few.
    pub fn window(self) -> u64 {
        match self {
            Self::Batches => 2,
            Self::Intents | Self::Trades => 8,
        }
    }

    /// The hop on which this one's receiver sends.
    fn next(self) -> Option<Self> {
        match self {
            Self::Batches => Some(Self::Intents),
            Self::Intents => Some(Self::Trades),
            Self::Trades => None,
        }
    }

    pub fn event_id(self, shard: Shard, number: u64) -> String {
        format!("{}-{shard}-{number}", self.name())
    }
}

/// Whose cursor, checkpoint or inbox row: the shard's own, or a shadow fleet's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Lane {
    Authority,
    Shadow(Fleet),
}

impl Lane {
    /// The value of the `lane` column.
    pub fn key(&self) -> &str {
        match self {
            Self::Authority => "",
            Self::Shadow(fleet) => fleet.as_str(),
        }
    }
}

row! {
    /// Names a message on a given hop.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct MessageId {
        pub shard: Shard,
        pub number: u64,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Kafka,
    Stored,
}

/// A real message: stored, or equal to the stored one.
#[derive(Debug, Clone)]
pub struct Message {
    pub shard: Shard,
    pub number: u64,
    pub source: Source,
    /// For a Kafka copy the token inside it; for a stored message its stamp.
    pub token: FencingToken,
    envelope: Envelope,
}

impl Message {
    /// An empty message that is never stored, with which a service tries a token on its own fence.
    pub fn probe(shard: Shard, token: FencingToken) -> Self {
        Self { shard, number: 0, source: Source::Kafka, token, envelope: Envelope::default() }
    }

    pub fn id(&self) -> MessageId {
        MessageId { shard: self.shard, number: self.number }
    }

    pub fn accepted_at(&self) -> Time {
        Time::from_micros(self.envelope.accepted_at)
    }

    pub fn body<T: Body>(&self) -> Result<T> {
        Ok(T::decode_format(self.envelope.format, &self.envelope.body)?)
    }
}

pub(crate) fn digest(bytes: &[u8]) -> Vec<u8> {
    Sha256::digest(bytes).to_vec()
}
