//! A deploy as the API returns it.

use headsync_config::{Config, Site};
use headsync_deployer::deployment::{DeployAttempt, DeployCommand, DeployOutcome, RecordedDeploy, Rollout};
use headsync_model::{DeployReason, PayloadKind, Sha, get_duration_between};
use headsync_source::build_commit_url;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::logs::AttemptLog;

/// A dead letter's automatic retries have no limit.
const MAX_LISTED_ATTEMPTS: usize = 50;

/// One request to bring a site to a commit, with all of its attempts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeployDetails {
    /// The `id` of the deploy's first payload.
    pub id: String,
    /// Each `id` that the target received. A retry after a failed build has a new one.
    pub payload_ids: Vec<String>,
    pub site: String,
    pub repo: String,
    pub pull_request: Option<u64>,
    pub kind: PayloadKind,
    pub sha: Sha,
    pub tag: Option<String>,
    /// A newer commit that a target which builds the branch built in place of `sha`.
    pub built_sha: Option<Sha>,
    /// The first line of the commit's message, up to 200 bytes. Control characters are not escaped.
    pub message: Option<String>,
    /// The name of the commit's author.
    pub author: Option<String>,
    /// The commit's page. Null for a git remote.
    pub commit_url: Option<String>,
    /// The payload's `reason`. Null for a deploy of an earlier release.
    pub trigger: Option<DeployReason>,
    pub command: Option<DeployCommand>,
    /// Who gave `command`, or else who pushed the commit.
    pub actor: Option<String>,
    /// The reason that was given with `command`.
    pub reason: Option<String>,
    pub outcome: DeployOutcome,
    pub started_at: Timestamp,
    /// Null while the deploy is in progress.
    pub ended_at: Option<Timestamp>,
    /// From `started_at` to `ended_at`.
    pub duration_seconds: Option<f64>,
    /// The latest 50 attempts, oldest first.
    pub attempts: Vec<DeployAttempt>,
    pub attempt_count: usize,
    /// The latest link that the builder reported.
    pub build_url: Option<String>,
    /// Whether this is the latest deploy that succeeded.
    pub is_current: bool,
    /// Whether the deploy is good and its target builds exact commits, so that `pin` with `sha` restores it.
    pub can_restore: bool,
}

impl DeployDetails {
    pub(super) fn new(
        config: &Config,
        site: &Site,
        rollout: &Rollout,
        deploy: RecordedDeploy,
        is_current: bool,
    ) -> Self {
        let outcome = deploy.get_outcome();
        let is_good = matches!(outcome, DeployOutcome::Live | DeployOutcome::Triggered)
            && deploy.get_served_commit() == Some(&deploy.sha);
        let build_url = deploy.get_build_url().map(str::to_owned);
        let source = config.sources.get(rollout.get_source_id());
        let commit_url = source.and_then(|source| build_commit_url(source, rollout.get_repo_name(), &deploy.sha));
        let (message, author) = deploy.commit.map_or((None, None), |commit| (Some(commit.message), commit.author));
        let attempt_count = deploy.attempts.len();
        Self {
            id: deploy.id,
            payload_ids: deploy.payload_ids,
            site: site.name.clone(),
            repo: rollout.get_repo_name().to_owned(),
            pull_request: rollout.get_id().pull_request,
            kind: deploy.kind,
            sha: deploy.sha,
            tag: deploy.tag,
            built_sha: deploy.built_sha,
            message,
            author,
            commit_url: commit_url.map(String::from),
            trigger: deploy.trigger,
            command: deploy.command,
            actor: deploy.actor,
            reason: deploy.reason,
            outcome,
            started_at: deploy.started_at,
            ended_at: deploy.ended_at,
            duration_seconds: deploy.ended_at.map(|end| get_duration_between(deploy.started_at, end).as_secs_f64()),
            build_url,
            attempts: deploy.attempts.into_iter().skip(attempt_count.saturating_sub(MAX_LISTED_ATTEMPTS)).collect(),
            attempt_count,
            is_current,
            can_restore: is_good && site.target.builds_exact_commit() && !rollout.is_closed_preview(),
        }
    }

    /// The error of the last attempt.
    pub fn get_error(&self) -> Option<&str> {
        self.attempts.last()?.error.as_deref()
    }
}

/// A part of the output of one of a deploy's attempts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeployLog {
    #[serde(flatten)]
    pub log: AttemptLog,
    /// The `attempt` of each log that the deploy has, oldest first. A sync has a log for each entity.
    pub attempts: Vec<u64>,
    /// Whether further attempts may follow.
    pub is_deploy_in_progress: bool,
}
