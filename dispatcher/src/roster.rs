//! Opening accounts: a sweep of strategies, or one for a trader.
//!
//! The rows are written under the roster's lock, which holds up only other openings. The feed's lock
//! is taken last, in the same transaction, to give them their place among the bars.

use std::collections::BTreeMap;

use picket_api::{AccountKind, Opening};
use picket_platform::db::{Db, Session, column};
use picket_platform::kafka::Topic;
use picket_platform::{crash, row};
use picket_trading::{
    AccountId, BarNumber, ChunkId, Command, Member, Params, ScriptHash, Shard, Start, SweepId, Terms, Timeframe,
    params_json,
};

use crate::commands::{Due, Sealed};
use crate::{Refusal, check_name, feed, universes};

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

row! {
    struct Roster {
        last_account: u64,
        last_chunk: u64,
    }
}

impl Roster {
    async fn lock(tx: &mut Session) -> picket_platform::Result<Self> {
        tx.one("SELECT last_account, last_chunk FROM qd_roster FOR NO KEY UPDATE", &[]).await
    }

    fn account(&self, index: usize) -> AccountId {
        AccountId(self.last_account + 1 + index as u64)
    }

    fn chunk(&self, index: usize) -> ChunkId {
        ChunkId(self.last_chunk + 1 + index as u64)
    }

    fn extend(self, tx: &mut Session, accounts: usize, chunks: usize) {
        const EXTEND: &str = "UPDATE qd_roster SET last_account = $1, last_chunk = $2";
        tx.queue(EXTEND, &[&(self.last_account + accounts as u64), &(self.last_chunk + chunks as u64)]);
    }
}

/// A sweep whose strategies are written, and have yet to be started.
struct Enrolled {
    id: SweepId,
    starts: Vec<Sealed>,
    strategies: BTreeMap<Shard, u32>,
}

/// Starts the strategies from the stream's next bar, and returns that bar's number.
pub async fn add_sweep(db: &Db, sweep: NewSweep) -> Result<BarNumber, Refusal> {
    const SWEEP: &str =
        "INSERT INTO qd_sweeps (id, name, stream_id, first_bar) OVERRIDING SYSTEM VALUE VALUES ($1, $2, $3, $4)";
    const SUBSCRIBE: &str = "
        INSERT INTO qd_subscriptions AS u (stream_id, next_bar, shard, strategies) SELECT $1, $2, * FROM unnest($3, $4)
        ON CONFLICT (stream_id, shard) DO UPDATE SET strategies = u.strategies + excluded.strategies";
    check(&sweep.opening)?;
    let names = column(&sweep.members, |member| member.name.as_str());
    check_names(&sweep.name, &names)?;
    check_script(&sweep.source)?;
    if let Symbols::One(symbol) = &sweep.symbols {
        check_name("symbol", "invalid_symbol", symbol)?;
    }

    let mut tx = db.patient().routine().begin().await?;
    let Enrolled { id, starts, strategies } = enrol(&mut tx, &sweep, &names).await?;
    crash::point("sweep.enrolled");

    feed::change(&mut tx).await?;
    let (stream, next_bar) = match &sweep.symbols {
        Symbols::One(symbol) => {
            let stream = feed::streams(&mut tx, &[(symbol, sweep.timeframe)]).await?[0];
            (stream.id, stream.next_bar)
        }
        Symbols::Universe { names, grace_seconds } => {
            tx.plan_afresh();
            (universes::create(&mut tx, names, sweep.timeframe, *grace_seconds).await?, BarNumber::FIRST)
        }
    };
    store_script(&mut tx, &sweep.source).await?;
    tx.queue(SWEEP, &[&id, &sweep.name, &stream, &next_bar]);
    starts.into_iter().for_each(|starts| starts.store(&mut tx, stream, Due::Bar(next_bar)));
    let (shards, counts) = (column(strategies.keys(), |shard| *shard), column(strategies.values(), |count| *count));
    tx.execute(SUBSCRIBE, &[&stream, &next_bar, &shards, &counts]).await?;
    crash::point("sweep.written");
    tx.commit().await?;
    Ok(next_bar)
}

