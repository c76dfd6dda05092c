//! Deleting strategies and traders' accounts. It goes in steps that each leave sound books, so it holds
//! nothing up for long, and running it again finishes it.

use std::time::{Duration, Instant};

use picket_api::{Act, ActKind, Consent};
use picket_dispatcher::{Refusal, erasure};
use picket_platform::db::{Session, column};
use picket_platform::{Role, row};
use picket_trading::AccountId;

use crate::{POLL, Result, acts};

const ACCOUNTS_AT_ONCE: usize = 512;
/// For the fleet to let go of the next few accounts.
const RELEASE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doomed {
    /// A strategy, or a whole sweep.
    Strategies,
    Trader,
}

/// `revoke` ends a trader's token, in the transaction that archives the account.
pub async fn delete(
    role: &Role,
    doomed: Doomed,
    name: &str,
    consent: &Consent,
    revoke: impl AsyncFnOnce(&mut Session, AccountId) -> picket_platform::Result<()>,
) -> Result<Act> {
    let (db, mut act) = (&role.db, acts::begin(ActKind::Delete, name.into(), consent)?);
    let mut tx = if consent.apply { crate::exclusive(db).await? } else { db.patient().snapshot().await? };
    let accounts = named(&mut tx, doomed, name).await?;
    act.extent = acts::extent(&mut tx, &accounts).await?;
    if !consent.apply {
        return Ok(act);
    }
    erasure::begin(&mut tx, &accounts).await?;
    if doomed == Doomed::Trader {
        revoke(&mut tx, accounts[0]).await?;
    }
    acts::record(&mut tx, &mut act).await?;
    tx.commit().await?;
    role.kafka.wake_dispatcher();

    for (some, step) in accounts.chunks(ACCOUNTS_AT_ONCE).zip(1..) {
        let mut tx = released(role, name, some).await?;
        crate::erase(&mut tx, some).await?;
        erasure::erase(&mut tx, some).await?;
        tx.commit().await?;
        tracing::debug!(name, step, "deleted some accounts");
    }
    if doomed == Doomed::Strategies {
        let mut tx = crate::exclusive(db).await?;
        erasure::finish(&mut tx).await?;
        picket_evaluator::erasure::reseed_shadows(&mut tx).await?;
        tx.commit().await?;
    }
    Ok(act)
}

/// What the name stands for now or, failing that, what was last archived under it. In order, and never empty.
async fn named(session: &mut Session, doomed: Doomed, name: &str) -> Result<Vec<AccountId>> {
    const NAMED: &str = "
        WITH named AS (
            SELECT a.id, a.name, a.archived, s.mode <> 'stopped' AS runs, coalesce(s.sweep_id, -a.id) AS sweep
            FROM qd_accounts a LEFT JOIN qd_strategies s ON s.account_id = a.id
            WHERE (s.account_id IS NULL) = $2 AND a.id IN (
                SELECT id FROM qd_accounts WHERE name = $1 AND archived UNION SELECT id FROM qd_accounts WHERE name = $1 AND NOT archived
                UNION SELECT account_id FROM qd_strategies JOIN qd_sweeps w ON w.id = sweep_id WHERE w.name = $1))
        SELECT id, name, coalesce(runs, false) AS runs FROM named
        WHERE sweep = (SELECT sweep FROM named ORDER BY archived, id DESC LIMIT 1) ORDER BY id";
    row! { struct Named { id: AccountId, name: String, runs: bool } }
    let found: Vec<Named> = session.query(NAMED, &[&name, &(doomed == Doomed::Trader)]).await?;
    if let Some(running) = found.iter().find(|it| it.runs) {
        let detail = format!("{:?} must be stopped before it is deleted", running.name);
        return Err(Refusal::Conflict { code: "not_stopped", detail });
    } else if found.is_empty() {
        let what = if doomed == Doomed::Trader { "trader's account" } else { "strategy or sweep" };
        return Err(Refusal::NotFound(format!("there is no {what} named {name:?}")));
    }
    Ok(column(found, |it| it.id))
}

/// A transaction in which nothing can change these accounts, and nothing of theirs is on its way.
async fn released(role: &Role, name: &str, accounts: &[AccountId]) -> Result<Session> {
    let deadline = Instant::now() + RELEASE_LIMIT;
    while Instant::now() < deadline {
        let mut tx = crate::exclusive(&role.db).await?;
        // Another operator may be deleting them too.
        let left: Vec<AccountId> = tx.query("SELECT id FROM qd_accounts WHERE id = ANY($1)", &[&accounts]).await?;
        if picket_order_gateway::erasure::hold_still(&mut tx, &left).await?
            && crate::unbooked(&mut tx, &left).await?.is_empty()
        {
            return Ok(tx);
        }
        drop(tx);
        tokio::time::sleep(POLL).await;
    }
    let detail = format!(
        "{name:?} is archived, but the fleet has not let go of it yet; see `picket status`, and delete it again"
    );
    Err(Refusal::Conflict { code: "not_settled", detail })
}
