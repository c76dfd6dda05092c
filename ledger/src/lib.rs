//! The ledger books each trade once, keeps positions at average cost, and ranks the accounts.

pub mod books;
pub mod erasure;
mod gauges;
mod intake;
pub mod leaderboard;
pub mod reads;

use std::sync::Arc;
use std::time::Duration;

use picket_platform::{Result, Role};
use tokio::sync::Notify;

use self::gauges::Gauges;
use self::intake::Intake;

pub async fn run(role: Role) -> Result<()> {
    let booked = Arc::new(Notify::new());
    let writer = leaderboard::writer::start(&role, &leaderboard::redis_url()?, booked.clone())?;
    let booking = start_booking(&role, booked)?;
    // On a thread of its own, so that scoring a million accounts does not delay a trade.
    let runtime = tokio::runtime::Handle::current();
    let writer = tokio::task::spawn_blocking(move || runtime.block_on(writer()));
    _ = tokio::join!(booking, writer);
    Ok(())
}

/// The ledger without its leaderboard. The future runs until shutdown, and tells `booked` of each commit.
pub fn start_booking(role: &Role, booked: Arc<Notify>) -> Result<impl Future<Output = ()>> {
    let (mut intake, mut gauges) = (Intake::start(role, booked)?, Gauges::new(&role.db));
    Ok(async move {
        tokio::join!(
            role.repeat("trades", Duration::ZERO, async || intake.turn().await),
            role.repeat("gauges", gauges::INTERVAL, async || gauges.refresh().await),
        );
        tokio::join!(intake.close(), role.kafka.flush());
    })
}
