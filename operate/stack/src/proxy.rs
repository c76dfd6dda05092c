//! A PostgreSQL proxy that breaks connections on request, at a chosen point of the protocol.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrapPoint {
    /// The server has the statement's text, but not the rest of the request. In a `COPY`, it has no data yet.
    MidStatement,
    /// The server holds the transaction's locks and has not seen `COMMIT`.
    BeforeCommit,
    /// The server has committed and the client has not heard.
    AfterCommit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrapEffect {
    /// Closes both ends.
    Cut,
    /// Forwards nothing on that connection, not even its closing, until [`Proxy::heal`].
    Stall,
}

/// Springs once, in the first transaction that gets to `point` after sending a statement that contains `mentioning`.
#[derive(Debug, Clone)]
pub struct Trap {
    pub point: TrapPoint,
    pub effect: TrapEffect,
    pub mentioning: String,
}

#[derive(Default)]
struct State {
    trap: Option<Trap>,
    black_hole: bool,
    connections: usize,
    hits: usize,
    /// Each connection compares these with what it saw earlier.
    cuts: u64,
    heals: u64,
}

#[derive(Clone)]
pub struct Proxy {
    url: Url,
    state: watch::Sender<State>,
    _listener: Arc<AbortOnDropHandle<()>>,
}

impl Proxy {
    pub fn start(database_url: &str) -> Result<Self> {
        let mut url = Url::parse(database_url)?;
        let server = format!("{}:{}", url.host_str().context("the URL has no host")?, url.port().unwrap_or(5432));
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        url.set_host(Some("127.0.0.1"))?;
        url.set_port(Some(listener.local_addr()?.port())).map_err(|()| anyhow!("the URL takes no port"))?;
        url.set_query(Some("sslmode=disable"));

        let listener = TcpListener::from_std(listener)?;
        let state = watch::Sender::default();
        let task = tokio::spawn(accept(listener, server, state.clone()));
        Ok(Self { url, state, _listener: Arc::new(AbortOnDropHandle::new(task)) })
    }

    /// The database's URL, by way of this proxy.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Closes every open connection, and says how many there were.
    pub fn cut(&self) -> usize {
        self.state.send_modify(|state| {
            state.cuts += 1;
            state.hits += state.connections;
        });
        self.state.borrow().connections
    }

    /// Forwards nothing, on old connections or new ones, until [`Self::heal`].
    pub fn black_hole(&self) {
        self.state.send_modify(|state| state.black_hole = true);
    }

    pub fn arm(&self, point: TrapPoint, effect: TrapEffect, mentioning: &str) {
        self.state.send_modify(|state| state.trap = Some(Trap { point, effect, mentioning: mentioning.into() }));
    }

    /// Returns once the armed trap has caught a transaction.
    pub async fn sprung(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.trap.is_none()).await;
    }

    /// Disarms the trap and delivers whatever was held, as a network does when it comes back.
    pub fn heal(&self) {
        self.state.send_modify(|state| {
            (state.trap, state.black_hole) = (None, false);
            state.heals += 1;
        });
    }

    /// Connections cut, messages held and traps sprung so far.
    pub fn hits(&self) -> usize {
        self.state.borrow().hits
    }
}

async fn accept(listener: TcpListener, server: String, state: watch::Sender<State>) {
    let mut connections = tokio::task::JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let connection = Connection { state: state.clone(), mentioned: false.into(), stalled_at: Mutex::default() };
        let server = server.clone();
        connections.spawn(async move {
            let cuts = connection.state.borrow().cuts;
            connection.state.send_modify(|state| state.connections += 1);
            tokio::select! {
                _ = connection.relay(client, &server) => {}
                () = connection.until(|state| state.cuts != cuts) => {}
            }
            connection.state.send_modify(|state| state.connections -= 1);
        });
    }
}

struct Connection {
    state: watch::Sender<State>,
    /// The open transaction has sent the text that the trap waits for.
    mentioned: AtomicBool,
    /// The number of heals when a trap stalled this connection.
    stalled_at: Mutex<Option<u64>>,
}

