//! `qd_drills`: the latest drill of each build.

use picket_api::DrillResult;
use picket_platform::db::Db;

use crate::{Result, history};

pub async fn record_drill(db: &Db, drill: &DrillResult) -> Result<()> {
    const RECORD: &str = "
        INSERT INTO qd_drills (build, passed, summary) VALUES ($1, $2, $3)
        ON CONFLICT (build) DO UPDATE SET passed = $2, summary = $3, recorded_at = now()";
    history::check_length("build", &drill.build)?;
    history::check_length("summary", &drill.summary)?;
    db.execute(RECORD, &[&drill.build, &drill.passed, &drill.summary]).await?;
    Ok(())
}
