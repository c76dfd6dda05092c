use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, Uid, User};
use picket_client::read_env;
use picket_stack::{self, Environment, procfs};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

const BUYER: &str = "def on_bar(ctx):\n    order(1)\n";

/// A running `picket up`.
pub struct Up {
    child: tokio::process::Child,
    summary: Value,
    pub env: Environment,
}

pub fn up(program: &Path, dir: &Path, env: &Environment) -> Command {
    let mut command = picket_stack::command(program, env);
    command.args(["up", "--json", "--workers", "1", "--dir"]).arg(dir);
    command
}

impl Up {
    pub async fn on(dir: &Path) -> Self {
        Self::start(up(Path::new(PICKET), dir, &Environment::new()), dir).await
    }

    pub async fn start(mut command: Command, dir: &Path) -> Self {
        picket_stack::die_with_this_thread(&mut command, Signal::SIGKILL);
        command.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.as_mut().unwrap());
        let mut text = String::new();
        while !text.ends_with("\n}\n") {
            assert!(in_time("up is ready", stdout.read_line(&mut text)).await.unwrap() > 0, "up exited");
        }
        let env = read_env(dir).unwrap();
        assert!(!text.contains(&env["PICKET_TOKEN"]));
        Self { child, summary: serde_json::from_str(&text).unwrap(), env }
    }

    fn names(&self) -> Vec<&str> {
        self.summary["processes"].as_array().unwrap().iter().map(|process| process["name"].as_str().unwrap()).collect()
    }

    pub async fn json(&self, arguments: &[&str]) -> Value {
        picket_with(&self.env, &[arguments, &["--json"]].concat()).await.json()
    }

    /// Whether the API knows the token, as the operator's or as an account's.
    pub async fn accepts(&self, token: &str) -> bool {
        let request = reqwest::Client::new().get(format!("{}/api/v1/streams", self.env["PICKET_URL"]));
        let status = request.bearer_auth(token).send().await.unwrap().status().as_u16();
        assert!(matches!(status, 200 | 401 | 403), "{status}");
        status != 401
    }

    /// Feeds `bars` bars to a strategy that buys on each, and returns how many fills it has.
    pub async fn trade(&self, bars: usize) -> usize {
        let files = tempfile::tempdir().unwrap();
        let [script, prices] = ["buyer.star", "bars.csv"].map(|name| format!("{}/{name}", files.path().display()));
        fs::write(&script, BUYER).unwrap();
        fs::write(&prices, Bars::walk("S", 1, bars).csv()).unwrap();
        if !picket_with(&self.env, &["strategy", "show", "buyer"]).await.status.success() {
            self.json(&["strategy", "add", &script, "--name", "buyer", "--symbol", "S", "--timeframe", "1d"]).await;
        }
        self.json(&["bars", "replay", &prices, "--symbol", "S", "--wait"]).await;
        self.json(&["strategy", "fills", "buyer"]).await.as_array().unwrap().len()
    }

    /// Signals its process group, as a terminal does, and returns the processes that it had.
    pub async fn end(mut self, signal: Signal) -> (ExitStatus, Vec<u32>) {
        let pid = self.child.id().unwrap();
        let family = procfs::descendants(pid);
        killpg(Pid::from_raw(pid.cast_signed()), signal).unwrap();
        (in_time("up exits", self.child.wait()).await.unwrap(), family)
    }
}

pub fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
async fn it_carries_on_after_kill_9_and_after_ctrl_c() {
    let _turn = Turn::take().await;
    let dir = prepared_dir().await;
    let first = Up::on(dir.path()).await;
    assert_eq!(first.trade(5).await, 4);
    let refusal = picket(&["up", "--dir", dir.path().to_str().unwrap()]).await.failure();
    assert!(refusal.contains("already running"), "{refusal}");
    assert_eq!(read_env(dir.path()).unwrap(), first.env);

    // This shell has loaded the stack's own settings, which name no outside service.
    let loaded = first.env.clone();
    let (_, orphans) = first.end(Signal::SIGKILL).await;
    let second = Up::start(up(Path::new(PICKET), dir.path(), &loaded), dir.path()).await;
    eventually("no process is left", async || !orphans.iter().copied().any(procfs::is_alive)).await;
    assert_eq!(second.trade(10).await, 9);

    let (status, family) = second.end(Signal::SIGINT).await;
    assert!(status.success());
    assert!(family.len() > 8 && !family.into_iter().any(procfs::is_alive));
    assert!(!dir.path().join("env").exists());
    assert_eq!(Up::on(dir.path()).await.trade(15).await, 14);
}

#[tokio::test]
async fn a_token_in_the_environment_replaces_the_operators_for_good() {
    const NEW: &str = "a-new-token-of-some-length";
    let _turn = Turn::take().await;
    let dir = prepared_dir().await;
    let with = |token: &str| Environment::from([("PICKET_TOKEN".into(), token.into())]);
    let first = Up::on(dir.path()).await;
    let (old, traders) = (first.env["PICKET_TOKEN"].clone(), first.json(&["account", "create", "alice"]).await);
    let loaded = first.env.clone();
    first.end(Signal::SIGINT).await;

    let second = Up::start(up(Path::new(PICKET), dir.path(), &with(NEW)), dir.path()).await;
    assert!(second.accepts(NEW).await && !second.accepts(&old).await);
    second.end(Signal::SIGINT).await;

    for (token, cause) in [
        ("new", "at least 16"),
        ("a token that a shell would split", "only letters"),
        (traders["token"].as_str().unwrap(), "an account's token"),
    ] {
        let refusal = picket_with(&with(token), &["up", "--dir", dir.path().to_str().unwrap()]).await.failure();
        assert!(refusal.contains("PICKET_TOKEN") && refusal.contains(cause), "{refusal}");
    }
    // This shell still has the settings that it loaded from the first run.
    let third = Up::start(up(Path::new(PICKET), dir.path(), &loaded), dir.path()).await;
    assert!(third.accepts(NEW).await && !third.accepts(&old).await);
}

