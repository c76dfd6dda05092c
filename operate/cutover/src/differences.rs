//! Reading where a shadow and an authority first disagreed. The shadows write it.

use picket_platform::Result;
use picket_platform::db::Db;
use picket_platform::worker::Fleet;
use picket_trading::{BarNumber, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Differences {
    pub fleet: String,
    /// Batches compared in the last 24 hours. With none, having no difference means nothing.
    pub compared: u64,
    pub total: u64,
    /// The earliest ones, by bar.
    pub differences: Vec<Difference>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// Or `chunk N`, when only the stored state of a group of strategies differs.
    pub strategy: String,
    #[schema(value_type = u64)]
    pub bar: BarNumber,
    /// The bar's open. A command can differ before its stream has a bar.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub time: Option<Time>,
    pub authority: String,
    pub authority_answer: String,
    pub shadow: String,
    pub shadow_answer: String,
}

pub async fn differences(db: &Db, fleet: &Fleet, limit: u32) -> Result<Differences> {
    const DIFFERENCES: &str = "
        SELECT total, coalesce(a.name, 'chunk ' || chunk_id), bar,
               (SELECT time FROM qd_bars WHERE stream_id = d.stream_id AND number = d.bar),
               authority, authority_answer, fleet, shadow_answer
        FROM (SELECT *, count(*) OVER () AS total FROM qd_standing_differences WHERE concerns = $1
              ORDER BY bar, chunk_id, account_id LIMIT $2) d
        LEFT JOIN qd_accounts a ON a.id = d.account_id ORDER BY bar, chunk_id, account_id";
    const COMPARED: &str = "
        SELECT coalesce(sum(batches), 0)::bigint FROM qd_shadow_work JOIN qd_current_builds USING (fleet, build)
        WHERE fleet = $1 AND last_at > now() - interval '24 hours'";
    let mut session = db.session().await?;
    let compared = session.one(COMPARED, &[&fleet.as_str()]).await?;
    let mut found = Differences { fleet: fleet.to_string(), compared, total: 0, differences: Vec::new() };
    for (total, strategy, bar, time, authority, authority_answer, shadow, shadow_answer) in
        session.query(DIFFERENCES, &[&fleet.as_str(), &i64::from(limit.max(1))]).await?
    {
        found.total = total;
        found.differences.push(Difference { strategy, bar, time, authority, authority_answer, shadow, shadow_answer });
    }
    Ok(found)
}
