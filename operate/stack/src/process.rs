//! One supervised child process.

use std::fs::{self, OpenOptions};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, getpid, getppid, setsid};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Metrics, procfs};

/// Long enough for PostgreSQL to recover from a crash on a busy machine.
const READY_TIMEOUT: Duration = Duration::from_secs(180);
/// A role promises to exit within 10 s.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
const HTTP_TIMEOUT: Duration = Duration::from_secs(5);
/// A busy PostgreSQL is only made busier by connections that are given up and tried again.
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);
const FIRST_RESTART_DELAY: Duration = Duration::from_millis(100);
const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(5);
/// A longer log is moved aside when its process starts.
const LOG_LIMIT_BYTES: u64 = 64 << 20;

static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(HTTP_TIMEOUT);
    builder.build().expect("these settings are valid")
});

pub(super) struct Spec {
    pub name: String,
    pub command: Box<dyn Fn() -> Result<Command> + Send + Sync>,
    pub probe: Probe,
    /// Asks for an orderly exit.
    pub stop: Signal,
    /// Ends it at once. The kernel also sends this when the stack's own process dies.
    pub abort: Signal,
}

/// How to tell that a process is ready.
pub(super) enum Probe {
    None,
    Tcp(SocketAddr),
    Postgres(String),
    Readyz(SocketAddr),
}

#[derive(Default)]
struct State {
    /// Cleared before the child is reaped, so a signal never reaches a stranger with the same id.
    pid: Option<Pid>,
    /// A thread is running the child, or is about to run it again.
    supervised: bool,
    wanted: bool,
    restart: bool,
    starts: u32,
    exit: Option<ExitStatus>,
    spawn_error: Option<String>,
}

struct Shared {
    spec: Spec,
    log: PathBuf,
    state: watch::Sender<State>,
}

/// A handle that stays valid across restarts.
#[derive(Clone)]
pub struct Process(Arc<Shared>);

impl Process {
    pub(super) fn new(spec: Spec, log: PathBuf) -> Self {
        Self(Arc::new(Shared { spec, log, state: watch::Sender::default() }))
    }

    pub fn name(&self) -> &str {
        &self.0.spec.name
    }

    /// `None` while it is down.
    pub fn pid(&self) -> Option<u32> {
        self.0.state.borrow().pid.map(|pid| pid.as_raw().unsigned_abs())
    }

    /// How often it has been started, the first time included.
    pub fn starts(&self) -> u32 {
        self.0.state.borrow().starts
    }

    /// Returns once it has been started more than `starts` times.
    pub async fn started_after(&self, starts: u32) {
        let _ = self.0.state.subscribe().wait_for(|state| state.starts > starts).await;
    }

    /// Where a role serves `/healthz`, `/readyz` and `/metrics`.
    pub fn operations_address(&self) -> Option<SocketAddr> {
        if let Probe::Readyz(address) = self.0.spec.probe { Some(address) } else { None }
    }

    pub fn log_path(&self) -> &Path {
        &self.0.log
    }