/// The part that takes long, and depends on no bar.
async fn enrol(tx: &mut Session, sweep: &NewSweep, names: &[&str]) -> Result<Enrolled, Refusal> {
    const OUTSET: &str = "
        SELECT nextval(pg_get_serial_sequence('qd_sweeps', 'id')) AS id, sha256(convert_to($1, 'UTF8')) AS script,
               (SELECT coalesce(sum(strategies), 0) FROM qd_subscriptions) AS running";
    const STRATEGIES: &str = "
        INSERT INTO qd_strategies (sweep_id, script, account_id, chunk_id, params)
        SELECT $1, $2, unnest($3), unnest($4), unnest($5)::json";
    row! { struct Outset { id: SweepId, script: ScriptHash, running: u64 } }
    let roster = Roster::lock(tx).await?;
    claim_names(tx, &[&[sweep.name.as_str()], names].concat()).await?;
    let Outset { id, script, running } = tx.one(OUTSET, &[&sweep.source]).await?;
    let size = chunk_size(running as usize + names.len(), roster.last_chunk);
    let (NewSweep { timeframe, opening, members, .. }, step) = (sweep, ROWS_AT_ONCE / size * size);

    let mut enrolled = Enrolled { id, starts: Vec::new(), strategies: BTreeMap::new() };
    for first in (0..names.len()).step_by(step) {
        let rows = first..names.len().min(first + step);
        let accounts = column(rows.clone(), |index| roster.account(index));
        let chunks = column(rows.clone(), |index| roster.chunk(index / size));
        let shards = column(&chunks, |chunk| chunk.shard());
        shards.iter().for_each(|shard| *enrolled.strategies.entry(*shard).or_default() += 1);
        insert_accounts(tx, Some(*timeframe), opening, &accounts, &names[rows.clone()], &shards);
        let params = column(&members[rows.clone()], |member| params_json(&member.params).to_string());
        tx.execute(STRATEGIES, &[&id, &script, &accounts, &chunks, &params]).await?;

        let start = |first: usize| {
            let member = |index| Member { account: roster.account(index), params: members[index].params.clone() };
            let members = (first..rows.end.min(first + size)).map(member).collect();
            let (timeframe, Opening { cash, terms, .. }) = (*timeframe, opening.clone());
            (roster.chunk(first / size), Command::Start(Start { sweep: id, timeframe, script, cash, terms, members }))
        };
        enrolled.starts.push(Sealed::of(&Vec::from_iter(rows.clone().step_by(size).map(start))));
    }
    roster.extend(tx, names.len(), names.len().div_ceil(size));
    Ok(enrolled)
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
    let roster = Roster::lock(tx).await?;
    claim_names(tx, &[name]).await?;
    let account = roster.account(0);
    insert_accounts(tx, None, opening, &[account], &[name], &[Shard::of_trader(account)]);
    roster.extend(tx, 1, 0);
    feed::change(tx).await?;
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
        (SELECT name FROM qd_accounts WHERE name = ANY($1) AND NOT archived ORDER BY name LIMIT 1)
        UNION ALL
        SELECT name FROM qd_sweeps w WHERE name = ANY($1)
          AND (SELECT true FROM qd_strategies s
               WHERE sweep_id = w.id AND NOT (SELECT archived FROM qd_accounts WHERE id = s.account_id) LIMIT 1)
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
fn insert_accounts(
    tx: &mut Session,
    timeframe: Option<Timeframe>,
    opening: &Opening,
    ids: &[AccountId],
    names: &[&str],
    shards: &[Shard],
) {
    const INSERT: &str = "
        INSERT INTO qd_accounts (kind, board, opening_cash, charge_ppm, charge_cap, charge_flat, slippage_ppm,
                                 leverage, maintenance_margin, interest, lot, volume_share, timeframe, id, name, shard)
        SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, unnest($14), unnest($15), unnest($16)";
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
    tx.queue(
        INSERT,
        &[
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
    );
}

fn check_script(source: &str) -> Result<(), Refusal> {
    if source.contains('\0') {
        return Err(Refusal::Invalid { code: "invalid_script", detail: "the script contains a NUL character".into() });
    }
    Ok(())
}

/// The caller holds the feed's lock, under which scripts that nothing names are deleted.
pub(crate) async fn store_script(tx: &mut Session, source: &str) -> Result<ScriptHash, Refusal> {
    const STORE: &str = "
        WITH script AS (SELECT sha256(convert_to($1, 'UTF8')) AS hash),
             stored AS (INSERT INTO qd_scripts SELECT hash, $1 FROM script ON CONFLICT DO NOTHING)
        SELECT hash FROM script";
    check_script(source)?;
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