impl Connection {
    async fn relay(&self, mut client: TcpStream, server: &str) -> io::Result<()> {
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (from_client, mut to_client) = client.split();
        let (from_server, mut to_server) = server.split();
        let requests = async {
            let mut from_client = BufReader::new(from_client);
            // Only the start-up message has no type byte.
            let mut message = read_message(&mut from_client, 0).await;
            let mut prepared = HashMap::new();
            loop {
                self.passage().await;
                let bytes = message?;
                if statement(&bytes, &mut prepared).is_some_and(|text| self.note_statement(&text)) {
                    self.spring(TrapPoint::BeforeCommit).await?;
                } else if matches!(bytes[0], b'E' | b'd') {
                    self.spring(TrapPoint::MidStatement).await?;
                }
                to_server.write_all(&bytes).await?;
                message = read_message(&mut from_client, 1).await;
            }
        };
        let replies = async {
            let mut from_server = BufReader::new(from_server);
            let mut unsent = Vec::new();
            loop {
                let message = read_message(&mut from_server, 1).await;
                self.passage().await;
                let bytes = message?;
                match (bytes[0], &bytes[5..]) {
                    (b'C', b"COMMIT\0") => self.spring(TrapPoint::AfterCommit).await?,
                    (b'Z', b"I") => self.mentioned.store(false, Ordering::Relaxed),
                    _ => {}
                }
                unsent.extend(bytes);
                if from_server.buffer().is_empty() {
                    to_client.write_all(&std::mem::take(&mut unsent)).await?;
                }
            }
        };
        tokio::select! { ended = requests => ended, ended = replies => ended }
    }

    /// Whether the statement is a `COMMIT`.
    fn note_statement(&self, text: &str) -> bool {
        if self.state.borrow().trap.as_ref().is_some_and(|trap| text.contains(&trap.mentioning)) {
            self.mentioned.store(true, Ordering::Relaxed);
        }
        text.split(';').any(|statement| statement.trim().eq_ignore_ascii_case("COMMIT"))
    }

    async fn spring(&self, point: TrapPoint) -> io::Result<()> {
        let mut sprung = None;
        self.state.send_if_modified(|state| {
            let trap = state.trap.take_if(|trap| trap.point == point && self.mentioned.load(Ordering::Relaxed));
            sprung = trap.map(|trap| (trap.effect, state.heals));
            state.hits += usize::from(sprung.is_some());
            sprung.is_some()
        });
        match sprung {
            None => {}
            Some((TrapEffect::Cut, _)) => return Err(io::ErrorKind::ConnectionReset.into()),
            Some((TrapEffect::Stall, heals)) => {
                *self.stalled_at.lock().expect("nothing panics under this lock") = Some(heals);
                self.until(|state| state.heals != heals).await;
            }
        }
        Ok(())
    }

    /// Returns when a message may pass.
    async fn passage(&self) {
        let stalled_at = *self.stalled_at.lock().expect("nothing panics under this lock");
        let is_open = |state: &State| !state.black_hole && stalled_at != Some(state.heals);
        if !is_open(&self.state.borrow()) {
            self.state.send_modify(|state| state.hits += usize::from(state.black_hole));
            self.until(is_open).await;
        }
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(condition).await;
    }
}

/// The text of the statement that a client's message runs. `prepared` has those that it has parsed, by name.
fn statement(message: &[u8], prepared: &mut HashMap<String, String>) -> Option<String> {
    let mut texts = message[5..].split(|byte| *byte == 0).map(|text| String::from_utf8_lossy(text).into_owned());
    match message[0] {
        b'Q' => texts.next(),
        b'P' => prepared.insert(texts.next()?, texts.next()?).and(None),
        b'B' => prepared.get(&texts.nth(1)?).cloned(),
        _ => None,
    }
}

/// A whole message: `type_bytes` of type, then a length that counts itself, then the rest.
async fn read_message(stream: &mut (impl AsyncRead + Unpin), type_bytes: usize) -> io::Result<Vec<u8>> {
    let mut message = vec![0; type_bytes];
    stream.read_exact(&mut message).await?;
    let length = stream.read_u32().await?;
    message.extend(length.to_be_bytes());
    message.resize(type_bytes + length.max(4) as usize, 0);
    stream.read_exact(&mut message[type_bytes + 4..]).await?;
    Ok(message)
}
