//! The queries of a rollout that concern its site's policy.

use headsync_config::Site;
use headsync_model::{Approval, Block, Release, Sha};
use jiff::Timestamp;

use crate::deployment::state::rollout::Rollout;
use crate::policy::{TAG_PREFIX, list_blocks};

impl Rollout {
    /// Why the newest commit is not eligible.
    pub fn get_block(&self) -> Option<&Block> {
        match &self.preview {
            Some(preview) => preview.get_skipped_head(),
            None => self.desired.get_policy()?.get_block(),
        }
    }

    /// The approvals of commits that have not been deployed.
    pub fn get_approvals(&self) -> &[Approval] {
        self.desired.get_policy().map_or(&[], |policy| policy.get_approvals())
    }

    /// The commits that are newer than the site's base, newest first.
    pub fn iter_candidates(&self) -> impl Iterator<Item = &Release> {
        let candidates = self.desired.get_policy().and_then(|policy| policy.get_candidates(self.get_head()));
        candidates.into_iter().flatten().map(|candidate| &candidate.release)
    }

    /// The tag of the desired commit, if the site follows tags and that tag is known.
    pub fn get_desired_tag(&self) -> Option<&str> {
        self.find_tag(self.get_desired_commit()?)
    }

    /// Whether the policy keeps the next attempt from starting.
    pub fn is_suspended_by_policy(&self) -> bool {
        self.desired.is_suspended()
    }

    /// Why the desired commit's checks or tag cannot be read before its deploy.
    pub fn get_verification_error(&self) -> Option<&str> {
        self.desired.get_policy().filter(|_| !self.desired.has_hold())?.get_verification_error()
    }

    /// Each candidate, newest first, with the gates that block it.
    pub fn explain_candidates(&self, site: &Site, now: Timestamp) -> Vec<(Release, Vec<Block>)> {
        let Some(policy) = self.desired.get_policy() else { return Vec::new() };
        let candidates = list_blocks(policy.build_inputs(site, self.get_head(), now));
        candidates.map(|(release, blocks)| (release.clone(), blocks)).collect()
    }

    /// The `ref` of a payload. For a site that follows tags it is the commit's tag, or else the commit itself.
    pub(in crate::deployment) fn format_payload_ref(&self, commit: &Sha) -> String {
        match self.find_tag(commit) {
            Some(tag) => format!("{TAG_PREFIX}{tag}"),
            None if self.get_git_ref().starts_with(TAG_PREFIX) => commit.to_string(),
            None => self.get_git_ref().to_owned(),
        }
    }

    pub(in crate::deployment) fn get_deploy_commit(&self) -> Option<&Sha> {
        self.get_deploy().map(|deploy| &deploy.get_payload().sha)
    }

    /// Whether an attempt is open, or continues in another slice of a sync.
    pub(in crate::deployment) fn is_attempt_in_progress(&self) -> bool {
        self.in_flight.has_open_attempt() || self.is_mid_sync()
    }

    /// What the target shows, if no deploy is in flight and none has failed since the last success.
    pub(in crate::deployment) fn get_settled_commit(&self) -> Option<&Sha> {
        self.applied.get_expected_commit().filter(|_| !self.in_flight.has_deploy())
    }

    fn find_tag(&self, commit: &Sha) -> Option<&str> {
        let policy = self.desired.get_policy().filter(|_| self.get_git_ref().starts_with(TAG_PREFIX))?;
        policy.find_known_release(commit)?.tag.as_deref()
    }
}
