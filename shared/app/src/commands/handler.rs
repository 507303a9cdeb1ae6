//! Executes a command on one rollout, on a pattern, or on every repo of a site.

use std::sync::Arc;

use futures::{StreamExt, stream};
use headsync_config::Site;
use headsync_config_store::{ActiveConfig, ConfigStore};
use headsync_deployer::deployment::{
    DeploymentHandler, Rollout, RolloutCommand, RolloutSelector, find_rollback_commit_in_history, project_rollout,
};
use headsync_deployer::reconciler::Reconciler;
use headsync_model::{CommandOrigin, Hold, RepoId, Sha, boxed_future, to_native_id};
use headsync_storage::{Error, RecordStore};
use jiff::Timestamp;

use super::command::{CommandFailure, CommandResults, SiteCommand, compute_pause_end};
use super::preconditions::{require_approval_gate, require_exact_commit_target};
use super::repo_scan::{RepoScan, ScanCursor, ScanLimits, scan_site_repos};
use super::revision::{RevisionResolver, find_candidate_commit};
use crate::page::Page;
use crate::site_status::{SiteState, SiteStatus};
use crate::status::MAX_HISTORY_LIMIT;

const CONCURRENT_COMMANDS: usize = 16;

/// Keeps one request to a few seconds, whatever the number of repos.
const PAGE_LIMITS: ScanLimits = ScanLimits { repo_count: 200, rollout_count: 20_000 };

/// The scan that proves that a pattern has only one repo stops early only if there are many.
const SINGLE_REPO_LIMITS: ScanLimits = ScanLimits { rollout_count: usize::MAX, ..PAGE_LIMITS };

pub struct SiteCommands {
    pub(crate) records: RecordStore,
    pub(crate) config_store: Arc<ConfigStore>,
    pub(crate) deployments: Arc<DeploymentHandler>,
    pub(crate) reconciler: Arc<Reconciler>,
    pub(crate) revisions: RevisionResolver,
}

impl SiteCommands {
    /// Executes `command` on the rollout that `selector` identifies, and returns its new row.
    ///
    /// On a pattern with an empty `selector`, `pause` and `resume` set the pause of the pattern itself,
    /// and the row stands for the whole pattern.
    #[boxed_future]
    pub async fn execute(
        &self,
        site_name: &str,
        selector: &RolloutSelector,
        command: &SiteCommand,
        origin: &CommandOrigin,
    ) -> Result<SiteStatus, Error> {
        let config = self.config_store.get_current().await?;
        if let Some(site) = get_pattern_site(&config, site_name)
            && *selector == RolloutSelector::default()
            && command.applies_to_pattern()
        {
            selector.check_site(site)?;
            self.set_pattern_pause(site, command, origin).await?;
            return Ok(build_pattern_row(&*self.config_store.get_current().await?, site, self.records.now()));
        }
        self.execute_on_rollout(&config, site_name, selector, command, origin).await
    }

    /// Executes `command` on the page of the site's repos at the cursor `after`. Previews are not affected.
    ///
    /// A failure on one repo of a pattern does not stop the others. `pause` and `resume` also set the pause
    /// of the pattern itself. `pin`, `approve` and `rollback` are refused if the pattern has more than one repo.
    #[boxed_future]
    pub async fn execute_for_all_repos(
        &self,
        site_name: &str,
        command: &SiteCommand,
        origin: &CommandOrigin,
        after: Option<&str>,
    ) -> Result<CommandResults, Error> {
        let cursor = ScanCursor::parse(after)?;
        let whole_site = RolloutSelector::default();
        let config = self.config_store.get_current().await?;
        let Some(site) = get_pattern_site(&config, site_name) else {
            return Ok(self.execute_on_rollout(&config, site_name, &whole_site, command, origin).await?.into());
        };
        whole_site.check_site(site)?;
        if after.is_none() && command.applies_to_pattern() {
            self.set_pattern_pause(site, command, origin).await?;
        }
        // The pattern's pause is part of the configuration.
        let config = self.config_store.get_current().await?;
        let repos = if command.requires_single_repo() {
            self.find_only_repo(&config, site).await?
        } else {
            scan_site_repos(&self.records, &config, site, cursor, PAGE_LIMITS).await?
        };
        if !repos.has_found_repo && repos.page.next.is_none() {
            if command.applies_to_pattern() {
                return Ok(build_pattern_row(&config, site, self.records.now()).into());
            }
            return Err(Error::InvalidRequest(format!("`{site_name}` follows {}, and has no repo yet", site.repo)));
        }
        Ok(self.execute_on_repos(&config, site_name, repos.page, command, origin).await)
    }

    async fn execute_on_repos(
        &self,
        config: &ActiveConfig,
        site_name: &str,
        repos: Page<RepoId>,
        command: &SiteCommand,
        origin: &CommandOrigin,
    ) -> CommandResults {
        let executions = stream::iter(repos.items).map(|repo_id| async move {
            let selector = RolloutSelector { repo: Some(repo_id.to_string()), pr: None };
            let result = self.execute_on_rollout(config, site_name, &selector, command, origin).await;
            result.map_err(|error| report_failure(site_name, repo_id, &error))
        });
        let mut executions = executions.buffered(CONCURRENT_COMMANDS).boxed();
        let mut results = CommandResults { next: repos.next, ..CommandResults::default() };
        while let Some(result) = executions.next().await {
            match result {
                Ok(row) => results.items.push(row),
                Err(failure) => results.failures.push(failure),
            }
        }
        results
    }

