//! Accounts ranked by net P&L. Equal ones are ranked in the order in which they were opened.

mod copy;
mod election;
mod leaders;
mod link;
mod marks;
mod member;
mod reader;
mod scores;
mod sql;
mod store;
mod watermark;
pub(crate) mod writer;

use picket_platform::{Error, Result, row, setting};
use picket_trading::{AccountId, Money};

pub use self::leaders::LEADERS;
pub use self::reader::Reader;
pub use self::watermark::Watermark;

row! {
    /// An account's place, as either store gives it.
    struct Place {
        rank: u64,
        account: AccountId,
        net_pnl: Money,
    }
}

pub fn redis_url() -> Result<String> {
    let missing =
        || Error::Setting("REDIS_URL is not set; a local stack writes it to the `env` file in its folder".into());
    setting("REDIS_URL")?.ok_or_else(missing)
}
