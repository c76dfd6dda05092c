//! Whether a strategy is still waiting for bars.

use picket_api::{StrategyRecord, StrategyStatus, WarmUp};
use picket_strategy::{Sandbox, Shortage};

use crate::http_error::{Answer, HttpError};
use crate::{App, scripts};

pub async fn of(app: &App, strategy: &StrategyRecord, source: &str) -> Answer<Option<WarmUp>> {
    const LENGTH: &str = "
        SELECT max(t.length)
        FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id LEFT JOIN qd_listings l ON l.universe_id = w.stream_id
             JOIN qd_streams t ON t.id = coalesce(l.stream_id, w.stream_id)
        WHERE s.account_id = $1";
    if strategy.status != StrategyStatus::Running {
        return Ok(None);
    }
    let shortage = match picket_evaluator::standing(&app.role.db, strategy.id)
        .await?
        .filter(|standing| standing.has_begun)
    {
        Some(standing) => standing.waits_for,
        None => {
            let (program, text, values) = (app.program.clone(), source.to_owned(), strategy.params.clone());
            let foresee = move |script: &_| {
                Sandbox::new(program).bars_needed(&text, scripts::typed(script, values)?).map_err(HttpError::internal)
            };
            // A script that no longer compiles is about to say so itself.
            scripts::compiled(app, None, source.to_owned(), foresee).await.ok().map(Shortage::of_bars)
        }
    };
    let bars = app.role.db.one(LENGTH, &[&strategy.id]).await?;
    let warm_up = |shortage: Shortage| {
        let found = if shortage.is_of_bars() { format!(", and the stream has {bars}") } else { String::new() };
        WarmUp { bars_needed: shortage.needed, bars, detail: format!("it needs {shortage}{found}") }
    };
    Ok(shortage.filter(|shortage| !shortage.is_of_bars() || u64::from(shortage.needed) > bars).map(warm_up))
}