    async fn execute_on_rollout(
        &self,
        config: &ActiveConfig,
        site_name: &str,
        selector: &RolloutSelector,
        command: &SiteCommand,
        origin: &CommandOrigin,
    ) -> Result<SiteStatus, Error> {
        let (site, mut stored) = self.deployments.get_rollout_store().find_rollout(config, site_name, selector).await?;
        let command = self.resolve_command(config, site, &stored.record, command).await?;
        self.deployments.execute_command(&mut stored, config, site, &command, origin).await?;
        Ok(SiteStatus::for_rollout(site, &project_rollout(&stored.record, config, self.records.now())))
    }

    /// Checks the preconditions of `command`, and resolves its arguments.
    async fn resolve_command(
        &self,
        config: &ActiveConfig,
        site: &Site,
        rollout: &Rollout,
        command: &SiteCommand,
    ) -> Result<RolloutCommand, Error> {
        Ok(match command {
            SiteCommand::Pause => RolloutCommand::Pause,
            SiteCommand::PauseFor(duration) => {
                RolloutCommand::PauseUntil(compute_pause_end(*duration, self.records.now())?)
            }
            SiteCommand::Pin(revision) => {
                require_exact_commit_target(site, rollout)?;
                RolloutCommand::Pin(self.revisions.resolve_revision(config, site, rollout, revision).await?)
            }
            SiteCommand::Approve(revision) => {
                require_approval_gate(site, rollout)?;
                // Candidates come first, so that a tag means the commit that `status` showed for it.
                RolloutCommand::Approve(match find_candidate_commit(rollout, revision) {
                    Some(sha) => sha.clone(),
                    None => self.revisions.resolve_revision(config, site, rollout, revision).await?,
                })
            }
            SiteCommand::Rollback => RolloutCommand::Rollback(self.prepare_rollback(site, rollout).await?),
            SiteCommand::RollbackFrom(commit_id) => RolloutCommand::RollbackFrom {
                commit_id: commit_id.clone(),
                from_history: self.prepare_rollback(site, rollout).await?,
            },
            SiteCommand::Resume => RolloutCommand::Resume,
            SiteCommand::Redeploy => RolloutCommand::Redeploy,
            SiteCommand::Cancel => RolloutCommand::Cancel,
        })
    }

    /// Returns the commit to roll back to according to the history, which reaches further back than the rollout.
    async fn prepare_rollback(&self, site: &Site, rollout: &Rollout) -> Result<Option<Sha>, Error> {
        require_exact_commit_target(site, rollout)?;
        let history = self.deployments.get_rollout_store().list_history(rollout, MAX_HISTORY_LIMIT).await?;
        Ok(find_rollback_commit_in_history(rollout, &history))
    }

    async fn set_pattern_pause(&self, site: &Site, command: &SiteCommand, origin: &CommandOrigin) -> Result<(), Error> {
        let now = self.records.now();
        let pause = match command {
            SiteCommand::Pause => Some(Hold::new(None, origin, now)),
            SiteCommand::PauseFor(duration) => {
                Some(Hold::new(None, origin, now).with_expiry(Some(compute_pause_end(*duration, now)?)))
            }
            _ => None,
        };
        let is_changed = self.config_store.set_site_pause(site, pause).await?;
        if is_changed {
            self.reconciler.request_cycle().await;
        }
        Ok(())
    }

    /// Fails if `site` follows more than one repo.
    async fn find_only_repo(&self, config: &ActiveConfig, site: &Site) -> Result<RepoScan, Error> {
        let repos = scan_site_repos(&self.records, config, site, ScanCursor::default(), SINGLE_REPO_LIMITS).await?;
        if repos.page.items.len() <= 1 {
            return Ok(repos);
        }
        Err(Error::InvalidRequest(format!(
            "`{}` follows {}{} repos: say which with --repo",
            site.name,
            if repos.page.next.is_some() { "at least " } else { "" },
            repos.page.items.len(),
        )))
    }
}

fn get_pattern_site<'a>(config: &'a ActiveConfig, site_name: &str) -> Option<&'a Site> {
    config.sites.get(site_name).filter(|site| site.repo.is_pattern())
}

/// The row that stands for a whole pattern.
fn build_pattern_row(config: &ActiveConfig, site: &Site, now: Timestamp) -> SiteStatus {
    let hold = config.get_active_site_pause(&site.name, now).cloned();
    let state = if hold.is_some() { SiteState::Paused } else { SiteState::Waiting };
    SiteStatus { state, hold, ..SiteStatus::for_site(site) }
}

/// The response has status 200, so an internal error would otherwise appear in no log.
fn report_failure(site_name: &str, repo_id: RepoId, error: &Error) -> CommandFailure {
    if !matches!(error, Error::Config(_) | Error::InvalidRequest(_) | Error::NotFound(_)) {
        tracing::error!(site = site_name, repo_id, %error, "a site command failed");
    }
    CommandFailure { repo_id: to_native_id(repo_id), error: error.to_string() }
}
