//! What the site should show, and when the deploy for that is due.

use headsync_config::Site;
use headsync_model::{ChangedIds, DebounceWindow, DeployReason, Hold, PushDetails, Sha};
use jiff::Timestamp;

use crate::deployment::state::deploy_annotation::DeployOrigin;
use crate::deployment::state::policy::{PolicyState, Selection};
use crate::deployment::state::stored::StoredRollout;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DesiredState {
    /// The branch's HEAD, or the commit of the highest tag.
    head: Option<Sha>,
    hold: Option<Hold>,
    /// `None` if the site has no policy.
    policy: Option<Box<PolicyState>>,
    /// The ids from triggers that no deploy has carried yet.
    pending_changed_ids: Option<ChangedIds>,
    /// The next deploy has to cover more than `pending_changed_ids`.
    is_full_rebuild: bool,
    reason: DeployReason,
    /// The webhook delivery that reported `head`. It is cleared once the site is up to date.
    delivery_id: Option<String>,
    /// What the webhook said about `head`. The deploy of `head` moves it to the history.
    head_push: Option<Box<PushDetails>>,
    /// The command that made the pending deploy due.
    origin: Option<Box<DeployOrigin>>,
    /// Since when a change has waited for a deploy to succeed. It restarts after a hold or a source error.
    behind_since: Option<Timestamp>,
    /// Open while a deploy is pending.
    window: Option<DebounceWindow>,
}

impl DesiredState {
    /// The commit that the site should show: the pinned commit, or else the policy's selection, or else the head.
    pub fn get_commit(&self) -> Option<&Sha> {
        self.get_pin().or(match &self.policy {
            Some(policy) => policy.get_selection().map(|selection| &selection.get_release().sha),
            None => self.head.as_ref(),
        })
    }

    pub fn get_policy(&self) -> Option<&PolicyState> {
        self.policy.as_deref()
    }

    pub fn get_policy_mut(&mut self) -> Option<&mut PolicyState> {
        self.policy.as_deref_mut()
    }

    /// Whether the policy keeps the next attempt from starting. A pin takes precedence over it.
    pub fn is_suspended(&self) -> bool {
        let selection = self.get_policy().and_then(PolicyState::get_selection);
        matches!(selection, Some(Selection::Suspended(_))) && !self.is_pinned()
    }

    pub fn get_head(&self) -> Option<&Sha> {
        self.head.as_ref()
    }

    pub fn get_hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    pub fn get_pin(&self) -> Option<&Sha> {
        self.hold.as_ref()?.pin.as_ref()
    }

    pub fn get_reason(&self) -> DeployReason {
        self.reason
    }

    pub fn get_delivery_id(&self) -> Option<&str> {
        self.delivery_id.as_deref()
    }

    pub fn get_behind_since(&self) -> Option<Timestamp> {
        self.behind_since
    }

    /// When the debounce window fires.
    pub fn get_due_time(&self) -> Option<Timestamp> {
        self.window.map(|window| window.fires_at)
    }

    pub fn has_pending_deploy(&self) -> bool {
        self.window.is_some()
    }

    pub fn has_hold(&self) -> bool {
        self.hold.is_some()
    }

    pub fn is_pinned(&self) -> bool {
        self.get_pin().is_some()
    }

    pub fn is_paused(&self) -> bool {
        self.has_hold() && !self.is_pinned()
    }

    pub fn has_pending_trigger(&self) -> bool {
        self.pending_changed_ids.is_some()
    }

    pub fn has_pending_trigger_for_everything(&self) -> bool {
        self.pending_changed_ids == Some(ChangedIds::Everything)
    }

    pub fn is_full_rebuild(&self) -> bool {
        self.is_full_rebuild
    }

    pub fn set_head(&mut self, head: Sha, delivery_id: Option<String>, push: Option<Box<PushDetails>>) {
        self.head = Some(head);
        self.delivery_id = delivery_id;
        self.head_push = push;
    }

    /// Returns `None` unless `commit` is the head.
    pub fn take_push(&mut self, commit: &Sha) -> Option<PushDetails> {
        if self.head.as_ref() == Some(commit) { self.head_push.take().map(|push| *push) } else { None }
    }

    /// Attributes the pending deploy, if any, to a command.
    pub fn set_origin(&mut self, origin: DeployOrigin) {
        self.origin = self.has_pending_deploy().then(|| Box::new(origin));
    }

