//! Running the binary as a user would.

use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use picket_stack::Environment;
use serde_json::Value;

pub const PICKET: &str = env!("CARGO_BIN_EXE_picket");

#[derive(Debug)]
pub struct Run {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `picket` with no settings and no default stack.
pub async fn picket(arguments: &[&str]) -> Run {
    picket_with(&Environment::new(), arguments).await
}

pub async fn picket_with(env: &Environment, arguments: &[&str]) -> Run {
    picket_within(super::PATIENCE, env, arguments).await
}

/// For commands that do a whole run of their own.
pub async fn picket_within(limit: Duration, env: &Environment, arguments: &[&str]) -> Run {
    let mut command = tokio::process::Command::from(picket_stack::command(Path::new(PICKET), env));
    if !env.contains_key("XDG_DATA_HOME") {
        command.env("XDG_DATA_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-stack"));
    }
    let line = format!("picket {}", arguments.join(" "));
    let output = tokio::time::timeout(limit, command.args(arguments).kill_on_drop(true).output()).await;
    let output = output.unwrap_or_else(|_| panic!("gave up waiting: {line}")).unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { command: line, status: output.status, stdout, stderr }
}

impl Run {
    /// Asserts success, and returns what it printed.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "`{}` failed:\n{}{}", self.command, self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts failure, and returns the message.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!self.status.success(), "`{}` should have failed:\n{}", self.command, self.stdout);
        self.stderr
    }

    /// Asserts success, and parses what it printed.
    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.success();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in:\n{text}"))
    }
}
