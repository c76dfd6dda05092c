//! Commands that ask a running Picket about accounts, the books and itself.

pub(super) mod account;
pub(super) mod answers;
mod export;
mod leaderboard;
mod status;

use anyhow::{Result, ensure};
use picket_client::Client;
use reqwest::Method;
use serde_json::Value;

use self::answers::{columns, facts, items, text};
use super::output::{Output, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open accounts for traders and bots, and manage their tokens
    #[command(subcommand)]
    Account(account::Command),
    /// Show fleets, workers, streams, quarantines and dead letters
    #[command(after_help = "Example:\n  picket status")]
    Status,
    Leaderboard(leaderboard::Args),
    /// Check the books; exits non-zero unless they hold
    #[command(after_help = "Example:\n  picket verify --replay")]
    Verify {
        /// Also run every strategy again over the stored bars, and compare
        #[arg(long)]
        replay: bool,
    },
    Export(export::Args),
    /// Read Kafka messages that were set aside as unreadable
    #[command(subcommand)]
    Dlq(DeadLetters),
}

#[derive(clap::Subcommand)]
pub enum DeadLetters {
    /// List dead letters, newest first
    #[command(after_help = "Example:\n  picket dlq list --limit 10")]
    List {
        /// How many to show
        #[arg(long, default_value_t = 100)]
        limit: u32,
    },
    /// Show one dead letter with its bytes
    #[command(after_help = "Example:\n  picket dlq show 7")]
    Show {
        /// From `picket dlq list`
        id: u64,
    },
}

/// Refuses here what a URL could not carry, such as `..`.
pub(super) fn name(text: &str) -> Result<String, picket_dispatcher::Refusal> {
    picket_dispatcher::check_name("the name", "invalid_name", text).map(|()| text.into())
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    let client = Client::from_env()?;
    match command {
        Command::Account(command) => account::run(command, &client, output).await,
        Command::Status => output.show(&client.get(&["status"]).await?, status::describe),
        Command::Leaderboard(args) => leaderboard::run(args, &client, output).await,
        Command::Verify { replay } => {
            let found = client.json(client.request(Method::GET, &["verify"]).query(&[("replay", replay)])).await?;
            output.show(&found, verification)?;
            let failed = items(&found["checks"]).iter().filter(|check| check["ok"] != true);
            let failed: Vec<_> = failed.map(|check| text(&check["name"])).collect();
            ensure!(found["ok"] == true, "the books do not hold; failed: {}", failed.join(", "));
            Ok(())
        }
        Command::Export(args) => export::run(args, &client, output).await,
        Command::Dlq(DeadLetters::List { limit }) => {
            let request = client.request(Method::GET, &["dead-letters"]).query(&[("limit", limit)]);
            output.show(&client.json::<Vec<Value>>(request).await?, |letters| {
                columns(
                    ["id", "received_at", "topic", "partition", "offset", "size", "reason"],
                    letters,
                    "No dead letters.",
                )
            })
        }
        Command::Dlq(DeadLetters::Show { id }) => {
            let letter: Value = client.get(&["dead-letters", &id.to_string()]).await?;
            let bytes = hex::decode(text(&letter["hex"]))?;
            let fields = ["id", "received_at", "topic", "partition", "offset", "size", "reason"];
            let fields = facts(fields.map(|field| (field, text(&letter[field]))));
            output.show(&letter, |_| format!("{fields}\n\n{}", bytes.escape_ascii()))
        }
    }
}

fn verification(found: &Value) -> String {
    let row = |check: &Value| {
        [text(&check["name"]), if check["ok"] == true { "ok" } else { "FAILED" }.into(), text(&check["detail"])]
    };
    let checks = table(["check", "result", "detail"], items(&found["checks"]).iter().map(row));
    format!("{checks}\n\ndigest {}", text(&found["digest"]))
}
