//! What subscribers receive. The serialized names are the public JSON body.

use headsync_config::NotificationType;
use headsync_model::{DeployReason, PayloadKind, RepoId, Sha, compute_stable_hash};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The idempotency key. It has only hexadecimal digits, and sorts by `timestamp`.
    pub id: String,
    #[serde(rename = "type")]
    pub kind: NotificationType,
    pub timestamp: Timestamp,
    pub data: EventData,
}

impl Event {
    /// `cause` distinguishes the events that have the same `kind` and `timestamp`.
    pub fn new(kind: NotificationType, cause: &str, data: EventData, timestamp: Timestamp) -> Self {
        let hash = compute_stable_hash(&format!("{} {cause}", kind.as_str()));
        Self { id: format!("{:012x}{hash:016x}", timestamp.as_millisecond()), kind, timestamp, data }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("an event has only string keys")
    }
}

/// `site`, `repo` and `sha` are always serialized. The other fields are omitted where they do not apply.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EventData {
    #[serialize_always]
    pub site: Option<String>,
    #[serialize_always]
    pub repo: Option<String>,
    #[serialize_always]
    pub sha: Option<Sha>,
    pub source: Option<String>,
    /// The host's own id, which is not scoped by the source.
    pub repo_id: Option<RepoId>,
    #[serde(rename = "ref")]
    pub git_ref: Option<String>,
    pub pull_request: Option<u64>,

    pub deploy_id: Option<String>,
    pub deploy_type: Option<PayloadKind>,
    pub sequence: Option<u64>,
    pub reason: Option<DeployReason>,
    pub previous_sha: Option<Sha>,
    /// False if the target accepted the deploy, but nothing can confirm that it is live.
    #[serde(rename = "confirmed")]
    pub is_confirmed: Option<bool>,
    /// The link that the builder reported.
    pub url: Option<String>,

    pub error: Option<String>,
    /// The cause of a rollback, or the tag of an approval request.
    pub detail: Option<String>,
    /// In a recovery, the type of the event that reported the problem.
    pub recovered_from: Option<NotificationType>,
    /// In an event that stands for several status rows, their number.
    pub site_count: Option<usize>,
    /// The names of the first few of those sites.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<String>,
}
