//! The operator's acts that change stored history. Each can be foreseen, is recorded, and leaves books that verify.

mod acts;
mod deleting;
mod mending;
mod pruning;

use std::time::Duration;

use picket_dispatcher::Refusal;
use picket_platform::db::{Db, Session};
use picket_trading::AccountId;

pub use self::acts::history;
pub use self::deleting::{Doomed, delete};
pub use self::mending::mend;
pub use self::pruning::prune;

type Result<T, E = Refusal> = std::result::Result<T, E>;

/// "upkeep" in ASCII.
const UPKEEP_LOCK: i64 = 0x7570_6b65_6570;
/// Between two looks at work that an act waits for.
const POLL: Duration = Duration::from_millis(25);

/// A transaction that no other act runs beside.
async fn exclusive(db: &Db) -> Result<Session> {
    let mut tx = db.patient().begin().await?;
    tx.execute("SELECT pg_advisory_xact_lock($1)", &[&UPKEEP_LOCK]).await?;
    Ok(tx)
}

/// Removes all that the accounts have done, but not the accounts.
async fn erase(tx: &mut Session, accounts: &[AccountId]) -> Result<()> {
    picket_evaluator::erasure::erase(tx, accounts).await?;
    picket_order_gateway::erasure::erase(tx, accounts).await?;
    Ok(picket_ledger::erasure::erase(tx, accounts).await?)
}

/// Those of the accounts for which the gateway has made an entry that the ledger lacks.
async fn unbooked(session: &mut Session, accounts: &[AccountId]) -> Result<Vec<AccountId>> {
    const BOOKED: &str =
        "SELECT account_id, sum(trades + adjustments)::bigint FROM qd_positions WHERE account_id = ANY($1) GROUP BY 1";
    let mut made = picket_order_gateway::erasure::last_entries(session, accounts).await?;
    let booked = session.map::<AccountId, u64>(BOOKED, &[&accounts]).await?;
    made.retain(|account, last| last.0 > booked.get(account).copied().unwrap_or(0));
    Ok(made.into_keys().collect())
}
