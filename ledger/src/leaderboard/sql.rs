//! The leaderboard as PostgreSQL gives it. Redis only keeps a copy of this order.

use picket_platform::Result;
use picket_platform::db::{Db, column};
use picket_trading::{AccountId, Money};

use super::{Entry, Place};

// A union and not a join: with no statistics yet, a join can become a loop over both tables.
const SCORES: &str = "
    WITH mark AS MATERIALIZED (SELECT symbol_id, price FROM qd_marks),
         score AS (SELECT id, sum(amount) AS net_pnl
                   FROM (SELECT id, 0 AS amount, true AS listed FROM qd_accounts WHERE NOT archived AND ($1 IS NULL OR board = $1)
                         UNION ALL
                         SELECT account_id, realised - cost - charges + qd_value(quantity, price), false
                         FROM qd_positions JOIN mark USING (symbol_id)) part
                   GROUP BY id HAVING bool_or(listed))";

pub(super) async fn page(db: &Db, board: Option<&str>, offset: u64, limit: u32) -> Result<(u64, Vec<Place>)> {
    const TOTAL: &str = "SELECT count(*) FROM qd_accounts WHERE NOT archived AND ($1 IS NULL OR board = $1)";
    let sql = format!("{SCORES} SELECT id, net_pnl FROM score ORDER BY net_pnl DESC, id OFFSET $2 LIMIT $3");
    let mut snapshot = db.snapshot().await?;
    let rows = snapshot.query(&sql, &[&board, &offset, &limit]).await?;
    let places = rows.into_iter().zip(offset + 1..).map(|((account, net_pnl), rank)| Place { rank, account, net_pnl });
    Ok((snapshot.one(TOTAL, &[&board]).await?, places.collect()))
}

pub(super) async fn place(db: &Db, board: Option<&str>, account: AccountId) -> Result<Option<Place>> {
    let sql = format!(
        "{SCORES} SELECT (SELECT count(*) FROM score WHERE (net_pnl, own.id) >= (own.net_pnl, id)), net_pnl FROM score own WHERE id = $2"
    );
    let row = db.snapshot().await?.optional(&sql, &[&board, &account]).await?;
    Ok(row.map(|(rank, net_pnl)| Place { rank, account, net_pnl }))
}

/// Adds what the ranking does not depend on.
pub(super) async fn describe(db: &Db, places: &[Place]) -> Result<Vec<Entry>> {
    const DESCRIBE: &str = "
        SELECT w.place, a.*, (SELECT coalesce(sum(trades), 0)::bigint FROM qd_positions WHERE account_id = w.id)
        FROM unnest($1) WITH ORDINALITY w (id, place),
             LATERAL (SELECT name, kind, opening_cash FROM qd_accounts WHERE id = w.id LIMIT 1) a
        ORDER BY w.place";
    let entry = |(place, name, kind, opening_cash, trades): (u64, String, String, Money, u64)| {
        let Place { rank, account, net_pnl } = places[place as usize - 1];
        Entry { rank, account, name, kind, net_pnl, r#return: net_pnl.to_f64() / opening_cash.to_f64(), trades }
    };
    Ok(db.query(DESCRIBE, &[&column(places, |place| place.account)]).await?.into_iter().map(entry).collect())
}
