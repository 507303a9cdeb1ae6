//! Writes pending statuses and comments to the source.

use std::sync::Arc;

use headsync_config::ReportKind;
use headsync_config_store::ConfigStore;
use headsync_model::{Failure, RolloutId, boxed_future};
use headsync_source::{Api, ApiCallError, SourceError, WriteRequest};
use headsync_storage::{Error, Inbox, LeasedCall, Scheduled, Scheduler};
use jiff::Timestamp;

use super::comment_call::CommentCall;
use super::state::{PendingStatuses, StatusEntry, StatusWrite, WriteOutcome};
use super::update::StatusUpdate;
use super::writer::SourceWriter;
use crate::repository::RepoClients;

pub struct CommitStatusHandler {
    writer: SourceWriter,
}

impl CommitStatusHandler {
    pub fn new(scheduler: Scheduler, config_store: Arc<ConfigStore>, clients: RepoClients) -> Self {
        Self { writer: SourceWriter { scheduler, config_store, clients } }
    }

    /// Handles `Task::PublishStatus`. One message performs one write, and a status precedes the comment.
    #[boxed_future]
    pub async fn publish_status(&self, id: &RolloutId, timer: Option<Timestamp>) -> Result<(), Error> {
        let writer = &self.writer;
        let mut scheduled = writer.scheduler.load_for_message::<PendingStatuses>(id, timer).await?;
        let holder = writer.scheduler.records.next_random();
        let has_written_status = StatusCall { handler: self, id, holder }.run(&mut scheduled).await?;
        if !has_written_status
            && scheduled.record.comment.is_some()
            && let Some(pull_number) = id.pull_request
        {
            CommentCall { writer, id, pull_number, holder }.run(&mut scheduled).await?;
        }
        Ok(())
    }

    async fn write_status(
        &self,
        id: &RolloutId,
        write: &StatusWrite,
        has_slot: bool,
    ) -> Result<WriteOutcome, ApiCallError> {
        let config = self.writer.config_store.get_current().await?;
        let (mut client, repo) = self.writer.clients.open_client(&config, id.repo).await?;
        let entry = &write.entry;
        let destination = &entry.update.destination;
        let creates_deployment = destination.form == ReportKind::Deployment && entry.deployment_id.is_none();
        // Creating a Deployment is not idempotent, and a duplicate would stay pending permanently.
        if creates_deployment && entry.is_attempted {
            let existing = client.call_workflow_api(|api, auth| {
                api.find_deployment(auth, &repo.name, &destination.sha, &destination.deploy_id)
            });
            if let Some(deployment_id) = existing.await? {
                return Ok(WriteOutcome::DeploymentCreated(deployment_id));
            }
        }
        if !has_slot && let Some(slot) = self.writer.reserve_slot(&client).await? {
            return Ok(WriteOutcome::Delayed(slot));
        }

        client.set_lease(write.lease);
        let Some(request) = build_deployment_request(entry) else {
            let status = &entry.update.status;
            let set_status = client.call(Api::Rest, |source, auth| {
                source.set_commit_status(auth, &repo.name, &destination.sha, &destination.name, status)
            });
            return set_status.await.map(|()| WriteOutcome::StatusPublished);
        };
        let created = client.call_workflow_api(|api, auth| api.send_write(auth, &repo.name, &request)).await?;
        if !creates_deployment {
            return Ok(WriteOutcome::StatusPublished);
        }
        let deployment = created
            .ok_or_else(|| client.create_error(SourceError::Rejected("the response contains no Deployment".into())))?;
        Ok(WriteOutcome::DeploymentCreated(deployment.id))
    }
}

/// `None` if `entry` is a commit status.
fn build_deployment_request(entry: &StatusEntry) -> Option<WriteRequest> {
    let StatusUpdate { destination, status, .. } = entry.update.clone();
    match (entry.deployment_id, destination.form) {
        (Some(deployment), _) => Some(WriteRequest::DeploymentStatus { deployment, status }),
        (None, ReportKind::Deployment) => Some(WriteRequest::Deployment {
            sha: destination.sha,
            environment: destination.name,
            deploy: destination.deploy_id,
            is_transient: destination.is_preview,
        }),
        (None, _) => None,
    }
}

struct StatusCall<'a> {
    handler: &'a CommitStatusHandler,
    id: &'a RolloutId,
    holder: u64,
}

impl LeasedCall for StatusCall<'_> {
    type Record = PendingStatuses;
    type Request = StatusWrite;
    type Outcome = Result<WriteOutcome, Failure>;

    fn get_scheduler(&self) -> &Scheduler {
        &self.handler.writer.scheduler
    }

    fn acquire(&self, statuses: &mut PendingStatuses, _: &mut Inbox, now: Timestamp) -> Option<StatusWrite> {
        statuses.begin_write(self.holder, now)
    }

    async fn perform(
        &self,
        scheduled: &mut Scheduled<PendingStatuses>,
        write: &StatusWrite,
    ) -> Result<Self::Outcome, Error> {
        let outcome = self.handler.write_status(self.id, write, scheduled.record.has_slot).await;
        Ok(outcome.map_err(|error| {
            tracing::warn!(site = self.id.site, repo = self.id.repo, %error, "a deploy's status was not published");
            self.handler.writer.convert_error(error)
        }))
    }

    fn finish(
        &self,
        statuses: &mut PendingStatuses,
        write: &StatusWrite,
        outcome: &Self::Outcome,
        now: Timestamp,
    ) -> Option<StatusWrite> {
        statuses.finish_write(write, outcome, now);
        None
    }
}
