//! What the system tests share: stacks in temporary folders, the command line, waiting, and bars.

mod bars;
mod cli;
mod folder;
mod stack;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use picket_stack::{Launch, Options, Process, RoleKind, TrapEffect, TrapPoint};

pub use self::bars::Bars;
pub use self::cli::{PICKET, Run, picket, picket_with, picket_within};
pub use self::folder::Folder;
pub use self::stack::{TestStack, Turn, prepared_dir};

/// Generous, because the machine may be busy. A passing test never waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Cargo runs a test in its package. A path from build time could be that of another checkout with the same target folder.
pub fn in_checkout(path: impl AsRef<Path>) -> PathBuf {
    std::path::absolute(path).unwrap()
}

/// Waits until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually_some(what, async || condition().await.then_some(())).await;
}

/// Waits until `attempt` has a value.
pub async fn eventually_some<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    let poll = async {
        loop {
            match attempt().await {
                Some(value) => return value,
                None => tokio::time::sleep((started.elapsed() / 10).clamp(FIRST_POLL, SLOWEST_POLL)).await,
            }
        }
    };
    in_time(what, poll).await
}

const FIRST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_millis(250);

/// Fails the test if `future` hangs.
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting: {what}"))
}
