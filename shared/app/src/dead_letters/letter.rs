//! The API's view of a dead letter, for each type of record that can have one.

use headsync_debouncer::{Debouncer, WindowStatus};
use headsync_deployer::deployment::Deploy;
use headsync_model::{NotificationId, Sha, Task};
use headsync_notifier::{Delivery, EventData};
use headsync_router::{Event, EventSubject};
use headsync_storage::{Attempts, Corruption};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::access::Scope;

/// The work that failed. `record` is a stored record that cannot be read.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeadLetterKind {
    #[default]
    Deploy,
    Call,
    Event,
    Notification,
    Record,
}

impl DeadLetterKind {
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;
}

/// A deploy, a debounced call, an event or a notification that has used all of its attempts, or a corrupt record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeadLetter {
    /// The id to retry it with.
    pub id: String,
    #[serde(default)]
    pub kind: DeadLetterKind,
    /// A site's name, a call's destination, an event's queue, a notification's name or a record's key.
    pub subject: String,
    /// The name of the site, if it belongs to one.
    pub site: Option<String>,
    /// The repo as `owner/name`, if it concerns one.
    pub repo: Option<String>,
    /// The number of the pull request, if it concerns one.
    pub pull_request: Option<u64>,
    /// The commit, if it concerns one.
    pub sha: Option<Sha>,
    /// For a deploy, the payload that the target was sent. Otherwise a summary without secrets.
    #[schema(value_type = Object)]
    pub payload: Value,
    /// The error of the last attempt.
    pub error: String,
    /// The number of failed attempts.
    pub attempts: u32,
    pub first_attempt_at: Timestamp,
    pub last_attempt_at: Timestamp,
}

/// The result of retrying a dead letter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RetryResult {
    /// The id of the dead letter.
    pub id: String,
    /// The dead letter's `subject`.
    pub subject: String,
    /// False if newer work had already replaced the dead letter.
    #[serde(rename = "revived")]
    pub is_retried: bool,
    /// True if the site is paused, so that nothing is sent until it is resumed.
    #[serde(default)]
    pub is_held: bool,
    /// In a bulk retry, why this letter was not retried. Its `subject` is then empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl DeadLetter {
    fn new(kind: DeadLetterKind, id: &str, subject: &str, payload: Value, attempts: &Attempts) -> Self {
        Self {
            id: id.into(),
            kind,
            subject: subject.into(),
            payload,
            error: attempts.last_error.clone().unwrap_or_default(),
            attempts: attempts.failure_count,
            first_attempt_at: attempts.first_attempt_at,
            last_attempt_at: attempts.last_attempt_at,
            ..Self::default()
        }
    }

    /// `repo_name` is the current name, whereas the payload has the name at the time of the deploy.
    pub(super) fn for_deploy(deploy: &Deploy, repo_name: &str) -> Self {
        let payload = deploy.get_payload();
        Self {
            site: Some(payload.site.clone()),
            repo: Some(repo_name.into()),
            pull_request: payload.pull_request,
            sha: Some(payload.sha.clone()),
            ..Self::new(DeadLetterKind::Deploy, &payload.id, &payload.site, json!(payload), deploy.get_attempts())
        }
    }

    pub(super) fn for_call(debouncer: &Debouncer) -> Option<Self> {
        let call = debouncer.get_in_flight()?;
        let window = WindowStatus::from(debouncer);
        let payload = json!({
            "type": "call",
            "id": call.id,
            "method": if call.request.is_get { "GET" } else { "POST" },
            "destination": window.destination,
            "description": window.description,
            "window": window.id,
        });
        Some(Self::new(DeadLetterKind::Call, &call.id, &debouncer.label, payload, &call.attempts))
    }

    pub(super) fn for_event(event: &Event) -> Option<Self> {
        let arrival = event.arrival.as_ref()?;
        let id = arrival.id.to_string();
        let queue = &arrival.id.queue;
        let payload =
            json!({ "type": "event", "id": id, "queue": queue, "kind": arrival.kind, "delivery": arrival.guid });
        let EventSubject { repo, pull_request, sha } = arrival.subject.clone();
        let letter =
            Self::new(DeadLetterKind::Event, &id, &format!("queue {queue}"), payload, event.attempts.as_ref()?);
        Some(Self { repo, pull_request, sha, ..letter })
    }

    pub(super) fn for_notification(id: &NotificationId, delivery: &Delivery) -> Option<Self> {
        let Delivery::Pending { event, attempts, .. } = delivery else { return None };
        let payload = json!({ "type": "notification", "id": id.to_string(), "event": event });
        let subject = format!("notification {}", id.subscription);
        let EventData { site, repo, pull_request, sha, .. } = event.data.clone();
        let letter = Self::new(DeadLetterKind::Notification, &id.to_string(), &subject, payload, attempts);
        Some(Self { site, repo, pull_request, sha, ..letter })
    }

    /// The record cannot be read, so only its key identifies what it belongs to.
    pub(super) fn for_corruption(id: String, corruption: Corruption, repo: Option<String>) -> Self {
        let Corruption { key, error, found_at, .. } = corruption;
        let (site, pull_request) = match key.decode_task() {
            Some(Task::AdvanceRollout(id) | Task::PublishStatus(id)) => (Some(id.site), id.pull_request),
            Some(Task::PollPullRequest { number, .. }) => (None, Some(number)),
            _ => (None, None),
        };
        Self {
            payload: json!({ "type": "record", "id": id, "key": key.to_string() }),
            id,
            kind: DeadLetterKind::Record,
            subject: format!("record {key}"),
            site,
            repo,
            pull_request,
            sha: None,
            error,
            attempts: 0,
            first_attempt_at: found_at,
            last_attempt_at: found_at,
        }
    }

    /// Only a deploy belongs to a site. Every other letter also concerns a queue, a destination, a subscriber or
    /// the store, which are shared by all sites.
    pub(super) fn is_in_scope(&self, scope: &Scope) -> bool {
        match (self.kind, &self.site, &self.repo) {
            (DeadLetterKind::Deploy, Some(site), Some(repo)) => scope.contains(site, repo),
            _ => scope.is_unrestricted(),
        }
    }
}
