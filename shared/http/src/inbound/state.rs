//! The state that the public routes share.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use headsync_app::Receiver;
use headsync_config::Secret;
use headsync_config_store::ActiveConfig;
use headsync_model::Counter;
use headsync_secrets::Secrets;

use super::poll_throttle::PollThrottle;
use super::query::has_token;
use crate::error::HttpError;

/// Any client can send an invalid signature, so the warning is rate-limited.
const SIGNATURE_WARNING_INTERVAL: Duration = Duration::from_mins(1);

pub(super) type Inbound = State<Arc<InboundState>>;

pub(super) struct InboundState {
    pub receiver: Arc<Receiver>,
    pub secrets: Arc<Secrets>,
    pub poll_throttle: PollThrottle,
    signature_warned_at: Mutex<Option<Instant>>,
}

impl InboundState {
    pub fn new(receiver: Arc<Receiver>, secrets: Arc<Secrets>) -> Self {
        Self { receiver, secrets, poll_throttle: PollThrottle::default(), signature_warned_at: Mutex::default() }
    }

    pub async fn get_config(&self) -> Result<Arc<ActiveConfig>, HttpError> {
        match self.receiver.get_config().await {
            Ok(config) if config.version > 0 => Ok(config),
            Ok(_) => Err(HttpError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "there is no configuration yet: run `headsync apply`",
            )),
            Err(error) => Err(HttpError::unavailable("the request was not stored", error)),
        }
    }

    pub async fn verify_token(&self, request: &Parts, secret: &Secret) -> Result<(), HttpError> {
        let expected = self.secrets.get(secret).await;
        let expected = expected.map_err(|error| HttpError::unavailable("the token cannot be checked", error))?;
        if has_token(request, &expected) {
            Ok(())
        } else {
            Err(HttpError::unauthorized("the token is missing or wrong"))
        }
    }

    pub fn report_signature_failure(&self, source: &str, cause: &str) {
        self.receiver.metrics().increment_counter(Counter::SignatureFailures);
        let mut warned_at = self.signature_warned_at.lock().unwrap_or_else(PoisonError::into_inner);
        if warned_at.is_none_or(|at| at.elapsed() >= SIGNATURE_WARNING_INTERVAL) {
            *warned_at = Some(Instant::now());
            tracing::warn!(source, cause, "a webhook was refused; `signature_failures` counts each one");
        }
    }
}
