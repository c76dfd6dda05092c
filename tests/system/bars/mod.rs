//! Bar files, their replay, and the live feed.

mod actions;
mod columns;
mod dates;
mod feed;
mod files;
mod limits;
mod market_data;
mod packing;
mod replay;
mod symbols;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use picket_bar_files::{Contents, ReadOptions, read};
use serde_json::Value;
use tokio::process::{Child, Command};

use crate::support::{PICKET, TestStack};

/// Real files that belong to others, and are not in the repository.
pub fn market_data(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("PICKET_MARKET_DATA").expect("PICKET_MARKET_DATA names the folder")).join(name)
}

fn check(text: &str) -> Contents {
    read(text.as_bytes(), &ReadOptions::default()).unwrap_or_else(|error| panic!("{error}:\n{text}"))
}

async fn stored(stack: &TestStack, symbol: &str) -> u64 {
    let streams: Vec<Value> = stack.client().get(&["streams"]).await.unwrap();
    streams.iter().find(|stream| stream["symbol"] == symbol).map_or(0, |stream| stream["bars"].as_u64().unwrap())
}

fn spawn(stack: &TestStack, arguments: &[&str]) -> Child {
    let mut command = Command::from(picket_stack::command(Path::new(PICKET), stack.env()));
    command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
}
