//! Opening accounts: a sweep of strategies, or one for a trader.

use std::collections::BTreeMap;

use picket_api::{AccountKind, Opening};
use picket_platform::db::{Db, Session, column};
use picket_platform::kafka::Topic;
use picket_trading::{
    AccountId, BarNumber, ChunkId, Command, Member, Params, ScriptHash, Shard, Start, SweepId, Terms, Timeframe,
    params_json,
};

use crate::commands::{self, Due};
use crate::feed::{self, Feed};
use crate::{Refusal, check_name, universes};

/// Rows written by one statement, so that none takes long.
const ROWS_AT_ONCE: usize = 32_768;

/// The caller has compiled the script and typed the parameters.
pub struct NewSweep {
    pub name: String,
    pub symbols: Symbols,
    pub timeframe: Timeframe,
    pub source: String,
    pub opening: Opening,
    pub members: Vec<NewMember>,
}

pub enum Symbols {
    One(String),
    Universe { names: Vec<String>, grace_seconds: Option<u32> },
}

pub struct NewMember {
    /// In full, with the swept values.
    pub name: String,
    pub params: Params,
}

fn check(opening: &Opening) -> Result<(), Refusal> {
    opening.check().map_err(|error| Refusal::Invalid { code: "invalid_field", detail: error.to_string() })?;
    opening.board.as_ref().map_or(Ok(()), |board| check_name("board", "invalid_name", board))
}

/// Starts the strategies from the stream's next bar, and returns that bar's number.
pub async fn add_sweep(db: &Db, sweep: NewSweep) -> Result<BarNumber, Refusal> {
    const SWEEP: &str = "INSERT INTO qd_sweeps (name, stream_id, first_bar) VALUES ($1, $2, $3) RETURNING id";
    const STRATEGIES: &str = "
        INSERT INTO qd_strategies (sweep_id, script, account_id, chunk_id, params)
        SELECT $1, $2, account_id, chunk_id, params::json FROM unnest($3, $4, $5) s (account_id, chunk_id, params)";
    const SUBSCRIBE: &str = "
        INSERT INTO qd_subscriptions AS u (stream_id, next_bar, shard, strategies) SELECT $1, $2, * FROM unnest($3, $4)
        ON CONFLICT (stream_id, shard) DO UPDATE SET strategies = u.strategies + excluded.strategies";
    check(&sweep.opening)?;
    let names = column(&sweep.members, |member| member.name.as_str());
    check_names(&sweep.name, &names)?;
    let params = column(&sweep.members, |member| params_json(&member.params).to_string());

    let mut tx = db.patient().begin().await?;
    let feed = feed::change(&mut tx).await?;
    claim_names(&mut tx, &[&[sweep.name.as_str()], &names[..]].concat()).await?;
    let (stream, next_bar) = match &sweep.symbols {
        Symbols::One(symbol) => {
            check_name("symbol", "invalid_symbol", symbol)?;
            let stream = feed::streams(&mut tx, &[(symbol, sweep.timeframe)]).await?[0];
            (stream.id, stream.next_bar)
        }
        Symbols::Universe { names, grace_seconds } => {
            (universes::create(&mut tx, names, sweep.timeframe, *grace_seconds).await?, BarNumber::FIRST)
        }
    };
    let script = store_script(&mut tx, &sweep.source).await?;
    let id: SweepId = tx.one(SWEEP, &[&sweep.name, &stream, &next_bar]).await?;

    let total: u64 =
        tx.one("SELECT coalesce(sum(strategies), 0) + $1 FROM qd_subscriptions", &[&(names.len() as u64)]).await?;
    let size = chunk_size(total as usize, feed.last_chunk);
    let account = |index: usize| AccountId(feed.last_account + 1 + index as u64);
    let chunk = |index: usize| ChunkId(feed.last_chunk + 1 + (index / size) as u64);

    let mut subscribed = BTreeMap::<Shard, u32>::new();
    for first in (0..names.len()).step_by(ROWS_AT_ONCE / size * size) {
        let rows = first..names.len().min(first + ROWS_AT_ONCE / size * size);
        let (accounts, chunks) = (column(rows.clone(), account), column(rows.clone(), chunk));
        let shards = column(&chunks, |chunk| chunk.shard());
        shards.iter().for_each(|shard| *subscribed.entry(*shard).or_default() += 1);
        insert_accounts(
            &mut tx,
            &feed,
            Some(sweep.timeframe),
            &sweep.opening,
            &accounts,
            &names[rows.clone()],
            &shards,
        )
        .await?;
        tx.execute(STRATEGIES, &[&id, &script, &accounts, &chunks, &&params[rows.clone()]]).await?;
        let start = |first: usize| {
            let members = (first..rows.end.min(first + size))
                .map(|index| Member { account: account(index), params: sweep.members[index].params.clone() });
            let Opening { cash, terms, .. } = sweep.opening;
            (
                chunk(first),
                Command::Start(Start {
                    sweep: id,
                    timeframe: sweep.timeframe,
                    script,
                    cash,
                    terms,
                    members: members.collect(),
                }),
            )
        };
        commands::submit(&mut tx, stream, Due::Bar(next_bar), rows.clone().step_by(size).map(start).collect()).await?;
    }
    tx.execute(
        SUBSCRIBE,
        &[&stream, &next_bar, &column(subscribed.keys(), |shard| *shard), &column(subscribed.values(), |count| *count)],
    )
    .await?;
    tx.execute("UPDATE qd_feed SET last_chunk = $1", &[&chunk(names.len() - 1)]).await?;
    tx.commit().await?;
    Ok(next_bar)
}

