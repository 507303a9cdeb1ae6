//! Dispatches a workflow under the lock of its concurrency group.

use async_trait::async_trait;
use headsync_config::{self as config, Escaping, RepoSpec};
use headsync_model::{Failure, Payload, Run, RunId, RunStatus};
use headsync_source::ApiCallError;
use headsync_storage::Lease;

use super::client::WorkflowClient;
use super::lock::GroupLock;
use crate::context::TargetContext;
use crate::target::{DeployOutcome, RunQuery, Target, parse_numeric_run_id};

pub struct WorkflowTarget<'a> {
    config: &'a config::WorkflowTarget,
}

/// What a poll does with a run that has not finished.
#[derive(PartialEq)]
enum UnfinishedRunAction {
    Keep,
    Cancel,
}

impl<'a> WorkflowTarget<'a> {
    pub fn new(config: &'a config::WorkflowTarget) -> Self {
        Self { config }
    }

    async fn open_workflow(&self, context: TargetContext<'a>) -> Result<WorkflowClient<'a>, ApiCallError> {
        let (client, site_repo) = context.clients.open_client().await?;
        Ok(WorkflowClient {
            client,
            repo: self.config.repo.as_ref().map_or(site_repo.name, RepoSpec::to_string),
            name: &self.config.workflow,
            // Never a pull request's ref: its workflow file would run with the repo's secrets.
            git_ref: self.config.git_ref.clone().or(context.site.branch.clone()).unwrap_or(site_repo.default_branch),
        })
    }

    async fn poll_run(
        &self,
        context: TargetContext<'_>,
        run: &RunQuery,
        unfinished_run_action: UnfinishedRunAction,
    ) -> Result<RunStatus, ApiCallError> {
        let Some(run_id) = parse_numeric_run_id(&run.id) else { return Ok(RunStatus::Missing) };
        let title_keys = run.payload.iter().flat_map(|payload| [payload.id.as_str(), payload.sha.as_str()]);
        let title_keys: Vec<_> = title_keys.collect();
        let mut workflow = self.open_workflow(context).await?;
        let found = workflow.find_run(run_id, run.started_at, &title_keys).await?;
        if unfinished_run_action == UnfinishedRunAction::Cancel
            && found.status == RunStatus::Running
            && let Some(exact_id) = found.exact_id
        {
            workflow.cancel_run(exact_id).await?;
        }
        Ok(found.status)
    }
}

#[async_trait]
impl Target for WorkflowTarget<'_> {
    async fn start_deploy(
        &self,
        context: TargetContext<'_>,
        payload: &Payload,
        lease: Lease,
    ) -> Result<DeployOutcome, Failure> {
        let to_failure = |error| context.convert_api_error(error);
        let mut workflow = self.open_workflow(context).await.map_err(to_failure)?;
        workflow.client.set_lease(lease);
        let inputs = self
            .config
            .inputs
            .iter()
            .map(|(name, input)| (name.clone(), input.render_payload(payload, Escaping::Text)));
        let inputs = inputs.collect();

        let lock = GroupLock::load(context.records, &mut workflow, &inputs, payload, lease.expires_at).await;
        let mut lock = lock.map_err(to_failure)?;
        if let Some(lock) = &mut lock
            && let Some(deferral) = lock.try_acquire(&mut workflow).await.map_err(to_failure)?
        {
            return Err(deferral);
        }
        let result = workflow.dispatch_run(inputs).await.map_err(to_failure);
        if let Some(lock) = lock
            && let Err(error) = lock.record_dispatch(&result).await
        {
            tracing::warn!(site = payload.site, %error, "the concurrency group stays locked until the lease expires");
        }
        Ok(match result? {
            Some(run) => DeployOutcome::Started(Run { id: RunId::new(run.id), url: run.url }),
            None => DeployOutcome::Triggered,
        })
    }

    async fn get_run_status(&self, context: TargetContext<'_>, run: &RunQuery) -> Result<RunStatus, Failure> {
        self.poll_run(context, run, UnfinishedRunAction::Keep).await.map_err(|error| context.convert_api_error(error))
    }

    async fn cancel_run(&self, context: TargetContext<'_>, run: &RunQuery) -> Result<(), Failure> {
        self.cancel_run_if_running(context, run).await.map(drop)
    }

    /// Overridden so that one lookup serves both steps: finding a run can take several requests.
    async fn cancel_run_if_running(&self, context: TargetContext<'_>, run: &RunQuery) -> Result<RunStatus, Failure> {
        self.poll_run(context, run, UnfinishedRunAction::Cancel).await.map_err(|error| context.convert_api_error(error))
    }
}