#[tokio::test]
async fn it_restarts_what_dies() {
    let _turn = Turn::take().await;
    let dir = prepared_dir().await;
    let up = Up::on(dir.path()).await;
    assert_eq!(up.trade(5).await, 4);
    for process in up.summary["processes"].as_array().unwrap() {
        kill(Pid::from_raw(process["pid"].as_i64().unwrap().try_into().unwrap()), Signal::SIGKILL).unwrap();
    }
    eventually("the API answers", async || picket_with(&up.env, &["strategy", "show", "buyer"]).await.status.success())
        .await;
    assert_eq!(up.trade(10).await, 9);
    up.end(Signal::SIGTERM).await;
}

/// Under root, one stack is root's and the other an ordinary user's. Both start from nothing.
#[tokio::test]
async fn stacks_run_side_by_side_in_private_and_awkward_folders() {
    let _turn = Turn::take().await;
    let closed = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir().unwrap();
    let awkward = closed.path().join("it's a \"long\" $name ".repeat(10));

    let home = tempfile::tempdir().unwrap();
    let (program, plain) = (home.path().join("picket"), home.path().join("stack"));
    // By another process, because a file that this one has had open for writing may be too busy to run.
    assert!(Command::new("cp").arg(PICKET).arg(&program).status().unwrap().success());
    let mut ordinary = up(&program, &plain, &Environment::new());
    ordinary.current_dir(home.path());
    if Uid::effective().is_root() {
        let user = User::from_name("nobody").unwrap().unwrap();
        chown(home.path(), Some(user.uid.as_raw()), None).unwrap();
        ordinary.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }

    let (one, other) = tokio::join!(Up::on(&awkward), Up::start(ordinary, &plain));
    assert_eq!(tokio::join!(one.trade(3), other.trade(6)), (2, 5));
    for variable in ["PICKET_URL", "PICKET_TOKEN", "DATABASE_URL", "REDIS_URL", "KAFKA_BOOTSTRAP_SERVERS"] {
        assert_ne!(one.env[variable], other.env[variable]);
    }
    for path in [entries(&plain), entries(&plain.join("logs")), vec![plain.clone()]].concat() {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "others can read {}", path.display());
    }
    tokio::join!(one.end(Signal::SIGINT), other.end(Signal::SIGINT));
}

#[tokio::test]
async fn it_uses_the_services_that_the_environment_names() {
    let outside = super::services_only().await;
    let dir = tempfile::tempdir().unwrap();
    let up = Up::start(up(Path::new(PICKET), dir.path(), outside.env()), dir.path()).await;
    assert_eq!(up.names(), ["dispatcher", "order-gateway", "ledger", "api", "worker-1"]);
    assert_eq!(up.trade(5).await, 4);
    assert_eq!(outside.count("SELECT count(*) FROM qd_bars").await, 5);
    let path = dir.path().to_str().unwrap();
    let refusal = picket(&["backup", &format!("{path}/dump"), "--dir", path]).await.failure();
    assert!(refusal.contains("outside the stack's folder"), "{refusal}");
    up.end(Signal::SIGINT).await;
}

#[tokio::test]
async fn what_prevents_a_start_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().to_str().unwrap();

    fs::write(dir.path().join("env"), "mine").unwrap();
    assert!(picket(&["up", "--dir", path]).await.failure().contains("not a stack's folder"));
    assert_eq!(fs::read_to_string(dir.path().join("env")).unwrap(), "mine");
    fs::remove_file(dir.path().join("env")).unwrap();

    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let refusal = picket(&["up", "--dir", path, "--port", &port]).await.failure();
    assert!(refusal.contains(&format!("cannot listen on port {port}")), "{refusal}");

    let refusal = picket_with(&[("PATH".into(), path.into())].into(), &["up", "--dir", path]).await.failure();
    assert!(refusal.contains("apt-get install redis-server"), "{refusal}");
}

#[tokio::test]
async fn after_the_default_fleet_is_retired_the_workers_join_its_successor() {
    let (_turn, dir) = (Turn::take().await, prepared_dir().await);
    let before = picket_stack::Stack::start(Options::new(dir.path(), PICKET).workers(0)).await.unwrap();
    before.add(RoleKind::worker_of("next")).await.unwrap();
    picket_with(before.env(), &["cutover", "set", "next", "100", "--force"]).await.success();
    picket_with(before.env(), &["fleet", "retire", "main"]).await.success();
    before.stop().await;
    drop(before);

    let (up, files) = (Up::on(dir.path()).await, Folder::new());
    let [script, bars] = [files.file("s.star", BUYER), files.file("s.csv", &Bars::flat("X", &[1, 2, 3]).csv())];
    picket_with(&up.env, &["strategy", "add", &script, "--symbol", "X", "--timeframe", "1d"]).await.success();
    picket_with(&up.env, &["bars", "replay", &bars, "--symbol", "X", "--wait"]).await.success();
    let fleets = &picket_with(&up.env, &["status", "--json"]).await.json()["fleets"];
    assert_eq!((fleets.as_array().unwrap().len(), &fleets[0]["name"]), (1, &"next".into()));
}
