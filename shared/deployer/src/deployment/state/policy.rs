//! The inputs and the last result of a site's policy.

use std::time::Duration;

use headsync_config::Site;
use headsync_model::{Approval, Block, DeployReason, Release, Sha};
use headsync_storage::ExponentialBackoff;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::{Candidate, CandidateList, ConfirmedCommit, PolicyInputs, hash_policy};

/// Applies to approvals, rolled-back commits and former releases. The oldest entry is dropped first.
const MAX_LIST_LENGTH: usize = 16;
/// A report of the base is repeated at this interval until the repo publishes the candidates for it.
const BASE_REPORT_INTERVAL: Duration = Duration::from_mins(5);
const VERIFICATION_BACKOFF: ExponentialBackoff =
    ExponentialBackoff { initial_delay: Duration::from_secs(2), multiplier: 2, max_delay: Duration::from_mins(1) };

/// The desired commit according to a policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Selection {
    /// The newest eligible candidate. Its inputs are read again before each attempt.
    Admitted(Release),
    /// No candidate is eligible. This commit has been sent already, and may be rebuilt.
    Retained(Release),
    /// No candidate is eligible, and no attempt of this commit may start.
    Suspended(Release),
}

impl Selection {
    pub fn get_release(&self) -> &Release {
        let (Self::Admitted(release) | Self::Retained(release) | Self::Suspended(release)) = self;
        release
    }
}

/// The last read before an attempt failed, or contradicted the stored inputs.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct VerificationFailure {
    retry_at: Timestamp,
    count: u32,
    error: Option<String>,
}

/// A report of the base for which the repo has published no candidates yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct BaseReport {
    base: Option<Release>,
    repeat_at: Timestamp,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PolicyState {
    /// A worker whose configuration has another policy must not evaluate the policy.
    policy_hash: u32,

    /// The last commit that the target accepted. Candidates are newer than it.
    base: Option<Release>,
    /// What the current target has accepted. `None` after the target has changed, whereas `base` stays.
    current_commit: Option<Sha>,
    /// The admitted commit whose deploy has begun and not succeeded.
    attempted_release: Option<Release>,
    /// A newer commit was admitted in place of `attempted_release`, and no redeploy has been requested since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_attempt_superseded: bool,
    /// Former bases that have a tag, so that a rollback's payload can name it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    former_releases: Vec<Release>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rolled_back_commits: Vec<Sha>,

    candidates: Option<CandidateList>,
    base_report: Option<BaseReport>,
    /// How the newest commit was found.
    push_reason: DeployReason,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    approvals: Vec<Approval>,
    /// A copy of the confirmations of the site in `require.site`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    confirmations: Vec<ConfirmedCommit>,
    /// The number of the last request to read `confirmations`, and of the last that was served.
    confirmation_request: u32,
    served_confirmation_request: u32,

    selection: Option<Selection>,
    block: Option<Block>,
    evaluate_at: Option<Timestamp>,
    /// The last commit for which an approval was requested.
    requested_approval: Option<Sha>,
    verification_failure: Option<VerificationFailure>,
}

/// The commits that the target has been sent.
impl PolicyState {
    pub fn get_base(&self) -> Option<&Release> {
        self.base.as_ref()
    }

    pub fn get_current_commit(&self) -> Option<&Sha> {
        self.current_commit.as_ref()
    }

    pub fn get_attempted(&self) -> Option<&Release> {
        self.attempted_release.as_ref()
    }

    /// `sha` with its tag, if that is known.
    pub fn find_release(&self, sha: &Sha) -> Release {
        self.find_known_release(sha).cloned().unwrap_or_else(|| sha.clone().into())
    }

    pub fn find_known_release(&self, sha: &Sha) -> Option<&Release> {
        let selected = self.selection.iter().map(Selection::get_release);
        let listed = self.candidates.iter().flat_map(CandidateList::get_entries).map(|entry| &entry.release);
        let mut known = selected.chain(&self.base).chain(self.former_releases.iter().rev()).chain(listed);
        known.find(|release| release.sha == *sha)
    }

    pub fn set_attempted(&mut self, attempted: Option<Release>) {
        self.attempted_release = attempted;
        self.is_attempt_superseded = false;
    }

