//! Finding accounts and strategies. Archived ones have given up their names.
//!
//! Queries over many rows run in a snapshot, because there PostgreSQL does not stop to compile them.

use std::collections::BTreeMap;

use picket_api::{LogRecord, Profile, StrategyRecord, StrategyStatus};
use picket_platform::db::{Db, Row, Session, SqlParam};
use picket_platform::{Error, Result, fields, row};
use picket_trading::AccountId;
use serde_json::{Map, Value};

use crate::http_error::{Answer, HttpError};

/// The accounts that `$1` names: one strategy, or the members of a sweep.
const NAMED: &str = "
    (SELECT id FROM qd_accounts WHERE name = $1 AND NOT archived
     UNION SELECT s.account_id FROM qd_sweeps w JOIN qd_strategies s ON s.sweep_id = w.id WHERE w.name = $1)";

pub async fn account_named(db: &Db, name: &str) -> Answer<AccountId> {
    const ACCOUNT: &str = "SELECT id FROM qd_accounts WHERE name = $1 AND NOT archived";
    if let Some(account) = db.optional(ACCOUNT, &[&name]).await? {
        return Ok(account);
    }
    Err(HttpError::not_found(match first_named(db, name).await? {
        Some(first) => format!("{name:?} is a sweep; name one of its strategies, such as {:?}", first.name),
        None => format!("there is no strategy or account named {name:?}"),
    }))
}

/// Failing a listed account, the last that was archived under the name. An archived one is also `#ID`, which outlasts the name.
pub async fn any_account_named(db: &Db, name: &str) -> Answer<AccountId> {
    const ARCHIVED: &str = "
        (SELECT id FROM qd_accounts WHERE archived AND name = $1 ORDER BY id DESC LIMIT 1)
        UNION ALL SELECT id FROM qd_accounts WHERE archived AND id = $2 LIMIT 1";
    let listed = account_named(db, name).await;
    if listed.is_ok() {
        return listed;
    }
    let id = name.strip_prefix('#').and_then(|id| id.parse::<i64>().ok());
    db.optional(ARCHIVED, &[&name, &id]).await?.map_or(listed, Ok)
}

pub async fn profile(session: &mut Session, id: AccountId) -> Result<Profile> {
    const PROFILE: &str = "
        SELECT id, name, kind, board, shard, opening_cash, charge_ppm, charge_cap, charge_flat, slippage_ppm,
               leverage, maintenance_margin, interest, lot, volume_share, opened_at,
               (SELECT issued_at FROM qd_tokens WHERE account_id = $1) AS token_issued_at
        FROM qd_accounts WHERE id = $1";
    let profile = |row: &Row| {
        Ok(fields!(row => Profile { id, name, kind, board, shard, opening_cash, terms, opened_at, token_issued_at }))
    };
    let found = session.query_with(PROFILE, &[&id], profile).await?.pop();
    found.ok_or_else(|| Error::Inconsistent(format!("there is no account {id}")))
}

/// All strategies that are `archived`, or that are not, in the order in which they were added. With `name`, only
/// those that it stands for; among the archived, only a sweep's name does.
pub async fn strategies(
    db: &Db,
    name: Option<&str>,
    archived: bool,
    after: Option<u64>,
    limit: u32,
) -> Result<Vec<StrategyRecord>> {
    let state = if archived { "archived" } else { "NOT archived" };
    let named = name.map(|_| format!("AND id IN {NAMED}")).unwrap_or_default();
    select(
        db,
        &format!("{state} AND id > $2 {named} ORDER BY id LIMIT $3"),
        &[&name, &after.unwrap_or_default(), &limit],
    )
    .await
}

/// The first strategy that the name stands for now.
pub async fn first_named(db: &Db, name: &str) -> Result<Option<StrategyRecord>> {
    Ok(strategies(db, Some(name), false, None, 1).await?.pop())
}

pub async fn strategy(db: &Db, account: AccountId) -> Result<Option<StrategyRecord>> {
    Ok(select(db, "NOT archived AND id = $1", &[&account]).await?.pop())
}

