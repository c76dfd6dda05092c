//! Deleting old orders, entries and events. Balances stay, and the fleet works on meanwhile.

use picket_api::{Act, ActKind, Consent};
use picket_platform::db::Db;
use picket_trading::{AccountId, Time};

use crate::{POLL, Result, acts};

const ACCOUNTS_AT_ONCE: u32 = 512;
/// At an account with entries on their way to the ledger.
const ATTEMPTS: usize = 40;

/// Without consent each step is rolled back, so that what is foreseen is exact.
pub async fn prune(db: &Db, before: Time, consent: &Consent) -> Result<Act> {
    const NEXT: &str = "SELECT id FROM qd_accounts WHERE id > $1 ORDER BY id LIMIT $2";
    let mut act = acts::begin(ActKind::Prune, format!("before {before}"), consent)?;
    let mut after = AccountId::default();
    loop {
        let mut accounts: Vec<AccountId> = db.query(NEXT, &[&after, &ACCOUNTS_AT_ONCE]).await?;
        let Some(&last) = accounts.last() else { return Ok(act) };
        after = last;
        for _ in 0..ATTEMPTS {
            accounts = step(db, accounts, before, consent.apply, &mut act).await?;
            if accounts.is_empty() {
                break;
            }
            tokio::time::sleep(POLL).await;
        }
        act.extent.busy_accounts += accounts.len() as u64;
    }
}

/// Returns the accounts that it had to leave alone.
async fn step(
    db: &Db,
    mut accounts: Vec<AccountId>,
    before: Time,
    apply: bool,
    act: &mut Act,
) -> Result<Vec<AccountId>> {
    // The lock has a transaction of its own, since the other's snapshot must not be older than it.
    let _turn = crate::exclusive(db).await?;
    let mut tx = db.patient().begin().await?;
    tx.script("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
    let busy = crate::unbooked(&mut tx, &accounts).await?;
    accounts.retain(|account| !busy.contains(account));
    let entries = picket_ledger::erasure::prune(&mut tx, &accounts, before).await?;
    let orders = picket_order_gateway::erasure::prune(&mut tx, &accounts, before).await?;
    (act.extent.entries, act.extent.orders) = (act.extent.entries + entries, act.extent.orders + orders);
    if apply && entries + orders > 0 {
        acts::record(&mut tx, act).await?;
        tx.commit().await?;
    }
    Ok(busy)
}
