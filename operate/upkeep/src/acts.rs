//! `qd_acts`: who changed what, when and why.

use picket_api::{Act, ActKind, Consent, Extent};
use picket_dispatcher::Refusal;
use picket_platform::db::{Db, Row, Session};
use picket_platform::{Error, fields};
use picket_trading::AccountId;

use crate::Result;

const MAX_TEXT_CHARS: usize = 500;
/// Of an act's changes, in a list of acts.
const LISTED_CHANGES: usize = 100;

/// An act that has touched nothing so far.
pub(crate) fn begin(kind: ActKind, subject: String, Consent { by, .. }: &Consent) -> Result<Act> {
    if [&by.operator, &by.reason].iter().any(|text| text.chars().count() > MAX_TEXT_CHARS) {
        let detail = format!("the operator and the reason may each have {MAX_TEXT_CHARS} characters");
        return Err(Refusal::Invalid { code: "invalid_field", detail });
    }
    let (operator, reason, (extent, changes)) = (by.operator.clone(), by.reason.clone(), Default::default());
    Ok(Act { id: None, at: picket_platform::now(), operator, reason, kind, subject, extent, changes })
}

/// All that these accounts have stored.
pub(crate) async fn extent(session: &mut Session, accounts: &[AccountId]) -> Result<Extent> {
    const COUNT: &str = "
        SELECT (SELECT count(*) FROM qd_orders WHERE account_id = ANY($1)) AS orders,
               (SELECT count(*) FROM qd_trades WHERE account_id = ANY($1))
               + (SELECT count(*) FROM qd_adjustments WHERE account_id = ANY($1)) AS entries";
    let (accounts_count, none) = (accounts.len() as u64, Extent::default());
    let read = |row: &Row| {
        Ok(Extent { accounts: accounts_count, orders: row.get("orders")?, entries: row.get("entries")?, ..none })
    };
    Ok(session.query_with(COUNT, &[&accounts], read).await?.remove(0))
}

/// Stores the act, or its extent so far if it is stored already.
pub(crate) async fn record(tx: &mut Session, act: &mut Act) -> Result<()> {
    const RECORD: &str = "
        INSERT INTO qd_acts (at, operator, reason, kind, subject, extent, changes) VALUES ($1, $2, $3, $4, $5, $6::json, $7::json)
        RETURNING id";
    let Act { id, at, operator, reason, kind, subject, extent, changes } = &*act;
    let (extent, changes) = (serde_json::json!(extent).to_string(), serde_json::json!(changes).to_string());
    if let Some(id) = id {
        tx.execute("UPDATE qd_acts SET extent = $2::json WHERE id = $1", &[id, &extent]).await?;
    } else {
        tracing::info!(%kind, subject, operator, "changing stored history");
        act.id = Some(tx.one(RECORD, &[at, operator, reason, kind, subject, &extent, &changes]).await?);
    }
    Ok(())
}

/// Newest first.
pub async fn history(db: &Db, limit: u32) -> picket_platform::Result<Vec<Act>> {
    const HISTORY: &str = "SELECT id, at, operator, reason, kind, subject, extent::text, changes::text FROM qd_acts ORDER BY id DESC LIMIT $1";
    let unreadable = |error: serde_json::Error| Error::Decode(error.to_string());
    let act = |row: &Row| {
        let mut act = fields!(row => Act {
            id, at, operator, reason, kind, subject,
            extent: serde_json::from_str(&row.get::<String>("extent")?).map_err(unreadable)?,
            changes: serde_json::from_str(&row.get::<String>("changes")?).map_err(unreadable)?,
        });
        act.changes.truncate(LISTED_CHANGES);
        Ok(act)
    };
    db.query_with(HISTORY, &[&limit], act).await
}
