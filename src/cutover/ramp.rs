//! `picket cutover ramp`. Each step is one transaction on the server, so stopping here leaves a valid share.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use backon::{ConstantBuilder, Retryable};
use picket_api::{Move, MoveTerms, Share};
use picket_client::Client;
use picket_figures::display::counted;
use serde::Serialize;

use super::{MoveArgs, Window, duration, text};
use crate::Output;

const STEPS: [u64; 5] = [1, 10, 25, 50, 100];
const POLL: Duration = Duration::from_millis(500);
/// Rides out a restart of the API or of PostgreSQL.
const OUTAGE: ConstantBuilder = ConstantBuilder::new().with_delay(POLL).with_max_times(120);

#[derive(clap::Args)]
pub struct Args {
    fleet: String,
    /// How long to watch each step
    #[arg(long, default_value = "2m", value_name = "DURATION", value_parser = duration)]
    hold: Duration,
    /// Roll back when the fleet's lag has grown by more than this
    #[arg(long, default_value = "15s", value_name = "DURATION", value_parser = duration)]
    max_lag: Duration,
    #[command(flatten)]
    terms: MoveArgs,
}

#[derive(Serialize)]
struct Climb {
    ok: bool,
    fleet: String,
    percent: u64,
    moves: Vec<Move>,
}

struct Ramp<'a> {
    client: &'a Client,
    args: &'a Args,
    output: Output,
    /// In seconds. A backlog that was there before the ramp is not the new fleet's doing.
    allowed_lag: f64,
    report: Climb,
}

pub async fn run(client: &Client, args: Args, output: Output) -> Result<()> {
    let shares = client.shares().await?;
    let allowed_lag = shares.iter().map(|share| share.lag_seconds).fold(0.0, f64::max) + args.max_lag.as_secs_f64();
    let percent = share_of(shares, &args.fleet)?.percent;
    let report = Climb { ok: false, fleet: args.fleet.clone(), percent, moves: Vec::new() };
    let mut ramp = Ramp { client, args: &args, output, allowed_lag, report };
    let outcome = ramp.climb().await;
    ramp.report.ok = outcome.is_ok();
    output.show(&ramp.report, |report| format!("`{}` has {}% of the shards.", report.fleet, report.percent))?;
    outcome
}

fn share_of(shares: Vec<Share>, fleet: &str) -> Result<Share> {
    let known = shares.iter().map(|share| share.fleet.as_str()).collect::<Vec<_>>().join(", ");
    let share = shares.into_iter().find(|share| share.fleet == fleet);
    share.ok_or_else(|| picket_cutover::Error::UnknownFleet { name: fleet.into(), known }.into())
}

impl Ramp<'_> {
    async fn climb(&mut self) -> Result<()> {
        let Args { fleet, hold, terms, .. } = self.args;
        self.watch(Duration::ZERO).await?;
        for percent in STEPS {
            if percent <= self.report.percent {
                continue;
            }
            let reason = [&format!("ramp to {percent}%"), terms.reason.as_str()].join(": ");
            let terms = MoveArgs { reason: reason.trim_end_matches(": ").into(), ..terms.clone() };
            let terms =
                MoveTerms { percent: Some(percent.cast_signed()), from: Some(self.report.percent), ..terms.terms() };
            match self.client.set_share(fleet, &terms).await {
                Ok(made) => self.note(made),
                // If a difference is what closed the gates, the shards must go back too.
                Err(refusal) => return self.watch(Duration::ZERO).await.and(Err(refusal)),
            }
            self.watch(*hold).await?;
        }
        Ok(())
    }

    /// Fails, after rolling back, at the first doubt.
    async fn watch(&mut self, length: Duration) -> Result<()> {
        let started = Instant::now();
        loop {
            let last_look = started.elapsed() >= length;
            let read = || self.client.shares();
            let share = share_of(read.retry(OUTAGE).await?, &self.args.fleet)?;
            let expected = std::mem::replace(&mut self.report.percent, share.percent);
            if let Some(doubt) = self.doubt(&share) {
                return Err(self.roll_back(doubt).await);
            } else if share.percent != expected {
                bail!("the share went from {expected}% to {}% by another hand, so the ramp stops", share.percent);
            } else if last_look {
                return Ok(());
            }
            tokio::time::sleep(POLL.min(length.saturating_sub(started.elapsed()))).await;
        }
    }

    fn doubt(&self, share: &Share) -> Option<String> {
        if share.differences > 0 {
            let differing = counted(share.differences, "strategy differs", "strategies differ");
            Some(format!("{differing} (see `picket cutover diff {}`)", share.fleet))
        } else if share.lag_seconds > self.allowed_lag {
            Some(format!("the lag of `{}` grew to {:.1} s", share.fleet, share.lag_seconds))
        } else {
            (share.workers == 0).then(|| format!("`{}` has no live worker", share.fleet))
        }
    }

    async fn roll_back(&mut self, doubt: String) -> anyhow::Error {
        let terms = MoveArgs { force: false, reason: format!("ramp: {doubt}"), window: Window { window: None } };
        let terms = terms.terms();
        let withdraw = || self.client.withdraw(&self.args.fleet, &terms);
        match withdraw.retry(OUTAGE).await.with_context(|| format!("{doubt}, and the rollback failed")) {
            Ok(made) if made.shards.is_empty() => anyhow!(doubt),
            Ok(made) => {
                self.note(made);
                anyhow!("rolled back: {doubt}")
            }
            Err(error) => error,
        }
    }

    fn note(&mut self, made: Move) {
        // A closed pipe must not stop the watch.
        if !self.output.json {
            _ = self.output.show(&made, text::moved);
        }
        self.report.percent = made.after;
        self.report.moves.push(made);
    }
}
