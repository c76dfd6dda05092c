//! `picket strategy` commands that talk to a running Picket.

mod describe;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use picket_api::{NewStrategy, Steered, Stop, SymbolChange, Update};
use picket_client::Client;
use picket_strategy::sweep::{Axis, Sweep};
use picket_trading::{Time, Timeframe};
use serde_json::{Map, Value, json};

use super::output::Output;
use super::remote::account::OpeningArgs;
use super::sweep::{SweepArgs, read_script};
use crate::bars::SymbolList;
use crate::remote::describe::or_blank;
use crate::upkeep::{self, ConsentArgs};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a strategy, or a sweep of them, from the stream's next bar
    #[command(
        after_help = "Example:\n  picket strategy add idea.star --symbol SPY --timeframe 1d --param fast=5..14 --param slow=30,50"
    )]
    Add {
        /// The Starlark file
        script: PathBuf,
        /// The stream's symbol; it need not have bars yet
        #[arg(long, required_unless_present = "symbols", conflicts_with = "symbols")]
        symbol: Option<String>,
        /// A universe for one account to trade. Symbols can be added to it and removed later
        #[arg(long, value_name = "A,B,C|@FILE")]
        symbols: Option<SymbolList>,
        /// On live streams, how long after its first bar a moment closes without the others [default: a tenth of the timeframe, from 2 s to an hour]
        #[arg(long, value_name = "SECONDS", conflicts_with = "symbol")]
        grace: Option<u32>,
        /// The stream's timeframe, such as 1m, 1h or 1d
        #[arg(long)]
        timeframe: Timeframe,
        /// Swept values are added to it [default: the file's name]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        sweep: SweepArgs,
        #[command(flatten)]
        opening: Box<OpeningArgs>,
    },
    /// List strategies, oldest first
    #[command(after_help = "Example:\n  picket strategy list idea")]
    List {
        /// Only the members of this sweep
        sweep: Option<String>,
        /// List those that are archived instead, each with an id by which `fills` and `export` find it
        #[arg(long)]
        archived: bool,
    },
    /// Show a strategy's status, parameters and books, or sum up a sweep
    #[command(after_help = example("show idea-5"))]
    Show(Named),
    /// List all of a strategy's fills, oldest first
    #[command(after_help = example("fills idea-5"))]
    Fills {
        /// One strategy
        #[arg(value_parser = super::remote::name)]
        name: String,
    },
    /// Show what the script printed
    #[command(after_help = example("logs idea-5 --tail 20"))]
    Logs {
        #[command(flatten)]
        named: Named,
        /// Only the last N lines
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
        tail: Option<u32>,
    },
    /// Stop calling the script; open orders keep working
    #[command(after_help = example("pause idea"))]
    Pause(Named),
    /// Carry on after a pause or a quarantine
    #[command(after_help = example("resume idea"))]
    Resume(Named),
    /// Stop for good, and cancel open orders
    #[command(after_help = example("stop idea --flatten"))]
    Stop {
        #[command(flatten)]
        named: Named,
        /// Also close the positions, at the next open
        #[arg(long)]
        flatten: bool,
        /// Make no more calls even on bars that are still waiting for it
        #[arg(long)]
        now: bool,
    },
    /// Swap the script or parameters, keeping account and state
    #[command(after_help = example("update idea idea.star --param size=20 --from 2024-03-01"))]
    Update {
        #[command(flatten)]
        named: Named,
        /// The new Starlark file; without it the script stays
        #[arg(required_unless_present = "params")]
        script: Option<PathBuf>,
        /// Set a parameter. The others keep their values, if the script still has them
        #[arg(long = "param", value_name = "K=V")]
        params: Vec<Axis>,
        /// Wait for the first bar that opens at or after this time; UTC unless it has an offset
        #[arg(long, value_name = "TIME", value_parser = time)]
        from: Option<Time>,
    },
    /// Take stopped strategies off lists and leaderboards, and free their names
    #[command(after_help = example("archive idea"))]
    Archive(Named),
    /// Delete stopped or archived strategies, with all that they have done
    #[command(after_help = example("delete idea --yes"))]
    Delete {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// List a universe's symbols, or change them from its next moment
    #[command(after_help = example("symbols rotation --add QQQ,IWM --remove AIG"))]
    Symbols {
        #[command(flatten)]
        named: Named,
        /// They are warm as soon as they have enough bars, earlier ones included
        #[arg(long, value_name = "A,B,C|@FILE")]
        add: Option<SymbolList>,
        /// Their orders are cancelled, and their positions closed
        #[arg(long, value_name = "A,B,C|@FILE")]
        remove: Option<SymbolList>,
    },
}

