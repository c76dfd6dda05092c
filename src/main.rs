//! The command line. Each group of commands lives in its own module.
#![cfg_attr(test, allow(unused_crate_dependencies, reason = "the dev-dependencies are the system tests'"))]

mod authoring;
mod backtest;
mod bars;
mod cutover;
mod local;
mod output;
mod remote;
mod roles;
mod strategy;
mod sweep;
mod upkeep;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tokio::runtime::{Builder, Runtime};

use self::output::Output;

const EXAMPLES: &str = "Examples:
  picket demo
  picket strategy new idea && picket backtest idea.star --bars prices.csv
  picket up
  picket strategy add idea.star --symbol SPY --timeframe 1d --param fast=5..14
  picket bars replay prices.csv --symbol SPY --wait
  picket leaderboard";

/// Runs very many trading strategies on a fleet of workers, with the same fills as a backtest.
#[derive(Parser)]
#[command(name = "picket", version, after_help = EXAMPLES)]
struct Cli {
    /// Print JSON instead of tables
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Local(local::Command),
    Backtest(backtest::Args),
    /// Check, replay, follow and mend bars
    #[command(subcommand)]
    Bars(bars::Command),
    /// Write, start and steer strategies
    #[command(subcommand)]
    Strategy(StrategyCommand),
    #[command(flatten)]
    Remote(remote::Command),
    #[command(flatten)]
    Upkeep(upkeep::Command),
    #[command(flatten)]
    Cutover(cutover::Command),
    #[command(flatten)]
    Role(roles::Command),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(picket completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
enum StrategyCommand {
    #[command(flatten)]
    Authoring(authoring::Command),
    #[command(flatten)]
    Fleet(strategy::Command),
}

impl Command {
    /// A service does one round at a time, and handing each of its statements from thread to thread only delays it.
    fn runtime(&self) -> std::io::Result<Runtime> {
        let mut builder = match self {
            Self::Role(roles::Command::Api) => Builder::new_multi_thread(),
            Self::Role(_) | Self::Local(local::Command::Broker { .. }) => Builder::new_current_thread(),
            _ => Builder::new_multi_thread(),
        };
        builder.enable_all().build()
    }
}

#[global_allocator]
static ALLOCATOR: picket_strategy::CountingAllocator = picket_strategy::CountingAllocator;

fn main() -> ExitCode {
    // The sandbox is this same binary. It must branch off before any thread or runtime exists.
    picket_strategy::serve_if_sandbox();
    let cli = Cli::parse();
    let outcome = cli.command.runtime().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli.command, Output { json: cli.json }));
        // A blocking task that waits on something unreachable must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of a pipe, such as `head`, has seen enough.
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", output::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::Local(command) => local::run(command, output).await,
        Command::Backtest(args) => backtest::run(args, output),
        Command::Bars(command) => bars::run(command, output).await,
        Command::Strategy(StrategyCommand::Authoring(command)) => authoring::run(command, output),
        Command::Strategy(StrategyCommand::Fleet(command)) => strategy::run(command, output).await,
        Command::Remote(command) => remote::run(command, output).await,
        Command::Upkeep(command) => upkeep::run(command, output).await,
        Command::Cutover(command) => cutover::run(command, output).await,
        Command::Role(command) => roles::run(command, output).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "picket", &mut script);
            Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
        }
    }
}
