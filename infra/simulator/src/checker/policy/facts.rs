//! Everything that happened to one site on one repo.

use std::ops::RangeInclusive;
use std::time::Duration;

use headsync_app::SiteCommand;
use headsync_deployer::deployment::{HistoryEntry, HistoryEvent};
use headsync_model::{Release, Sha};
use jiff::Timestamp;

use crate::checker::policy::log::PolicySpec;
use crate::checker::safety::{AcceptedCommand, MAX_CLOCK_SKEW};
use crate::simulation::{DeployCall, HostModel, RepoModel};

pub(super) const BRANCH: &str = "main";

pub(super) type Interval = RangeInclusive<Timestamp>;

/// The host's maximum read lag of 3 seconds, plus the requests between a rollout's last reads and its call.
const READ_TO_CALL_DURATION: Duration = Duration::from_secs(6);

pub(super) struct RolloutFacts<'a> {
    pub label: String,
    pub host: &'a HostModel,
    pub repo: &'a RepoModel,
    pub policies: &'a [(Timestamp, PolicySpec)],
    pub commands: Vec<&'a AcceptedCommand>,
    pub calls: Vec<&'a DeployCall>,
    /// Tells which results the application received. A crash or a lost callback hides a result from it.
    pub history: &'a [HistoryEntry],
    /// The required site on the same repo.
    pub upstream: Option<Box<Self>>,
}

/// The interval whose state the reads before `call` may have returned.
pub(super) fn get_read_interval(call: &DeployCall) -> Interval {
    call.started_at - READ_TO_CALL_DURATION - call.caller_stall_duration..=call.started_at
}

pub(super) fn get_release(call: &DeployCall) -> Release {
    Release { sha: call.payload.sha.clone(), tag: call.payload.git_ref.strip_prefix("refs/tags/").map(String::from) }
}

/// Returns `N` for the tag `v1.N.0`. No other tag is a release.
pub(super) fn parse_version(tag: &str) -> Option<u32> {
    tag.strip_prefix("v1.")?.strip_suffix(".0")?.parse().ok()
}

impl RolloutFacts<'_> {
    pub fn get_policy_at(&self, at: Timestamp) -> &PolicySpec {
        &self.policies.iter().rfind(|(applied_at, _)| *applied_at <= at).unwrap_or(&self.policies[0]).1
    }

    pub fn was_reconfigured(&self, interval: &Interval) -> bool {
        self.policies.iter().any(|(applied_at, _)| interval.contains(applied_at))
    }

    pub fn is_ancestor(&self, ancestor: &Sha, sha: &Sha) -> bool {
        self.host.commits.is_descendant(sha, ancestor)
    }

    /// Whether `sha` is `head` or one of its first-parent ancestors.
    pub fn is_on_chain(&self, sha: &Sha, head: &Sha) -> bool {
        self.host.commits.iter_first_parents(head).any(|other| other == sha)
    }

    /// Yields each head that the branch had up to `until`, with the time of its push.
    pub fn iter_heads(&self, until: Timestamp) -> impl Iterator<Item = (Timestamp, &Sha)> {
        let updates = self.repo.branches[BRANCH].iter().filter(move |(at, _)| *at <= until);
        updates.filter_map(|(at, head)| Some((*at, head.as_ref()?)))
    }

    /// Whether a force-push up to `until` removed `sha` from the branch.
    pub fn was_removed(&self, sha: &Sha, until: Timestamp) -> bool {
        let is_absent = |(_, head): &(_, &Sha)| !self.is_on_chain(sha, head);
        self.iter_heads(until).skip_while(is_absent).any(|update| is_absent(&update))
    }

    /// Yields each pinned commit, with the longest interval for which the pin may have been in force.
    pub fn iter_pins(&self) -> impl Iterator<Item = (Sha, Interval)> {
        self.commands.iter().enumerate().filter_map(|(index, accepted)| {
            let SiteCommand::Pin(commit) = &accepted.command else { return None };
            let mut later_commands = self.commands[index + 1..].iter();
            let end = later_commands.find(|later| matches!(later.command, SiteCommand::Pin(_) | SiteCommand::Resume));
            let ended_at = end.map_or(Timestamp::MAX, |end| end.responded_at);
            Some((Sha::try_from(commit.clone()).ok()?, accepted.sent_at..=ended_at))
        })
    }

    pub fn is_pinned_call(&self, call: &DeployCall) -> bool {
        let read_interval = get_read_interval(call);
        self.iter_pins().any(|(sha, pin)| {
            sha == call.payload.sha && pin.start() <= read_interval.end() && read_interval.start() <= pin.end()
        })
    }

    /// Yields the commit and the time of each confirmation that the application recorded, oldest first.
    pub fn iter_confirmations(&self) -> impl DoubleEndedIterator<Item = (&Sha, Timestamp)> {
        let entries = self.history.iter().filter(|entry| entry.event == HistoryEvent::Live);
        entries.filter_map(|entry| Some((entry.sha.as_ref()?, entry.at)))
    }

    /// The index of the call that was confirmed last before the call at `index`. Its commit is the site's base.
    pub fn find_base_call(&self, index: usize) -> Option<usize> {
        let max_clock_error = MAX_CLOCK_SKEW / 2;
        let confirmations = self.iter_confirmations().rev();
        confirmations.filter(|(_, at)| *at <= self.calls[index].started_at + max_clock_error).find_map(|(sha, at)| {
            let is_cause =
                |call: &&DeployCall| call.built_commit.as_ref() == Some(sha) && call.ended_at <= at + max_clock_error;
            self.calls[..index].iter().rposition(is_cause)
        })
    }
}
