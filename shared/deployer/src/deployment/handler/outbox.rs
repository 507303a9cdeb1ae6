//! Delivers a rollout's outbox entries to the records that they concern.

use headsync_config_store::ActiveConfig;
use headsync_model::{KeyRange, RolloutId};
use headsync_notifier::DeliveryStore;
use headsync_storage::{Error, Scheduled};

use crate::commit_status::CommitStatusStore;
use crate::deployment::handler::policy::{notify_dependents, report_base};
use crate::deployment::handler::ports::DeploymentPorts;
use crate::deployment::handler::preview_comment::request_comment_update;
use crate::deployment::handler::succession::SuccessionCoordinator;
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::store::rollout_store::RolloutStore;
use crate::deployment::store::sequence_floor::PreviewSequenceFloor;
use crate::deployment::transitions::reconfigure::{get_applied_revision, is_outdated};
use crate::repository::RepositoryStore;

pub(super) struct OutboxDispatcher<'a> {
    ports: &'a DeploymentPorts,
    rollouts: &'a RolloutStore,
    config: &'a ActiveConfig,
    repositories: RepositoryStore,
    commit_statuses: CommitStatusStore,
}

impl<'a> OutboxDispatcher<'a> {
    pub fn new(ports: &'a DeploymentPorts, rollouts: &'a RolloutStore, config: &'a ActiveConfig) -> Self {
        let repositories = RepositoryStore::new(ports.scheduler.clone());
        let commit_statuses = CommitStatusStore::new(ports.scheduler.clone());
        Self { ports, rollouts, config, repositories, commit_statuses }
    }

    /// Delivers every entry in order, and then removes the entries from the rollout.
    pub async fn flush_outbox(&self, stored: &mut Scheduled<Rollout>) -> Result<(), Error> {
        let entries = stored.record.outbox.as_slice().to_vec();
        if entries.is_empty() {
            return Ok(());
        }
        for entry in &entries {
            self.deliver_entry(&stored.record, entry).await?;
        }
        self.ports.scheduler.update(stored, |rollout, _| rollout.outbox.remove_completed(&entries)).await
    }

    async fn deliver_entry(&self, rollout: &Rollout, entry: &OutboxEntry) -> Result<(), Error> {
        let id = rollout.get_id();
        let scheduler = &self.ports.scheduler;
        match entry {
            OutboxEntry::ReportStatus(update) => self.commit_statuses.add_update(id, update).await,
            OutboxEntry::ReportTeardown(history_index) => {
                self.commit_statuses.deactivate_deployments(id, *history_index).await
            }
            OutboxEntry::SaveSequence(sequence) => {
                PreviewSequenceFloor::save_sequence(&scheduler.records, id, *sequence).await
            }
            OutboxEntry::ReleasePermit { permit, release_at } => {
                self.ports.limiter.release_permit(permit, *release_at).await
            }
            OutboxEntry::ReportRevision => self.report_revision(rollout).await,
            OutboxEntry::ReconfigurePreviews => self.reconfigure_previews(rollout).await,
            OutboxEntry::UpdateComment(summary) => request_comment_update(self.ports, rollout, summary).await,
            OutboxEntry::RecheckPull => match id.pull_request {
                Some(number) => self.repositories.request_pull_recheck(id.repo, number).await,
                None => Ok(()),
            },
            OutboxEntry::RedeploySuccessors => {
                let coordinator = SuccessionCoordinator { scheduler, rollouts: self.rollouts, config: self.config };
                coordinator.redeploy_successors(rollout).await
            }
            OutboxEntry::Notify { subscriptions, event } => {
                DeliveryStore::new(scheduler.clone()).create_deliveries(subscriptions, event).await
            }
            OutboxEntry::ReportBase(_) => report_base(&self.repositories, rollout).await,
            OutboxEntry::NotifyDependents(_) => notify_dependents(self.ports, rollout).await,
        }
    }

    /// A production rollout reports to its repo's state, and a preview to its production rollout.
    async fn report_revision(&self, rollout: &Rollout) -> Result<(), Error> {
        let id = rollout.get_id();
        if id.pull_request.is_none() {
            return self.repositories.invalidate_other_revision(id.repo, &id.site, get_applied_revision(rollout)).await;
        }
        let compare_fingerprints = |production: &mut Rollout, _| {
            if let Some(fingerprint) = production.config.get_fingerprint()
                && !rollout.config.get_fingerprint().is_some_and(|preview| fingerprint.matches_preview(&preview))
            {
                production.config.request_reconfiguration();
            }
        };
        self.ports
            .scheduler
            .load_and_update(&RolloutId { pull_request: None, ..id.clone() }, compare_fingerprints)
            .await
    }

    async fn reconfigure_previews(&self, production: &Rollout) -> Result<(), Error> {
        let id = production.get_id();
        let range = KeyRange::for_repo_rollouts(id.repo).with_prefix(&format!("{id}#"));
        let previews = self.rollouts.list_readable_rollouts(&range).await?;
        // The configuration is read after the previews, so that none of them has applied a newer one.
        let config = self.ports.config_store.get_current().await?;
        for mut stored in previews {
            // No sweep reads the pull requests for a site that has unsubscribed, even if `config` has the site again.
            if production.subscription.is_retired()
                && !stored.record.is_closed_preview()
                && let Some(number) = stored.record.get_id().pull_request
            {
                self.repositories.request_pull_recheck(id.repo, number).await?;
            }
            if is_outdated(&stored.record, &config) && !stored.record.is_torn_down() {
                self.rollouts
                    .update_rollout(&mut stored, |preview, _| preview.config.request_reconfiguration())
                    .await?;
            }
        }
        Ok(())
    }
}
