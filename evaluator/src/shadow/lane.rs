//! What a cutover does to a fleet's shadow lane. The caller holds the locks on that fleet's leases.

use picket_platform::Result;
use picket_platform::db::{Session, column};
use picket_platform::lease::Handover;
use picket_platform::worker::Fleet;

/// A loser's lane stood still while it was the authority. That is no fault of its own, so the lane
/// is seeded again and no batch counts as skipped.
pub async fn interrupt_shadows(tx: &mut Session, handovers: &[Handover<'_>]) -> Result<()> {
    const INTERRUPT: &str =
        "UPDATE qd_shadow_shards SET in_step = false WHERE (shard, fleet) IN (SELECT * FROM unnest($1, $2))";
    let (shards, losers) = (column(handovers, |handover| handover.shard), column(handovers, |handover| handover.loser));
    tx.execute(INTERRUPT, &[&shards, &losers]).await.map(drop)
}

/// Removes a retired fleet's state and evidence.
pub async fn forget_shadow(tx: &mut Session, fleet: &Fleet) -> Result<()> {
    const FORGET: &str = "
        WITH inbox AS (DELETE FROM qd_event_inbox WHERE lane = $1),
             checkpoints AS (DELETE FROM qd_checkpoints WHERE lane = $1),
             work AS (DELETE FROM qd_shadow_work WHERE fleet = $1)
        DELETE FROM qd_shadow_differences WHERE $1 IN (fleet, authority)";
    tx.execute(FORGET, &[&fleet.as_str()]).await.map(drop)
}
