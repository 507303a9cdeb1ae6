//! The entry points of deploys: head updates, queue messages, commands and sweeps.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::channel::mpsc;
use headsync_config::Site;
use headsync_config_store::ActiveConfig;
use headsync_model::{CommandOrigin, Key, RepoId, RolloutId, boxed_future};
use headsync_storage::{Error, LeasedCall, Scheduled};
use jiff::Timestamp;

use crate::deployment::handler::commit_summary::CommitSummaryReader;
use crate::deployment::handler::outbox::OutboxDispatcher;
use crate::deployment::handler::ports::DeploymentPorts;
use crate::deployment::handler::running_commands::RunningCommands;
use crate::deployment::handler::step_runner::StepRunner;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::store::directory::DirectoryEntry;
use crate::deployment::store::repo_names::RepoNameIndex;
use crate::deployment::store::rollout_store::RolloutStore;
use crate::deployment::store::sequence_floor::PreviewSequenceFloor;
use crate::deployment::transitions::call::StepContext;
use crate::deployment::transitions::command::{RolloutCommand, apply_command};
use crate::deployment::transitions::head_update::apply_head_update;
use crate::deployment::transitions::probe::{apply_idle_probe, get_idle_probe_request};
use crate::deployment::transitions::trigger::apply_max_age;
use crate::limiter::{Permit, PermitOwners};
use crate::repository::{HeadUpdate, UpdateSubscriber};

pub struct DeploymentHandler {
    ports: DeploymentPorts,
    rollouts: RolloutStore,
    running_commands: RunningCommands,
}

impl DeploymentHandler {
    pub fn new(ports: DeploymentPorts) -> Self {
        let rollouts =
            RolloutStore::new(ports.scheduler.clone(), Arc::clone(&ports.config_store), Arc::clone(&ports.metrics));
        Self { ports, rollouts, running_commands: RunningCommands::default() }
    }

    pub fn get_rollout_store(&self) -> &RolloutStore {
        &self.rollouts
    }

    /// Performs the rollout's next step, and then flushes its outbox.
    #[boxed_future]
    pub async fn handle_message(&self, id: &RolloutId, timer: Option<Timestamp>) -> Result<(), Error> {
        let Self { ports, rollouts, .. } = self;
        let mut stored = ports.scheduler.load_for_message::<Rollout>(id, timer).await?;
        let config = ports.config_store.get_current().await?;
        let lease_holder = ports.scheduler.records.next_random();
        let inbound_url = config.inbound.url.as_ref().map(|url| url.as_str());
        let context = StepContext {
            config: &config,
            initial_config_state: stored.record.config,
            lease_holder,
            callback_base: inbound_url.or(ports.default_callback_base.as_deref()),
        };
        let outbox = OutboxDispatcher::new(ports, rollouts, &config);
        let (summary_requests, mut requested_commits) = mpsc::unbounded();
        let runner = StepRunner { ports, rollouts, outbox: &outbox, id, context, summary_requests };
        // The read is concurrent with the call, so that a slow source delays neither the call nor its result.
        let read_summary = async {
            if let Some(sha) = requested_commits.next().await {
                CommitSummaryReader { ports, rollouts, config: &config, id }.add_summary(&sha).await;
            }
        };
        futures::future::join(self.run_step(runner, &mut stored), read_summary).await.0
    }

    async fn run_step(&self, runner: StepRunner<'_>, stored: &mut Scheduled<Rollout>) -> Result<(), Error> {
        let StepContext { config, lease_holder, .. } = runner.context;
        if stored.record.get_site(config).is_some_and(|site| site.target.is_command()) {
            let Some(result) = self.running_commands.run_abortable(lease_holder, runner.run(stored)).await else {
                return Ok(());
            };
            result?;
        } else {
            runner.run(stored).await?;
        }
        runner.outbox.flush_outbox(stored).await
    }

