//! Shards that move to another fleet and back.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use picket_api::Move;
use picket_stack::RoleKind;

use super::{Hit, processes};
use crate::report::{Departure, Takeover};
use crate::seconds;
use crate::trial::{Trial, until};

const FLEET: &str = "next";

/// The takeover is the slower of the two moves.
pub async fn there_and_back(trial: &Trial) -> Result<Hit> {
    let shadow = trial.stack.add(RoleKind::worker_of(FLEET)).await?;
    let (shards, there) = shift(trial, &["cutover", "set", FLEET, "50", "--force"], FLEET).await?;
    let (_, back) = shift(trial, &["cutover", "rollback"], "main").await?;
    trial.scrape().await;
    processes::stop(&shadow).await?;
    trial.stack.remove(shadow.name()).await;
    let takeover = Takeover { after: Departure::Cutover, seconds: there.max(back) };
    Ok(Hit { evidence: format!("{shards} shards moved and returned"), takeover: Some(takeover) })
}

/// Runs a command that gives shards to `winner`. Returns how many, and the seconds until it completed a batch of one.
async fn shift(trial: &Trial, command: &[&str], winner: &str) -> Result<(usize, f64)> {
    const FIRST: &str = "
        SELECT min(completed_at) FROM qd_event_inbox
        WHERE lane = '' AND shard = ANY($1::smallint[]) AND fleet = $2 AND completed_at > $3";
    let moved: Move = trial.stack.execute_json(command).await?;
    let shards: Vec<_> = moved.shards.iter().map(|shard| i16::from(*shard)).collect();
    let at = SystemTime::UNIX_EPOCH + Duration::from_micros(moved.at.micros().try_into()?);
    let first: SystemTime = until("the other fleet to complete a batch", async || {
        Ok(trial.sql().await?.query_one(FIRST, &[&shards, &winner, &at]).await?.get(0))
    })
    .await?;
    Ok((moved.shards.len(), seconds(first.duration_since(at)?)))
}
