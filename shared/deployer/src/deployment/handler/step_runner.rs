//! Performs the step that a rollout needs next, and stores its result.

use futures::channel::mpsc::UnboundedSender;
use headsync_config::Site;
use headsync_model::{Counter, Payload, PayloadKind, RolloutId, Sha, TRAIL_LOG_TARGET};
use headsync_storage::{Error, Inbox, LeasedCall, Scheduled, Scheduler};
use jiff::Timestamp;

use crate::changeset::{ChangesetRequest, PlanError};
use crate::deployment::handler::outbox::OutboxDispatcher;
use crate::deployment::handler::policy::PolicyReader;
use crate::deployment::handler::ports::DeploymentPorts;
use crate::deployment::handler::succession::SuccessionCoordinator;
use crate::deployment::handler::sync_slice::run_sync_slice;
use crate::deployment::handler::target_client::TargetClient;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::store::rollout_store::RolloutStore;
use crate::deployment::transitions::call::{StepContext, TargetCall};
use crate::deployment::transitions::step::{Step, StepResult, begin_next_step, finish_step};
use crate::repository::RepositoryStore;

pub(super) struct StepRunner<'a> {
    pub ports: &'a DeploymentPorts,
    pub rollouts: &'a RolloutStore,
    pub outbox: &'a OutboxDispatcher<'a>,
    pub id: &'a RolloutId,
    pub context: StepContext<'a>,
    /// Receives the commit of a call whose history entry has no summary.
    pub summary_requests: UnboundedSender<Sha>,
}

impl<'a> LeasedCall for StepRunner<'a> {
    type Record = Rollout;
    type Request = Step;
    /// The result, with the site that the step used. `None` if there is nothing to store.
    type Outcome = Option<(&'a Site, StepResult)>;

    fn get_scheduler(&self) -> &Scheduler {
        &self.ports.scheduler
    }

    fn acquire(&self, rollout: &mut Rollout, _: &mut Inbox, now: Timestamp) -> Option<Step> {
        begin_next_step(rollout, &self.context, now)
    }

    async fn perform(&self, stored: &mut Scheduled<Rollout>, step: &Step) -> Result<Self::Outcome, Error> {
        let Self { ports, rollouts, id, .. } = *self;
        let config = self.context.config;
        let Some(site) = stored.record.get_site(config) else {
            // Every other step needs a site.
            if *step == Step::RecheckRepo {
                self.request_recheck().await?;
            }
            return Ok(None);
        };
        let client = TargetClient { ports, rollouts, config, site, repo: id.repo };
        let policy_reader = PolicyReader { ports, config, site, id };
        let result = match step {
            Step::ReadConfirmations(_) => Some(StepResult::Confirmations(policy_reader.read_confirmations().await?)),
            Step::Verify(release) => Some(StepResult::Verified(policy_reader.verify_release(release).await?)),
            Step::CheckPredecessors => {
                let coordinator = SuccessionCoordinator { scheduler: &ports.scheduler, rollouts, config };
                coordinator.check_predecessors(stored, site).await?;
                None
            }
            Step::RecheckRepo => {
                self.request_recheck().await?;
                None
            }
            Step::Plan { request, .. } => Some(self.plan_deploy(site, request).await?),
            Step::ReadBaseline(request) => client.probe_page(request).await.map(StepResult::Baseline),
            Step::RequestPermit(permit) => {
                let start_deadline = ports.limiter.request_permit(id, site, permit).await?;
                start_deadline.map(|start_deadline| StepResult::PermitGranted { start_deadline })
            }
            Step::Call(call) => Some(self.call_target(&client, stored, call).await?),
            Step::Poll(request) => Some(StepResult::Polled(client.poll_build(request).await)),
        };
        Ok(result.map(|result| (site, result)))
    }

    fn finish(&self, rollout: &mut Rollout, step: &Step, outcome: &Self::Outcome, now: Timestamp) -> Option<Step> {
        let (site, result) = outcome.as_ref()?;
        finish_step(rollout, site, &self.context, step, result, now)
    }

    async fn update(
        &self,
        stored: &mut Scheduled<Rollout>,
        mut transition: impl FnMut(&mut Rollout, &mut Inbox, Timestamp) -> Option<Step> + Send,
    ) -> Result<Option<Step>, Error> {
        // Nothing appends events to a rollout, so its inbox is always empty.
        self.rollouts.update_rollout(stored, |rollout, now| transition(rollout, &mut Inbox::default(), now)).await
    }
}

impl StepRunner<'_> {
    async fn request_recheck(&self) -> Result<(), Error> {
        RepositoryStore::new(self.ports.scheduler.clone()).request_repo_recheck(self.id.repo).await
    }

    async fn plan_deploy(&self, site: &Site, request: &ChangesetRequest) -> Result<StepResult, Error> {
        match self.ports.planner.prepare_deploy(self.context.config, site, self.id, request).await {
            Ok(outcome) => Ok(StepResult::Planned(outcome)),
            Err(PlanError::Pending { retry_at, last_error }) => Ok(StepResult::PlanDeferred { retry_at, last_error }),
            Err(PlanError::Internal(error)) => Err(error),
        }
    }

    async fn call_target(
        &self,
        client: &TargetClient<'_>,
        stored: &mut Scheduled<Rollout>,
        call: &TargetCall,
    ) -> Result<StepResult, Error> {
        if call.payload.kind != PayloadKind::Teardown
            && let Some(sha) = stored.record.history.get_unsummarized_commit()
        {
            _ = self.summary_requests.unbounded_send(sha.clone());
        }
        // Flushed before the call, so that the commit status is pending during a long call.
        if let Err(error) = self.outbox.flush_outbox(stored).await {
            tracing::warn!(%error, "the outbox was not flushed; it is flushed again after the call");
        }
        let Payload { id, site, sha, kind, .. } = &call.payload;
        let delivery = stored.record.desired.get_delivery_id();
        tracing::debug!(target: TRAIL_LOG_TARGET, delivery, site, %sha, deploy = id, "calling");
        self.ports.metrics.increment_counter(Counter::Attempts);
        if *kind == PayloadKind::Sync {
            let slice = run_sync_slice(client, stored, call).await?;
            return Ok(slice.map_or(StepResult::SyncPlanMissing, StepResult::Synced));
        }
        Ok(StepResult::Called(client.send_deploy(call).await))
    }
}
