//! `headsync plan`: what a deploy would do. It sends nothing to a target and changes no rollout.

use std::sync::Arc;

use headsync_config::{Config, Site};
use headsync_config_store::ConfigStore;
use headsync_deployer::changeset::{Changeset, ChangesetPlanner, ChangesetRequest, PlanError};
use headsync_deployer::deployment::{Rollout, RolloutPhase, RolloutSelector, RolloutStore, project_rollout};
use headsync_deployer::repository::RepoClients;
use headsync_model::{Block, Entity, Sha, boxed_future};
use headsync_source::Change;
use headsync_storage::{Error, RecordStore};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::block_text::format_unblock_command;
use crate::commit_resolver::resolve_commit;
use crate::explanation::list_blocks_by_commit;

/// The maximum number of files, and of requests, in a plan. It keeps a response within Lambda's 6 MB.
const MAX_LISTED_ITEMS: usize = 10_000;

/// What a deploy would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum DeployPlan {
    /// Nothing would be sent.
    Skip(PlannedChanges),
    /// One deploy would run.
    Deploy(PlannedChanges),
    /// One request would be sent for each changed entity.
    Sync(PlannedChanges),
    /// The site's policy does not admit `head`, so nothing would be sent. The changes are those that wait for it.
    Blocked(PlannedChanges),
    /// The diff is still being computed.
    Pending {
        /// When to repeat the request.
        until: Timestamp,
    },
}

/// The changes between two commits that a site selects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlannedChanges {
    /// The commit that `head` is compared with. If it is null, everything counts as changed.
    pub base: Option<Sha>,
    /// The commit that would be deployed.
    pub head: Sha,
    /// Why the commits could not be compared, if they could not.
    pub note: Option<String>,
    /// The first 10,000 changed files among the site's paths.
    pub files: Vec<Change>,
    /// The number of changed files among the site's paths, if it is known.
    pub file_count: Option<usize>,
    /// The first 10,000 requests of a sync, in an order that they could run in.
    pub requests: Vec<PlannedRequest>,
    /// The number of requests of the sync.
    pub request_count: usize,
    /// Why the site's policy does not admit `head`, or else a newer commit. Absent if it blocks neither.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<Block>,
    /// The command that opens the gate in `blocked_by`. Absent if no command does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unblock_command: Option<String>,
}

/// One request of a sync.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlannedRequest {
    #[serde(flatten)]
    pub entity: Entity,
    /// The zero-based indexes of the earlier requests that this one waits for.
    pub after: Vec<usize>,
}

pub struct DeployPlanner {
    pub(crate) records: RecordStore,
    pub(crate) config_store: Arc<ConfigStore>,
    pub(crate) rollouts: RolloutStore,
    pub(crate) changesets: ChangesetPlanner,
    pub(crate) clients: RepoClients,
}

impl DeployPlanner {
    /// `range` is `BASE..HEAD`, each a commit or a branch. Without it, the plan is of the site's next deploy.
    #[boxed_future]
    pub async fn plan_deploy(
        &self,
        site_name: &str,
        selector: &RolloutSelector,
        range: Option<&str>,
    ) -> Result<DeployPlan, Error> {
        let config = self.config_store.get_current().await?;
        let (site, stored) = self.rollouts.find_rollout(&config, site_name, selector).await?;
        let now = self.records.now();
        let rollout = &*project_rollout(&stored.record, &config, now);
        let Some(next_commit) = find_next_commit(rollout) else {
            return Err(Error::InvalidRequest(format!("`{}` has no commit yet", site.name)));
        };
        let request = match range {
            Some(range) => self.resolve_range(&config, rollout, next_commit, range).await?,
            None => build_next_request(site, rollout, next_commit)?,
        };
        let mut block = find_block(site, rollout, &request.head, now);
        if range.is_none() && rollout.get_pin().is_none() {
            block = block.or_else(|| rollout.get_block().cloned());
        }
        match self.changesets.compute_changeset(&config, site, rollout.get_id().repo, &request).await {
            Ok(changeset) => Ok(build_plan(site, rollout, request, changeset, block)),
            Err(PlanError::Internal(error)) => Err(error),
            Err(PlanError::Pending { last_error: Some(error), .. }) => Err(Error::InvalidRequest(error)),
            Err(PlanError::Pending { retry_at, .. }) => Ok(DeployPlan::Pending { until: retry_at }),
        }
    }