#[derive(clap::Args)]
pub struct Named {
    /// A strategy, or a whole sweep
    #[arg(value_parser = super::remote::name)]
    name: String,
}

fn example(arguments: &str) -> String {
    format!("Example:\n  picket strategy {arguments}")
}

pub fn time(text: &str) -> Result<Time, &'static str> {
    let in_utc = |_| jiff::tz::Offset::UTC.to_timestamp(text.parse()?).map(Time::from);
    text.parse().or_else(in_utc).map_err(|_| "write a time like 2024-03-01, 2024-03-01T14:30 or 2024-03-01T09:30-05:00")
}

/// The server expands the sweep.
fn axes(sweep: &Sweep) -> Map<String, Value> {
    let values = |axis: &Axis| if axis.swept { json!(axis.values) } else { json!(axis.values[0]) };
    sweep.axes().iter().map(|axis| (axis.name.clone(), values(axis))).collect()
}

fn file_name(script: &Path) -> String {
    script.display().to_string()
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    let steered = |done: &str, steered: Steered, from| output.show(&steered, |it| describe::steered(done, it, from));
    // A mistake in the arguments is told before a missing server.
    let client = Client::from_env;
    match command {
        Command::Add { script, symbol, symbols, grace, timeframe, name, sweep, opening } => {
            let source = read_script(&script)?;
            let name = name.or_else(|| Some(script.file_stem()?.to_str()?.into())).context("give a --name")?;
            let (file_name, params) = (Some(file_name(&script)), axes(&sweep.sweep()?));
            let symbols = symbols.map(|list| list.0);
            let on = symbols.as_deref().map_or_else(|| or_blank(symbol.as_ref()), describe::symbols);
            let new = NewStrategy::new(
                name,
                symbol,
                symbols,
                grace,
                timeframe,
                source,
                file_name,
                params,
                opening.opening()?,
            );
            output.show(&client()?.add_strategy(&new).await?, |added| describe::added(added, &on, timeframe))
        }
        Command::Symbols { named: Named { name }, add: None, remove: None } => {
            output.show(&client()?.universe(&name).await?, describe::universe)
        }
        Command::Symbols { named: Named { name }, add, remove } => {
            let [add, remove] = [add, remove].map(|list| list.map_or_else(Vec::new, |list| list.0));
            output.show(&client()?.change_symbols(&name, &SymbolChange { add, remove }).await?, describe::universe)
        }
        Command::List { sweep, archived } => {
            let describe = if archived { describe::archived } else { describe::strategies };
            output.show(&client()?.strategies(sweep.as_deref(), archived).await?, |all| describe(all))
        }
        Command::Show(Named { name }) => output.show(&client()?.strategy(&name).await?, describe::shown),
        Command::Fills { name } => output.show(&client()?.fills(Some(&name)).await?, |fills| describe::fills(fills)),
        Command::Logs { named: Named { name }, tail } => {
            output.show(&client()?.logs(&name, tail).await?, |lines| describe::log(&name, lines))
        }
        Command::Pause(Named { name }) => steered("Paused", client()?.pause(&name).await?, None),
        Command::Resume(Named { name }) => steered("Resumed", client()?.resume(&name).await?, None),
        Command::Stop { named, flatten, now } => {
            let stopped = client()?.stop(&named.name, &Stop { flatten, now }).await?;
            if now { output.show(&stopped, describe::halted) } else { steered("Stopped", stopped, None) }
        }
        Command::Update { named, script, params, from } => {
            let sweep = Sweep::new(params)?;
            let single = sweep.axes().iter().all(|axis| !axis.swept);
            ensure!(single, "an update gives each parameter one value; `picket strategy add` starts a new sweep");
            let (source, file_name) =
                (script.as_deref().map(read_script).transpose()?, script.as_deref().map(file_name));
            let update = Update { source, file_name, params: axes(&sweep), from };
            steered("Updated", client()?.update(&named.name, &update).await?, from)
        }
        Command::Delete { named, consent } => {
            output.show(&client()?.delete_strategy(&named.name, &consent.consent()).await?, upkeep::describe)
        }
        Command::Archive(Named { name }) => output.show(&client()?.archive(&name).await?, |archived| {
            format!("Archived {}. The trades stay in the books, and readable.", describe::count(archived.strategies))
        }),
    }
}
