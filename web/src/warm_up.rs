//! Whether a strategy is still waiting for bars.

use picket_api::{StrategyRecord, StrategyStatus, WarmUp};
use picket_strategy::Sandbox;

use crate::http_error::{Answer, HttpError};
use crate::{App, scripts};

pub async fn of(app: &App, strategy: &StrategyRecord, source: &str) -> Answer<Option<WarmUp>> {
    const LENGTH: &str = "
        SELECT t.length FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id JOIN qd_streams t ON t.id = w.stream_id
        WHERE s.account_id = $1";
    if strategy.status != StrategyStatus::Running {
        return Ok(None);
    }
    let needed = match picket_evaluator::standing(&app.role.db, strategy.id)
        .await?
        .filter(|standing| standing.has_begun)
    {
        Some(standing) => standing.bars_needed,
        None => {
            let (program, text, values) = (app.program.clone(), source.to_owned(), strategy.params.clone());
            let foresee = move |script: &_| {
                Sandbox::new(program).bars_needed(&text, scripts::typed(script, values)?).map_err(HttpError::internal)
            };
            // A script that no longer compiles is about to say so itself.
            scripts::compiled(app, None, source.to_owned(), foresee).await.ok()
        }
    };
    let bars = app.role.db.one(LENGTH, &[&strategy.id]).await?;
    Ok(needed.filter(|needed| u64::from(*needed) > bars).map(|bars_needed| WarmUp { bars_needed, bars }))
}
