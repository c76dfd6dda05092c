//! Loopback ports that stay reserved while the process that listens on them comes and goes.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// A socket that is bound but does not listen. The kernel gives its port to nobody who asks for a
/// free one, yet a child that names it and sets `SO_REUSEADDR` can listen there.
pub struct Port {
    address: SocketAddr,
    _socket: TcpSocket,
    /// Two stacks could both bind a port that they name, so each also claims an abstract socket name.
    _claim: UnixDatagram,
}

impl Port {
    pub fn any() -> Result<Self> {
        Self::exactly(0)
    }

    pub fn preferably(number: u16) -> Result<Self> {
        Self::exactly(number).or_else(|_| Self::any())
    }

    pub fn exactly(number: u16) -> Result<Self> {
        Self::reserve(number, TcpSocket::set_reuseaddr)
    }

    /// For a child that sets `SO_REUSEPORT`, which shares a port only within a user. No other can listen while it is down.
    pub fn for_this_user(preferred: u16) -> Result<Self> {
        Self::reserve(preferred, TcpSocket::set_reuseport).or_else(|_| Self::reserve(0, TcpSocket::set_reuseport))
    }

    fn reserve(number: u16, share: fn(&TcpSocket, bool) -> std::io::Result<()>) -> Result<Self> {
        let reserve = || {
            let socket = TcpSocket::new_v4()?;
            share(&socket, true)?;
            socket.bind((Ipv4Addr::LOCALHOST, number).into())?;
            let address = socket.local_addr()?;
            let name = net::SocketAddr::from_abstract_name(format!("picket-port-{}", address.port()))?;
            std::io::Result::Ok(Self { address, _socket: socket, _claim: UnixDatagram::bind_addr(&name)? })
        };
        reserve().with_context(|| format!("cannot listen on port {number}"))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }
}
