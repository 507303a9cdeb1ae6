//! The targets' scripted behavior, and their log of every call.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use headsync_model::{Failure, Payload, PayloadKind, RepoId, Sha};
use headsync_targets::{DeployOutcome, OutboundRequest, ProbePage};
use jiff::Timestamp;

/// The site, the source, the repo and the pull request.
pub type RolloutKey<'a> = (&'a str, &'a str, RepoId, Option<u64>);

fn get_payload_key(payload: &Payload) -> RolloutKey<'_> {
    (&payload.site, payload.get_source_name(), payload.repo_id, payload.pull_request)
}

#[derive(Clone, Debug)]
pub struct DeployCall {
    pub payload: Payload,
    pub destination: String,
    pub started_at: Timestamp,
    /// When the caller received the response or timed out.
    pub responded_at: Timestamp,
    /// When the build ended. After a timeout this is later than `responded_at`.
    pub ended_at: Timestamp,
    /// No other deploy of the rollout may start before this time.
    pub settled_at: Timestamp,
    /// The commit that the site serves from `ended_at` on. `None` if the build failed.
    pub built_commit: Option<Sha>,
    /// How long injected stalls had frozen the calling invocation before `started_at`.
    pub caller_stall_duration: Duration,
    pub(crate) was_polled: bool,
}

impl DeployCall {
    pub fn get_rollout_key(&self) -> RolloutKey<'_> {
        get_payload_key(&self.payload)
    }
}

pub fn group_calls_by_rollout(calls: &[DeployCall]) -> BTreeMap<RolloutKey<'_>, Vec<&DeployCall>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for call in calls {
        groups.entry(call.get_rollout_key()).or_default().push(call);
    }
    groups
}

#[derive(Clone, Debug)]
pub struct SentRequest {
    pub url: String,
    pub request: OutboundRequest,
    pub started_at: Timestamp,
    pub responded_at: Timestamp,
    pub is_accepted: bool,
}

/// Replaces the random behavior of one target or destination.
#[derive(Clone, Debug)]
pub struct ScriptedResponse {
    pub duration: Duration,
    pub result: Result<DeployOutcome, Failure>,
}

/// The content of the page that a probe reads.
#[derive(Clone, Debug, Default)]
pub enum PageKind {
    /// The commit, the one before it, and a number that is new in each build.
    #[default]
    BuildNumber,
    CommitOnly,
    /// The commit, and the time of the request in seconds.
    CurrentTime,
    Fixed(Result<ProbePage, Failure>),
}

#[derive(Default)]
pub struct TargetModel {
    pub page: PageKind,
    /// The target returns 404 for every run.
    pub has_lost_runs: bool,
    /// Every worker that starts a deploy crashes.
    pub crashes_workers: bool,
    pub calls: Vec<DeployCall>,
    /// The requests of the debouncer and the routing rules.
    pub requests: Vec<SentRequest>,
    /// By site, by entity or by URL.
    pub scripted_responses: BTreeMap<String, ScriptedResponse>,
    /// By site: every build of these commits fails.
    pub broken_commits: BTreeMap<String, BTreeSet<Sha>>,
    /// By site: when something other than headsync last deployed to it.
    pub external_deploy_times: BTreeMap<String, Timestamp>,
}

impl TargetModel {
    /// Returns the commit that the site serves at `now`: that of the last finished build in `calls`, unless it
    /// was torn down or overwritten.
    pub fn get_served_commit<'a>(
        &self,
        calls: impl IntoIterator<Item = &'a DeployCall>,
        now: Timestamp,
    ) -> Option<&'a Sha> {
        let last = calls
            .into_iter()
            .filter(|call| call.built_commit.is_some() && call.ended_at <= now)
            .max_by_key(|call| call.ended_at)?;
        let is_overwritten = self.external_deploy_times.get(&last.payload.site).is_some_and(|at| last.ended_at <= *at);
        if is_overwritten || last.payload.kind == PayloadKind::Teardown {
            return None;
        }
        last.built_commit.as_ref()
    }

    pub(crate) fn is_broken(&self, payload: &Payload) -> bool {
        self.broken_commits.get(&payload.site).is_some_and(|commits| commits.contains(&payload.sha))
    }

    pub(crate) fn iter_rollout_calls<'a>(&'a self, payload: &'a Payload) -> impl Iterator<Item = &'a DeployCall> {
        self.calls.iter().filter(|call| call.get_rollout_key() == get_payload_key(payload))
    }
}
