//! What a site's policy selects, and why it blocks a commit.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::hold::CommandOrigin;
use crate::sha::Sha;
use crate::text::truncate_text;

/// A commit that a site can deploy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Release {
    pub sha: Sha,
    /// The tag that names the commit, if the site follows tags.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
}

impl From<Sha> for Release {
    fn from(sha: Sha) -> Self {
        Self { sha, tag: None }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.tag {
            Some(tag) => write!(f, "{tag} ({})", self.sha.as_short_str()),
            None => f.write_str(self.sha.as_short_str()),
        }
    }
}

/// A condition of a site's policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Gate {
    /// The commit failed its confirmation, and `auto_rollback` restored the last good commit.
    RolledBack,
    /// The commit's message contains one of `skip_markers`.
    SkipMarker,
    /// A required check is missing, pending or failed.
    Checks,
    /// The site in `require.site` has not confirmed the commit, or has rolled it back.
    Promotion,
    /// The site in `require.site` confirmed the commit less than `soak` ago.
    Soak,
    /// Nobody has approved the commit.
    Approval,
    /// A `freeze` window is open.
    Freeze,
}

/// Why a site's policy does not admit a commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Block {
    pub sha: Sha,
    /// The tag that names the commit, if the site follows tags.
    pub tag: Option<String>,
    pub gate: Gate,
    /// The cause as a clause, such as `check "build" failed`.
    pub detail: String,
    /// When the gate opens. Null unless it depends only on time.
    pub until: Option<Timestamp>,
}

impl Block {
    pub fn new(release: &Release, gate: Gate, detail: &str, until: Option<Timestamp>) -> Self {
        Self { sha: release.sha.clone(), tag: release.tag.clone(), gate, detail: truncate_text(detail), until }
    }

    pub fn for_freeze(release: &Release, freeze_end: Timestamp) -> Self {
        Self::new(release, Gate::Freeze, "the site is frozen", Some(freeze_end))
    }

    pub fn to_release(&self) -> Release {
        Release { sha: self.sha.clone(), tag: self.tag.clone() }
    }
}

/// An operator's permission to deploy one commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub sha: Sha,
    pub at: Timestamp,
    /// Who approved the commit.
    #[serde(rename = "by")]
    pub actor: Option<String>,
}

impl Approval {
    pub fn new(sha: Sha, origin: &CommandOrigin, now: Timestamp) -> Self {
        Self { sha, at: now, actor: origin.actor.as_deref().map(truncate_text) }
    }
}
