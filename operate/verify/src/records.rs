//! Stored entries, in the form in which they are compared.

use std::collections::BTreeMap;

use picket_platform::db::{Session, SqlParam};
use picket_platform::hop::{Hop, outbox};
use picket_platform::{Result, row};
use picket_proto::{Trade, Trades};
use picket_trading::{AccountId, Adjustment, Entry, Fill, Money, SymbolId};

#[derive(Debug, Clone, Copy)]
pub(crate) struct StoredEntry {
    pub account: AccountId,
    pub entry: Entry,
    pub realised: Money,
}

/// By account and number. `source` gives what follows `FROM` for a table, with that table's columns as `r`.
pub(crate) async fn entries(
    snapshot: &mut Session,
    source: impl Fn(&str) -> String,
    params: &[&dyn SqlParam],
) -> Result<Vec<StoredEntry>> {
    row! { struct Traded { account_id: AccountId, fill: Fill, realised: Money } }
    row! { struct Adjusted { account_id: AccountId, adjustment: Adjustment } }
    let sql = |table| format!("SELECT r.* FROM {}", source(table));
    let fills = snapshot.query(&sql("qd_trades"), params).await?.into_iter();
    let adjustments = snapshot.query(&sql("qd_adjustments"), params).await?.into_iter();

    let fills = fills.map(|it: Traded| (it.account_id, Entry::Fill(it.fill), it.realised));
    let adjustments = adjustments.map(|it: Adjusted| (it.account_id, Entry::Adjustment(it.adjustment), Money::ZERO));
    let stored = |(account, entry, realised)| StoredEntry { account, entry, realised };
    let mut entries: Vec<_> = fills.chain(adjustments).map(stored).collect();
    entries.sort_by_key(|stored| (stored.account, stored.entry.number()));
    Ok(entries)
}

/// Entries that the gateway has sent and the ledger has not booked. The hop's window bounds them.
pub(crate) struct InFlight(BTreeMap<AccountId, Vec<Entry>>);

impl InFlight {
    pub async fn read(snapshot: &mut Session) -> Result<Self> {
        const UNBOOKED: &str = "
            SELECT shard, generate_series(c.applied + 1, h.sent) AS number
            FROM qd_hop_heads h JOIN qd_hop_cursors c USING (hop, shard) WHERE hop = 'trades'";
        let unbooked = snapshot.query(UNBOOKED, &[]).await?;
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for message in outbox::read(snapshot, Hop::Trades, &unbooked).await? {
            for Trade { account, entry } in message.body::<Trades>()?.trades {
                entries.entry(account).or_default().push(entry);
            }
        }
        Ok(Self(entries))
    }

    pub fn of(&self, account: AccountId) -> &[Entry] {
        self.0.get(&account).map_or(&[], Vec::as_slice)
    }
}

pub(crate) struct Symbols(BTreeMap<SymbolId, String>);

impl Symbols {
    pub async fn read(snapshot: &mut Session) -> Result<Self> {
        Ok(Self(snapshot.map("SELECT id, name FROM qd_symbols", &[]).await?))
    }

    pub fn name(&self, symbol: SymbolId) -> &str {
        let unnamed = if symbol == SymbolId::CASH { "interest" } else { "an unknown symbol" };
        self.0.get(&symbol).map_or(unnamed, String::as_str)
    }
}
