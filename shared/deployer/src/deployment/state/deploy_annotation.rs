//! What a history entry stores about its deploy. A deploy has no record of its own: it is derived from these entries.

use headsync_model::{CommandOrigin, CommitSummary, DeployReason, PayloadKind, truncate_text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Empty in an entry that is not about an attempt, and in every entry of an earlier release.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeployAnnotation {
    /// In each `calling` entry.
    #[serde(rename = "id")]
    pub payload_id: Option<String>,
    /// In each `calling` entry, once it is known.
    pub commit: Option<CommitSummary>,
    /// In the first `calling` entry of a deploy.
    pub start: Option<DeployStart>,
    #[serde(rename = "url")]
    pub build_url: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeployStart {
    #[serde(rename = "type")]
    pub kind: PayloadKind,
    #[serde(rename = "reason")]
    pub trigger: DeployReason,
    pub tag: Option<String>,
    pub origin: Option<DeployOrigin>,
}

/// The person who caused a deploy, by a push or by `command`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeployOrigin {
    pub command: Option<DeployCommand>,
    #[serde(rename = "by")]
    pub actor: Option<String>,
    pub reason: Option<String>,
}

impl DeployOrigin {
    pub fn from_command(command: DeployCommand, origin: &CommandOrigin) -> Self {
        let actor = origin.actor.as_deref().map(truncate_text);
        Self { command: Some(command), actor, reason: origin.reason.as_deref().map(truncate_text) }
    }
}

/// The site command that caused a deploy. A retry of a dead letter is a `redeploy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeployCommand {
    Pin,
    Rollback,
    Resume,
    Redeploy,
    Approve,
}
