//! What the ledger knows about one account, and about the market as a whole.

mod equity;
mod fills;
mod pnl;
mod post_trade;

use std::time::Duration;

use picket_platform::Result;
use picket_platform::db::Db;
use picket_trading::{Account, AccountId};
use tokio::time::Instant;

pub use self::equity::{EquityPage, equity};
pub use self::fills::{adjustments, fills};
pub use self::pnl::pnl;
pub(crate) use self::post_trade::lag;
pub use self::post_trade::{post_trade, post_trade_in};

/// How long a trader's read waits for the ledger. After that it gets what has been booked.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(2);
const CATCH_UP_POLL: Duration = Duration::from_millis(20);

/// Waits until the ledger has the trades that a trader's book counts now, so that a bot which has
/// seen its order filled also reads the fill. A strategy has no such book.
async fn catch_up(db: &Db, account: AccountId) -> Result<()> {
    const BOOKED: &str =
        "SELECT coalesce(sum(trades + adjustments), 0)::bigint FROM qd_positions WHERE account_id = $1";
    const BOOK: &str = "SELECT format, book FROM qd_trader_books WHERE account_id = $1";
    let Some(book) = db.optional::<Account>(BOOK, &[&account]).await? else { return Ok(()) };
    let deadline = Instant::now() + CATCH_UP_LIMIT;
    while db.one::<u64>(BOOKED, &[&account]).await? < book.last_trade().0 && Instant::now() < deadline {
        tokio::time::sleep(CATCH_UP_POLL).await;
    }
    Ok(())
}