    /// Applies an operator's `command` to `stored`. A cancellation also kills a running `command` target.
    #[boxed_future]
    pub async fn execute_command(
        &self,
        stored: &mut Scheduled<Rollout>,
        config: &ActiveConfig,
        site: &Site,
        command: &RolloutCommand,
        origin: &CommandOrigin,
    ) -> Result<(), Error> {
        let transition = |rollout: &mut Rollout, now| apply_command(rollout, config, site, command, origin, now);
        if let Some(cancelled_lease_holder) = self.rollouts.update_rollout(stored, transition).await?? {
            self.running_commands.abort_command(cancelled_lease_holder);
        }
        Ok(())
    }

    /// A sweep's check of a production rollout: applies `max_age`, and probes for drift until `probe_deadline`.
    pub async fn inspect_idle_rollout(
        &self,
        repo: RepoId,
        site: &Site,
        probe_deadline: Timestamp,
    ) -> Result<(), Error> {
        let records = &self.ports.scheduler.records;
        let id = RolloutId { site: site.name.clone(), repo, pull_request: None };
        let Some(stored) = records.load_if_readable::<Rollout>(&Key::for_rollout(&id)).await? else { return Ok(()) };
        let mut stored = Scheduled::new(stored, &id);
        self.rollouts.update_rollout(&mut stored, |rollout, now| apply_max_age(rollout, site, now)).await?;

        if let Some(url) = site.get_confirmation().get_probe_url()
            && records.now() < probe_deadline
            && let Some(request) = get_idle_probe_request(&stored.record, &site.source)
        {
            let page = self.ports.page_probe.probe_page(url, &request.payload, &request.commits).await;
            let apply_page = |rollout: &mut Rollout, now| apply_idle_probe(rollout, site, &request, &page, now);
            self.rollouts.update_rollout(&mut stored, apply_page).await?;
        }
        Ok(())
    }

    async fn store_head_update(&self, id: &RolloutId, update: &HeadUpdate, config: &ActiveConfig) -> Result<(), Error> {
        let records = &self.ports.scheduler.records;
        let mut stored = self.ports.scheduler.load::<Rollout>(id).await?;
        let follows_pattern = config.sites.get(&id.site).is_some_and(|site| site.repo.is_pattern());
        // The indexes are written first, so that a crash leaves no rollout that they lack.
        if id.pull_request.is_none() && stored.record.get_repo_name() != update.repo_name {
            if follows_pattern {
                RepoNameIndex::save_repo_id(records, &update.repo_name, id.repo).await?;
            }
            let entry = DirectoryEntry { site: id.site.clone(), repo: id.repo, repo_name: update.repo_name.clone() };
            entry.save(records).await?;
        }
        let initial_sequence = match &update.preview {
            Some(pull_request) if !stored.exists() => {
                PreviewSequenceFloor::load_initial_sequence(records, id, pull_request).await?
            }
            _ => 0,
        };
        let apply_update =
            |rollout: &mut Rollout, now| apply_head_update(rollout, id, update, config, initial_sequence, now);
        self.rollouts.update_rollout(&mut stored, apply_update).await
    }
}

#[async_trait]
impl UpdateSubscriber for DeploymentHandler {
    async fn apply_head_update(&self, id: RolloutId, update: HeadUpdate, config: &ActiveConfig) -> Result<(), Error> {
        let key = Key::for_rollout(&id);
        match self.store_head_update(&id, &update, config).await {
            // The update is published again when the corrupt rollout is reset.
            Err(error) if error.get_corrupt_key() == Some(&key) => {
                self.ports.scheduler.records.report_corruption::<Rollout>(&key).await
            }
            result => result,
        }
    }
}

#[async_trait]
impl PermitOwners for DeploymentHandler {
    async fn get_permit(&self, id: &RolloutId) -> Result<Option<Permit>, Error> {
        Ok(self.ports.scheduler.load::<Rollout>(id).await?.record.in_flight.get_permit().cloned())
    }
}
