//! `picket strategy` commands that talk to a running Picket.

mod describe;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use picket_client::Client;
use picket_strategy::sweep::{Axis, Sweep};
use picket_trading::{Time, Timeframe};
use reqwest::Method;
use serde_json::{Value, json};

use super::output::Output;
use super::remote::account::Opening;
use super::remote::answers::{Pages, columns, counted, text};
use super::sweep::{SweepArgs, read_script};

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
        #[arg(long)]
        symbol: String,
        /// The stream's timeframe, such as 1m, 1h or 1d
        #[arg(long)]
        timeframe: Timeframe,
        /// Swept values are added to it [default: the file's name]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        sweep: SweepArgs,
        #[command(flatten)]
        opening: Opening,
    },
    /// List strategies, oldest first
    #[command(after_help = "Example:\n  picket strategy list idea")]
    List {
        /// Only the members of this sweep
        sweep: Option<String>,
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
        /// Also close the position, at the next open
        #[arg(long)]
        flatten: bool,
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

fn time(text: &str) -> Result<Time, &'static str> {
    let in_utc = |_| jiff::tz::Offset::UTC.to_timestamp(text.parse()?).map(Time::from);
    text.parse().or_else(in_utc).map_err(|_| "write a time like 2024-03-01, 2024-03-01T14:30 or 2024-03-01T09:30-05:00")
}

/// The server expands the sweep.
fn axes(sweep: &Sweep) -> Value {
    let values = |axis: &Axis| if axis.swept { json!(axis.values) } else { json!(axis.values[0]) };
    sweep.axes().iter().map(|axis| (axis.name.as_str(), values(axis))).collect()
}

fn file_name(script: &Path) -> String {
    script.display().to_string()
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    let steer = async |Named { name }, action: &str, done: &str, body: Value| {
        let steered = Client::from_env()?.post(&["strategies", &name, action], &body).await?;
        output.show(&steered, |steered| describe::steered(done, steered, &body["from"]))
    };
    match command {
        Command::Add { script, symbol, timeframe, name, sweep, opening } => {
            let source = read_script(&script)?;
            let name = name.or_else(|| Some(script.file_stem()?.to_str()?.into())).context("give a --name")?;
            let body = opening.with(json!({
                "name": name, "symbol": symbol, "timeframe": timeframe, "source": source,
                "file_name": file_name(&script), "params": axes(&sweep.sweep()?),
            }))?;
            output.show(&Client::from_env()?.post(&["strategies"], &body).await?, |added: &Value| {
                let (first, last) = (text(&added["first"]), text(&added["last"]));
                let names = if first == last { first } else { format!("{first} to {last}") };
                let count = counted(&added["strategies"], "strategy", "strategies");
                format!("Added {count} on {symbol} {timeframe}, from bar {}: {names}", added["from_bar"])
            })
        }
        Command::List { sweep } => {
            let query = Vec::from_iter(sweep.as_deref().map(|sweep| ("sweep", sweep)));
            output.show(&Pages::new(&Client::from_env()?, &["strategies"], &query).all().await?, |strategies| {
                let none = "No strategies yet; `picket strategy add` starts one.";
                columns(["name", "symbol", "timeframe", "status", "params"], strategies, none)
            })
        }
        Command::Show(Named { name }) => {
            output.show(&Client::from_env()?.get(&["strategies", &name]).await?, describe::shown)
        }
        Command::Fills { name } => {
            let fills = Pages::new(&Client::from_env()?, &["strategies", &name, "fills"], &[]).all().await?;
            output.show(&fills, |fills| {
                columns(["time", "side", "quantity", "price", "charges", "realised"], fills, "No fills yet.")
            })
        }
        Command::Logs { named: Named { name }, tail } => {
            let (client, path) = (Client::from_env()?, ["strategies", &name, "logs"]);
            let lines = match tail {
                None => Pages::new(&client, &path, &[]).all().await?,
                Some(tail) => {
                    let newest =
                        client.request(Method::GET, &path).query(&[("newest_first", true)]).query(&[("limit", tail)]);
                    client.json::<Vec<Value>>(newest).await?.into_iter().rev().collect()
                }
            };
            output.show(&lines, |lines| describe::log(&name, lines))
        }
        Command::Pause(named) => steer(named, "pause", "Paused", json!({})).await,
        Command::Resume(named) => steer(named, "resume", "Resumed", json!({})).await,
        Command::Stop { named, flatten } => steer(named, "stop", "Stopped", json!({ "flatten": flatten })).await,
        Command::Update { named, script, params, from } => {
            let sweep = Sweep::new(params)?;
            let single = sweep.axes().iter().all(|axis| !axis.swept);
            ensure!(single, "an update gives each parameter one value; `picket strategy add` starts a new sweep");
            let (source, file_name) =
                (script.as_deref().map(read_script).transpose()?, script.as_deref().map(file_name));
            let body = json!({ "source": source, "file_name": file_name, "params": axes(&sweep), "from": from });
            steer(named, "update", "Updated", body).await
        }
        Command::Archive(Named { name }) => {
            let archived: Value = Client::from_env()?.post(&["strategies", &name, "archive"], &json!({})).await?;
            let count = counted(&archived["strategies"], "strategy", "strategies");
            output.show(&archived, |_| format!("Archived {count}. The trades stay in the books."))
        }
    }
}
