//! The record of one site on one repo. Its methods only read; `transitions` has the functions that change it.

use headsync_config::{Config, Site};
use headsync_config_store::ActiveConfig;
use headsync_model::{Hold, Payload, PayloadKind, RolloutId, Sha, SourceId, to_native_id};
use headsync_storage::{Attempts, Outbox};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::changeset::ChangesetRequest;
use crate::deployment::state::applied::AppliedState;
use crate::deployment::state::config_state::ConfigState;
use crate::deployment::state::content::{SyncCounts, SyncedContent};
use crate::deployment::state::deploy::Deploy;
use crate::deployment::state::desired::DesiredState;
use crate::deployment::state::good_commits::GoodCommits;
use crate::deployment::state::history::History;
use crate::deployment::state::in_flight::InFlightState;
use crate::deployment::state::orphaned_builds::OrphanedBuilds;
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::phase::RolloutPhase;
use crate::deployment::state::policy::PolicyState;
use crate::deployment::state::preview::Preview;
use crate::deployment::state::probe::ProbeState;
use crate::deployment::state::stored::StoredRollout;
use crate::deployment::state::subscription::Subscription;
use crate::deployment::state::succession::Succession;
use crate::deployment::state::superseded_failures::SupersededFailures;
use crate::policy::ConfirmationLog;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredRollout", into = "StoredRollout")]
pub struct Rollout {
    pub(in crate::deployment) id: RolloutId,
    pub(in crate::deployment) subscription: Subscription,
    pub(in crate::deployment) config: ConfigState,
    /// `None` for production.
    pub(in crate::deployment) preview: Option<Preview>,
    pub(in crate::deployment) succession: Succession,

    pub(in crate::deployment) desired: DesiredState,
    pub(in crate::deployment) in_flight: InFlightState,
    pub(in crate::deployment) orphaned_builds: OrphanedBuilds,
    pub(in crate::deployment) applied: AppliedState,
    pub(in crate::deployment) good_commits: GoodCommits,
    /// `None` unless another site requires this one.
    pub(in crate::deployment) confirmations: Option<ConfirmationLog>,
    /// Subscribers were notified of a dead letter, so the next successful deploy is a recovery.
    pub(in crate::deployment) has_notified_failure: bool,
    pub(in crate::deployment) content: SyncedContent,
    pub(in crate::deployment) probe: ProbeState,

    pub(in crate::deployment) history: History,
    pub(in crate::deployment) outbox: Outbox<OutboxEntry>,
}

impl Rollout {
    pub fn get_phase(&self) -> RolloutPhase {
        RolloutPhase::from_state(
            &self.subscription,
            &self.desired,
            &self.in_flight,
            &self.applied,
            &self.content,
            self.get_block().is_some(),
        )
    }

    // Identity and configuration.

    pub fn get_id(&self) -> &RolloutId {
        &self.id
    }

    pub fn get_source_id(&self) -> SourceId {
        SourceId::from_scoped_id(self.id.repo)
    }

    pub fn get_repo_name(&self) -> &str {
        self.subscription.get_repo_name()
    }

    /// The site's `repo` setting at the time of the last head update.
    pub fn get_repo_spec(&self) -> &str {
        self.subscription.get_repo_spec()
    }

    pub fn get_git_ref(&self) -> &str {
        self.subscription.get_git_ref()
    }

    /// Why the branch is unreachable.
    pub fn get_source_error(&self) -> Option<&str> {
        self.subscription.get_source_error()
    }

