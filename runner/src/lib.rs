//! Runs chunks in the sandbox, on the scripts, bars and verdicts that PostgreSQL holds. Workers and
//! `verify --replay` both go through here.

mod backlog;
mod library;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use picket_platform::db::{Db, Session, column};
use picket_platform::row;
use picket_strategy::{Job, Outcome, RunOptions, Sandbox, SandboxError, Strikes, Verdict};
use picket_trading::{AccountId, BarNumber, ChunkId};

pub use self::backlog::{Backlog, SentCommands, StoredCommand, sent_commands};
use self::library::StoredLibrary;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Platform(#[from] picket_platform::Error),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

impl Error {
    /// Whether one chunk's stored data may be the cause. A sandbox can break on a state, too.
    pub fn is_about_data(&self) -> bool {
        match self {
            Self::Platform(error) => error.is_about_data(),
            Self::Sandbox(SandboxError::Library(error)) => {
                error.downcast_ref().is_none_or(picket_platform::Error::is_about_data)
            }
            Self::Sandbox(SandboxError::Process(_)) => true,
        }
    }
}

/// Each job with its outcome, and the strikes as they stand afterwards.
pub type Ran = (Vec<(Job, Outcome)>, Strikes);

#[cfg(debug_assertions)]
type Detour = fn(Vec<Job>, RunOptions, Strikes) -> Result<Ran, Error>;

#[cfg(debug_assertions)]
thread_local! {
    /// The simulation's. It takes this thread's runs, so that no real clock decides how far they get.
    pub static DETOUR: std::cell::Cell<Option<Detour>> = const { std::cell::Cell::new(None) };
}

/// Runs the sandbox off the async threads.
pub struct Runner {
    sandbox: Arc<Mutex<Sandbox>>,
    library: StoredLibrary,
}

impl Runner {
    /// `program` is the binary to start as the sandbox.
    pub fn new(db: &Db, program: PathBuf) -> Self {
        Self { sandbox: Arc::new(Mutex::new(Sandbox::new(program))), library: StoredLibrary::new(db) }
    }

    /// Drops all that the sandbox has cached.
    pub fn forget(&self) {
        self.sandbox.lock().expect("no holder panics").stop();
    }

    pub async fn run(&self, jobs: Vec<Job>, options: RunOptions, mut strikes: Strikes) -> Result<Ran, Error> {
        #[cfg(debug_assertions)]
        if let Some(detour) = DETOUR.get() {
            return detour(jobs, options, strikes);
        }
        let (sandbox, mut library) = (self.sandbox.clone(), self.library.clone());
        let run = move || {
            let outcomes = sandbox.lock().expect("no holder panics").run(&jobs, &mut library, options, &mut strikes)?;
            Ok((jobs.into_iter().zip(outcomes).collect(), strikes))
        };
        tokio::task::spawn_blocking(run).await.expect("the sandbox does not panic")
    }
}

/// The verdicts that a rerun of these chunks must obey, each from its bar on.
pub async fn verdicts(
    session: &mut Session,
    from: &BTreeMap<ChunkId, BarNumber>,
) -> picket_platform::Result<BTreeMap<ChunkId, Vec<Verdict>>> {
    const VERDICTS: &str = "
        SELECT q.chunk_id AS chunk, q.account_id AS account, q.bar, q.reason FROM unnest($1, $2) w (chunk_id, first_bar)
        JOIN qd_quarantines q ON q.chunk_id = w.chunk_id AND q.bar >= w.first_bar AND q.verdict ORDER BY q.bar, q.account_id";
    row! { struct StoredVerdict { chunk: ChunkId, account: AccountId, bar: BarNumber, reason: String } }
    let (chunks, bars) = (column(from.keys(), |chunk| *chunk), column(from.values(), |bar| *bar));
    let mut verdicts = BTreeMap::<ChunkId, Vec<_>>::new();
    for StoredVerdict { chunk, account, bar, reason } in session.query(VERDICTS, &[&chunks, &bars]).await? {
        verdicts.entry(chunk).or_default().push(Verdict { account, bar, reason });
    }
    Ok(verdicts)
}
