//! The true state of each gate for one commit at one time.

use std::time::Duration;

use headsync_app::SiteCommand;
use headsync_deployer::deployment::{HistoryEntry, HistoryEvent};
use headsync_model::{DeployReason, Gate, Release, Sha};
use headsync_source::CheckState;
use jiff::Timestamp;

use crate::checker::policy::facts::{Interval, RolloutFacts};
use crate::checker::policy::log::{CheckRule, PolicySpec};
use crate::checker::safety::{AcceptedCommand, MAX_CLOCK_SKEW};
use crate::simulation::DeployCall;

pub(super) const GATES: [Gate; 7] =
    [Gate::RolledBack, Gate::SkipMarker, Gate::Checks, Gate::Promotion, Gate::Soak, Gate::Approval, Gate::Freeze];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum GateState {
    Open,
    /// Both deploying and blocking the commit are correct, for example after a build whose callback was lost.
    Undetermined,
    Closed,
}

impl GateState {
    fn from_bounds(may_be_open: bool, must_be_open: bool) -> Self {
        match (may_be_open, must_be_open) {
            (false, _) => Self::Closed,
            (true, false) => Self::Undetermined,
            (true, true) => Self::Open,
        }
    }

    fn from_exact(is_open: bool) -> Self {
        Self::from_bounds(is_open, is_open)
    }
}

fn is_frozen(at: Timestamp) -> bool {
    at.as_second() / 60 % PolicySpec::FREEZE_PERIOD_MINUTES < PolicySpec::FREEZE_MINUTES
}

