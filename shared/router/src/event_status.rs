//! Events as the admin API shows them.

use headsync_model::Sha;
use headsync_storage::Attempts;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::delivery::Delivery;
use crate::event::{Arrival, Event, EventOutcome};

/// `unhandled` means that no rule consumed the event, and no effect failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventState {
    Pending,
    Retrying,
    Dead,
    Consumed,
    Unhandled,
}

impl EventState {
    fn get_severity(self) -> u8 {
        match self {
            Self::Consumed | Self::Unhandled => 0,
            Self::Pending => 1,
            Self::Retrying => 2,
            Self::Dead => 3,
        }
    }
}

/// One webhook in one of the router's queues.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EventStatus {
    pub id: String,
    pub queue: String,
    pub arrived_at: Timestamp,
    /// The source's event header, such as `X-GitHub-Event`.
    pub kind: String,
    /// The source's delivery header, such as `X-GitHub-Delivery`.
    pub delivery: String,
    /// The repo that the webhook names, as `owner/name`.
    pub repo: Option<String>,
    /// The number of the pull request that the webhook names.
    pub pull_request: Option<u64>,
    /// The commit that the webhook names.
    pub sha: Option<Sha>,
    /// The most severe state of the event and of the copies that it enqueued.
    pub state: EventState,
    /// True if the event itself is dead, and not only a copy, so that `id` can be retried.
    #[serde(default)]
    pub is_dead_letter: bool,
    /// The error of the last attempt.
    pub error: Option<String>,
    /// The start of the last evaluation's output.
    pub output: String,
}

/// An event's status, with its webhook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EventDetails {
    #[serde(flatten)]
    pub status: EventStatus,
    #[serde(flatten)]
    pub webhook: Delivery,
    /// True if `body` is only the start of the stored body.
    #[serde(default)]
    pub is_truncated: bool,
    /// The copies that the event enqueued, directly or through other queues.
    #[serde(default)]
    pub copies: Vec<EventStatus>,
}

/// One of the router's queues.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueueStatus {
    pub name: String,
    /// False if the rules no longer declare the queue, and it is listed for its dead events.
    pub is_declared: bool,
    /// The number of its events among the newest 1,000 dead events of all queues.
    pub dead_count: usize,
}

/// The result of running a stored event through the current rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "replay")]
pub enum ReplayResult {
    /// The webhook was stored as a new event.
    #[serde(rename = "stored")]
    Stored { id: String },
    /// The rules were evaluated without effects.
    #[serde(rename = "dry")]
    DryRun {
        is_consumed: bool,
        /// The limit that stopped the evaluation, if any.
        limit: Option<String>,
        output: Vec<String>,
        /// For each directive, its line number and its result: true, false or null.
        #[schema(value_type = Vec<Vec<serde_json::Value>>)]
        trace: Vec<(usize, Option<bool>)>,
    },
}

impl EventStatus {
    /// Returns `None` if the event does not exist.
    pub(crate) fn from_event(event: Event) -> Option<Self> {
        let Arrival { id, kind, guid, subject, .. } = event.arrival?;
        let attempts = event.attempts;
        let state = match event.outcome {
            EventOutcome::Consumed => EventState::Consumed,
            EventOutcome::Unhandled => EventState::Unhandled,
            EventOutcome::Pending => get_pending_state(attempts.as_ref()),
        };
        Some(Self {
            id: id.to_string(),
            arrived_at: id.get_arrival_time(),
            queue: id.queue,
            kind,
            delivery: guid,
            repo: subject.repo,
            pull_request: subject.pull_request,
            sha: subject.sha,
            state,
            is_dead_letter: state == EventState::Dead,
            error: attempts.and_then(|attempts| attempts.last_error),
            output: event.output,
        })
    }

    /// Takes the state and the error of the event's `copy` in a named queue, if that is more severe.
    pub(crate) fn merge_copy(&mut self, copy: &Self) {
        if copy.state.get_severity() > self.state.get_severity() {
            self.state = copy.state;
            self.error = copy.error.as_ref().map(|error| format!("in queue {}, as {}: {error}", copy.queue, copy.id));
        }
    }
}

fn get_pending_state(attempts: Option<&Attempts>) -> EventState {
    match attempts {
        Some(attempts) if attempts.is_dead_letter() => EventState::Dead,
        Some(attempts) if attempts.failure_count > 0 => EventState::Retrying,
        _ => EventState::Pending,
    }
}
