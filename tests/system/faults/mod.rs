//! Faults change nothing: crashes, stalls, outages, repeats and restores, each aimed at one guard.

mod adding;
mod certificates;
mod connections;
mod crashes;
mod fencing;
mod groups;
mod messages;
mod outages;
mod restore;
mod statements;
pub mod topics;
mod transactions;
pub mod workload;

use std::path::Path;

use picket_platform::Settings;
use picket_platform::db::Db;

use crate::support::*;

fn connect(url: &str) -> Db {
    Db::connect(&Settings::new(url.into()), "test").unwrap()
}

async fn is_waiting_for_a_lock(stack: &TestStack) -> bool {
    stack.count("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'").await > 0
}

/// The text of every Rust file in and below a folder of this repository.
fn sources(folder: impl AsRef<Path>) -> String {
    let mut text = String::new();
    for entry in in_checkout(folder).read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            text += &sources(path);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            text += &std::fs::read_to_string(path).unwrap();
        }
    }
    text
}

/// The code of every service.
fn service_sources() -> String {
    ["dispatcher", "evaluator", "ledger", "order-gateway", "platform", "web"]
        .map(|name| sources(format!("{name}/src")))
        .concat()
}