impl RolloutFacts<'_> {
    pub fn evaluate_gate(&self, gate: Gate, sha: &Sha, at: Timestamp) -> GateState {
        let policy = self.get_policy_at(at);
        match (gate, &self.upstream) {
            (Gate::RolledBack, _) => self.evaluate_rollback(sha, at),
            (Gate::SkipMarker, _) if policy.has_skip_marker => GateState::from_exact(
                !self.host.commits.get_message(sha).to_lowercase().contains(PolicySpec::SKIP_MARKER),
            ),
            (Gate::Checks, _) => GateState::from_exact(self.are_checks_passing(policy.checks, sha, at)),
            (Gate::Promotion | Gate::Soak, Some(upstream)) if policy.has_promotion => {
                let soak = if gate == Gate::Soak { PolicySpec::SOAK } else { Duration::ZERO };
                let is_settled = upstream.find_undisputed_confirmation(sha, at).is_some_and(|confirmed_at| {
                    confirmed_at + soak + MAX_CLOCK_SKEW <= at && self.was_confirmation_kept(sha, &(confirmed_at..=at))
                });
                GateState::from_bounds(upstream.has_served(sha, soak, at), is_settled)
            }
            (Gate::Approval, _) if policy.has_approval => self.evaluate_approval(sha, at),
            (Gate::Freeze, _) if policy.has_freeze => {
                let frozen = [at - MAX_CLOCK_SKEW, at + MAX_CLOCK_SKEW].map(is_frozen);
                GateState::from_bounds(frozen.contains(&false), !frozen.contains(&true))
            }
            _ => GateState::Open,
        }
    }

    /// Returns a gate that was closed for `sha` during the whole `interval`. The gates are evaluated separately,
    /// because the application reads their inputs one after another.
    pub fn find_closed_gate(&self, sha: &Sha, interval: &Interval) -> Option<Gate> {
        let times = self.list_sample_times(sha, interval);
        GATES.into_iter().find(|gate| times.iter().all(|at| self.evaluate_gate(*gate, sha, *at) == GateState::Closed))
    }

    pub fn must_be_eligible(&self, sha: &Sha, interval: &Interval) -> bool {
        let is_open = |at| GATES.into_iter().all(|gate| self.evaluate_gate(gate, sha, at) == GateState::Open);
        self.list_sample_times(sha, interval).into_iter().all(is_open)
    }

    /// Whether the branch or the tag named the commit of `release` within `interval`. A force-push is not read
    /// again before a deploy, so for a branch any earlier time counts.
    pub fn was_published(&self, release: &Release, interval: &Interval) -> bool {
        match &release.tag {
            Some(tag) => self.list_tag_targets(tag, interval).contains(&Some(&release.sha)),
            None => self.iter_heads(*interval.end()).any(|(_, head)| self.is_on_chain(&release.sha, head)),
        }
    }

    /// Each value that `tag` had within `interval`.
    pub fn list_tag_targets(&self, tag: &str, interval: &Interval) -> Vec<Option<&Sha>> {
        let updates = self.repo.tags.get(tag).into_iter().flatten().filter(|(at, _)| interval.contains(at));
        updates.map(|(_, sha)| sha.as_ref()).chain([self.repo.get_tag_at(tag, *interval.start())]).collect()
    }

    /// Includes a time from each period of `interval` in which the gates of `sha` are constant.
    fn list_sample_times(&self, sha: &Sha, interval: &Interval) -> Vec<Timestamp> {
        let upstream = self.upstream.iter();
        let upstream_calls = upstream.clone().flat_map(|upstream| &upstream.calls);
        let minutes = std::iter::successors(Some(*interval.start()), |at| Some(*at + Duration::from_mins(1)));
        let times = minutes
            .take_while(|at| at <= interval.end())
            .chain([*interval.end()])
            .chain(self.repo.checks.iter_change_times(sha))
            .chain(self.policies.iter().map(|(applied_at, _)| *applied_at))
            .chain(upstream_calls.flat_map(|call| [call.started_at, call.ended_at]))
            .chain(upstream.flat_map(|upstream| &upstream.commands).map(|accepted| accepted.sent_at));
        times.filter(|at| interval.contains(at)).collect()
    }

    fn are_checks_passing(&self, rule: CheckRule, sha: &Sha, at: Timestamp) -> bool {
        let states = self.repo.checks.get_states_at(sha, at);
        match rule {
            CheckRule::None => true,
            CheckRule::Named(names) => names.iter().all(|name| states.get(name) == Some(&CheckState::Success)),
            CheckRule::All => {
                states.values().any(|state| *state == CheckState::Success)
                    && states.values().all(|state| matches!(state, CheckState::Success | CheckState::Skipped))
            }
        }
    }

    /// While no site requires it, a site remembers only its last confirmation.
    fn was_confirmation_kept(&self, sha: &Sha, interval: &Interval) -> bool {
        let last_confirmation = self.upstream.as_ref().and_then(|upstream| upstream.iter_confirmations().next_back());
        last_confirmation.is_some_and(|(confirmed, _)| confirmed == sha)
            || self.list_sample_times(sha, interval).into_iter().all(|at| self.get_policy_at(at).has_promotion)
    }

    fn evaluate_approval(&self, sha: &Sha, at: Timestamp) -> GateState {
        let command = SiteCommand::Approve(sha.to_string());
        let approval = self.commands.iter().rfind(|accepted| accepted.command == command && accepted.sent_at <= at);
        // An approval is for one deploy, and need not outlast the commit's removal from the branch.
        let is_used = |accepted: &AcceptedCommand| {
            self.iter_confirmations().any(|(confirmed, at)| confirmed == sha && accepted.sent_at < at + MAX_CLOCK_SKEW)
        };
        // A site that has no policy keeps no approvals.
        let is_dropped = |accepted: &AcceptedCommand| {
            let mut policies =
                self.policies.iter().filter(|(applied_at, _)| (accepted.sent_at..=at).contains(applied_at));
            policies.any(|(_, policy)| *policy == PolicySpec::default())
        };
        let is_valid = approval.copied().is_some_and(|accepted| !is_used(accepted) && !is_dropped(accepted))
            && !self.was_removed(sha, at);
        GateState::from_bounds(approval.is_some(), is_valid)
    }

    /// A commit that was rolled back stays blocked until a force-push, an operator or a new policy intervenes.
    fn evaluate_rollback(&self, sha: &Sha, at: Timestamp) -> GateState {
        let is_rollback = |[failed, restored]: &&[&DeployCall; 2]| {
            failed.payload.sha == *sha
                && restored.payload.sha != *sha
                && restored.payload.reason == DeployReason::Rollback
                && restored.started_at <= at
        };
        if let Some([failed, _]) = self.calls.array_windows().rfind(is_rollback) {
            let since_failure = failed.started_at..=at;
            let was_overridden = self.was_removed(sha, at)
                || self.was_reconfigured(&since_failure)
                || self.commands.iter().any(|accepted| {
                    matches!(accepted.command, SiteCommand::Pin(_) | SiteCommand::Redeploy)
                        && since_failure.contains(&accepted.sent_at)
                });
            return GateState::from_bounds(was_overridden, false);
        }
        // A newer commit or a hold may have replaced the rollback before its call.
        let last_call = self.calls.iter().rfind(|call| call.payload.sha == *sha && call.started_at <= at);
        let has_failed = last_call.is_some_and(|call| {
            !self.iter_confirmations().any(|(confirmed, at)| confirmed == sha && call.started_at < at + MAX_CLOCK_SKEW)
        });
        GateState::from_bounds(true, !(has_failed && self.get_policy_at(at).has_auto_rollback))
    }

    /// Whether the target built `sha` at least `soak` before `at`, and the site has not gone back since.
    fn has_served(&self, sha: &Sha, soak: Duration, at: Timestamp) -> bool {
        let is_pinned_below = self.iter_pins().any(|(pinned, interval)| {
            *interval.start() + MAX_CLOCK_SKEW < at
                && at + MAX_CLOCK_SKEW < *interval.end()
                && self.is_ancestor(&pinned, sha)
        });
        let calls = &self.calls[..self.calls.partition_point(|call| call.started_at < at)];
        let mut calls_since_step_back = calls.iter().rev().take_while(|call| !self.is_ancestor(&call.payload.sha, sha));
        !is_pinned_below
            && calls_since_step_back
                .any(|call| call.built_commit.as_ref() == Some(sha) && call.ended_at + soak <= at + MAX_CLOCK_SKEW)
    }

    /// When the application last confirmed `sha`, if nothing since can count as a rollback of it.
    fn find_undisputed_confirmation(&self, sha: &Sha, at: Timestamp) -> Option<Timestamp> {
        let entries = &self.history[..self.history.iter().rposition(|entry| entry.at <= at)? + 1];
        let index =
            entries.iter().rposition(|entry| entry.event == HistoryEvent::Live && entry.sha.as_ref() == Some(sha))?;
        let is_pin = |entry: &HistoryEntry| entry.event == HistoryEvent::Pinned && entry.sha.as_ref() == Some(sha);
        let is_disputed = entries[index + 1..].iter().any(|entry| match entry.event {
            // The application may not know whether the commit that follows a pin is a later one.
            HistoryEvent::Live => entries[..index].iter().any(is_pin),
            // A pin has to work without the source, so a commit that is not a later confirmation counts as earlier.
            HistoryEvent::Pinned => entry.sha.as_ref().is_none_or(|pinned| {
                let is_confirmation = |other: &HistoryEntry| {
                    other.event == HistoryEvent::Live && other.sha == entry.sha && other.at <= entry.at
                };
                !self.is_on_chain(sha, pinned) || !entries[index..].iter().any(is_confirmation)
            }),
            HistoryEvent::Calling | HistoryEvent::RolledBack => {
                entry.sha.as_ref().is_none_or(|other| !self.is_on_chain(sha, other))
            }
            HistoryEvent::Failed | HistoryEvent::Dead => entry.sha.as_ref() == Some(sha),
            _ => false,
        });
        let last_hold_change =
            entries[..index].iter().rfind(|entry| matches!(entry.event, HistoryEvent::Pinned | HistoryEvent::Resumed));
        let was_pinned_elsewhere =
            last_hold_change.is_some_and(|entry| entry.event == HistoryEvent::Pinned && !is_pin(entry));
        (!is_disputed && !was_pinned_elsewhere).then_some(entries[index].at)
    }
}
