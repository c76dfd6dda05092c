//! The embedded broker: librdkafka's mock cluster, which speaks the Kafka protocol and keeps nothing on disk.

mod frame;
mod mock;
mod relay;
mod retention;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use picket_platform::kafka::Topic;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use self::mock::Mock;
use self::relay::Relay;

/// Serves until SIGTERM. Clients are told to connect to `advertise`, or else to `listen`.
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
    // The mock picks a port of its own, so clients come through a relay whose address can stay the same.
    let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    let advertised = advertise.map_or(listener.local_addr()?.to_string(), String::from);
    let parts = advertised.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = parts.context("--advertise must look like HOST:PORT")?;
    mock.advertise(host, port)?;
    eprintln!("listening on {listen} as {advertised}");

    let relay = Arc::new(Relay::new(mock.address()));
    let (planner, mut cuts) = tokio::sync::mpsc::channel(1);
    tokio::spawn(retention::plan(mock.address(), prefix, relay.produced(), planner));
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(tokio::spawn(relay.clone().carry(accepted?.0))),
            Some(cut) = cuts.recv() => mock.delete_records(&cut.topic, cut.partition, cut.before)?,
            _ = lose.recv() => relay.set_losing(true),
            _ = keep.recv() => relay.set_losing(false),
            _ = terminate.recv() => return Ok(()),
        }
    }
}
