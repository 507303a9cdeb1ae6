//! A fake deploy target. It records each request, and sends the response that the test has configured.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse};
use axum::routing::get;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::listener::serve_on_loopback;
use crate::signature::compute_signature;

#[derive(Clone, Debug)]
pub struct Request {
    pub arrived_at: Instant,
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub payload: Value,
    /// The status of the response.
    pub status: u16,
}

impl Request {
    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn sha(&self) -> &str {
        self.payload["sha"].as_str().unwrap_or_default()
    }
}

#[derive(Default)]
struct BuilderState {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
    delay: Duration,
    requests: Vec<Request>,
    version_page: String,
}

#[derive(Clone, Default)]
struct SharedState(Arc<Mutex<BuilderState>>);

impl SharedState {
    fn lock(&self) -> MutexGuard<'_, BuilderState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Builder {
    pub url: String,
    shared: SharedState,
    _server: JoinSet<std::io::Result<()>>,
}

impl Builder {
    /// A request that is not signed with this secret gets a 401, unless its path is under `/open/`.
    pub const SECRET: &str = "whsec_c3RhbmQtaW4tYnVpbGRlci1zZWNyZXQtMzItYnl0ZXM=";

    pub async fn start() -> Result<Self> {
        let shared = SharedState::default();
        shared.lock().status = 200;
        let (url, server) = serve_on_loopback(|_| {
            Router::new()
                .route("/version", get(get_version_page))
                .fallback(handle_deploy)
                .layer(DefaultBodyLimit::disable())
                .with_state(shared.clone())
        })
        .await?;
        Ok(Self { url, shared, _server: server })
    }

    pub fn set_response(&self, status: u16, headers: &[(&'static str, &str)]) {
        let mut state = self.shared.lock();
        state.status = status;
        state.headers = headers.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
    }

    /// Sets the body of every response but that of `/version`.
    pub fn set_response_body(&self, body: &str) {
        body.clone_into(&mut self.shared.lock().body);
    }

    pub fn set_response_delay(&self, delay: Duration) {
        self.shared.lock().delay = delay;
    }

    /// Sets the body of `/version`.
    pub fn set_version_page(&self, page: &str) {
        page.clone_into(&mut self.shared.lock().version_page);
    }

    pub fn request_count(&self) -> usize {
        self.shared.lock().requests.len()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().requests.clone()
    }
}

async fn get_version_page(State(shared): State<SharedState>) -> String {
    shared.lock().version_page.clone()
}

async fn handle_deploy(
    State(shared): State<SharedState>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: Bytes,
) -> impl IntoResponse {
    let is_signed = uri.path().starts_with("/open/")
        || headers
            .get("x-webhook-signature")
            .is_some_and(|signature| *signature == compute_signature(Builder::SECRET, &body));
    let (status, response_headers, response_body, delay) = {
        let mut state = shared.lock();
        let status = if is_signed { state.status } else { 401 };
        state.requests.push(Request {
            arrived_at: Instant::now(),
            method,
            uri,
            headers,
            payload: serde_json::from_slice(&body).unwrap_or_default(),
            body,
            status,
        });
        (status, state.headers.clone(), state.body.clone(), state.delay)
    };
    tokio::time::sleep(delay).await;
    (StatusCode::from_u16(status).unwrap_or_default(), AppendHeaders(response_headers), Body::from(response_body))
}
