//! Windows as the admin API shows them.

use headsync_storage::AttemptPhase;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::state::{Debouncer, StoredDestination};

const FINGERPRINT_LENGTH: usize = 6;

/// `open` waits for further calls. The other states are those of the request that a window has fired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WindowState {
    #[default]
    Open,
    Sending,
    Retrying,
    Dead,
}

/// An open debounce window, or a request that is being retried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WindowStatus {
    pub id: String,
    /// The destination's name, or its URL without the path and the query.
    pub destination: String,
    /// The method and `destination`. For a URL, also a fingerprint of the whole URL, and who supplied it.
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub state: WindowState,
    pub opened_at: Option<Timestamp>,
    /// When the window fires, or when the failed request is retried.
    pub fires_at: Option<Timestamp>,
    /// The error of the last attempt.
    pub error: Option<String>,
}

impl From<&Debouncer> for WindowStatus {
    fn from(debouncer: &Debouncer) -> Self {
        let window = debouncer.open.as_ref().map(|open| open.window);
        let attempts = debouncer.get_in_flight().map(|in_flight| &in_flight.attempts);
        let retry_at = match attempts.map(|attempts| attempts.phase) {
            Some(AttemptPhase::Waiting(time)) => Some(time),
            _ => None,
        };
        let state = match attempts.filter(|_| window.is_none()) {
            None => WindowState::Open,
            Some(attempts) if attempts.is_dead_letter() => WindowState::Dead,
            Some(attempts) if attempts.failure_count > 0 => WindowState::Retrying,
            Some(_) => WindowState::Sending,
        };
        Self {
            id: debouncer.id.clone(),
            destination: debouncer.label.clone(),
            description: describe_destination(debouncer),
            state,
            opened_at: window.map(|window| window.opened_at),
            fires_at: window.map(|window| window.fires_at).or(retry_at),
            error: attempts.and_then(|attempts| attempts.last_error.clone()),
        }
    }
}

/// Any part of a URL's path or query can be a credential, so the start of its MAC stands for them.
fn describe_destination(debouncer: &Debouncer) -> String {
    let label = &debouncer.label;
    let Some(request) = debouncer.list_requests().next() else { return label.clone() };
    let method = if request.is_get { "GET" } else { "POST" };
    let supplier = match request.destination {
        StoredDestination::Named(_) => return format!("{method} {label}"),
        StoredDestination::UntrustedUrl(_) => "a caller",
        StoredDestination::TrustedUrl(_) => "the rules",
    };
    let fingerprint = &debouncer.id[..debouncer.id.floor_char_boundary(FINGERPRINT_LENGTH)];
    format!("{method} {label} (URL {fingerprint}, from {supplier})")
}
