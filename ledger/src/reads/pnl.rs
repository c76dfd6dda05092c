//! An account's positions and profit, at the latest prices.

use picket_platform::db::Db;
use picket_platform::{Error, Result};
use picket_trading::{Account, AccountId, Money, Position, Price, Quantity};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pnl {
    pub cash: Money,
    pub opening_cash: Money,
    pub equity: Money,
    /// Before charges.
    pub realised: Money,
    pub unrealised: Money,
    pub charges: Money,
    pub net_pnl: Money,
    pub trades: u64,
    pub closed_out: bool,
    /// Those that are not flat, by symbol.
    pub positions: Vec<PositionRecord>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PositionRecord {
    pub symbol: String,
    /// Negative for a short position, as is the cost.
    pub quantity: Quantity,
    pub cost: Money,
    /// Rounded, and for display only.
    pub average_price: Price,
    pub mark: Price,
    pub unrealised: Money,
}

/// The account must exist.
pub async fn pnl(db: &Db, account: AccountId) -> Result<Pnl> {
    const PNL: &str = "
        SELECT a.opening_cash, t.*, (SELECT name FROM qd_symbols WHERE id = p.symbol_id) AS symbol, p.quantity, p.cost,
               least(round(p.cost / p.quantity, 18), 1e11), (SELECT price FROM qd_marks WHERE symbol_id = p.symbol_id)
        FROM qd_accounts a
        CROSS JOIN (SELECT coalesce(sum(realised), 0), coalesce(sum(charges), 0), coalesce(sum(trades), 0)::bigint
                    FROM qd_positions WHERE account_id = $1) t
        LEFT JOIN qd_positions p ON p.account_id = $1 AND p.quantity <> 0
        WHERE a.id = $1 ORDER BY symbol";
    const BOOK: &str = "
        SELECT format, book FROM qd_trader_books WHERE account_id = $1 UNION ALL
        SELECT format, book FROM qd_strategy_books WHERE shard = (SELECT shard FROM qd_accounts WHERE id = $1) AND account_id = $1";
    type Row =
        (Money, Money, Money, u64, Option<String>, Option<Quantity>, Option<Money>, Option<Money>, Option<Price>);
    let position = |(.., symbol, quantity, cost, average_price, mark): Row| {
        let (quantity, cost, mark) = (quantity?, cost?, mark?);
        let unrealised = Position { quantity, cost }.unrealised(mark);
        let average_price = Price::nearest(average_price?.units());
        Some(PositionRecord { symbol: symbol?, quantity, cost, average_price, mark, unrealised })
    };

    super::catch_up(db, account).await?;
    let rows: Vec<Row> = db.query(PNL, &[&account]).await?;
    let &(opening_cash, realised, charges, trades, ..) =
        rows.first().ok_or_else(|| Error::Inconsistent(format!("there is no account {account}")))?;
    let positions: Vec<_> = rows.into_iter().filter_map(position).collect();
    let unrealised = positions.iter().map(|position| position.unrealised).sum();
    let net_pnl = realised + unrealised - charges;
    Ok(Pnl {
        cash: opening_cash + realised - charges - positions.iter().map(|position| position.cost).sum(),
        opening_cash,
        equity: opening_cash + net_pnl,
        realised,
        unrealised,
        charges,
        net_pnl,
        trades,
        closed_out: super::book(db, BOOK, account).await?.as_ref().is_some_and(Account::is_closed_out),
        positions,
    })
}
