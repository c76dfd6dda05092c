//! An account's history of fills.

use picket_api::{FillRecord, OrderId};
use picket_platform::db::Db;
use picket_platform::{Result, row};
use picket_trading::{AccountId, Fill, Money, Side, TradeNumber};

/// One page. `after` is the last number of the page before.
pub async fn fills(
    db: &Db,
    account: AccountId,
    after: Option<TradeNumber>,
    newest_first: bool,
    limit: u32,
) -> Result<Vec<FillRecord>> {
    let (past, direction) = if newest_first { ("<", "DESC") } else { (">", "ASC") };
    let sql = format!(
        "SELECT number, order_number, symbol_id, time, quantity, price, charges, realised,
                (SELECT name FROM qd_symbols WHERE id = symbol_id) AS symbol
         FROM qd_trades WHERE account_id = $1 AND ($2 IS NULL OR number {past} $2) ORDER BY number {direction} LIMIT $3"
    );
    row! { struct Traded { fill: Fill, symbol: String, realised: Money } }
    let record =
        |Traded { fill: Fill { number, order, time, quantity, price, charges, .. }, symbol, realised }| FillRecord {
            number,
            order_id: OrderId { account, number: order },
            time,
            symbol,
            side: Side::of(quantity),
            quantity: quantity.abs(),
            price,
            charges,
            realised,
        };
    super::catch_up(db, account).await?;
    Ok(db.query(&sql, &[&account, &after, &limit]).await?.into_iter().map(record).collect())
}
