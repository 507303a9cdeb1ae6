use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::{GITHUB_SOURCE_NAME, RepoId};
use crate::sha::Sha;

/// The request that a target receives. It is stored before the first attempt, so every retry is identical.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Payload {
    #[serde(rename = "type")]
    pub kind: PayloadKind,
    /// The idempotency key.
    pub id: String,
    pub site: String,
    /// The name of the site's source.
    // A format 1 payload has none, and its retry must have the same body.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
    pub repo: String,
    /// The host's own id, which is not scoped by the source.
    pub repo_id: RepoId,
    #[serde(rename = "ref")]
    pub git_ref: String,
    pub sha: Sha,
    /// The commit of the last successful deploy.
    pub previous_sha: Option<Sha>,
    /// Increases with every new deploy of this site and repo, so that a target can reject stale work.
    pub sequence: u64,
    pub reason: DeployReason,
    pub pull_request: Option<u64>,
    /// A preview's head branch, which may belong to a fork and may have any name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entity: Option<Entity>,
    /// The ids that triggers have sent since the last deploy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_ids: Option<ChangedIds>,
    /// Contains a token, so it is added for each call and never stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callback_url: Option<String>,
    /// Like `callback_url`, it is never stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive_url: Option<String>,
}

impl Payload {
    pub fn get_source_name(&self) -> &str {
        if self.source.is_empty() { GITHUB_SOURCE_NAME } else { &self.source }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a payload has only string keys")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PayloadKind {
    Deploy,
    Sync,
    Teardown,
}

/// One unit of content, and what a sync does with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Entity {
    pub kind: String,
    /// The path segments that the entity's pattern captured, by name.
    pub keys: BTreeMap<String, String>,
    pub action: EntityAction,
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.kind)?;
        self.keys.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EntityAction {
    Upsert,
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeployReason {
    Webhook,
    Reconciler,
    /// The site has read its branch for the first time. `first_sight` is the released name.
    #[default]
    FirstSight,
    Trigger,
    Manual,
    /// `auto_rollback` restores the last good commit.
    Rollback,
}

/// Serialized as a list, or as the string `everything`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangedIds {
    Everything,
    #[serde(untagged)]
    Only(BTreeSet<String>),
}

impl ChangedIds {
    const MAX_COUNT: usize = 1000;
    const MAX_BYTES: usize = 48 << 10;

    /// A union that exceeds either limit becomes [`Self::Everything`].
    pub fn union(self, other: Option<Self>) -> Self {
        let Self::Only(mut ids) = self else { return Self::Everything };
        match other {
            Some(Self::Everything) => return Self::Everything,
            Some(Self::Only(other_ids)) => ids.extend(other_ids),
            None => {}
        }
        let is_within_limits =
            ids.len() <= Self::MAX_COUNT && serde_json::json!(ids).to_string().len() <= Self::MAX_BYTES;
        if is_within_limits { Self::Only(ids) } else { Self::Everything }
    }
}
