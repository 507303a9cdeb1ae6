//! The HTTP server. `axum::serve` has no timeout for a client that sends nothing.

use std::collections::HashMap;
use std::time::Duration;

use axum::Router;
use futures::TryFutureExt;
use headsync_http::PeerAddress;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::task::{self, AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use crate::connection::{Activity, TrackedStream};

/// Also the keep-alive timeout. It exceeds the 60 s that proxies commonly use, because a request that a proxy sends
/// while the server closes the connection would be lost.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);

/// Connections are unauthenticated, so these two limits bound the memory that they use.
pub const MAX_CONNECTIONS: usize = 2048;
const MAX_HEADER_BYTES: usize = 64 << 10;

/// Eviction waits this long for a connection to become idle, so a busy server first reads what it has accepted.
const MIN_IDLE_TIME: Duration = Duration::from_millis(250);
const EVICTION_RETRY_INTERVAL: Duration = Duration::from_millis(10);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Equal to GitHub's timeout for a webhook.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve_connections(
    listener: TcpListener,
    routes: Router,
    connection_limit: usize,
    stop: CancellationToken,
) {
    let shutdown = GracefulShutdown::new();
    let mut connections = Connections::default();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            }
        };
        stop.run_until_cancelled(connections.shrink_below(connection_limit)).await;

        _ = stream.set_nodelay(true);
        let activity = Activity::new();
        let stream = TokioIo::new(TrackedStream::new(stream, activity.clone()));
        let routes = routes.clone();
        let service_activity = activity.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            let activity = service_activity.clone();
            request.extensions_mut().insert(PeerAddress(peer.ip()));
            let request = request.map(|body| activity.start_request(body));
            routes.clone().oneshot(request).inspect_ok(move |_| activity.start_response())
        });
        let task = connections.tasks.spawn(shutdown.watch(http.serve_connection(stream, service)));
        connections.activities.insert(task.id(), (activity, task));
    }
    drop(listener);
    _ = timeout(DRAIN_TIMEOUT, shutdown.shutdown()).await;
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<hyper::Result<()>>,
    activities: HashMap<task::Id, (Activity, AbortHandle)>,
}

impl Connections {
    /// Evicts the connections that have been idle longest. A connection with a complete request is never evicted.
    async fn shrink_below(&mut self, limit: usize) {
        let started_at = Instant::now();
        let mut ended = self.tasks.try_join_next_with_id();
        while ended.is_some() || self.tasks.len() >= limit {
            ended = if let Some(result) = ended {
                self.activities.remove(&result.map_or_else(|error| error.id(), |(id, _)| id));
                self.tasks.try_join_next_with_id()
            } else {
                self.evict_most_idle(started_at);
                timeout(EVICTION_RETRY_INTERVAL, self.tasks.join_next_with_id()).await.ok().flatten()
            };
        }
    }

    fn evict_most_idle(&self, waiting_since: Instant) {
        let candidates =
            self.activities.values().filter_map(|(activity, task)| Some((activity.get_idle_since()?, task)));
        if let Some((idle_since, task)) = candidates.min_by_key(|(idle_since, _)| *idle_since)
            && idle_since.min(waiting_since).elapsed() >= MIN_IDLE_TIME
        {
            task.abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;
    use std::sync::Arc;

    use axum::body::Bytes;
    use axum::routing::{get, post};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;
    use tokio::sync::Semaphore;

    use super::*;

    const GET_REQUEST: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
    const TEST_TIMEOUT: Duration = Duration::from_secs(30);

    async fn start_server(routes: Router, connection_limit: usize) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve_connections(listener, routes, connection_limit, CancellationToken::new()));
        address
    }

    async fn send_request(address: SocketAddr, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    }

    /// `None` if the server closes the connection.
    async fn read_first_byte(stream: &mut TcpStream) -> Option<u8> {
        timeout(TEST_TIMEOUT, stream.read_u8()).await.unwrap().ok()
    }

    #[tokio::test]
    async fn connection_limit_evicts_stalled_connections_but_not_complete_requests() {
        let responses = Arc::new(Semaphore::new(0));
        let permits = Arc::clone(&responses);
        let handler = async move |_: Bytes| drop(permits.acquire().await);
        let address = start_server(Router::new().route("/slow", post(handler)), 2).await;
        let head = "POST /slow HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n";

        let mut complete = send_request(address, &format!("{head}12")).await;
        for incomplete_request in ["", "GET / HTTP/1.1\r\n", &format!("{head}1")] {
            let mut stalled = send_request(address, incomplete_request).await;
            assert_eq!(read_first_byte(&mut send_request(address, GET_REQUEST).await).await, Some(b'H'));
            assert_eq!(read_first_byte(&mut stalled).await, None);
        }
        responses.add_permits(1);
        assert_eq!(read_first_byte(&mut complete).await, Some(b'H'));
    }

    #[tokio::test]
    async fn clients_that_stop_sending_or_reading_are_disconnected() {
        let address = start_server(Router::new().route("/", get(async || vec![0; 1 << 20])), 8).await;
        let mut not_sending = send_request(address, "GET / HTTP/1.1\r\n").await;
        let mut not_reading = send_request(address, GET_REQUEST).await;
        // Pipelined requests fill the buffers in both directions.
        let requests = GET_REQUEST.repeat(1000);
        while timeout(Duration::from_millis(500), not_reading.write_all(requests.as_bytes())).await.is_ok() {}

        tokio::time::pause();
        tokio::time::advance(HEADER_TIMEOUT).await;
        tokio::time::resume();
        assert_eq!(read_first_byte(&mut not_sending).await, None);
        let write_until_error = async { while not_reading.write_all(requests.as_bytes()).await.is_ok() {} };
        timeout(TEST_TIMEOUT, write_until_error).await.unwrap();
    }
}
