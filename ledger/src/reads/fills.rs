//! An account's history of fills and of adjustments.

use picket_api::{AdjustmentRecord, EntryKind, FillRecord, OrderId};
use picket_platform::db::Db;
use picket_platform::{Result, row};
use picket_trading::{AccountId, Adjustment, Entry, Fill, Money, Side, TradeNumber};

/// One page. `after` is the last number of the page before.
pub async fn fills(
    db: &Db,
    account: AccountId,
    after: Option<TradeNumber>,
    newest_first: bool,
    limit: u32,
) -> Result<Vec<FillRecord>> {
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
    Ok(db.query(&page("qd_trades", newest_first), &[&account, &after, &limit]).await?.into_iter().map(record).collect())
}

/// As [`fills`].
pub async fn adjustments(
    db: &Db,
    account: AccountId,
    after: Option<TradeNumber>,
    newest_first: bool,
    limit: u32,
) -> Result<Vec<AdjustmentRecord>> {
    row! { struct Adjusted { adjustment: Adjustment, symbol: Option<String> } }
    let record = |Adjusted { adjustment: whole @ Adjustment { number, time, kind, quantity, cash, .. }, symbol }| {
        let (split, dividend, kind) = (kind.split(), kind.dividend(), EntryKind::of(&Entry::Adjustment(whole)));
        AdjustmentRecord { number, time, kind, symbol, split, dividend, quantity, cash }
    };
    super::catch_up(db, account).await?;
    Ok(db
        .query(&page("qd_adjustments", newest_first), &[&account, &after, &limit])
        .await?
        .into_iter()
        .map(record)
        .collect())
}

fn page(table: &str, newest_first: bool) -> String {
    let (past, direction) = if newest_first { ("<", "DESC") } else { (">", "ASC") };
    format!(
        "SELECT *, (SELECT name FROM qd_symbols WHERE id = symbol_id) AS symbol
         FROM {table} WHERE account_id = $1 AND ($2 IS NULL OR number {past} $2) ORDER BY number {direction} LIMIT $3"
    )
}
