//! The state of a pull request's preview.

use headsync_model::{Block, Sha};
use serde::{Deserialize, Serialize};

use crate::commit_status::PreviewSummary;
use crate::repository::PreviewOffer;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preview {
    #[serde(rename = "of")]
    pull_request: PreviewOffer,
    is_open: bool,
    /// The target may have something to tear down.
    is_built: bool,
    /// The preview was closed while built. This stays set until a teardown succeeds, even after a reopening.
    #[serde(rename = "owes_teardown")]
    is_teardown_scheduled: bool,
    /// The last deploy or teardown used a former definition of the site.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_orphaned: bool,
    /// The head of the pull request, if it has a skip marker. The rollout's head is then an earlier commit, or none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skipped_head: Option<Block>,
    /// What the pull request's comment was last asked to show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    summary: Option<PreviewSummary>,
}

impl Preview {
    /// A preview that is closed, and was never built.
    pub fn new(pull_request: PreviewOffer) -> Self {
        Self {
            pull_request,
            is_open: false,
            is_built: false,
            is_teardown_scheduled: false,
            is_orphaned: false,
            skipped_head: None,
            summary: None,
        }
    }

    pub fn get_branch(&self) -> &str {
        &self.pull_request.branch
    }

    pub fn get_base_commit(&self) -> &Sha {
        &self.pull_request.base
    }

    pub fn get_skipped_head(&self) -> Option<&Block> {
        self.skipped_head.as_ref()
    }

    pub fn get_summary(&self) -> Option<&PreviewSummary> {
        self.summary.as_ref()
    }

    pub fn is_closed_as_draft(&self) -> bool {
        !self.is_open && self.pull_request.is_draft
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn is_built(&self) -> bool {
        self.is_built
    }

    pub fn is_orphaned(&self) -> bool {
        self.is_orphaned
    }

    /// Whether the next request, if any, has to be a teardown.
    pub fn requires_teardown(&self) -> bool {
        self.is_teardown_scheduled || !self.is_open
    }

    /// Closed, with nothing left at the target.
    pub fn is_torn_down(&self) -> bool {
        !self.is_open && !self.is_built
    }

    pub fn set_pull_request(&mut self, pull_request: PreviewOffer) {
        self.pull_request = pull_request;
    }

    pub fn set_skipped_head(&mut self, block: Option<Block>) {
        self.skipped_head = block;
    }

    pub fn set_summary(&mut self, summary: PreviewSummary) {
        self.summary = Some(summary);
    }

    pub fn open(&mut self) {
        self.is_open = true;
    }

    pub fn close(&mut self) {
        self.is_open = false;
        self.skipped_head = None;
    }

    pub fn schedule_teardown(&mut self) {
        self.is_built = true;
        self.is_teardown_scheduled = true;
    }

    pub fn record_deploy_start(&mut self, is_orphaned: bool) {
        self.is_orphaned = is_orphaned;
        self.is_built = true;
    }

    pub fn record_teardown(&mut self) {
        self.is_built = false;
        self.is_teardown_scheduled = false;
    }
}
