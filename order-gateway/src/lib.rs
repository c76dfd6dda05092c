//! The order gateway keeps every account's book: it admits orders, fills them on paper, and
//! sends the trades to the ledger.
//!
//! Strategies' orders come as intents, under a fencing token. Traders' orders come through the
//! [`Desk`], which runs inside the API's process.

mod desk;
pub mod erasure;
pub mod events;
mod fence;
mod missed_bars;
pub mod orders;
mod scenes;
mod strategies;
mod strategy_books;
mod trader_books;
mod trader_matching;
mod trades;
mod work;

use std::time::Duration;

use picket_platform::lull::Lull;
use picket_platform::{Result, Role};

pub use self::desk::{Desk, DeskError, DeskReply, NewOrder};
use self::strategies::Intake;
pub use self::trader_books::open_book;

/// How soon traders' orders meet a new bar: while bars keep coming, and after a lull.
const MATCH_INTERVALS: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];
/// Between attempts on a trader's book that could not be read.
const MISSED_INTERVAL: Duration = Duration::from_secs(5);

pub async fn run(role: Role) -> Result<()> {
    let mut intake = Intake::start(&role)?;
    let mut lull = Lull::new(MATCH_INTERVALS);
    tokio::join!(
        role.repeat("intents", Duration::ZERO, async || intake.turn().await),
        role.repeat("match", Duration::ZERO, async || -> Result<()> {
            tokio::time::sleep(lull.pause(trader_matching::catch_up(&role).await?)).await;
            Ok(())
        }),
        role.repeat("missed bars", MISSED_INTERVAL, async || missed_bars::catch_up(&role).await),
    );
    tokio::join!(intake.close(), role.kafka.flush());
    Ok(())
}
