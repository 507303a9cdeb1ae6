//! `GET /healthz`: 200 while the store accepts writes.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use headsync_app::check_store_writable;
use headsync_storage::RecordStore;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::error::HttpError;

/// The route needs no credentials, so all requests within this time share one write.
const RESULT_MAX_AGE: Duration = Duration::from_secs(1);
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

struct StoreCheck {
    records: RecordStore,
    last_result: Mutex<Option<CheckResult>>,
}

#[derive(Clone, Copy)]
struct CheckResult {
    finished_at: Instant,
    is_writable: bool,
}

impl StoreCheck {
    async fn is_writable(&self) -> bool {
        let mut last_result = self.last_result.lock().await;
        if let Some(CheckResult { finished_at, is_writable }) = *last_result
            && finished_at.elapsed() < RESULT_MAX_AGE
        {
            return is_writable;
        }
        let result = match timeout(WRITE_TIMEOUT, check_store_writable(&self.records)).await {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(_) => Err(format!("the write timed out after {WRITE_TIMEOUT:?}")),
        };
        if let Err(cause) = &result
            && last_result.is_none_or(|previous| previous.is_writable)
        {
            tracing::error!(cause, "/healthz: the store cannot be written");
        }
        *last_result = Some(CheckResult { finished_at: Instant::now(), is_writable: result.is_ok() });
        result.is_ok()
    }
}

pub fn create_health_router(records: RecordStore) -> Router {
    let check = Arc::new(StoreCheck { records, last_result: Mutex::default() });
    Router::new().route("/healthz", get(get_health)).with_state(check)
}

async fn get_health(State(check): State<Arc<StoreCheck>>) -> Result<&'static str, HttpError> {
    // Spawned, so that the result is cached even if the client disconnects.
    if tokio::spawn(async move { check.is_writable().await }).await.unwrap_or(false) {
        Ok("ok\n")
    } else {
        Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the store cannot be written"))
    }
}
