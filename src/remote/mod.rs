//! Commands that ask a running Picket about accounts, the books and itself.

pub(super) mod account;
pub(super) mod describe;
mod export;
mod leaderboard;
mod status;

use anyhow::{Result, ensure};
use picket_api::{Check, DeadLetter, NameError, Verification, VerifyQuery};
use picket_client::Client;

use self::describe::{facts, list};
use super::output::{Output, cells, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open accounts for traders and bots, and manage their tokens
    #[command(subcommand)]
    Account(account::Command),
    /// Show fleets, backlogs, costly strategies, streams, quarantines and dead letters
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
pub(super) fn name(text: &str) -> Result<String, NameError> {
    picket_api::check_name("the name", text).map(|()| text.into())
}

pub async fn run(command: Command, output: Output) -> Result<()> {
    let client = Client::from_env()?;
    match command {
        Command::Account(command) => account::run(command, &client, output).await,
        Command::Status => output.show(&client.status().await?, status::describe),
        Command::Leaderboard(args) => leaderboard::run(args, &client, output).await,
        Command::Verify { replay } => {
            let found = client.verify(&VerifyQuery { replay }).await?;
            output.show(&found, verification)?;
            let failed: Vec<_> =
                found.checks.iter().filter(|check| !check.ok).map(|check| check.name.as_str()).collect();
            ensure!(found.ok, "the books do not hold; failed: {}", failed.join(", "));
            Ok(())
        }
        Command::Export(args) => export::run(args, &client, output).await,
        Command::Dlq(DeadLetters::List { limit }) => {
            let header = ["id", "received at", "topic", "partition", "offset", "size", "reason"];
            output.show(&client.dead_letters(limit).await?, |letters| list(header, letters, letter, "No dead letters."))
        }
        Command::Dlq(DeadLetters::Show { id }) => {
            let opened = client.dead_letter(id).await?;
            let labels = ["id", "received_at", "topic", "partition", "offset", "size", "reason"];
            let (fields, bytes) = (facts(labels.into_iter().zip(letter(&opened.letter))), hex::decode(&opened.hex)?);
            output.show(&opened, |_| format!("{fields}\n\n{}", bytes.escape_ascii()))
        }
    }
}

fn letter(DeadLetter { id, received_at, topic, partition, offset, size, reason }: &DeadLetter) -> [String; 7] {
    cells([id, received_at, topic, partition, offset, size, reason])
}

fn verification(found: &Verification) -> String {
    let row = |Check { name, ok, detail }: &Check| cells([name, if *ok { &"ok" } else { &"FAILED" }, detail]);
    format!("{}\n\ndigest {}", table(["check", "result", "detail"], found.checks.iter().map(row)), found.digest)
}
