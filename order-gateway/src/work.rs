//! One shard's part of a round of intents.

use picket_platform::hop::Message;
use picket_proto::IntentStretch;
use picket_trading::Shard;

use crate::strategy_books::{Changes, ShardBooks};

/// It owns the books, so unless it commits they are read again.
#[derive(Default)]
pub(crate) struct Work {
    pub shard: Shard,
    pub books: ShardBooks,
    pub messages: Vec<Message>,
    pub stretches: Vec<IntentStretch>,
    pub changes: Changes,
}
