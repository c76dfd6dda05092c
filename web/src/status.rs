//! The state of the whole system at a glance.

use picket_api::SystemStatus;
use picket_dispatcher::{bars, universes};
use picket_platform::db::Db;
use picket_platform::hop::stuck;
use picket_platform::{Result, format, progress, row};

use crate::directory;

const SHOWN_QUARANTINES: u32 = 10;
const SHOWN_ARREARS: u32 = 10;

pub async fn read(db: &Db) -> Result<SystemStatus> {
    const COUNTS: &str = "
        SELECT count(*) FILTER (WHERE kind = 'strategy') AS strategies, count(*) FILTER (WHERE kind = 'trader') AS traders,
               (SELECT count(*) FROM qd_dead_letters) AS dead_letters
        FROM qd_accounts WHERE NOT archived";
    row! { struct Census { strategies: u64, traders: u64, dead_letters: u64 } }
    let Census { strategies, traders, dead_letters } = db.one(COUNTS, &[]).await?;
    let (quarantined, quarantines) = directory::halted(db, SHOWN_QUARANTINES).await?;
    let streams = bars::streams(db).await?;
    let stale_streams = streams.iter().filter(|stream| stream.stale).count() as u64;
    let fleets = progress::fleets(db).await?;
    let awaited = universes::awaited(db).await?;
    Ok(SystemStatus {
        fleets,
        hops: progress::hops(db).await?,
        arrears: progress::arrears(db, SHOWN_ARREARS).await?,
        costliest: picket_evaluator::costliest(db).await?,
        stuck: stuck::list(db).await?,
        formats: format::read(db).await?,
        streams,
        stale_streams,
        awaited,
        strategies,
        traders,
        dead_letters,
        quarantined,
        quarantines,
    })
}
