//! The leaderboard as PostgreSQL gives it. Redis only keeps a copy of this order.

use picket_api::{AccountKind, Ranking};
use picket_platform::db::{Db, column};
use picket_platform::{Result, row};
use picket_trading::{AccountId, Money};

use super::Place;

/// `Stake::net_pnl` of the position `p` at its `mark`, for sorting accounts where they are stored.
const NET_PNL: &str = "
    qd_value(quantity, coalesce(CASE WHEN as_of < last_split THEN (SELECT price FROM qd_next_split(p)) END, price))
        - (cost + charges - realised - income)";
const MARKS: &str = "
    WITH mark AS MATERIALIZED (
        SELECT symbol_id, price, (SELECT max(b.time) FROM qd_streams s JOIN qd_bars b ON b.stream_id = s.id
                                  WHERE s.symbol_id = m.symbol_id AND b.split IS NOT NULL) AS last_split
        FROM qd_marks m)";

fn scores() -> String {
    // A union and not a join: with no statistics yet, a join can become a loop over both tables.
    format!(
        "{MARKS},
         score AS (SELECT id AS account, sum(amount) AS net_pnl
                   FROM (SELECT id, 0 AS amount, true AS listed FROM qd_accounts WHERE NOT archived AND ($1 IS NULL OR board = $1)
                         UNION ALL
                         SELECT account_id, {NET_PNL}, false FROM qd_positions p LEFT JOIN mark USING (symbol_id)) part
                   GROUP BY id HAVING bool_or(listed))"
    )
}

pub(super) async fn page(db: &Db, board: Option<&str>, offset: u64, limit: u32) -> Result<(u64, Vec<Place>)> {
    const TOTAL: &str = "SELECT count(*) FROM qd_accounts WHERE NOT archived AND ($1 IS NULL OR board = $1)";
    row! { struct Scored { account: AccountId, net_pnl: Money } }
    let sql = format!("{} SELECT * FROM score ORDER BY net_pnl DESC, account OFFSET $2 LIMIT $3", scores());
    let mut snapshot = db.snapshot().await?;
    let rows = snapshot.query(&sql, &[&board, &offset, &limit]).await?.into_iter();
    let places = rows.zip(offset + 1..).map(|(Scored { account, net_pnl }, rank)| Place { rank, account, net_pnl });
    Ok((snapshot.one(TOTAL, &[&board]).await?, places.collect()))
}

pub(super) async fn place(db: &Db, board: Option<&str>, account: AccountId) -> Result<Option<Place>> {
    const PLACE: &str = "
        SELECT *, (SELECT count(*) FROM score WHERE (net_pnl, own.account) >= (own.net_pnl, account)) AS rank
        FROM score own WHERE account = $2";
    db.snapshot().await?.optional(&(scores() + PLACE), &[&board, &account]).await
}

row! {
    pub(super) struct Match {
        pub account: AccountId,
        /// On all pages together.
        pub total: u64,
    }
}

pub(super) async fn search(db: &Db, board: Option<&str>, text: &str, offset: u64, limit: u32) -> Result<Vec<Match>> {
    let sql = format!(
        r#"{MARKS}
           SELECT a.id AS account, count(*) OVER () AS total
           FROM qd_accounts a LEFT JOIN LATERAL (SELECT * FROM qd_positions WHERE account_id = a.id OFFSET 0) p ON true
           LEFT JOIN mark USING (symbol_id)
           WHERE NOT archived AND ($1 IS NULL OR board = $1) AND strpos(lower(name COLLATE "default"), lower($2)) > 0
           GROUP BY a.id ORDER BY coalesce(sum({NET_PNL}), 0) DESC, a.id OFFSET $3 LIMIT $4"#
    );
    db.snapshot().await?.query(&sql, &[&board, &text, &offset, &limit]).await
}

/// Adds what the ranking does not depend on.
pub(super) async fn describe(db: &Db, places: &[Place]) -> Result<Vec<Ranking>> {
    const DESCRIBE: &str = "
        SELECT w.place, a.*, (SELECT coalesce(sum(trades), 0)::bigint FROM qd_positions WHERE account_id = w.id) AS trades
        FROM unnest($1) WITH ORDINALITY w (id, place),
             LATERAL (SELECT name, kind, opening_cash FROM qd_accounts WHERE id = w.id LIMIT 1) a
        ORDER BY w.place";
    row! { struct Described { place: u64, name: String, kind: AccountKind, opening_cash: Money, trades: u64 } }
    let ranking = |Described { place, name, kind, opening_cash, trades }| {
        let Place { rank, account, net_pnl } = places[place as usize - 1];
        Ranking { rank, account, name, kind, net_pnl, r#return: net_pnl.to_f64() / opening_cash.to_f64(), trades }
    };
    Ok(db.query(DESCRIBE, &[&column(places, |place| place.account)]).await?.into_iter().map(ranking).collect())
}