    pub fn is_attempt_superseded(&self) -> bool {
        self.is_attempt_superseded
    }

    pub fn set_attempt_superseded(&mut self, is_superseded: bool) {
        self.is_attempt_superseded = is_superseded;
    }

    pub fn set_current_commit(&mut self, current: Option<Sha>) {
        self.current_commit = current;
    }

    /// Makes the current commit the base. After a pin this can be an older commit, so that the commits above it
    /// pass their gates again. `head` is the rollout's head.
    pub fn update_base(&mut self, head: Option<&Sha>) {
        let Some(current) = &self.current_commit else { return };
        let listed = self.get_candidates(head).unwrap_or_default().iter().map(|entry| &entry.release);
        // A tag that was deleted during its deploy is the base, and not a lower tag of the same commit.
        let unlisted = self.attempted_release.iter().filter(|sent| listed.clone().all(|release| release != *sent));
        let newer = unlisted.chain(listed.clone()).find(|release| release.sha == *current).cloned();
        let is_base = self.base.as_ref().is_some_and(|base| base.sha == *current);
        if let Some(base) = newer.or_else(|| (!is_base).then(|| self.find_release(current))) {
            self.attempted_release.take_if(|attempted| attempted.sha == base.sha);
            self.set_base(base);
        }
    }

    /// Excludes `sha` and every older candidate.
    pub fn reject_commit(&mut self, sha: Sha) {
        push_bounded(&mut self.rolled_back_commits, sha);
        self.attempted_release = None;
    }

    /// Continues from `base`, the last commit of a site that was renamed. `predecessor` is that site's policy.
    pub fn inherit_state(&mut self, base: Release, predecessor: Option<&Self>) {
        self.base = Some(base);
        if let Some(predecessor) = predecessor {
            self.attempted_release.clone_from(&predecessor.attempted_release);
            self.rolled_back_commits.clone_from(&predecessor.rolled_back_commits);
            self.approvals.extend_from_slice(&predecessor.approvals);
        }
    }

    fn set_base(&mut self, base: Release) {
        self.approvals.retain(|approval| approval.sha != base.sha);
        self.rolled_back_commits.retain(|sha| *sha != base.sha);
        if let Some(former) = self.base.replace(base).filter(|former| former.tag.is_some()) {
            push_bounded(&mut self.former_releases, former);
        }
    }
}

/// The inputs of the decision.
impl PolicyState {
    pub fn has_policy_hash_of(&self, site: &Site) -> bool {
        self.policy_hash == hash_policy(site)
    }

    /// `None` until the repo has listed the commits between the base and `head` under the current policy.
    pub fn get_candidates(&self, head: Option<&Sha>) -> Option<&[Candidate]> {
        let list = self.candidates.as_ref().filter(|list| list.has_policy_hash(self.policy_hash))?;
        list.get_entries_above(self.get_base()).filter(|_| list.get_head() == head)
    }

    pub fn get_approvals(&self) -> &[Approval] {
        &self.approvals
    }

    pub fn get_push_reason(&self) -> DeployReason {
        self.push_reason
    }

    /// The number of the request to read the required site's confirmations, if one is pending.
    pub fn get_confirmation_request(&self) -> Option<u32> {
        (self.confirmation_request != self.served_confirmation_request).then_some(self.confirmation_request)
    }

    pub fn build_inputs<'a>(&'a self, site: &'a Site, head: Option<&Sha>, now: Timestamp) -> PolicyInputs<'a> {
        PolicyInputs {
            site,
            candidates: self.get_candidates(head).unwrap_or_default(),
            confirmations: &self.confirmations,
            approvals: &self.approvals,
            rolled_back: &self.rolled_back_commits,
            attempted: self.attempted_release.as_ref(),
            ignores_skip_markers: false,
            freeze_end: site.get_freeze_end(now),
            now,
        }
    }

    pub fn apply_site_policy(&mut self, site: &Site) {
        self.policy_hash = hash_policy(site);
        self.confirmations.clear();
        self.served_confirmation_request = self.confirmation_request;
        if site.require.site.is_some() {
            self.request_confirmations();
        }
        if !site.auto_rollback {
            self.rolled_back_commits.clear();
        }
    }

