//! Stored trades, in the form in which they are compared.

use std::collections::BTreeMap;

use picket_platform::db::{Session, SqlParam};
use picket_platform::hop::{Hop, outbox};
use picket_platform::{Result, row};
use picket_proto::{Trade, Trades};
use picket_trading::{AccountId, Fill, Money, SymbolId};

row! {
    #[derive(Debug, Clone, Copy)]
    pub(crate) struct StoredTrade {
        pub account: AccountId,
        pub fill: Fill,
        pub realised: Money,
    }
}

/// `source` is what follows `FROM`, and has the columns of `qd_trades` as `r`.
pub(crate) async fn trades(snapshot: &mut Session, source: &str, params: &[&dyn SqlParam]) -> Result<Vec<StoredTrade>> {
    let sql = format!(
        "SELECT r.account_id AS account, r.number, order_number, symbol_id, time, quantity, price, charges, realised FROM {source}"
    );
    snapshot.query(&sql, params).await
}

/// Fills that the gateway has sent and the ledger has not booked. The hop's window bounds them.
pub(crate) struct InFlight(BTreeMap<AccountId, Vec<Fill>>);

impl InFlight {
    pub async fn read(snapshot: &mut Session) -> Result<Self> {
        const UNBOOKED: &str = "
            SELECT shard, generate_series(c.applied + 1, h.sent) AS number
            FROM qd_hop_heads h JOIN qd_hop_cursors c USING (hop, shard) WHERE hop = 'trades'";
        let unbooked = snapshot.query(UNBOOKED, &[]).await?;
        let mut fills = BTreeMap::<_, Vec<_>>::new();
        for message in outbox::read(snapshot, Hop::Trades, &unbooked).await? {
            for Trade { account, fill } in message.body::<Trades>()?.trades {
                fills.entry(account).or_default().push(fill);
            }
        }
        Ok(Self(fills))
    }

    pub fn of(&self, account: AccountId) -> &[Fill] {
        self.0.get(&account).map_or(&[], Vec::as_slice)
    }
}

pub(crate) struct Symbols(BTreeMap<SymbolId, String>);

impl Symbols {
    pub async fn read(snapshot: &mut Session) -> Result<Self> {
        Ok(Self(snapshot.map("SELECT id, name FROM qd_symbols", &[]).await?))
    }

    pub fn name(&self, symbol: SymbolId) -> &str {
        self.0.get(&symbol).map_or("an unknown symbol", String::as_str)
    }
}
