//! Removing what workers have stored, for an operator's act.

use picket_platform::db::Session;
use picket_platform::{Result, lease};
use picket_trading::{AccountId, StreamId};

pub async fn erase(tx: &mut Session, accounts: &[AccountId]) -> Result<()> {
    const ERASE: &str = "
        WITH logs AS (DELETE FROM qd_strategy_logs WHERE account_id = ANY($1)),
             differences AS (DELETE FROM qd_shadow_differences WHERE account_id = ANY($1))
        DELETE FROM qd_quarantines WHERE account_id = ANY($1)";
    tx.execute(ERASE, &[&accounts]).await.map(drop)
}

/// Takes the chunks of these streams from every worker, so that they can be started again. No batch for
/// them may be on its way.
pub async fn unload(tx: &mut Session, streams: &[StreamId]) -> Result<()> {
    const UNLOAD: &str = "
        WITH checkpoints AS (DELETE FROM qd_checkpoints WHERE stream_id = ANY($1))
        UPDATE qd_event_inbox SET arrears = (SELECT array_agg(a::qd_arrear) FROM unnest(arrears) a WHERE stream_id <> ALL($1))
        WHERE arrears IS NOT NULL";
    // All of them, since any worker may have the old bars in its sandbox.
    lease::end_all(tx, None).await?;
    tx.execute(UNLOAD, &[&streams]).await?;
    reseed_shadows(tx).await
}

/// A shadow that is behind would need what is no longer stored, so each starts again from the authority's checkpoint.
pub async fn reseed_shadows(tx: &mut Session) -> Result<()> {
    lease::end_all(tx, Some(lease::LeaseRole::Shadow)).await?;
    tx.execute("UPDATE qd_shadow_shards SET in_step = false", &[]).await.map(drop)
}
