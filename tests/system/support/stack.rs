//! A stack that lives as long as a test.

use std::cell::RefCell;
use std::fs::{self, File};
use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, Weak};

use picket_stack::{KafkaCluster, Options, Stack};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Bars, PICKET, Run, in_time, picket_with};

const TESTS_WITH_STACKS_AT_ONCE: usize = 3;
const LOG_LINES_ON_FAILURE: usize = 30;

/// A test's right to run stacks. Asking again within the same test does not wait.
#[derive(Clone)]
pub struct Turn {
    _permit: Arc<SemaphorePermit<'static>>,
}

impl Turn {
    pub async fn take() -> Self {
        static TURNS: Semaphore = Semaphore::const_new(TESTS_WITH_STACKS_AT_ONCE);
        thread_local!(static HELD: RefCell<Weak<SemaphorePermit<'static>>> = RefCell::default());
        let held = || HELD.with_borrow(Weak::upgrade);
        if let Some(permit) = held() {
            return Self { _permit: permit };
        }
        let permit = TURNS.acquire().await.unwrap();
        let permit = held().unwrap_or_else(|| Arc::new(permit));
        HELD.set(Arc::downgrade(&permit));
        Self { _permit: permit }
    }
}

/// A temporary folder in which `initdb` has already run.
pub async fn prepared_dir() -> TempDir {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let template = cache.join(format!("stack-template-{}", nix::unistd::geteuid()));
    fs::create_dir_all(cache).unwrap();
    let lock = File::create(template.with_extension("lock")).unwrap();
    let lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await.unwrap().unwrap();
    if !template.join("postgres/data").exists() {
        picket_stack::prepare(&template).await.unwrap();
    }
    lock.unlock().unwrap();
    let dir = tempfile::Builder::new().prefix("picket-test-").tempdir().unwrap();
    let copy = tokio::process::Command::new("cp").arg("-a").arg(template.join(".")).arg(dir.path()).status().await;
    assert!(copy.unwrap().success());
    dir
}

/// Dereferences to [`Stack`]. A process that dies stays down, unless the options say otherwise.
///
/// With `PICKET_TEST_KAFKA` set, it uses that broker and any `KAFKA_*` settings. With `PICKET_TEST_KEEP`
/// set, a failing test keeps its folder.
pub struct TestStack {
    stack: Stack,
    dir: TempDir,
    _turn: Turn,
}

impl TestStack {
    /// Every role, with two workers.
    pub async fn start() -> Self {
        Self::with(|options| options).await
    }

    /// A migrated database, Redis and a broker, but no role.
    pub async fn bare() -> Self {
        Self::with(Options::no_roles).await
    }

    pub async fn with(configure: impl FnOnce(Options) -> Options) -> Self {
        Self::embedded(|mut options| {
            if let Ok(broker) = std::env::var("PICKET_TEST_KAFKA") {
                let settings = KafkaCluster::settings_in_env();
                options = options.outside_kafka(settings, "test-").env("KAFKA_BOOTSTRAP_SERVERS", &broker);
            }
            configure(options)
        })
        .await
    }

    /// Uses the broker of `PICKET_TEST_KAFKA` only if the settings for it choose this protocol, which not every broker has.
    pub async fn under_consumer_protocol(configure: impl FnOnce(Options) -> Options) -> Self {
        match std::env::var("KAFKA_GROUP_PROTOCOL").as_deref() {
            Ok("consumer") => Self::with(configure).await,
            _ => Self::embedded(configure).await,
        }
    }

    /// Uses the embedded broker whatever `PICKET_TEST_KAFKA` says, for tests that stop or wipe it.
    pub async fn embedded(configure: impl FnOnce(Options) -> Options) -> Self {
        let turn = Turn::take().await;
        let dir = prepared_dir().await;
        let stack = Stack::start(configure(Options::new(dir.path(), PICKET))).await;
        Self { stack: stack.unwrap_or_else(|error| panic!("{error:#}")), dir, _turn: turn }
    }

    /// Runs a command as the operator.
    pub async fn cli(&self, arguments: &[&str]) -> Run {
        picket_with(self.env(), arguments).await
    }

    /// Runs a command with `--json`, and expects it to succeed.
    pub async fn json(&self, arguments: &[&str]) -> Value {
        self.cli(&[arguments, &["--json"]].concat()).await.json()
    }

    /// Writes a file, and returns its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.dir.path().join(name);
        fs::write(&path, contents).unwrap();
        path.into_os_string().into_string().unwrap()
    }

    /// `strategy add` on the `1d` stream of `symbol`, with further arguments such as `--param`.
    pub async fn add_strategy(&self, name: &str, source: &str, symbol: &str, more: &[&str]) -> Value {
        let script = self.file("strategy.star", source);
        let arguments = ["strategy", "add", &script, "--name", name, "--symbol", symbol, "--timeframe", "1d"];
        self.json(&[&arguments, more].concat()).await
    }

    /// Returns once the bars are accepted.
    pub async fn feed(&self, bars: &Bars) {
        let client = self.client();
        for bars in bars.0.chunks(10_000) {
            in_time("the bars are accepted", client.post::<Value>(&["bars"], &bars)).await.unwrap();
        }
    }

    /// Returns once everything accepted so far has reached the ledger.
    pub async fn settle(&self) {
        in_time("the stack settles", self.client().settle()).await.unwrap();
    }

    /// Settles, asserts that `verify --replay` passes, and returns its digest.
    pub async fn verified_digest(&self) -> String {
        self.settle().await;
        let report = self.json(&["verify", "--replay"]).await;
        assert_eq!(report["ok"], true, "{report:#}");
        report["digest"].as_str().unwrap().into()
    }

    pub async fn sql(&self) -> tokio_postgres::Client {
        self.connect().await.unwrap()
    }

    /// The one `bigint` that `query` returns.
    pub async fn count(&self, query: &str) -> i64 {
        self.sql().await.query_one(query, &[]).await.unwrap().get(0)
    }

    /// A metric's sum over the running roles and over the series that have `labels`.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let mut sum = 0.0;
        for role in self.roles().iter().filter(|role| role.pid().is_some()) {
            sum += role.metrics().await.unwrap().sum_where(name, labels);
        }
        sum
    }
}

impl Deref for TestStack {
    type Target = Stack;

    fn deref(&self) -> &Stack {
        &self.stack
    }
}

impl Drop for TestStack {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for process in self.processes() {
            let state = if process.pid().is_some() { "running" } else { "down" };
            eprintln!("---- {} ({state})\n{}", process.name(), process.log_tail(LOG_LINES_ON_FAILURE));
        }
        if std::env::var_os("PICKET_TEST_KEEP").is_some() {
            self.dir.disable_cleanup(true);
            eprintln!("---- kept {}", self.dir.path().display());
        }
    }
}
