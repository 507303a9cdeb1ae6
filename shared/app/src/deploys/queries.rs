//! Reads deploys and history entries from a rollout's history.

use std::sync::Arc;

use headsync_config::Site;
use headsync_config_store::{ActiveConfig, ConfigStore};
use headsync_deployer::deployment::{
    DeployOutcome, HistoryEntry, HistoryQueries, HistorySlice, RecordedDeploy, Rollout, RolloutSelector, RolloutStore,
};
use headsync_model::{RolloutId, boxed_future, to_native_id};
use headsync_storage::{Error, RecordStore};
use headsync_targets::{CommandLogs, LogCursor, LogKey};
use serde::Serialize;

use super::details::{DeployDetails, DeployLog};
use crate::access::Scope;
use crate::logs::{AttemptLog, LogQuery, read_chunk};
use crate::page::Page;
use crate::page_budget::PageBudget;
use crate::status::MAX_HISTORY_LIMIT;

pub const DEFAULT_DEPLOY_LIMIT: usize = 20;
const MAX_DEPLOY_LIMIT: usize = 100;

/// Each query treats a rollout outside of `scope` as absent.
#[derive(Clone)]
pub struct DeployQueries {
    pub(crate) records: RecordStore,
    pub(crate) config_store: Arc<ConfigStore>,
    pub(crate) rollouts: RolloutStore,
}

impl DeployQueries {
    /// Newest first.
    #[boxed_future]
    pub async fn list_deploys(
        &self,
        site_name: &str,
        selector: &RolloutSelector,
        after: Option<&str>,
        limit: usize,
        scope: &Scope,
    ) -> Result<Page<DeployDetails>, Error> {
        let end_index = parse_cursor(after)?;
        let config = self.config_store.get_current().await?;
        let (site, rollout) = self.find_rollout(&config, site_name, selector, scope).await?;
        let history = HistoryQueries { records: &self.records, rollout: &rollout };
        let slice = history.list_deploys(end_index, limit.clamp(1, MAX_DEPLOY_LIMIT)).await?;
        let current_id = history.find_current_deploy().await?.map(|deploy| deploy.id);
        Ok(build_page(slice, |deploy| {
            let is_current = current_id.as_ref() == Some(&deploy.id);
            DeployDetails::new(&config, site, &rollout, deploy, is_current)
        }))
    }

    /// `id` is the deploy's id, or any id that the target received for it.
    #[boxed_future]
    pub async fn get_deploy(&self, site_name: &str, id: &str, scope: &Scope) -> Result<DeployDetails, Error> {
        let config = self.config_store.get_current().await?;
        let (site, rollout, deploy) = self.find_deploy(&config, site_name, id, scope).await?;
        let current = HistoryQueries { records: &self.records, rollout: &rollout }.find_current_deploy().await?;
        let is_current = current.is_some_and(|current| current.id == deploy.id);
        Ok(DeployDetails::new(&config, site, &rollout, deploy, is_current))
    }

    /// Reads the deploy's first log, unless `query` names another. `logs` is `None` on a host that runs no commands.
    #[boxed_future]
    pub async fn get_deploy_log(
        &self,
        site_name: &str,
        id: &str,
        query: LogQuery,
        logs: Option<&dyn CommandLogs>,
        scope: &Scope,
    ) -> Result<DeployLog, Error> {
        let cursor = query.to_cursor()?;
        let config = self.config_store.get_current().await?;
        let (site, rollout, deploy) = self.find_deploy(&config, site_name, id, scope).await?;
        let RolloutId { repo, pull_request, .. } = *rollout.get_id();
        let key = LogKey { site: site.name.clone(), repo_id: to_native_id(repo), pull_request };
        let attempts = logs.map(|logs| logs.list_attempts(&key, &deploy.payload_ids)).unwrap_or_default();
        if let Some(LogCursor { attempt, .. }) = cursor
            && !attempts.contains(&attempt)
        {
            return Err(Error::NotFound(format!("deploy {} has no log of attempt {attempt}", deploy.id)));
        }
        let cursor = cursor.or(attempts.first().map(|&attempt| LogCursor { attempt, offset: 0 }));
        let chunk = read_chunk(logs.filter(|_| cursor.is_some()), &key, cursor)?;
        Ok(DeployLog {
            log: AttemptLog::new(site, deploy.get_build_url(), chunk),
            attempts,
            is_deploy_in_progress: deploy.get_outcome() == DeployOutcome::InProgress,
        })
    }

    /// The history, newest first.
    #[boxed_future]
    pub async fn list_timeline(
        &self,
        site_name: &str,
        selector: &RolloutSelector,
        after: Option<&str>,
        limit: usize,
        scope: &Scope,
    ) -> Result<Page<HistoryEntry>, Error> {
        let end_index = parse_cursor(after)?;
        let config = self.config_store.get_current().await?;
        let (_, rollout) = self.find_rollout(&config, site_name, selector, scope).await?;
        let history = HistoryQueries { records: &self.records, rollout: &rollout };
        Ok(build_page(history.list_entries(end_index, limit.clamp(1, MAX_HISTORY_LIMIT)).await?, |entry| entry))
    }

    async fn find_rollout<'a>(
        &self,
        config: &'a ActiveConfig,
        site_name: &str,
        selector: &RolloutSelector,
        scope: &Scope,
    ) -> Result<(&'a Site, Rollout), Error> {
        let (site, stored) = self.rollouts.find_rollout(config, site_name, selector).await?;
        let rollout = stored.into_stored().record;
        if !scope.contains(site_name, rollout.get_repo_name()) {
            return Err(Error::NotFound(format!("{site_name:?} has no such repo in the token's scope")));
        }
        Ok((site, rollout))
    }

    /// Every cause of a miss has the same error, which therefore reveals nothing outside of `scope`.
    async fn find_deploy<'a>(
        &self,
        config: &'a ActiveConfig,
        site_name: &str,
        id: &str,
        scope: &Scope,
    ) -> Result<(&'a Site, Rollout, RecordedDeploy), Error> {
        let create_error = || Error::NotFound(format!("no site named {site_name:?} has a deploy with the id {id:?}"));
        let (rollout_id, _) = RolloutId::parse_deploy_id(site_name, id).ok_or_else(create_error)?;
        let selector = RolloutSelector { repo: Some(rollout_id.repo.to_string()), pr: rollout_id.pull_request };
        let (site, rollout) = match self.find_rollout(config, site_name, &selector, scope).await {
            Err(Error::NotFound(_) | Error::InvalidRequest(_)) => return Err(create_error()),
            result => result?,
        };
        let deploy = HistoryQueries { records: &self.records, rollout: &rollout }.find_deploy(id).await?;
        Ok((site, rollout, deploy.ok_or_else(create_error)?))
    }
}

/// A cursor is the history index of the previous page's last item, so a new entry does not shift a page.
fn parse_cursor(after: Option<&str>) -> Result<Option<u64>, Error> {
    let end_index = after.map(str::parse).transpose();
    end_index.map_err(|_| Error::InvalidRequest("`after` is not a cursor from this API".into()))
}

fn build_page<T, Row: Serialize>(slice: HistorySlice<T>, build_row: impl Fn(T) -> Row) -> Page<Row> {
    let mut budget = PageBudget::default();
    let mut page = Page { items: Vec::new(), next: None };
    for (index, item) in slice.items {
        let row = build_row(item);
        if !budget.try_add(&row) {
            return page;
        }
        page.items.push(row);
        page.next = Some(index.to_string());
    }
    Page { next: page.next.filter(|_| slice.has_more), ..page }
}