    pub fn take_origin(&mut self) -> Option<DeployOrigin> {
        self.origin.take().map(|origin| *origin)
    }

    pub fn clear_head(&mut self) {
        self.head = None;
    }

    pub fn set_hold(&mut self, hold: Option<Hold>) {
        self.hold = hold;
    }

    pub fn set_policy(&mut self, policy: PolicyState) {
        self.policy = Some(Box::new(policy));
    }

    pub fn take_policy(&mut self) -> Option<PolicyState> {
        self.policy.take().map(|policy| *policy)
    }

    pub fn set_reason(&mut self, reason: DeployReason) {
        self.reason = reason;
        self.origin = None;
    }

    pub fn require_full_rebuild(&mut self) {
        self.is_full_rebuild = true;
    }

    pub fn add_changed_ids(&mut self, changed_ids: ChangedIds) {
        self.pending_changed_ids = Some(changed_ids.union(self.pending_changed_ids.take()));
    }

    /// Removes the ids for a deploy that is starting. A pin blocks triggers as it blocks pushes, so it leaves them.
    pub fn take_changed_ids(&mut self) -> Option<ChangedIds> {
        if self.has_hold() {
            return None;
        }
        let changed_ids = self.pending_changed_ids.take()?;
        Some(if self.is_full_rebuild { ChangedIds::Everything } else { changed_ids })
    }

    pub fn clear_changed_ids(&mut self) {
        self.pending_changed_ids = None;
    }

    /// Opens the window, or postpones it by the site's `debounce`.
    pub fn extend_window(&mut self, site: &Site, now: Timestamp) {
        self.window = Some(DebounceWindow::extend(self.window, site.debounce, site.max_wait, now));
    }

    /// Makes a deploy due now. A later change can still postpone it.
    pub fn flush_window(&mut self, now: Timestamp) {
        self.window = Some(DebounceWindow::flush(self.window, now));
    }

    /// Makes a deploy due now. No later change postpones it.
    pub fn flush_window_urgently(&mut self, now: Timestamp) {
        self.window = Some(DebounceWindow::flush_urgently(self.window, now));
    }

    /// Closes the window if `expected_commit` is the desired commit, and otherwise flushes it.
    pub fn flush_window_unless_expected(&mut self, expected_commit: Option<&Sha>, now: Timestamp) {
        if self.get_commit() == expected_commit {
            self.close_window();
        } else {
            self.flush_window(now);
        }
    }

    pub fn close_window(&mut self) {
        self.window = None;
    }

    pub fn reset_behind_since(&mut self) {
        self.behind_since = None;
    }

    /// After a successful deploy, the site is behind only by the changes in the open window.
    pub fn record_deploy_success(&mut self) {
        self.behind_since = self.window.map(|window| window.opened_at);
    }

    /// Updates the fields that are derived from whether a deploy is pending or in flight.
    pub fn restore_invariants(&mut self, has_deploy_in_flight: bool, now: Timestamp) {
        if self.window.is_none() {
            self.is_full_rebuild = false;
            self.origin = None;
        }
        if self.window.is_some() || has_deploy_in_flight {
            self.behind_since.get_or_insert(now);
        } else {
            self.behind_since = None;
            self.delivery_id = None;
        }
    }

    pub(super) fn take_from(stored: &mut StoredRollout) -> Self {
        Self {
            head: stored.head.take(),
            hold: stored.hold.take(),
            policy: stored.policy.take().map(Box::new),
            pending_changed_ids: stored.pending_changed_ids.take(),
            is_full_rebuild: stored.is_full_rebuild,
            reason: stored.reason,
            delivery_id: stored.delivery_id.take(),
            head_push: stored.head_push.take(),
            origin: stored.origin.take(),
            behind_since: stored.behind_since,
            window: stored.window,
        }
    }

    pub(super) fn write_to(self, stored: &mut StoredRollout) {
        let Self {
            head,
            hold,
            policy,
            pending_changed_ids,
            is_full_rebuild,
            reason,
            delivery_id,
            head_push,
            origin,
            behind_since,
            window,
        } = self;
        stored.head = head;
        stored.hold = hold;
        stored.policy = policy.map(|policy| *policy);
        stored.pending_changed_ids = pending_changed_ids;
        stored.is_full_rebuild = is_full_rebuild;
        stored.reason = reason;
        stored.delivery_id = delivery_id;
        stored.head_push = head_push;
        stored.origin = origin;
        stored.behind_since = behind_since;
        stored.window = window;
    }
}