    /// Returns whether the base has to be reported now, so that the repo lists the candidates.
    pub fn try_begin_base_report(&mut self, needs_list: bool, head: Option<&Sha>, now: Timestamp) -> bool {
        let has_same_base = self.candidates.as_ref().is_some_and(|list| list.get_base() == self.get_base());
        if !needs_list || has_same_base && self.get_candidates(head).is_some() {
            self.base_report = None;
            return false;
        }
        let is_due = self.base_report.as_ref().is_none_or(|report| report.base != self.base || report.repeat_at <= now);
        if is_due {
            self.base_report = Some(BaseReport { base: self.base.clone(), repeat_at: now + BASE_REPORT_INTERVAL });
        }
        is_due
    }

    pub fn set_candidates(&mut self, candidates: Option<CandidateList>) {
        self.candidates = candidates;
    }

    pub fn set_push_reason(&mut self, reason: DeployReason) {
        self.push_reason = reason;
    }

    /// Returns `false` if the commit already has an approval.
    pub fn add_approval(&mut self, approval: Approval) -> bool {
        let is_new = !self.approvals.iter().any(|known| known.sha == approval.sha);
        if is_new {
            push_bounded(&mut self.approvals, approval);
        }
        is_new
    }

    pub fn request_confirmations(&mut self) {
        self.confirmation_request = self.confirmation_request.wrapping_add(1);
    }

    /// Ignores `confirmations` if a later request has been made, because they may predate its cause.
    pub fn set_confirmations(&mut self, request: u32, confirmations: &[ConfirmedCommit]) {
        if self.get_confirmation_request() == Some(request) {
            self.confirmations = confirmations.to_vec();
            self.served_confirmation_request = request;
        }
    }
}

/// The result of the decision.
impl PolicyState {
    pub fn get_selection(&self) -> Option<&Selection> {
        self.selection.as_ref()
    }

    pub fn get_block(&self) -> Option<&Block> {
        self.block.as_ref()
    }

    /// When the policy next needs a step.
    pub fn get_due_time(&self) -> Option<Timestamp> {
        let read_at = self.get_confirmation_request().map(|_| Timestamp::UNIX_EPOCH);
        let report_at = self.base_report.as_ref().map(|report| report.repeat_at);
        [read_at, report_at, self.evaluate_at].into_iter().flatten().min()
    }

    pub fn get_verification_time(&self) -> Option<Timestamp> {
        Some(self.verification_failure.as_ref()?.retry_at)
    }

    pub fn get_verification_error(&self) -> Option<&str> {
        self.verification_failure.as_ref()?.error.as_deref()
    }

    pub fn set_selection(&mut self, selection: Option<Selection>) {
        if self.selection != selection {
            self.selection = selection;
            self.verification_failure = None;
        }
    }

    /// Returns the previous block.
    pub fn replace_block(&mut self, block: Option<Block>) -> Option<Block> {
        std::mem::replace(&mut self.block, block)
    }

    pub fn schedule_evaluation(&mut self, evaluate_at: Option<Timestamp>) {
        self.evaluate_at = evaluate_at;
    }

    /// Has the next step evaluate the policy.
    pub fn request_evaluation(&mut self, now: Timestamp) {
        self.evaluate_at = Some(now);
    }

    /// Returns `false` if the last request was for the same commit.
    pub fn try_request_approval(&mut self, sha: &Sha) -> bool {
        self.requested_approval.replace(sha.clone()).as_ref() != Some(sha)
    }

    pub fn record_verification_failure(&mut self, error: Option<String>, earliest_retry: Timestamp, now: Timestamp) {
        let count = self.verification_failure.as_ref().map_or(0, |failure| failure.count);
        let retry_at = earliest_retry.max(now + VERIFICATION_BACKOFF.get_delay(count));
        self.verification_failure = Some(VerificationFailure { retry_at, count: count.saturating_add(1), error });
    }

    pub fn clear_verification_failure(&mut self) {
        self.verification_failure = None;
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    list.push(item);
    list.drain(..list.len().saturating_sub(MAX_LIST_LENGTH));
}
