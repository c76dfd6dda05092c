//! `picket up` on the containers' servers. `PICKET_BINARY` names the build under test.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::servers::Servers;

const PATIENCE: Duration = Duration::from_secs(120);

pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting: {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

pub struct Stack {
    up: Child,
    summary: Value,
    home: TempDir,
}

impl Stack {
    pub fn up(servers: &Servers) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut up = Command::new(binary());
        up.args(["up", "--json"]).env_clear().env("XDG_DATA_HOME", home.path()).envs(servers.settings());
        let mut up = up.stdout(Stdio::piped()).spawn().unwrap();
        let summary = serde_json::Deserializer::from_reader(up.stdout.as_mut().unwrap()).into_iter().next();
        Self { up, summary: summary.expect("`picket up` became ready").unwrap(), home }
    }

    /// Runs a command in the checkout, and expects it to succeed in time.
    pub fn json(&self, arguments: &[&str]) -> Value {
        let mut command = Command::new("timeout");
        command.arg(PATIENCE.as_secs().to_string()).arg(binary()).args(arguments).arg("--json");
        command.env_clear().env("XDG_DATA_HOME", self.home.path());
        let run = command.current_dir("../..").output().unwrap();
        assert!(run.status.success(), "{arguments:?}: {}: {}", run.status, String::from_utf8_lossy(&run.stderr));
        serde_json::from_slice(&run.stdout).unwrap()
    }

    /// One series' sum over the roles.
    pub fn metric(&self, series: &str) -> f64 {
        let urls = self.summary["processes"].as_array().unwrap().iter().filter_map(|role| role["metrics"].as_str());
        let mut pages = String::new();
        for url in urls {
            let mut role = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
            role.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
            role.read_to_string(&mut pages).unwrap();
        }
        pages.lines().filter_map(|line| line.strip_prefix(series)?.trim().parse::<f64>().ok()).sum()
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // The roles die with it.
        _ = self.up.kill();
        _ = self.up.wait();
        if std::thread::panicking() {
            self.home.disable_cleanup(true);
            eprintln!("the logs are in {}", self.home.path().display());
        }
    }
}

fn binary() -> String {
    std::env::var("PICKET_BINARY").expect("set PICKET_BINARY, or use tests/containers/run")
}
