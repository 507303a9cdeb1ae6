//! Starts a fake's HTTP server.

use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// Returns the URL of a free loopback port, and serves it until the returned set is dropped.
pub(crate) async fn serve_on_loopback(
    create_router: impl FnOnce(&str) -> axum::Router,
) -> std::io::Result<(String, JoinSet<std::io::Result<()>>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let mut server = JoinSet::new();
    server.spawn(axum::serve(listener, create_router(&url)).into_future());
    Ok((url, server))
}
