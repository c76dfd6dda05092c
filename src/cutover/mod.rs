//! `picket cutover` and `picket fleet`.

mod ramp;
mod text;

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use picket_api::{Author, GateWindow, MoveTerms};
use picket_client::Client;

use super::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compare a new fleet with the old one, and move shards between them
    #[command(subcommand, after_help = "Example:\n  picket cutover check next && picket cutover ramp next")]
    Cutover(Cutover),
    /// List and retire fleets
    #[command(subcommand, after_help = "Example:\n  picket fleet list")]
    Fleet(FleetCommand),
}

#[derive(clap::Subcommand)]
pub enum Cutover {
    /// Show where each differing strategy first differed; fails if any does
    #[command(after_help = "Example:\n  picket cutover diff next")]
    Diff {
        fleet: String,
        /// The most strategies to list
        #[arg(long, default_value = "100")]
        limit: u32,
    },
    /// Judge the five gates; fails unless all pass
    #[command(after_help = "Example:\n  picket cutover check next --window 30m")]
    Check {
        fleet: String,
        #[command(flatten)]
        window: Window,
    },
    /// Make a fleet authoritative for a share of the shards
    #[command(after_help = "Example:\n  picket cutover set next 10 --reason \"release 1.4\"")]
    Set {
        fleet: String,
        /// From 0 to 100
        #[arg(allow_negative_numbers = true, value_parser = percent)]
        percent: u64,
        #[command(flatten)]
        terms: MoveArgs,
        /// Say what would move, and move nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Undo the last move; again, the one before it
    #[command(after_help = "Example:\n  picket cutover rollback --reason \"fills look late\"")]
    Rollback {
        #[command(flatten)]
        terms: MoveArgs,
        /// Say what would move, and move nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Step through 1, 10, 25, 50 and 100%, and roll back on a difference or growing lag
    #[command(after_help = "Example:\n  picket cutover ramp next --hold 5m")]
    Ramp(ramp::Args),
    /// Show who moved what, when and why
    #[command(after_help = "Example:\n  picket cutover history --limit 5")]
    History {
        /// The most moves to list, newest first
        #[arg(long, default_value = "100")]
        limit: u32,
    },
}

#[derive(clap::Subcommand)]
pub enum FleetCommand {
    /// Show each fleet's share, builds, lag and differences
    #[command(after_help = "Example:\n  picket fleet list")]
    List,
    /// Remove a fleet that has no shards and whose workers have stopped
    #[command(after_help = "Example:\n  picket fleet retire main --reason \"replaced by next\"")]
    Retire {
        fleet: String,
        /// Why, for the history
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
    },
}

#[derive(Clone, clap::Args)]
pub struct Window {
    /// How long the fleet must have kept up with real work [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    window: Option<Duration>,
}

#[derive(Clone, clap::Args)]
pub struct MoveArgs {
    /// Go ahead although a gate fails or the receiving fleet has no live worker
    #[arg(long)]
    force: bool,
    /// Why, for the history
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    window: Window,
}

fn percent(text: &str) -> Result<u64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    percent.filter(|percent| *percent <= 100).ok_or("a percentage is a whole number from 0 to 100")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
    let week = Duration::from_secs(7 * 86_400);
    duration.filter(|duration| *duration <= week).ok_or("write a duration of up to a week, such as 30s, 10m or 2h")
}

pub fn author(reason: &str) -> Author {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
    let user = user.map_or_else(|| nix::unistd::getuid().to_string(), |user| user.name);
    let host = nix::unistd::gethostname().unwrap_or_default();
    Author { operator: format!("{user}@{}", host.display()), reason: reason.into() }
}

impl Window {
    fn seconds(&self) -> Option<u64> {
        self.window.map(|window| window.as_secs())
    }
}

impl MoveArgs {
    /// Those of a real move that names no share.
    fn terms(&self) -> MoveTerms {
        let (window_seconds, by) = (self.window.seconds(), author(&self.reason));
        MoveTerms { percent: None, from: None, force: self.force, dry_run: false, window_seconds, by }
    }
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    let client = Client::from_env()?;
    match command {
        Command::Cutover(Cutover::Diff { fleet, limit }) => {
            let found = client.differences(&fleet, limit).await?;
            output.show(&found, text::differences)?;
            ensure!(found.total == 0, "the fleets differ");
            Ok(())
        }
        Command::Cutover(Cutover::Check { fleet, window }) => {
            let gates = client.check_gates(&fleet, &GateWindow { window_seconds: window.seconds() }).await?;
            output.show(&gates, text::gates)?;
            ensure!(
                gates.ok,
                "`{fleet}` fails {} of the {} gates",
                gates.gates.iter().filter(|gate| !gate.ok).count(),
                gates.gates.len()
            );
            Ok(())
        }
        Command::Cutover(Cutover::Set { fleet, percent, terms, dry_run }) => {
            let terms = MoveTerms { percent: Some(percent.cast_signed()), dry_run, ..terms.terms() };
            output.show(&client.set_share(&fleet, &terms).await?, text::moved)
        }
        Command::Cutover(Cutover::Rollback { terms, dry_run }) => {
            output.show(&client.roll_back(&MoveTerms { dry_run, ..terms.terms() }).await?, text::moved)
        }
        Command::Cutover(Cutover::Ramp(args)) => ramp::run(&client, args, output).await,
        Command::Cutover(Cutover::History { limit }) => {
            let moves = client.moves(limit).await?;
            output.show(&moves, |moves| text::history(moves))
        }
        Command::Fleet(FleetCommand::List) => output.show(&client.shares().await?, |shares| text::shares(shares)),
        Command::Fleet(FleetCommand::Retire { fleet, reason }) => {
            let retired = client.retire(&fleet, &author(&reason)).await?;
            output.show(&retired, |_| format!("Retired `{fleet}`."))
        }
    }
}