    async fn resolve_range(
        &self,
        config: &Config,
        rollout: &Rollout,
        default_head: &Sha,
        range: &str,
    ) -> Result<ChangesetRequest, Error> {
        let Some((base, head)) = range.split_once("..").filter(|(_, head)| !head.starts_with('.')) else {
            return Err(Error::InvalidRequest(format!("{range:?} is not a range: write BASE..HEAD")));
        };
        let base = match base {
            "" => None,
            name => Some(self.resolve_name(config, rollout, name).await?),
        };
        let head = match head {
            "" | "HEAD" => default_head.clone(),
            name => self.resolve_name(config, rollout, name).await?,
        };
        Ok(ChangesetRequest::new(base, head))
    }

    async fn resolve_name(&self, config: &Config, rollout: &Rollout, name: &str) -> Result<Sha, Error> {
        if let Ok(sha) = Sha::try_from(name.to_owned()) {
            return Ok(sha);
        }
        let message = format!("{name:?} is not a commit of {}", rollout.get_repo_name());
        match resolve_commit(&self.clients, config, rollout.get_id().repo, name).await {
            Ok(Some(sha)) => Ok(sha),
            Ok(None) => Err(Error::InvalidRequest(message)),
            Err(error) => Err(Error::InvalidRequest(format!("{message}: {error}"))),
        }
    }
}

/// The commit of the next deploy: the blocked commit if nothing else is pending, or else the desired commit.
fn find_next_commit(rollout: &Rollout) -> Option<&Sha> {
    match rollout.get_block() {
        Some(block) if rollout.get_phase() == RolloutPhase::Blocked && rollout.get_pin().is_none() => Some(&block.sha),
        _ => rollout.get_desired_commit(),
    }
}

/// The first closed gate of `commit`.
fn find_block(site: &Site, rollout: &Rollout, commit: &Sha, now: Timestamp) -> Option<Block> {
    list_blocks_by_commit(site, rollout, now).into_iter().flatten().find(|block| block.sha == *commit)
}

fn build_next_request(site: &Site, rollout: &Rollout, head: &Sha) -> Result<ChangesetRequest, Error> {
    if rollout.is_closed_preview() {
        let state = if rollout.is_draft_preview() { "a draft" } else { "closed" };
        return Err(Error::InvalidRequest(format!("the pull request is {state}, so the preview has no next deploy")));
    }
    let mut request = rollout.build_change_request(site, head);
    // After a failed deploy the target's content is unknown, so the next attempt deploys everything.
    if site.entities.is_empty() && rollout.get_attempts().is_some_and(|attempts| !attempts.is_in_flight()) {
        request.base = None;
    }
    Ok(request)
}

fn build_plan(
    site: &Site,
    rollout: &Rollout,
    request: ChangesetRequest,
    changeset: Changeset,
    block: Option<Block>,
) -> DeployPlan {
    let is_blocked = block.as_ref().is_some_and(|block| block.sha == request.head);
    let Changeset { files, fallback_reason, plan, .. } = changeset;
    let is_unchanged = if site.paths.selects_all_paths() {
        request.base.as_ref() == Some(&request.head)
    } else {
        files.as_ref().is_some_and(Vec::is_empty)
    };
    let listed_steps = plan.steps.iter().enumerate().take(MAX_LISTED_ITEMS);
    let changes = PlannedChanges {
        base: request.base,
        head: request.head,
        note: fallback_reason,
        file_count: files.as_ref().map(Vec::len),
        files: files.into_iter().flatten().take(MAX_LISTED_ITEMS).collect(),
        requests: listed_steps
            .map(|(index, step)| PlannedRequest { entity: plan.get_entity(index), after: step.dependencies.clone() })
            .collect(),
        request_count: plan.steps.len(),
        unblock_command: block.as_ref().and_then(|block| format_unblock_command(site, rollout, block)),
        blocked_by: block,
    };
    if is_blocked {
        DeployPlan::Blocked(changes)
    } else if site.entities.is_empty() && !is_unchanged {
        DeployPlan::Deploy(changes)
    } else if !site.entities.is_empty() && changes.request_count > 0 {
        DeployPlan::Sync(changes)
    } else {
        DeployPlan::Skip(changes)
    }
}