/// Once every partition has a chunk.
const SMALLEST_LATER_CHUNK: usize = 8;

/// Chunks stay small until there are enough strategies to give every shard a full one. Each shard
/// in use costs a message on every hop, so the first aim is only to reach every partition.
fn chunk_size(strategies: usize, chunks_before: u64) -> usize {
    let partitions = Topic::Batches.partitions() as usize;
    let smallest = if chunks_before >= partitions as u64 {
        SMALLEST_LATER_CHUNK
    } else {
        (strategies / partitions).clamp(1, Shard::COUNT / partitions)
    };
    strategies.div_ceil(Shard::COUNT).clamp(smallest, ChunkId::MAX_MEMBERS)
}

/// Opens a trader's or a bot's account. The caller adds its book and its token, and commits.
pub async fn open_trader(tx: &mut Session, name: &str, opening: &Opening) -> Result<AccountId, Refusal> {
    check_name("name", "invalid_name", name)?;
    check(opening)?;
    let feed = feed::change(tx).await?;
    claim_names(tx, &[name]).await?;
    let account = AccountId(feed.last_account + 1);
    insert_accounts(tx, &feed, None, opening, &[account], &[name], &[Shard::of_trader(account)]).await?;
    Ok(account)
}

fn check_names(sweep: &str, members: &[&str]) -> Result<(), Refusal> {
    let invalid = |detail| Err(Refusal::Invalid { code: "invalid_name", detail });
    members.iter().chain([&sweep]).try_for_each(|name| check_name("name", "invalid_name", name))?;
    let mut sorted = members.to_vec();
    sorted.sort_unstable();
    match sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => invalid(format!("two strategies of the sweep would be named {:?}", pair[0])),
        None if members.is_empty() => invalid("the sweep has no strategies".into()),
        None => Ok(()),
    }
}

/// Accounts and sweeps share their names, so that a name in a command means one thing.
async fn claim_names(tx: &mut Session, names: &[&str]) -> Result<(), Refusal> {
    const TAKEN: &str = "
        SELECT name FROM qd_accounts WHERE name = ANY($1) AND NOT archived
        UNION ALL
        SELECT name FROM qd_sweeps w WHERE name = ANY($1)
          AND (SELECT true FROM qd_strategies s JOIN qd_accounts a ON a.id = s.account_id WHERE s.sweep_id = w.id AND NOT a.archived LIMIT 1)
        LIMIT 1";
    for names in names.chunks(ROWS_AT_ONCE) {
        if let Some(name) = tx.optional::<String>(TAKEN, &[&names]).await? {
            return Err(Refusal::Conflict {
                code: "name_taken",
                detail: format!("the name {name:?} is already in use"),
            });
        }
    }
    Ok(())
}

/// Strategies have a `timeframe`, and traders none.
async fn insert_accounts(
    tx: &mut Session,
    feed: &Feed,
    timeframe: Option<Timeframe>,
    opening: &Opening,
    ids: &[AccountId],
    names: &[&str],
    shards: &[Shard],
) -> picket_platform::Result<u64> {
    const INSERT: &str = "
        WITH counted AS (UPDATE qd_feed SET last_account = last_account + cardinality($15))
        INSERT INTO qd_accounts (revision, kind, board, opening_cash, charge_ppm, charge_cap, charge_flat, slippage_ppm,
                                 leverage, maintenance_margin, interest, lot, volume_share, timeframe, id, name, shard)
        SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, * FROM unnest($15, $16, $17)";
    let kind = timeframe.map_or(AccountKind::Trader, |_| AccountKind::Strategy);
    let Terms {
        charge_ppm,
        charge_cap,
        charge_flat,
        slippage_ppm,
        leverage,
        maintenance_margin,
        interest,
        lot,
        volume_share,
    } = &opening.terms;
    tx.execute(
        INSERT,
        &[
            &feed.revision,
            &kind,
            &opening.board,
            &opening.cash,
            charge_ppm,
            charge_cap,
            charge_flat,
            slippage_ppm,
            leverage,
            maintenance_margin,
            interest,
            lot,
            volume_share,
            &timeframe,
            &ids,
            &names,
            &shards,
        ],
    )
    .await
}

pub(crate) async fn store_script(tx: &mut Session, source: &str) -> Result<ScriptHash, Refusal> {
    const STORE: &str = "
        WITH script AS (SELECT sha256(convert_to($1, 'UTF8')) AS hash),
             stored AS (INSERT INTO qd_scripts SELECT hash, $1 FROM script ON CONFLICT DO NOTHING)
        SELECT hash FROM script";
    if source.contains('\0') {
        return Err(Refusal::Invalid { code: "invalid_script", detail: "the script contains a NUL character".into() });
    }
    Ok(tx.one(STORE, &[&source]).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_reach_every_partition_before_they_grow() {
        let sizes = |chunks| [1, 63, 64, 100, 512, 1_000, 8_192, 1_000_000].map(|total| chunk_size(total, chunks));
        assert_eq!(sizes(31), [1, 1, 2, 3, 4, 8, 64, 64]);
        assert_eq!(sizes(32), [8, 8, 8, 8, 8, 8, 64, 64]);
    }
}
