//! Sending fills and adjustments to the ledger.

use picket_platform::hop::Message;
use picket_platform::hop::outbox::Outgoing;
use picket_proto::{Origin, Trade, Trades};
use picket_trading::{Load, Shard};

use crate::orders::AccountChange;

/// One message with a shard's entries, if it has any. They come of `intents`, or else of traders' orders.
pub(crate) fn message(shard: Shard, intents: &[Message], entries: &[AccountChange]) -> Option<Outgoing<Trades>> {
    let trades: Vec<_> = entries
        .iter()
        .filter_map(|entry| Some(Trade { account: entry.account, entry: entry.report.entry()? }))
        .collect();
    debug_assert!(
        trades
            .is_sorted_by(|one: &Trade, next| one.account != next.account || one.entry.number() < next.entry.number()),
        "the ledger books an account's trades only in their order"
    );
    let origins = intents.iter().map(|message| Origin { batch: message.number, token: message.token.0 }).collect();
    let accepted_at = intents.iter().map(Message::accepted_at).min().unwrap_or_else(picket_platform::now);
    (!trades.is_empty()).then(|| Outgoing {
        shard,
        token: None,
        accepted_at,
        load: Load::rows(trades.len()),
        body: Trades { trades, origins },
    })
}
