//! The brokers of `scripts/kafka`, in the folder that `PICKET_TEST_CLUSTER` names.

use std::path::PathBuf;
use std::process::Command;

use picket_stack::Environment;
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::support::*;

/// One test at a time has the cluster, because tests stop its brokers.
pub struct Cluster {
    folder: PathBuf,
    /// The folder of a cluster that ends with the test.
    own: Option<TempDir>,
    _turn: MutexGuard<'static, ()>,
}

static TURN: Mutex<()> = Mutex::const_new(());

impl Cluster {
    pub async fn take() -> Self {
        let folder = std::env::var_os("PICKET_TEST_CLUSTER").expect("PICKET_TEST_CLUSTER names a cluster").into();
        let cluster = Self { folder, own: None, _turn: TURN.lock().await };
        // A test that failed may have left a broker down.
        cluster.script("start", "").await;
        cluster
    }

    /// A new one.
    pub async fn of_one_broker() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let cluster = Self { folder: folder.path().into(), own: Some(folder), _turn: TURN.lock().await };
        cluster.script("start", "--brokers 1").await;
        cluster
    }

    /// Runs `scripts/kafka COMMAND FOLDER ARGUMENTS`.
    pub async fn script(&self, command: &str, arguments: &str) {
        let mut script = tokio::process::Command::from(self.command(command));
        let output = script.args(arguments.split_whitespace()).output().await.unwrap();
        assert!(output.status.success(), "{command} {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// No role yet, and the listener that checks nothing.
    pub fn plain(&self, options: Options) -> Options {
        options.no_roles().outside_kafka(self.settings("env"), "apache-")
    }

    /// No role yet, and TLS and SCRAM as a user who may do nothing with this stack's topics and groups.
    pub fn secure(&self, options: Options) -> Options {
        options.no_roles().outside_kafka(self.settings("secure.env"), "apache-")
    }

    /// Grants what the manual says, and no more.
    pub async fn grant(&self, stack: &TestStack) {
        let manual = include_str!("../../../docs/kafka.md");
        let grant = manual.lines().find(|line| line.trim_start().starts_with("--add ")).unwrap();
        let prefixed = |option| format!("{option}{}", stack.topic_prefix());
        let grant = grant.replace("--topic ", &prefixed("--topic ")).replace("--group ", &prefixed("--group "));
        self.script("acls", &grant).await;
    }

    fn command(&self, command: &str) -> Command {
        let mut script = Command::new(in_checkout("scripts/kafka"));
        script.arg(command).arg(&self.folder);
        script
    }

    fn settings(&self, file: &str) -> Environment {
        let text = std::fs::read_to_string(self.folder.join(file)).unwrap();
        text.lines().map(|line| line.split_once('=').unwrap()).map(|(key, value)| (key.into(), value.into())).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.own.is_some() {
            _ = self.command("stop").status();
        }
    }
}
