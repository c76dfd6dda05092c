//! A connection to PostgreSQL that carries the wire protocol's messages as they are.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::{Config, NoTls};
use url::Url;

use super::outside::Outside;

/// The whole messages at the start of `bytes`: each one's tag, its body, and where it ends.
pub fn messages(bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8], usize)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (&[tag, length @ ..], rest) = bytes[end..].split_first_chunk::<5>()?;
        let body = rest.get(..u32::from_be_bytes(length) as usize - 4)?;
        end += 5 + body.len();
        Some((tag, body, end))
    })
}

pub fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag], &(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
}

pub fn simple_query(sql: &str) -> Vec<u8> {
    message(b'Q', &[sql.as_bytes(), b"\0"].concat())
}

pub struct Backend {
    socket: TcpStream,
    received: Vec<u8>,
    pub pid: String,
    /// As of its last reply.
    pub in_transaction: bool,
    /// In a transaction in which a statement has failed.
    pub aborted: bool,
}

impl Backend {
    pub fn connect(outside: &Outside, url: &Url) -> Result<Self> {
        let socket = TcpStream::connect(&*url.socket_addrs(|| None)?)?;
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        // The driver signs in on a copy of the socket. Dropped without being run, it says no goodbye.
        outside.run(async || -> Result<()> {
            let copy = tokio::net::TcpStream::from_std(socket.try_clone()?)?;
            Ok(url.as_str().parse::<Config>()?.connect_raw(copy, NoTls).await.map(drop)?)
        })?;
        socket.set_nonblocking(false)?;
        let mut backend =
            Self { socket, received: Vec::new(), pid: String::new(), in_transaction: false, aborted: false };
        backend.pid = backend.query("SELECT pg_backend_pid()")?.concat();
        Ok(backend)
    }

    pub fn send(&mut self, request: &[u8]) -> Result<()> {
        Ok(self.socket.write_all(request)?)
    }

    /// The reply to one request, unless the server is silent for `patience`.
    pub fn reply(&mut self, patience: Option<Duration>) -> Result<Option<Vec<u8>>> {
        self.socket.set_read_timeout(patience)?;
        loop {
            let ready = messages(&self.received).find(|(tag, ..)| *tag == b'Z');
            if let Some((_, status, end)) = ready {
                (self.in_transaction, self.aborted) = (status != b"I", status == b"E");
                return Ok(Some(self.received.drain(..end).collect()));
            }
            let mut buffer = [0; 8_192];
            match self.socket.read(&mut buffer) {
                Ok(0) => bail!("PostgreSQL has closed a connection"),
                Ok(count) => self.received.extend_from_slice(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => ensure!(error.kind() == ErrorKind::Interrupted, error),
            }
        }
    }

    /// The text of each row's first column, which must not be null.
    pub fn query(&mut self, sql: &str) -> Result<Vec<String>> {
        self.send(&simple_query(sql))?;
        let (reply, mut rows) = (self.reply(None)?.context("no reply")?, Vec::new());
        for (tag, body, _) in messages(&reply) {
            ensure!(tag != b'E', "{sql}: {}", String::from_utf8_lossy(body).replace('\0', " "));
            if let (b'D', Some((&[_, _, length @ ..], rest))) = (tag, body.split_first_chunk::<6>()) {
                let text = rest.get(..u32::from_be_bytes(length) as usize).context("a null")?;
                rows.push(String::from_utf8_lossy(text).into_owned());
            }
        }
        Ok(rows)
    }
}
