//! A Unix socket that only this process can connect to.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::UnixStream;

/// The socket's file, open and already deleted, so that nothing is left behind or cleared away.
pub struct Door(OwnedFd);

impl Door {
    /// Also returns the socket, which does not listen yet.
    pub fn new() -> io::Result<(Self, Socket)> {
        let private = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let (folder, socket) = (File::open(&private)?, Socket::new(Domain::UNIX, Type::STREAM, None)?);
        // The folder's own path may be too long for a socket.
        socket.bind(&SockAddr::unix(format!("/proc/self/fd/{}/door", folder.as_raw_fd()))?)?;
        Ok((Self(openat(&folder, "door", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?), socket))
    }

    pub async fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(format!("/proc/self/fd/{}", self.0.as_raw_fd())).await
    }
}
