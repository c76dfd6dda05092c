//! Serving connections: a bounded number, none of which may stall for long.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use futures::StreamExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use picket_platform::{Error, Result, setting};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::limits::STREAMS;

/// Every event stream, and as many again for requests.
const CONNECTIONS: u32 = 2 * STREAMS as u32;
const IDLE_MS: u32 = 30_000;
const HEADER_BYTES: usize = 64 << 10;
/// Open files that are left for PostgreSQL, Kafka, Redis and the sandboxes.
const OTHER_FILES: u64 = 256;
/// How long a connection that must make room has to finish sending its request.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Connections {
    most: u32,
    /// How long a client may take to send the next request's headers, or leave an answer unread.
    idle: Duration,
}

impl Connections {
    /// Also raises the process's limit on open files, which is often 1,024, as far as that takes.
    pub fn from_env() -> Result<Self> {
        let read = |name, default| Ok::<_, Error>(setting(name)?.map_or(default, NonZeroU32::get));
        let wanted = read("PICKET_API_CONNECTIONS", CONNECTIONS)?;
        let failed = |error| Error::Setting(format!("cannot raise the limit on open files: {error}"));
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).map_err(failed)?;
        let files = (u64::from(wanted) + OTHER_FILES).min(hard);
        setrlimit(Resource::RLIMIT_NOFILE, files.max(soft), hard).map_err(failed)?;
        let most = files.saturating_sub(OTHER_FILES).max(1) as u32;
        if most < wanted {
            tracing::warn!(connections = most, files, "the hard limit on open files leaves room for fewer connections");
        }
        Ok(Self { most, idle: Duration::from_millis(read("PICKET_API_IDLE_MS", IDLE_MS)?.into()) })
    }

    /// Returns after `shutdown`, once the requests in hand are answered.
    pub async fn serve(self, mut listener: TcpListener, routes: Router, shutdown: &CancellationToken) {
        let places = Arc::new(Semaphore::new(self.most as usize));
        let accept = async {
            let mut dismissal = shutdown.child_token();
            loop {
                let (stream, peer) = Listener::accept(&mut listener).await;
                // Otherwise connections that do nothing could keep everyone else out.
                if places.available_permits() == 0 {
                    metrics::counter!("picket_http_connections_full_total").increment(1);
                    std::mem::replace(&mut dismissal, shutdown.child_token()).cancel();
                }
                let place = places.clone().acquire_owned().await.expect("it is never closed");
                let attend = self.attend(stream, peer, routes.clone(), dismissal.clone(), shutdown.clone());
                tokio::spawn(async move {
                    attend.await;
                    drop(place);
                });
            }
        };
        shutdown.run_until_cancelled(accept).await;
        drop(listener);
        _ = places.acquire_many(self.most).await;
    }

    /// After `dismissal` it finishes the request in hand, if there is one, and closes.
    async fn attend(
        self,
        stream: TcpStream,
        peer: SocketAddr,
        routes: Router,
        dismissal: CancellationToken,
        shutdown: CancellationToken,
    ) {
        _ = stream.set_nodelay(true);
        // The kernel ends a connection whose client has vanished, or takes no more of an answer.
        _ = SockRef::from(&stream).set_tcp_user_timeout(Some(self.idle));
        let (routes, has_asked) = (TowerToHyperService::new(routes), AtomicBool::new(false));
        let unread_bodies = Arc::new(());
        let service = service_fn(|request: hyper::Request<_>| {
            has_asked.store(true, Ordering::Relaxed);
            let mut request = request.map(|body| counted(Body::new(body), unread_bodies.clone()));
            request.extensions_mut().insert(ConnectInfo(peer));
            routes.call(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.idle)
            .max_header_size(HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = std::pin::pin!(connection);
        // A stop waits for an upload, but nobody who needs a place does.
        let is_unheard =
            || !has_asked.load(Ordering::Relaxed) || Arc::strong_count(&unread_bodies) > 1 && !shutdown.is_cancelled();
        let dismissed = async {
            dismissal.cancelled().await;
            if is_unheard() {
                tokio::time::sleep(GRACE).await;
            }
        };
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = dismissed => {}
        }
        if !is_unheard() {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}

/// The same body, which holds `count` until its handler has read or dropped it.
fn counted(body: Body, count: Arc<()>) -> Body {
    if body.is_end_stream() {
        body
    } else {
        Body::from_stream(body.into_data_stream().inspect(move |_| _ = count.as_ref()))
    }
}
