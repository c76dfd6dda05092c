//! Taking entries out of the books, which go on summing to zero.

use picket_platform::Result;
use picket_platform::db::Session;
use picket_platform::hop::{Hop, Lane, cursor};
use picket_trading::{AccountId, Shard, Time};

/// Removes the accounts' entries, and the house's side of them. None may be on its way.
pub async fn erase(tx: &mut Session, accounts: &[AccountId]) -> Result<()> {
    const ENTRIES: &str = "
        WITH trades AS (DELETE FROM qd_trades WHERE account_id = ANY($1)),
             adjustments AS (DELETE FROM qd_adjustments WHERE account_id = ANY($1))
        DELETE FROM qd_carried WHERE account_id = ANY($1)";
    const POSITIONS: &str = "
        WITH gone AS (DELETE FROM qd_positions WHERE account_id = ANY($1) RETURNING *)
        UPDATE qd_house h SET quantity = h.quantity + g.quantity, cash = h.cash + g.cash
        FROM (SELECT (SELECT shard FROM qd_accounts WHERE id = account_id) AS shard, symbol_id,
                     sum(quantity) AS quantity, sum(realised - cost + income) AS cash FROM gone GROUP BY 1, 2) g
        WHERE (h.shard, h.symbol_id) = (g.shard, g.symbol_id)";
    tx.execute(ENTRIES, &[&accounts]).await?;
    // Last, since booking waits from here on.
    let shards: Vec<Shard> =
        tx.query("SELECT DISTINCT shard FROM qd_accounts WHERE id = ANY($1)", &[&accounts]).await?;
    cursor::lock(tx, Hop::Trades, &Lane::Authority, &shards).await?;
    tx.execute(POSITIONS, &[&accounts]).await.map(drop)
}

/// Replaces each account's first entries, up to the first that is not older than `before`, by their sums.
/// Returns how many those were.
pub async fn prune(tx: &mut Session, accounts: &[AccountId], before: Time) -> Result<u64> {
    const PRUNE: &str = "
        WITH cut AS (
            SELECT id, least((SELECT min(number) FROM qd_trades WHERE account_id = id AND time >= $2),
                             (SELECT min(number) FROM qd_adjustments WHERE account_id = id AND time >= $2), $3) AS first_kept
            FROM unnest($1) id
        ), trade AS (
            DELETE FROM qd_trades USING cut WHERE account_id = ANY($1) AND account_id = id AND number < first_kept
            RETURNING account_id, symbol_id, time, quantity, realised + qd_value(quantity, price) AS cost, realised, charges, order_number
        ), adjustment AS (
            DELETE FROM qd_adjustments USING cut WHERE account_id = ANY($1) AND account_id = id AND number < first_kept
            RETURNING account_id, symbol_id, time, quantity, cash
        ), entry AS (
            SELECT *, NULL AS income FROM trade
            UNION ALL SELECT account_id, symbol_id, time, quantity, 0, 0, 0, NULL, cash FROM adjustment
        ), carried AS (
            INSERT INTO qd_carried AS c
            SELECT account_id, symbol_id, count(order_number), count(income), sum(quantity), sum(cost), sum(realised), sum(charges),
                   coalesce(sum(income), 0), max(time), coalesce(max(order_number), 0)
            FROM entry GROUP BY 1, 2
            ON CONFLICT (account_id, symbol_id) DO UPDATE
            SET trades = c.trades + excluded.trades, adjustments = c.adjustments + excluded.adjustments,
                quantity = c.quantity + excluded.quantity, cost = c.cost + excluded.cost, realised = c.realised + excluded.realised,
                charges = c.charges + excluded.charges, income = c.income + excluded.income,
                as_of = greatest(c.as_of, excluded.as_of), last_order = greatest(c.last_order, excluded.last_order))
        SELECT count(*) FROM entry";
    tx.one(PRUNE, &[&accounts, &before, &i64::MAX]).await
}
