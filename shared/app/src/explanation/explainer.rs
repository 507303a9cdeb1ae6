//! Loads the facts that an explanation is built from.

use std::sync::Arc;

use headsync_config::Site;
use headsync_config_store::ConfigStore;
use headsync_deployer::deployment::{Rollout, RolloutSelector, RolloutStore, project_rollout};
use headsync_deployer::repository::{Binding, RepoState};
use headsync_model::{Key, Stall, StallKind, boxed_future};
use headsync_source::{Api, Installation};
use headsync_storage::{Error, RecordStore};
use jiff::Timestamp;

use super::site_text::{
    AccessProblem, RolloutContext, explain_corrupt_record, explain_missing_rollout, explain_site,
    explain_stalled_creation,
};
use super::text::Explanation;
use crate::health::{HealthReader, load_lookup_error};
use crate::site_status::SiteStatus;
use crate::status::StatusQueries;

pub struct Explainer {
    pub(crate) records: RecordStore,
    pub(crate) config_store: Arc<ConfigStore>,
    pub(crate) rollouts: RolloutStore,
    pub(crate) health: HealthReader,
    pub(crate) status: StatusQueries,
}

impl Explainer {
    #[boxed_future]
    pub async fn explain_site(&self, site_name: &str, selector: &RolloutSelector) -> Result<Explanation, Error> {
        let config = self.config_store.get_current().await?;
        let (site, stored) = match self.rollouts.find_rollout(&config, site_name, selector).await {
            Err(Error::NotFound(message)) if let Some(site) = config.sites.get(site_name) => {
                return self.explain_not_found(site, selector, &message).await;
            }
            Err(error @ Error::CorruptRecord { .. }) => return Ok(explain_corrupt_record(site_name, &error)),
            found => found?,
        };
        let now = self.records.now();
        let rollout = project_rollout(&stored.record, &config, now);
        let context = RolloutContext {
            last_event: self.rollouts.list_history(&rollout, 1).await?.pop().map(|entry| entry.event),
            stall: self.load_stall(&stored.key).await?,
            access_problem: self.load_access_problem(&rollout, now).await?,
        };
        Ok(explain_site(site, &rollout, &context, now))
    }

    async fn explain_not_found(
        &self,
        site: &Site,
        selector: &RolloutSelector,
        message: &str,
    ) -> Result<Explanation, Error> {
        let rows = self.status.list_rows_without_rollout(&site.name).await?;
        if let Some(stall) = rows.into_iter().filter(|row| is_selected(row, selector)).find_map(|row| row.stall)
            && stall.kind != StallKind::Sweeps
        {
            return Ok(explain_stalled_creation(site, message, &stall));
        }
        let binding = self.records.load::<Binding>(Key::for_binding(&site.name)).await?.record;
        let mut lookup_error = binding.describe_error(site);
        // Once the repo has been found, a failing credential is not why the rollout is missing.
        if lookup_error.is_none() && !binding.is_bound(site) {
            lookup_error = load_lookup_error(&self.records, site.repo.get_source()).await?;
        }
        Ok(explain_missing_rollout(site, selector, message, lookup_error.as_deref()))
    }

    async fn load_stall(&self, rollout_key: &Key) -> Result<Option<Stall>, Error> {
        let items = Vec::from_iter(self.records.store.get(rollout_key).await?);
        let rows = self.health.load_snapshot().await?.load_statuses(items).await?;
        Ok(rows.into_iter().find_map(|row| row.stall))
    }

    async fn load_access_problem(&self, rollout: &Rollout, now: Timestamp) -> Result<Option<AccessProblem>, Error> {
        let id = rollout.get_id();
        let Some(stored) = self.records.load_if_readable::<RepoState>(&Key::for_repo(id.repo)).await? else {
            return Ok(None);
        };
        // A branch's rollout has the access error in its own record, but a preview's does not.
        if id.pull_request.is_some()
            && let Some(error) = stored.record.get_access_error()
        {
            return Ok(Some(AccessProblem::Unreadable { cause: error.describe(rollout.get_repo_name()) }));
        }
        let installation_key = Key::for_installation(stored.record.get_installation());
        let installation = self.records.load::<Installation>(installation_key).await?.record;
        Ok(installation.get_rate_limit_end(Api::Rest, now).map(|until| AccessProblem::RateLimited { until }))
    }
}

fn is_selected(row: &SiteStatus, selector: &RolloutSelector) -> bool {
    let is_same_repo = |repo: &String| row.repo.eq_ignore_ascii_case(repo) || row.repo_id == repo.parse().ok();
    row.pull_request == selector.pr && selector.repo.as_ref().is_none_or(is_same_repo)
}
