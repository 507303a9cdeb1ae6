//! What a repo or a pull request publishes to a site.

use headsync_model::{DeployReason, PushDetails, Sha};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::CandidateList;

#[derive(Clone, Debug, PartialEq)]
pub struct HeadUpdate {
    /// Increases with every change, so that a rollout can discard an outdated update.
    pub observation: u64,
    pub repo_name: String,
    /// The site's `repo` setting when it subscribed.
    pub repo_spec: String,
    pub git_ref: String,
    /// `None` if the branch is missing or has not been read yet, or if the pull request is closed.
    pub sha: Option<Sha>,
    pub reason: DeployReason,
    /// Whether `sha` counts as live without a deploy.
    pub adopt: bool,
    /// Why the site cannot follow the ref.
    pub error: Option<String>,
    /// The site has unsubscribed, and this is its last update.
    pub is_retired: bool,
    /// The webhook that reported the push.
    pub delivery_guid: Option<String>,
    /// Describes `sha`, if a webhook did.
    pub push: Option<Box<PushDetails>>,
    /// If `sha` is unchanged, the branch has left it and returned to it since the last update.
    pub has_returned: bool,
    /// Present for a pull request.
    pub preview: Option<PreviewOffer>,
    /// Present once the site's rollout has reported its base. It may predate the last report.
    pub candidates: Option<CandidateList>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreviewOffer {
    pub branch: String,
    /// The merge base of the pull request.
    pub base: Sha,
    pub created_at: Timestamp,
    /// The pull request is an open draft, and the site has `draft_previews = false`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_draft: bool,
    /// The one of the site's `skip_markers` that the message of the head contains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip_marker: Option<String>,
}

/// A record whose changes are published to sites.
pub(super) trait Publishable {
    fn get_observation(&self) -> u64;

    fn has_unpublished_changes(&self) -> bool;

    /// The update for each site, by site name.
    fn build_updates(&self) -> Vec<(String, HeadUpdate)>;

    /// Records that every site has the update for `observation`. Does nothing if the record has changed since.
    fn mark_published(&mut self, observation: u64);
}