    /// Everything that it has printed, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.0.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self, lines: usize) -> String {
        let log = self.log();
        let all: Vec<_> = log.lines().collect();
        all[all.len().saturating_sub(lines)..].join("\n")
    }

    pub fn set_restart(&self, restart: bool) {
        self.0.state.send_modify(|state| state.restart = restart);
    }

    /// Does nothing if it is running, and does not wait.
    pub fn start(&self) {
        self.0.state.send_modify(|state| {
            state.wanted = true;
            if !std::mem::replace(&mut state.supervised, true) {
                let shared = self.0.clone();
                // The parent-death signal follows the thread that forked, so each child has its own.
                std::thread::spawn(move || shared.supervise());
            }
        });
    }

    /// Whether there was a process to signal. If it dies of this, [`Self::set_restart`] decides what follows.
    pub fn signal(&self, signal: Signal) -> bool {
        self.0.state.borrow().pid.is_some_and(|pid| kill(pid, signal).is_ok())
    }

    pub fn freeze(&self) -> bool {
        self.signal(Signal::SIGSTOP)
    }

    pub fn thaw(&self) -> bool {
        self.signal(Signal::SIGCONT)
    }

    /// Sends SIGKILL to its descendants, such as a worker's sandbox, and says how many there were.
    pub fn kill_children(&self) -> usize {
        kill_all(self.pid().map(procfs::descendants).unwrap_or_default())
    }

    /// `kill -9` of it and its descendants. It stays down until [`Self::start`].
    pub async fn kill(&self) {
        // A child forked after the listing would survive. PostgreSQL's can then wait for ever on a dead sibling's lock.
        while self.freeze() && self.pid().is_some_and(procfs::is_running) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let children = self.pid().map(procfs::descendants).unwrap_or_default();
        self.end(Signal::SIGKILL);
        kill_all(children);
        self.exited().await;
    }

    /// Asks it to exit, and kills it if it does not. It stays down until [`Self::start`].
    pub async fn stop(&self) -> Option<ExitStatus> {
        self.end(self.0.spec.stop);
        if timeout(STOP_TIMEOUT, self.exited()).await.is_err() {
            self.kill().await;
        }
        self.exited().await
    }

    pub async fn kill_and_restart(&self) -> Result<()> {
        self.kill().await;
        self.start();
        self.ready().await
    }

    /// A graceful stop, and a new start.
    pub async fn restart(&self) -> Result<()> {
        self.stop().await;
        self.start();
        self.ready().await
    }

    fn end(&self, signal: Signal) {
        self.0.state.send_modify(|state| state.wanted = false);
        self.signal(signal);
        self.thaw();
    }

    /// Ends it at once, without a runtime.
    pub(super) fn abandon(&self) {
        self.end(self.0.spec.abort);
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.0.state.borrow().supervised {
            if Instant::now() > deadline {
                self.signal(Signal::SIGKILL);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Returns once it is down and will not be restarted. `None` if it never ran.
    pub async fn exited(&self) -> Option<ExitStatus> {
        self.0.state.subscribe().wait_for(|state| !state.supervised).await.ok()?.exit
    }

    /// Runs a one-off program to its end.
    pub(super) async fn run(self) -> Result<()> {
        struct AbandonOnDrop(Process);
        impl Drop for AbandonOnDrop {
            fn drop(&mut self) {
                self.0.abandon();
            }
        }
        self.start();
        let running = AbandonOnDrop(self);
        match running.0.exited().await {
            Some(status) if status.success() => Ok(()),
            _ => Err(running.0.failure("failed")),
        }
    }

    pub async fn is_ready(&self) -> bool {
        let probe = async {
            match &self.0.spec.probe {
                Probe::None => true,
                Probe::Tcp(address) => tokio::net::TcpStream::connect(address).await.is_ok(),
                Probe::Postgres(settings) => super::postgres::connect(settings).await.is_ok(),
                Probe::Readyz(_) => self.get("readyz").await.is_ok(),
            }
        };
        self.pid().is_some() && timeout(PROBE_TIMEOUT, probe).await.unwrap_or(false)
    }

    /// Fails, with the end of the log, if it exits instead or takes too long.
    pub async fn ready(&self) -> Result<()> {
        let deadline = Instant::now() + READY_TIMEOUT;
        while !self.is_ready().await {
            if !self.0.state.borrow().supervised {
                bail!(self.failure("exited before it was ready"));
            } else if Instant::now() > deadline {
                bail!(self.failure(&format!("was not ready after {} s", READY_TIMEOUT.as_secs())));
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        Ok(Metrics { text: self.get("metrics").await? })
    }

    async fn get(&self, path: &str) -> Result<String> {
        let address = self.operations_address().with_context(|| format!("{} is not a role", self.name()))?;
        Ok(HTTP.get(format!("http://{address}/{path}")).send().await?.error_for_status()?.text().await?)
    }

    fn failure(&self, what: &str) -> anyhow::Error {
        let spawn_error = self.0.state.borrow().spawn_error.clone();
        match spawn_error {
            Some(error) => anyhow!("cannot start {}: {error}", self.name()),
            None => anyhow!("{} {what}; {} ends with:\n{}", self.name(), self.0.log.display(), self.log_tail(8)),
        }
    }
}

fn kill_all(pids: Vec<u32>) -> usize {
    pids.into_iter().filter(|pid| kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL).is_ok()).count()
}

impl Shared {
    fn supervise(&self) {
        let mut delay = FIRST_RESTART_DELAY;
        loop {
            let started = Instant::now();
            match self.spawn() {
                Ok(child) => self.attend(child),
                Err(error) => self.state.send_modify(|state| state.spawn_error = Some(format!("{error:#}"))),
            }
            if started.elapsed() > LONGEST_RESTART_DELAY {
                delay = FIRST_RESTART_DELAY;
            }
            let restart_at = Instant::now() + delay;
            delay = LONGEST_RESTART_DELAY.min(delay * 2);
            while Instant::now() < restart_at {
                let finished = self.state.send_if_modified(|state| {
                    state.supervised = state.wanted && state.restart;
                    !state.supervised
                });
                if finished {
                    return;
                }
                std::thread::sleep(POLL);
            }
        }
    }

    fn spawn(&self) -> Result<Child> {
        if fs::metadata(&self.log).is_ok_and(|log| log.len() > LOG_LIMIT_BYTES) {
            fs::rename(&self.log, self.log.with_extension("log.old"))?;
        }
        let log = OpenOptions::new().create(true).append(true).mode(0o600).open(&self.log)?;
        let mut command = (self.spec.command)()?;
        command.stdout(log.try_clone()?).stderr(log);
        die_with_this_thread(&mut command, self.spec.abort);
        command.spawn().with_context(|| command.get_program().display().to_string())
    }

    fn attend(&self, mut child: Child) {
        let pid = Pid::from_raw(child.id().cast_signed());
        self.state.send_modify(|state| {
            (state.pid, state.spawn_error) = (Some(pid), None);
            state.starts += 1;
            if !state.wanted {
                let _ = kill(pid, self.spec.abort);
            }
        });
        while waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) == Err(Errno::EINTR) {}
        let _ = killpg(pid, Signal::SIGKILL);
        self.state.send_modify(|state| (state.pid, state.exit) = (None, child.wait().ok()));
    }
}

/// Gives the child a session of its own, and has the kernel send it `signal` when the thread that spawns it ends.
///
/// The terminal's Ctrl-C then does not reach it, so the stack can stop in order. Linux may also share
/// the CPU out by session, and each PostgreSQL backend starts one: roles that had one between them would starve.
pub fn die_with_this_thread(command: &mut Command, signal: Signal) {
    let parent = getpid();
    // SAFETY: the closure makes three system calls and allocates nothing.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(move || {
            setsid()?;
            nix::sys::prctl::set_pdeathsig(signal)?;
            if getppid() == parent { Ok(()) } else { Err(Errno::ESRCH.into()) }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::folder;

    /// Like PostgreSQL's, each child has a session of its own and inherits the lock on the folder.
    const FORKING: &str = r#"
        open(my $folder, "<", ".") or die; flock($folder, 2) or die;
        for (1 .. 2000) { unless (fork) { POSIX::setsid(); last } }
        sleep 30"#;

    #[tokio::test]
    async fn killing_a_process_that_keeps_forking_leaves_no_child() {
        let _turn = crate::FORKS.lock().await;
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().to_owned();
        let command = Box::new(move || {
            let mut command = Command::new("perl");
            command.args(["-MPOSIX", "-e", FORKING]).current_dir(&home);
            Ok(command)
        });
        let (stop, abort) = (Signal::SIGTERM, Signal::SIGKILL);
        let spec = Spec { name: "forking".into(), command, probe: Probe::None, stop, abort };
        let process = Process::new(spec, dir.path().join("log"));
        for _ in 0..20 {
            process.start();
            let forking = async {
                while process.pid().is_none_or(|pid| procfs::descendants(pid).is_empty()) {
                    tokio::time::sleep(POLL).await;
                }
            };
            timeout(READY_TIMEOUT, forking).await.unwrap();
            process.kill().await;
            assert!(folder::lock(dir.path(), Duration::from_secs(15)).unwrap().is_some(), "a child survived");
        }
    }
}
