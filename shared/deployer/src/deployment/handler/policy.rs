//! The I/O of policies: a rollout's exchanges with its repo, with the site that it requires, and with the source.

use headsync_config::Site;
use headsync_config_store::ActiveConfig;
use headsync_model::{Key, Release, RolloutId, truncate_text};
use headsync_source::ApiCallError;
use headsync_storage::{Error, Scheduled};

use crate::deployment::handler::ports::DeploymentPorts;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::reconfigure::project_rollout;
use crate::deployment::transitions::verification::Verification;
use crate::policy::{CheckRule, CheckVerdict, ConfirmedCommit, find_promotion_block};
use crate::repository::{CandidateReader, RepoEvent, RepositoryStore};

/// Sends the current base, which may be newer than that of the outbox entry.
pub(super) async fn report_base(repositories: &RepositoryStore, rollout: &Rollout) -> Result<(), Error> {
    let Some(policy) = rollout.desired.get_policy() else { return Ok(()) };
    let RolloutId { site, repo, .. } = rollout.get_id();
    let event = RepoEvent::BaseReported { site: site.clone(), base: policy.get_base().cloned() };
    repositories.append_repo_event(*repo, &event, None).await.map(drop)
}

/// Has each site that requires `rollout`'s site read its confirmations again.
pub(super) async fn notify_dependents(ports: &DeploymentPorts, rollout: &Rollout) -> Result<(), Error> {
    // Read after the rollout's write, so that a site which this misses reads the confirmations later.
    let config = ports.config_store.get_current().await?;
    let dependents: Vec<_> = config.sites.list_dependents(&rollout.get_id().site).collect();
    for dependent in dependents {
        let id = RolloutId { site: dependent.name.clone(), ..rollout.get_id().clone() };
        let Some(stored) = ports.scheduler.records.load_if_readable(&Key::for_rollout(&id)).await? else { continue };
        let request_confirmations = |dependent: &mut Rollout, _| {
            if let Some(policy) = dependent.desired.get_policy_mut() {
                policy.request_confirmations();
            }
        };
        ports.scheduler.update(&mut Scheduled::new(stored, &id), request_confirmations).await?;
    }
    Ok(())
}

/// Reads the inputs of one rollout's policy.
pub(super) struct PolicyReader<'a> {
    pub ports: &'a DeploymentPorts,
    pub config: &'a ActiveConfig,
    pub site: &'a Site,
    pub id: &'a RolloutId,
}

impl PolicyReader<'_> {
    /// The confirmations of the site in `require.site`. A rollout that is absent or corrupt has none.
    pub async fn read_confirmations(&self) -> Result<Vec<ConfirmedCommit>, Error> {
        let Some(site_name) = self.site.require.site.clone() else { return Ok(Vec::new()) };
        let records = &self.ports.scheduler.records;
        let key = Key::for_rollout(&RolloutId { site: site_name, ..self.id.clone() });
        let Some(stored) = records.load_if_readable::<Rollout>(&key).await? else { return Ok(Vec::new()) };
        let required = project_rollout(&stored.record, self.config, records.now());
        let log = required.confirmations.as_ref().filter(|_| required.get_current_site(self.config).is_some());
        Ok(log.map(|log| log.get_entries().to_vec()).unwrap_or_default())
    }

    pub async fn verify_release(&self, release: &Release) -> Result<Verification, Error> {
        let records = &self.ports.scheduler.records;
        match self.find_source_change(release).await {
            Ok(None) => {}
            Ok(Some(event)) => {
                RepositoryStore::new(self.ports.scheduler.clone())
                    .append_repo_event(self.id.repo, &event, None)
                    .await?;
                return Ok(Verification::OutdatedCandidates);
            }
            Err(ApiCallError::Internal(error)) => return Err(error),
            Err(error) => {
                let earliest_retry =
                    if let ApiCallError::RateLimited { until, .. } = error { until } else { records.now() };
                let error = truncate_text(&format!("{release} cannot be verified: {error}"));
                return Ok(Verification::Failed { error, earliest_retry });
            }
        }
        let block = find_promotion_block(self.site, release, &self.read_confirmations().await?, records.now());
        Ok(if block.is_some() { Verification::OutdatedConfirmations } else { Verification::Passed })
    }

    /// The event for the repo, if the tag of `release` has changed or its checks do not pass.
    async fn find_source_change(&self, release: &Release) -> Result<Option<RepoEvent>, ApiCallError> {
        if release.tag.is_none() && self.site.require.checks.is_none() {
            return Ok(None);
        }
        let (mut client, repo) = self.ports.repo_clients.open_client(self.config, self.id.repo).await?;
        let mut reader = CandidateReader::new(&mut client, &repo.name);
        if let Some(tag) = &release.tag
            && reader.resolve_tag(tag).await?.as_ref() != Some(&release.sha)
        {
            return Ok(Some(RepoEvent::TagsChanged));
        }
        let Some(rule) = CheckRule::new(self.config, self.site, &repo.name) else { return Ok(None) };
        let verdict = reader.read_verdict(&rule, &release.sha).await?;
        let verdict = verdict.ok_or_else(|| reader.create_missing_commit_error(&release.sha))?;
        Ok((verdict != CheckVerdict::Passed).then(|| RepoEvent::ChecksChanged { sha: release.sha.clone() }))
    }
}
