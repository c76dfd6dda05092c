//! What stands between a connection and its server, which decides what may outlive a transaction.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};
use tokio_postgres::{Client, Error};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Route {
    /// The server session is this connection's alone.
    Direct,
    /// PgBouncer with `max_prepared_statements`. Prepared statements follow the connection, and settings do not.
    PreparingPooler,
    /// Any other. A statement's name could mean another client's statement.
    Pooler,
}

impl Route {
    pub(super) async fn find(client: &Client) -> Result<Self, Error> {
        // A pooler makes up the id that it announces, since a request to cancel must come back to it.
        let serving: i32 = client.query_typed_one("SELECT pg_backend_pid()", &[]).await?.try_get(0)?;
        let route = if announced_process(client).await == Some(serving) {
            Self::Direct
        } else if renames_statements(client).await? {
            Self::PreparingPooler
        } else {
            Self::Pooler
        };
        metrics::counter!("picket_database_connections_total", "route" => <&str>::from(route)).increment(1);
        Ok(route)
    }
}

/// PgBouncer gives the statements that it keeps track of names of its own. Inside one transaction, asking is
/// safe behind any pooler.
async fn renames_statements(client: &Client) -> Result<bool, Error> {
    const RENAMED: &str =
        "SELECT FROM pg_prepared_statements WHERE statement = current_query() AND starts_with(name, 'PGBOUNCER_')";
    client.batch_execute("BEGIN").await?;
    let found = client.execute(RENAMED, &[]).await;
    client.batch_execute("ROLLBACK").await?;
    Ok(found.is_ok_and(|rows| rows > 0))
}

/// The driver shows it only in a request to cancel, so one is written to memory.
async fn announced_process(client: &Client) -> Option<i32> {
    let (near, mut far) = tokio::io::duplex(512);
    far.write_all(b"S").await.ok()?;
    client.cancel_token().cancel_query_raw(near, Unencrypted(())).await.ok()?;
    let mut request = Vec::new();
    far.read_to_end(&mut request).await.ok()?;
    // The process's id follows this code, perhaps after a request for TLS.
    const CANCEL: [u8; 4] = 80_877_102_i32.to_be_bytes();
    request.windows(8).find_map(|bytes| Some(i32::from_be_bytes(bytes.strip_prefix(&CANCEL)?.try_into().ok()?)))
}

/// Stands in for TLS on that way to memory, for a connection that requires it.
struct Unencrypted<S>(S);

impl TlsConnect<DuplexStream> for Unencrypted<()> {
    type Stream = Unencrypted<DuplexStream>;
    type Error = io::Error;
    type Future = std::future::Ready<io::Result<Self::Stream>>;

    fn connect(self, stream: DuplexStream) -> Self::Future {
        std::future::ready(Ok(Unencrypted(stream)))
    }
}

impl TlsStream for Unencrypted<DuplexStream> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

impl AsyncRead for Unencrypted<DuplexStream> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Unencrypted<DuplexStream> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
