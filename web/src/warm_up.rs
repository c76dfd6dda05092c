//! Whether a strategy is still waiting for bars.

use picket_strategy::Sandbox;
use serde::Serialize;
use utoipa::ToSchema;

use crate::directory::Strategy;
use crate::problem::{Answer, Problem};
use crate::{App, scripts};

#[derive(Serialize, ToSchema)]
pub struct WarmUp {
    /// How many bars the stream must have before `on_bar` runs.
    pub bars_needed: u32,
    /// How many it has.
    pub bars: u64,
}

pub async fn of(app: &App, strategy: &Strategy, source: &str) -> Answer<Option<WarmUp>> {
    const LENGTH: &str = "
        SELECT t.length FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id JOIN qd_streams t ON t.id = w.stream_id
        WHERE s.account_id = $1";
    if strategy.status != "running" {
        return Ok(None);
    }
    let needed =
        match picket_evaluator::standing(&app.role.db, strategy.id).await?.filter(|standing| standing.has_begun) {
            Some(standing) => standing.bars_needed,
            None => {
                let (program, text, values) = (app.program.clone(), source.to_owned(), strategy.params.clone());
                let foresee = move |script: &_| {
                    Sandbox::new(program).bars_needed(&text, scripts::typed(script, values)?).map_err(Problem::internal)
                };
                // A script that no longer compiles is about to say so itself.
                scripts::compiled(app, None, source.to_owned(), foresee).await.ok()
            }
        };
    let bars = app.role.db.one(LENGTH, &[&strategy.id]).await?;
    Ok(needed.filter(|needed| u64::from(*needed) > bars).map(|bars_needed| WarmUp { bars_needed, bars }))
}
