//! The embedded broker: librdkafka's mock cluster, which speaks the Kafka protocol and keeps nothing on disk.

mod door;
mod frame;
mod mock;
mod peer;
mod relay;
mod retention;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::unistd::Uid;
use picket_platform::kafka::Topic;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::signal::unix::{SignalKind, signal};

use self::mock::Mock;
use self::relay::Relay;

const BACKLOG: i32 = 1_024;

/// Serves until SIGTERM. Clients are told to connect to `advertise`, or else to `listen`.
/// On a loopback address it serves only its own user and root.
///
/// From SIGUSR1 to SIGUSR2 it acknowledges what Picket's roles publish, and loses it.
pub async fn serve(listen: SocketAddr, advertise: Option<&str>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let (mut lose, mut keep) = (signal(SignalKind::user_defined1())?, signal(SignalKind::user_defined2())?);
    let mock = Mock::start()?;
    let prefix = std::env::var("PICKET_TOPIC_PREFIX").unwrap_or_default();
    for topic in Topic::ALL {
        mock.create_topic(&format!("{prefix}{}", topic.name()), topic.partitions().cast_signed())?;
    }
    let listener = bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
    let advertised = advertise.map_or(listener.local_addr()?.to_string(), String::from);
    let parts = advertised.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = parts.context("--advertise must look like HOST:PORT")?;
    mock.advertise(host, port)?;
    eprintln!("listening on {listen} as {advertised}");

    let relay = Arc::new(Relay::new(mock.door()));
    let (planner, mut cuts) = tokio::sync::mpsc::channel(1);
    tokio::spawn(retention::plan(listener.local_addr()?, prefix, relay.produced(), planner));
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(tokio::spawn(admit(accepted?.0, listen, relay.clone()))),
            Some(cut) = cuts.recv() => mock.delete_records(&cut.topic, cut.partition, cut.before)?,
            _ = lose.recv() => relay.set_losing(true),
            _ = keep.recv() => relay.set_losing(false),
            _ = terminate.recv() => return Ok(()),
        }
    }
}

/// Also on a port that the stack holds for this user.
fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_reuseport(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG.cast_unsigned())
}

async fn admit(client: TcpStream, listen: SocketAddr, relay: Arc<Relay>) {
    if listen.ip().is_loopback() {
        let Some(user) = peer::user(&client).await else { return };
        if user != Uid::effective() && !user.is_root() {
            return eprintln!("refused a connection from the user with id {user}");
        }
    }
    _ = relay.carry(client).await;
}