    /// The current site, or its former definition while a preview needs a teardown or a build is open.
    pub fn get_site<'a>(&self, config: &'a ActiveConfig) -> Option<&'a Site> {
        self.get_current_site(config).or_else(|| {
            let has_excluded_repo =
                |site: &&Site| site.is_excluded(self.get_repo_name()) && (site.previews || !self.is_preview());
            let former_site = (config.sites.get(&self.id.site).filter(has_excluded_repo))
                .or_else(|| config.get_former_site(&self.id.site, self.get_repo_spec(), self.is_preview()))?;
            let is_needed =
                if self.is_preview() { !self.subscription.is_retired() } else { self.in_flight.has_open_attempt() };
            is_needed.then(|| former_site.for_pull_request(self.id.pull_request))
        })
    }

    /// The site, if it still follows the repo that it followed at the last head update.
    pub fn get_current_site<'a>(&self, config: &'a Config) -> Option<&'a Site> {
        let site = config.sites.get(&self.id.site).filter(|site| site.repo.get_source() == self.get_source_id())?;
        let has_same_spec = site.repo.as_str() == self.get_repo_spec();
        let is_current = if self.is_preview() {
            // A change of the site's pattern does not make a pull request publish another update.
            site.previews && (has_same_spec || site.repo.matches(self.get_repo_name()))
        } else {
            has_same_spec
        };
        let is_active = !self.subscription.is_retired() && !site.is_excluded(self.get_repo_name());
        (is_current && is_active).then(|| site.for_pull_request(self.id.pull_request))
    }

    /// The arguments that select this rollout. Without `--repo`, a command applies to all repos of a pattern.
    pub fn format_cli_arguments(&self, site: &Site) -> String {
        let mut arguments = site.name.clone();
        if site.repo.is_pattern() {
            arguments += &format!(" --repo {}", self.get_repo_name());
        }
        if let Some(pull_number) = self.id.pull_request {
            arguments += &format!(" --pr {pull_number}");
        }
        arguments
    }

    // Desired state.

    pub fn get_head(&self) -> Option<&Sha> {
        self.desired.get_head()
    }

    /// The commit that the site should show: the pinned commit, or else the policy's selection, or else the head.
    pub fn get_desired_commit(&self) -> Option<&Sha> {
        self.desired.get_commit()
    }

    pub fn get_hold(&self) -> Option<&Hold> {
        self.desired.get_hold()
    }

    pub fn get_pin(&self) -> Option<&Sha> {
        self.desired.get_pin()
    }

    pub fn get_behind_since(&self) -> Option<Timestamp> {
        self.desired.get_behind_since()
    }

    pub fn is_paused(&self) -> bool {
        self.desired.is_paused()
    }

    /// Whether a hold keeps the next request from being sent.
    pub fn is_blocked_by_hold(&self) -> bool {
        self.is_paused() || self.desired.has_hold() && self.requires_teardown()
    }

    /// Whether a debounce window is open.
    pub fn has_pending_deploy(&self) -> bool {
        self.desired.has_pending_deploy()
    }

    // In-flight state.

    pub fn get_deploy(&self) -> Option<&Deploy> {
        self.in_flight.get_deploy()
    }

    pub fn get_attempts(&self) -> Option<&Attempts> {
        self.in_flight.get_attempts()
    }

    pub fn get_superseded_failures(&self) -> Option<&SupersededFailures> {
        self.in_flight.get_superseded_failures()
    }

    pub fn get_dead_letter(&self) -> Option<&Deploy> {
        self.get_deploy().filter(|deploy| deploy.get_attempts().is_dead_letter() && !self.subscription.is_retired())
    }

    pub fn get_last_dead_letter_id(&self) -> Option<&str> {
        self.in_flight.get_last_dead_letter_id()
    }

    pub fn get_sequence(&self) -> u64 {
        self.in_flight.get_sequence()
    }

    /// `None` if no attempt is pending, or the rollout is blocked.
    pub fn get_next_attempt_time(&self) -> Option<Timestamp> {
        if self.is_blocked() {
            return None;
        }
        let policy = self.desired.get_policy().filter(|_| !self.desired.is_pinned());
        let verify_at = policy.and_then(PolicyState::get_verification_time);
        if let Some(attempts) = self.get_attempts() {
            return Some(attempts.get_next_attempt_time()?).max(verify_at);
        }
        let delays = [self.in_flight.get_earliest_start_time(), self.succession.get_check_time(), verify_at];
        Some(delays.into_iter().flatten().fold(self.desired.get_due_time()?, Timestamp::max))
    }

    /// Since when the rollout has waited for its builder's `limit`.
    pub fn get_queued_since(&self) -> Option<Timestamp> {
        self.in_flight.get_unused_permit().map(|permit| permit.requested_at)
    }

    pub fn get_planning_error(&self) -> Option<&str> {
        self.in_flight.get_planning()?.get_error()
    }

    pub fn get_sync_progress(&self) -> Option<SyncCounts> {
        self.content.get_sync_counts()
    }

    pub fn is_throttled(&self, now: Timestamp) -> bool {
        self.in_flight.is_throttled(now)
    }

    /// Whether an earlier call with an unknown outcome may still take effect.
    pub fn is_settling(&self, now: Timestamp) -> bool {
        self.in_flight.is_settling(now)
    }

    pub fn is_awaiting_predecessor(&self) -> bool {
        self.succession.get_check().is_some()
    }

    /// Whether a sync's attempt has stored progress, and continues in another slice.
    pub fn is_mid_sync(&self) -> bool {
        self.in_flight.has_deploy() && self.content.has_open_attempt()
    }

    // Applied state.

    pub fn get_triggered_commit(&self) -> Option<&Sha> {
        self.applied.get_triggered_commit()
    }

    pub fn get_last_good_commit(&self) -> Option<&Sha> {
        self.applied.get_last_good_commit()
    }

    pub fn get_live_commit(&self) -> Option<&Sha> {
        self.applied.get_live_commit()
    }

    /// The link to the open deploy's build, or else to the last successful build.
    pub fn get_build_url(&self) -> Option<&str> {
        self.get_deploy().and_then(Deploy::get_build_url).or(self.applied.get_build_url())
    }

    pub fn get_drifted_since(&self) -> Option<Timestamp> {
        self.probe.get_drifted_since()
    }

    pub fn get_probe_error(&self) -> Option<&str> {
        self.probe.get_error()
    }

    pub fn get_last_event_time(&self) -> Option<Timestamp> {
        self.history.get_last_event_time()
    }

    /// Whether the store was restored from a backup, and nothing has confirmed the target's state since.
    pub fn is_unverified(&self) -> bool {
        self.applied.is_unverified()
    }

    /// Whether the probe has yet to distinguish a rebuild from the previous build of the same commit.
    pub fn has_rebuild_check(&self) -> bool {
        self.probe.has_rebuild_check()
    }

    /// The request for all changes between the target's state and `head`.
    pub fn build_change_request(&self, site: &Site, head: &Sha) -> ChangesetRequest {
        let expected_commit = self.applied.get_expected_commit().cloned();
        if site.entities.is_empty() {
            let base = if self.is_unverified() { None } else { expected_commit };
            return ChangesetRequest::new(base, head.clone());
        }
        let mut request = self.content.build_change_request(site, head);
        if !self.content.has_base_commit() {
            // The site was adopted, or else it has deployed before and has just been given entities.
            request.base = expected_commit;
            request.is_full |= self.get_sequence() > 0;
        }
        request.is_rollback = self.get_pin() == Some(head);
        request
    }

    // Previews.

    /// Whether this is the production rollout of a previews-only site. It deploys nothing, and exists to pass
    /// reconfigurations on to the previews.
    pub fn is_production_disabled(&self) -> bool {
        self.id.pull_request.is_none() && self.config.get_fingerprint().is_some_and(|applied| applied.is_previews_only)
    }

    /// Whether the preview is closed because its pull request is a draft.
    pub fn is_draft_preview(&self) -> bool {
        self.preview.as_ref().is_some_and(Preview::is_closed_as_draft)
    }

    pub fn is_closed_preview(&self) -> bool {
        self.preview.as_ref().is_some_and(|preview| !preview.is_open())
    }

    /// Whether the next request, if any, has to be a teardown.
    pub fn requires_teardown(&self) -> bool {
        self.preview.as_ref().is_some_and(Preview::requires_teardown)
    }

    pub fn is_teardown_pending(&self) -> bool {
        self.requires_teardown() && !self.is_torn_down()
    }

    /// Whether the preview is closed, with nothing left at the target.
    pub fn is_torn_down(&self) -> bool {
        self.preview.as_ref().is_some_and(Preview::is_torn_down)
    }

    // For the transitions.

    pub(in crate::deployment) fn is_preview(&self) -> bool {
        self.preview.is_some()
    }

    /// The commit from which a preview's changes are computed.
    pub(in crate::deployment) fn get_preview_base(&self) -> Option<Sha> {
        self.preview.as_ref().map(|preview| preview.get_base_commit().clone())
    }

    /// Whether no deploy is pending or in flight.
    pub(in crate::deployment) fn is_idle(&self) -> bool {
        !self.in_flight.has_deploy() && !self.has_pending_deploy()
    }

    /// Whether no attempt may start until an update or a command changes the rollout.
    pub(in crate::deployment) fn is_blocked(&self) -> bool {
        let is_unreachable = self.get_source_error().is_some() && !self.desired.is_pinned();
        self.subscription.is_retired()
            || self.is_torn_down()
            || self.is_production_disabled()
            || self.is_blocked_by_hold()
            || self.is_suspended_by_policy()
            || is_unreachable
            || self.get_desired_commit().is_none()
    }

    /// The payload for a deploy of `commit` at the current sequence. `nonce` makes its id unique.
    pub(in crate::deployment) fn build_payload(&self, source_name: &str, commit: Sha, nonce: u64) -> Payload {
        Payload {
            kind: PayloadKind::Deploy,
            id: self.id.format_deploy_id(self.get_sequence(), nonce),
            site: self.id.site.clone(),
            source: source_name.to_owned(),
            repo: self.get_repo_name().to_owned(),
            repo_id: to_native_id(self.id.repo),
            git_ref: self.format_payload_ref(&commit),
            sha: commit,
            previous_sha: self.get_last_good_commit().cloned(),
            sequence: self.get_sequence(),
            reason: self.desired.get_reason(),
            pull_request: self.id.pull_request,
            branch: self.preview.as_ref().map(|preview| preview.get_branch().to_owned()),
            entity: None,
            changed_ids: None,
            callback_url: None,
            archive_url: None,
        }
    }
}
