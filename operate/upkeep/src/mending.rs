//! Mending bars. One transaction stops the input, waits for the hops to empty, changes the bars, erases what
//! their strategies have done, and starts those again. The fleet then recomputes them as it runs any backlog.

use std::time::{Duration, Instant};

use picket_api::{Act, ActKind, Consent, Extent};
use picket_dispatcher::bars::mending::{self, Edits, Mending};
use picket_dispatcher::{Refusal, restart};
use picket_platform::db::{Db, Session};
use picket_platform::hop::Hop;
use picket_trading::{AccountId, Shard, StreamId, SymbolId, Timeframe};

use crate::{POLL, Result, acts};

/// Bars wait meanwhile, and this is below their time-out.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
const ACCOUNTS_AT_ONCE: usize = 10_000;

struct Plan {
    edits: Edits,
    streams: Vec<StreamId>,
    strategies: Vec<AccountId>,
}

pub async fn mend(db: &Db, symbol: &str, timeframe: Timeframe, wish: Mending<'_>, consent: &Consent) -> Result<Act> {
    let kind = if matches!(wish, Mending::Put(_)) { ActKind::Mend } else { ActKind::Drop };
    let mut act = acts::begin(kind, format!("{symbol} {timeframe}"), consent)?;
    let mut snapshot = db.patient().snapshot().await?;
    let foreseen = plan(&mut snapshot, symbol, timeframe, &wish).await?;
    if !consent.apply || foreseen.edits.count() == 0 {
        foreseen.describe(&mut snapshot, &mut act).await?;
        return Ok(act);
    }
    drop(snapshot);

    let mut tx = crate::exclusive(db).await?;
    act.at = restart::stop_input(&mut tx).await?;
    let settled = plan(&mut tx, symbol, timeframe, &wish).await?;
    drain(&mut tx, &settled.strategies).await?;
    picket_order_gateway::erasure::hold_traders(&mut tx).await?;
    settled.describe(&mut tx, &mut act).await?;
    let Plan { edits, streams, strategies } = settled;
    restart::mend(&mut tx, &edits, &streams, act.at).await?;
    check_marked(&mut tx, symbol, edits.symbol()).await?;
    picket_order_gateway::erasure::follow_mended(&mut tx, edits.symbol()).await?;
    picket_evaluator::erasure::unload(&mut tx, &streams).await?;
    for accounts in strategies.chunks(ACCOUNTS_AT_ONCE) {
        crate::erase(&mut tx, accounts).await?;
    }
    acts::record(&mut tx, &mut act).await?;
    picket_platform::crash::point("mend.written");
    tx.commit().await?;
    Ok(act)
}

async fn plan(session: &mut Session, symbol: &str, timeframe: Timeframe, wish: &Mending<'_>) -> Result<Plan> {
    let edits = mending::plan(session, symbol, timeframe, wish).await?;
    let streams = if edits.count() > 0 { restart::readers(session, edits.stream()).await? } else { Vec::new() };
    Ok(Plan { strategies: restart::strategies(session, &streams).await?, edits, streams })
}

impl Plan {
    async fn describe(&self, session: &mut Session, act: &mut Act) -> Result<()> {
        act.changes = self.edits.changes.clone();
        act.extent = Extent {
            bars: self.edits.count(),
            newer_bars: self.edits.newer,
            standing_fills: mending::traders_fills(session, &self.edits).await?,
            ..acts::extent(session, &self.strategies).await?
        };
        Ok(())
    }
}

/// Waits until every message that these strategies' shards have now, or make of those, is applied.
async fn drain(tx: &mut Session, strategies: &[AccountId]) -> Result<()> {
    const HEADS: &str = "SELECT shard, sent FROM qd_hop_heads WHERE hop = $1 AND shard = ANY($2)";
    let shards: Vec<Shard> =
        tx.query("SELECT DISTINCT shard FROM qd_accounts WHERE id = ANY($1)", &[&strategies]).await?;
    let deadline = Instant::now() + DRAIN_LIMIT;
    for hop in [Hop::Batches, Hop::Intents, Hop::Trades] {
        let mut heads = tx.map::<Shard, u64>(HEADS, &[&hop.name(), &shards]).await?;
        loop {
            let cursors = picket_platform::hop::cursor::read(tx, hop).await?;
            heads.retain(|shard, sent| cursors[shard] < *sent);
            let Some(shard) = heads.keys().next() else { break };
            if Instant::now() > deadline {
                let detail = format!(
                    "shard {shard} still has {} on their way, so nothing was changed; `picket status` shows what holds them up",
                    hop.name()
                );
                return Err(Refusal::Conflict { code: "not_settled", detail });
            }
            tokio::time::sleep(POLL).await;
        }
    }
    Ok(())
}

/// A trader's position cannot be valued without a price.
async fn check_marked(tx: &mut Session, name: &str, symbol: SymbolId) -> Result<()> {
    const STRANDED: &str = "
        SELECT name FROM qd_trader_books JOIN qd_accounts ON id = account_id
        WHERE $1 = ANY(symbols) AND NOT EXISTS (SELECT FROM qd_marks WHERE symbol_id = $1) ORDER BY id LIMIT 1";
    match tx.optional::<String>(STRANDED, &[&symbol]).await? {
        None => Ok(()),
        Some(trader) => Err(Refusal::Conflict {
            code: "symbol_in_use",
            detail: format!(
                "{trader:?} has a position or an order in {name}, which would have no price; mend its bars instead"
            ),
        }),
    }
}