/// Those that are quarantined, or paused by the gateway: how many, and the first `limit`.
pub async fn halted(db: &Db, limit: u32) -> Result<(u64, Vec<StrategyRecord>)> {
    const HALTED: &str = "
        SELECT v.account_id AS account, count(*) OVER () AS count FROM qd_strategy_status v
        WHERE account_id IN (SELECT account_id FROM qd_quarantines UNION SELECT account_id FROM qd_disputes)
          AND status <> 'stopped' AND reason IS NOT NULL ORDER BY 1 LIMIT $1";
    row! { struct Halted { account: AccountId, count: u64 } }
    let rows: Vec<Halted> = db.snapshot().await?.query(HALTED, &[&limit]).await?;
    let Some(&Halted { count, .. }) = rows.first() else { return Ok((0, Vec::new())) };
    let accounts: Vec<_> = rows.into_iter().map(|row| row.account).collect();
    Ok((count, select(db, "id = ANY($1)", &[&accounts]).await?))
}

async fn select(db: &Db, accounts: &str, params: &[&dyn SqlParam]) -> Result<Vec<StrategyRecord>> {
    let sql = format!(
        "SELECT a.id, a.name, w.name AS sweep, y.name AS symbol, coalesce(u.size, 1) AS symbol_count, t.timeframe, w.first_bar, s.params::text,
                v.status, v.reason, v.line, v.quarantined_at
         FROM (SELECT id, name FROM qd_accounts WHERE kind = 'strategy' AND {accounts}) a,
              LATERAL (SELECT * FROM qd_strategies WHERE account_id = a.id LIMIT 1) s,
              LATERAL (SELECT * FROM qd_strategy_status WHERE account_id = a.id LIMIT 1) v,
              qd_sweeps w LEFT JOIN qd_universes u USING (stream_id), qd_streams t, qd_symbols y
         WHERE w.id = s.sweep_id AND y.id = t.symbol_id AND t.id = coalesce(
             (SELECT stream_id FROM qd_listings WHERE universe_id = u.stream_id AND NOT removed ORDER BY place LIMIT 1), w.stream_id) ORDER BY a.id"
    );
    let strategy = |row: &Row| {
        Ok(fields!(row => StrategyRecord {
            id, name, sweep, symbol, symbol_count, timeframe, first_bar, status, reason, line, quarantined_at,
            params: stored_params(&row.get::<String>("params")?)?,
        }))
    };
    db.snapshot().await?.query_with(&sql, params, strategy).await
}

pub fn stored_params(json: &str) -> Result<Map<String, Value>> {
    serde_json::from_str(json).map_err(|error| Error::Inconsistent(format!("stored parameters: {error}")))
}

/// How many of the strategies that `name` stands for have each status.
pub async fn statuses(db: &Db, name: &str) -> Result<BTreeMap<StrategyStatus, u64>> {
    let sql = format!(
        "SELECT v.status, count(*) FROM {NAMED} n JOIN qd_accounts a USING (id) JOIN qd_strategy_status v ON v.account_id = n.id
         WHERE NOT a.archived GROUP BY 1"
    );
    db.snapshot().await?.map(&sql, &[&name]).await
}

pub async fn source(db: &Db, account: AccountId) -> Result<String> {
    db.one("SELECT source FROM qd_strategies JOIN qd_scripts ON hash = script WHERE account_id = $1", &[&account]).await
}

/// The last row of the page before.
#[derive(Clone, Copy)]
pub struct Bookmark {
    pub account: AccountId,
    pub number: u64,
}

/// What the strategies of this name printed, strategy by strategy.
pub async fn logs(
    db: &Db,
    name: &str,
    after: Option<Bookmark>,
    newest_first: bool,
    limit: u32,
) -> Result<Vec<LogRecord>> {
    let (past, direction) = if newest_first { ("<", "DESC") } else { (">", "ASC") };
    let sql = format!(
        "SELECT a.id || '-' || l.number AS id, a.name AS strategy, l.time, l.text
         FROM {NAMED} n JOIN qd_accounts a USING (id) JOIN qd_strategy_logs l ON l.account_id = a.id
         WHERE NOT a.archived AND ($2 IS NULL OR (l.account_id, l.number) {past} ($2, $3))
         ORDER BY l.account_id {direction}, l.number {direction} LIMIT $4"
    );
    let (account, number) = after.map(|after| (after.account, after.number)).unzip();
    let line = |row: &Row| Ok(fields!(row => LogRecord { id, strategy, time, text }));
    db.snapshot().await?.query_with(&sql, &[&name, &account, &number, &limit], line).await
}
