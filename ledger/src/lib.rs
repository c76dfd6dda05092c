//! The ledger books each trade once, keeps positions at average cost, and ranks the accounts.

pub mod books;
pub mod erasure;
mod gauges;
mod intake;
pub mod leaderboard;
pub mod reads;

use std::time::Duration;

use picket_platform::{Result, Role};

use self::gauges::Gauges;
use self::intake::Intake;

pub async fn run(role: Role) -> Result<()> {
    let writer = leaderboard::writer::start(&role, &leaderboard::redis_url()?)?;
    let mut intake = Intake::start(&role)?;
    // On a thread of its own, so that scoring a million accounts does not delay a trade.
    let runtime = tokio::runtime::Handle::current();
    let writer = tokio::task::spawn_blocking(move || runtime.block_on(writer()));
    let mut gauges = Gauges::new(&role.db);
    tokio::join!(
        role.repeat("trades", Duration::ZERO, async || intake.turn().await),
        role.repeat("gauges", gauges::INTERVAL, async || gauges.refresh().await),
    );
    _ = tokio::join!(intake.close(), role.kafka.flush(), writer);
    Ok(())
}
