//! Reads status rows and histories.

use headsync_config_store::ActiveConfig;
use headsync_deployer::deployment::{DirectoryEntry, HistoryEntry, RolloutSelector, RolloutStore};
use headsync_model::{Sha, boxed_future};
use headsync_storage::Error;

use super::behind_page::{try_add_backlog_rows, try_add_indexed_rows};
use super::filter::StatusFilter;
use super::fleet_count::FleetCount;
use super::overview::{StatusOverview, load_overview};
use super::page_builder::PageBuilder;
use super::scan::scan_rows;
use super::search::{add_entry_rows, is_directory_cursor, search_directory};
use super::selection::{load_rows_without_rollout, selects_few_repos};
use super::site_details::{SiteDetails, load_site_details};
use crate::access::Scope;
use crate::health::{HealthReader, HealthSnapshot};
use crate::page::Page;
use crate::site_status::SiteStatus;

pub const DEFAULT_HISTORY_LIMIT: usize = 50;

/// The maximum number of history entries that one request reads.
pub(crate) const MAX_HISTORY_LIMIT: usize = 1000;

#[derive(Clone)]
pub struct StatusQueries {
    pub(crate) health: HealthReader,
    pub(crate) rollouts: RolloutStore,
}

impl StatusQueries {
    /// [`Self::list_rows`] with an unrestricted scope.
    #[boxed_future]
    pub async fn list_sites(&self, filter: &StatusFilter, after: Option<&str>) -> Result<Page<SiteStatus>, Error> {
        self.list_rows(&Scope::UNRESTRICTED, filter, after).await
    }

    /// One row for each site, repo and preview in `scope` that `filter` selects.
    #[boxed_future]
    pub async fn list_rows(
        &self,
        scope: &Scope,
        filter: &StatusFilter,
        after: Option<&str>,
    ) -> Result<Page<SiteStatus>, Error> {
        filter.check_limit()?;
        let mut health = self.health.load_snapshot().await?;
        health.is_bounded = filter.limit.is_some() || filter.get_search().is_some() || !scope.is_unrestricted();
        let mut page = PageBuilder::new(scope, filter);
        self.fill_page(&mut health, &mut page, after).await?;
        Ok(page.into_statuses())
    }

    #[boxed_future]
    pub async fn get_overview(&self, scope: &Scope) -> Result<StatusOverview, Error> {
        load_overview(&mut self.health.load_bounded_snapshot().await?, scope).await
    }

    /// Fails with `NotFound` for a site or repo outside `scope`, as for one that does not exist.
    #[boxed_future]
    pub async fn get_site_details(
        &self,
        scope: &Scope,
        site_name: &str,
        selector: &RolloutSelector,
    ) -> Result<SiteDetails, Error> {
        let mut health = self.health.load_bounded_snapshot().await?;
        load_site_details(&mut health, &self.rollouts, scope, site_name, selector).await
    }

    /// The rows of the site that have no rollout.
    pub(crate) async fn list_rows_without_rollout(&self, site_name: &str) -> Result<Vec<SiteStatus>, Error> {
        let filter = StatusFilter { site: Some(site_name.into()), ..StatusFilter::default() };
        let rows =
            load_rows_without_rollout(&mut self.health.load_bounded_snapshot().await?, &Scope::UNRESTRICTED, &filter)
                .await?;
        Ok(rows.into_iter().map(|row| *row.status).filter(|status| filter.matches(status)).collect())
    }

    /// The commit that the site should show.
    #[boxed_future]
    pub async fn get_desired_commit(&self, site_name: &str, selector: &RolloutSelector) -> Result<Option<Sha>, Error> {
        let config = self.health.config_store.get_current().await?;
        let (_, stored) = self.rollouts.find_rollout(&config, site_name, selector).await?;
        Ok(stored.record.get_desired_commit().cloned())
    }

    /// The latest `limit` entries, oldest first.
    #[boxed_future]
    pub async fn get_history(
        &self,
        site_name: &str,
        selector: &RolloutSelector,
        limit: usize,
    ) -> Result<Vec<HistoryEntry>, Error> {
        let config = self.health.config_store.get_current().await?;
        let (_, stored) = self.rollouts.find_rollout(&config, site_name, selector).await?;
        self.rollouts.list_history(&stored.record, limit.clamp(1, MAX_HISTORY_LIMIT)).await
    }

    /// Chooses the cheapest way to find the rows. A cursor continues in the order that it came from.
    async fn fill_page(
        &self,
        health: &mut HealthSnapshot<'_>,
        page: &mut PageBuilder<'_>,
        after: Option<&str>,
    ) -> Result<(), Error> {
        let (scope, filter) = (page.scope, page.filter);
        let is_in_name_order = after.is_some_and(is_directory_cursor);
        // Unlike the site's own range, the indexes also lead to a stalled preview that has no rollout yet.
        let prefers_indexes = filter.behind && !health.is_bounded;
        if (after.is_none() && !prefers_indexes || is_in_name_order)
            && let Some(entry) = self.find_entry(&health.config, filter).await
        {
            return add_entry_rows(health, page, &entry, after).await;
        }
        if is_in_name_order {
            return search_directory(health, page, after).await;
        }
        if !health.is_bounded {
            if after.is_none() && filter.selects_only_behind() && try_add_indexed_rows(health, page, None).await? {
                return Ok(());
            }
            return scan_rows(health, page, after).await;
        }

        let fleet_count = FleetCount::load(health.records).await?;
        let is_large = fleet_count.is_fleet_large(health);
        let selects_behind = filter.selects_only_behind() || is_large && filter.selects_mostly_behind();
        if selects_behind && !selects_few_repos(&health.config, scope, filter) {
            if try_add_indexed_rows(health, page, after).await?
                || is_large && try_add_backlog_rows(health, page, after).await?
            {
                return Ok(());
            }
            if scope.is_unrestricted() && filter.site.is_none() && filter.get_search().is_none() {
                return scan_rows(health, page, after).await;
            }
        }
        if after.is_none() && (fleet_count.has_complete_directory() || !scope.is_unrestricted()) {
            search_directory(health, page, None).await
        } else {
            scan_rows(health, page, after).await
        }
    }

    /// The entry of the one site on one repo that `filter` identifies, if it does.
    async fn find_entry(&self, config: &ActiveConfig, filter: &StatusFilter) -> Option<DirectoryEntry> {
        let selector = RolloutSelector { repo: filter.repo.clone(), pr: None };
        let (_, stored) = self.rollouts.find_rollout_record(config, filter.site.as_ref()?, &selector).await.ok()?;
        Some(DirectoryEntry::for_rollout(&stored.record))
    }
}
