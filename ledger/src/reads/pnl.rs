//! An account's positions and profit, at the latest prices.

use picket_api::{Pnl, PositionRecord};
use picket_figures::Stake;
use picket_platform::db::Db;
use picket_platform::{Error, Result, row};
use picket_trading::{Account, AccountId, Money, Position, Price};

row! {
    /// An account's books in one symbol, flat or not.
    struct Traded {
        /// The row of interest has none.
        symbol: Option<String>,
        trades: u64,
        position: Position,
        realised: Money,
        charges: Money,
        income: Money,
        /// Unless it is flat.
        average_price: Option<Money>,
        mark: Option<Price>,
    }
}

impl Traded {
    fn stake(&self) -> Stake {
        Stake::booked(self.position, self.realised, self.charges, self.income)
    }

    fn open_position(self) -> Option<PositionRecord> {
        let (Position { quantity, cost }, mark) = (self.position, self.mark?);
        let (average_price, unrealised) = (Price::nearest(self.average_price?.units()), self.position.unrealised(mark));
        Some(PositionRecord { symbol: self.symbol?, quantity, cost, average_price, mark, unrealised })
    }
}

/// The account must exist.
pub async fn pnl(db: &Db, account: AccountId) -> Result<Pnl> {
    const OPENING: &str = "SELECT opening_cash FROM qd_accounts WHERE id = $1";
    const TRADED: &str = "
        SELECT (SELECT name FROM qd_symbols WHERE id = p.symbol_id) AS symbol, trades, quantity, cost, realised, charges, income,
               CASE WHEN quantity <> 0 THEN least(round(cost / quantity, 18), 1e11) END AS average_price,
               CASE WHEN quantity <> 0 THEN coalesce((SELECT price FROM qd_next_split(p)),
                                                     (SELECT price FROM qd_marks WHERE symbol_id = p.symbol_id)) END AS mark
        FROM qd_positions p WHERE account_id = $1 ORDER BY symbol";
    const BOOK: &str = "
        SELECT format, book FROM qd_trader_books WHERE account_id = $1 UNION ALL
        SELECT format, book FROM qd_accounts, qd_strategy_book(shard, id) WHERE id = $1";
    super::catch_up(db, account).await?;
    let missing = || Error::Inconsistent(format!("there is no account {account}"));
    let opening_cash: Money = db.optional(OPENING, &[&account]).await?.ok_or_else(missing)?;
    let traded: Vec<Traded> = db.query(TRADED, &[&account]).await?;
    let sum = |amount: fn(&Traded) -> Money| traded.iter().map(amount).sum::<Money>();
    let net_pnl = sum(|it| it.stake().net_pnl_at(it.mark));
    let (paid, realised, charges) = (sum(|it| it.stake().paid), sum(|it| it.realised), sum(|it| it.charges));
    let interest = sum(|it| if it.symbol.is_none() { -it.income } else { Money::ZERO });
    let dividends = sum(|it| it.income) + interest;
    let trades = traded.iter().map(|it| it.trades).sum();
    let positions: Vec<_> = traded.into_iter().filter_map(Traded::open_position).collect();
    Ok(Pnl {
        cash: opening_cash - paid,
        opening_cash,
        equity: opening_cash + net_pnl,
        realised,
        unrealised: positions.iter().map(|position| position.unrealised).sum(),
        charges,
        dividends,
        interest,
        net_pnl,
        trades,
        closed_out: db.optional(BOOK, &[&account]).await?.as_ref().is_some_and(Account::is_closed_out),
        positions,
    })
}
