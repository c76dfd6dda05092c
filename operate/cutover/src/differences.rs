//! Reading where a shadow and an authority first disagreed. The shadows write it.

use picket_api::{Difference, Differences};
use picket_platform::db::{Db, Row};
use picket_platform::worker::Fleet;
use picket_platform::{Result, fields};

pub async fn differences(db: &Db, fleet: &Fleet, limit: u32) -> Result<Differences> {
    const DIFFERENCES: &str = "
        SELECT total, coalesce(a.name, 'chunk ' || chunk_id) AS strategy, bar,
               (SELECT time FROM qd_stream_times WHERE stream_id = d.stream_id AND number = d.bar),
               authority, authority_answer, fleet AS shadow, shadow_answer
        FROM (SELECT *, count(*) OVER () AS total FROM qd_standing_differences WHERE concerns = $1
              ORDER BY bar, chunk_id, account_id LIMIT $2) d
        LEFT JOIN qd_accounts a ON a.id = d.account_id ORDER BY bar, chunk_id, account_id";
    const COMPARED: &str = "
        SELECT coalesce(sum(batches), 0)::bigint FROM qd_shadow_work JOIN qd_current_builds USING (fleet, build)
        WHERE fleet = $1 AND last_at > now() - interval '24 hours'";
    let mut session = db.session().await?;
    let compared = session.one(COMPARED, &[&fleet.as_str()]).await?;
    let mut total = 0;
    let difference = |row: &Row| {
        total = row.get("total")?;
        Ok(fields!(row => Difference { strategy, bar, time, authority, authority_answer, shadow, shadow_answer }))
    };
    let differences = session.query_with(DIFFERENCES, &[&fleet.as_str(), &i64::from(limit.max(1))], difference).await?;
    Ok(Differences { fleet: fleet.to_string(), compared, total, differences })
}
