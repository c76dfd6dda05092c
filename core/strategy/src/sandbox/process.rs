//! A running child, seen from the parent.

use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde::Serialize;

use super::wire::{self, CHILD_ARGUMENT, Reply};

/// A child at work sends heartbeats. One that is silent for this long is frozen, and is replaced.
const MAX_SILENCE: Duration = Duration::from_secs(10);

pub struct SandboxProcess {
    child: Child,
    socket: BufReader<UnixStream>,
    frame: Vec<u8>,
}

impl SandboxProcess {
    pub fn start(program: &Path) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(MAX_SILENCE))?;
        ours.set_write_timeout(Some(MAX_SILENCE))?;
        let child = Command::new(program)
            .arg(CHILD_ARGUMENT)
            .env_clear()
            .envs(crate::market::wrong_on_purpose().then_some((crate::market::WRONG_INDICATOR, "1")))
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| io::Error::new(error.kind(), format!("cannot start {}: {error}", program.display())))?;
        Ok(Self { child, socket: BufReader::with_capacity(64 << 10, ours), frame: Vec::new() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        wire::send(self.socket.get_mut(), &mut self.frame, message)
    }

    pub fn receive(&mut self) -> io::Result<Reply> {
        wire::receive(&mut self.socket)
    }
}

impl Drop for SandboxProcess {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
