//! Runs the phases of a purge, one bounded step at a time.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use headsync_config_store::{ActiveConfig, ConfigStore};
use headsync_model::{Key, KeyRange, boxed_future};
use headsync_storage::{Error, Scheduler};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::deleter::RecordDeleter;
use super::discovery::{Discovery, PendingWork};
use super::progress::{Phase, PurgeProgress, PurgedRepo};
use crate::configuration::{Host, check_site_name, delete_site_secrets};

/// A request starts no step after this time, or after this many steps. A step reads about one megabyte.
const REQUEST_DURATION: Duration = Duration::from_secs(10);
const MAX_STEPS_PER_REQUEST: usize = 64;

const CONCURRENT_WRITES: usize = 16;
const REPOS_PER_STEP: usize = 1000;

/// The state of a purge after one request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PurgeResult {
    /// Repeat the request until this is true.
    #[serde(rename = "done")]
    pub is_done: bool,
    /// The number of records that the purge has deleted or edited, over all of its requests.
    #[serde(rename = "deleted")]
    pub deleted_count: u64,
    /// What the purge is waiting for. If it is set, wait a second before the next request.
    pub waiting_for: Option<String>,
}

pub struct Purger {
    pub(crate) scheduler: Scheduler,
    pub(crate) config_store: Arc<ConfigStore>,
}

impl Purger {
    /// Starts or continues the purge of `site`. It is idempotent. `is_forced` abandons teardowns and open builds.
    #[boxed_future]
    pub async fn purge_site(&self, host: &dyn Host, site: &str, is_forced: bool) -> Result<PurgeResult, Error> {
        check_site_name(site)?;
        let records = &self.scheduler.records;
        let deadline = records.now() + REQUEST_DURATION;
        let mut stored = records.load::<PurgeProgress>(Key::for_purge(site)).await?;
        let mut progress = stored.record.clone();
        let mut deleter = None;
        let mut config_version = 0;
        let mut result = PurgeResult::default();
        for step_number in 1..=MAX_STEPS_PER_REQUEST {
            let config = self.get_config_without_site(site).await?;
            // A site that has just been added may use one of the repos.
            if config.version != config_version {
                config_version = config.version;
                deleter = None;
            }
            let discovery = Discovery { scheduler: &self.scheduler, config: &config, site, is_forced };
            let removed_at = config.get_removal_time(site);
            if removed_at > progress.removed_at {
                progress = PurgeProgress { removed_at, ..PurgeProgress::default() };
            }
            if removed_at.is_some_and(|time| records.now() < time + host.get_config_propagation_delay()) {
                result.waiting_for = Some("every process to load the configuration without the site".into());
                break;
            }
            match progress.phase.clone() {
                Phase::Discover { partition, after } => match discovery.inspect_page(partition, &after).await? {
                    Ok((next_phase, repos)) => {
                        self.save_repos(site, repos).await?;
                        progress.phase = next_phase;
                    }
                    Err(PendingWork(description)) => {
                        result.waiting_for = Some(description);
                        break;
                    }
                },
                Phase::Scan { pass_number, after, has_changes } => {
                    let deleter = match &mut deleter {
                        Some(deleter) => deleter,
                        None => {
                            let repos = self.load_repos(site).await?;
                            deleter.insert(RecordDeleter::new(&self.scheduler, host, &config, site, repos))
                        }
                    };
                    let (last_key, change_count) = self.purge_page(deleter, after.as_ref()).await?;
                    progress.deleted_count += change_count;
                    progress.phase = match last_key {
                        None => Phase::after_pass(pass_number, has_changes),
                        after => Phase::Scan { pass_number, after, has_changes: has_changes || change_count > 0 },
                    };
                }
                Phase::Recheck { pass_number, after } => {
                    deleter = None;
                    progress.phase = match self.recheck_page(&discovery, after.as_deref()).await? {
                        None => Phase::for_pass(pass_number),
                        after => Phase::Recheck { pass_number, after },
                    };
                }
                Phase::Finish => {
                    if self.finish_purge(host, &config, site).await? {
                        return Ok(PurgeResult { is_done: true, deleted_count: progress.deleted_count, ..result });
                    }
                }
            }
            // A stored purge blocks the site's name, so one that may yet be refused is stored only when it pauses.
            let is_last_step = deadline <= records.now() || step_number == MAX_STEPS_PER_REQUEST;
            if is_last_step || !matches!(progress.phase, Phase::Discover { .. }) {
                records.update(&mut stored, |stored, _| stored.clone_from(&progress)).await?;
            }
            if is_last_step {
                break;
            }
        }
        Ok(PurgeResult { deleted_count: progress.deleted_count, ..result })
    }

    async fn get_config_without_site(&self, site: &str) -> Result<Arc<ActiveConfig>, Error> {
        let config = self.config_store.get_current().await?;
        // An imported store does not show which sites are configured until a file is applied.
        if config.version == 0 {
            return Err(Error::InvalidState("no configuration has been applied, so no site can be purged".into()));
        }
        if config.sites.get(site).is_some() {
            return Err(Error::InvalidState(format!("site `{site}` is still configured: remove it before the purge")));
        }
        Ok(config)
    }

    async fn save_repos(&self, site: &str, repos: Vec<PurgedRepo>) -> Result<(), Error> {
        let writes = stream::iter(repos).map(|repo| async move {
            let key = KeyRange::for_purged_repos(site).build_key(repo.id.to_string());
            self.scheduler.records.insert(key, &repo).await
        });
        writes.buffer_unordered(CONCURRENT_WRITES).boxed().try_collect().await
    }

    async fn load_repos(&self, site: &str) -> Result<Vec<PurgedRepo>, Error> {
        let repos = self.scheduler.records.list::<PurgedRepo>(&KeyRange::for_purged_repos(site)).await?;
        Ok(repos.into_iter().map(|stored| stored.record).collect())
    }

    /// Returns the sort key to continue after, or `None` after the last repo.
    async fn recheck_page(&self, discovery: &Discovery<'_>, after: Option<&str>) -> Result<Option<String>, Error> {
        let mut range = KeyRange::for_purged_repos(discovery.site).with_limit(REPOS_PER_STEP);
        if let Some(after) = after {
            range = range.with_start_after(after);
        }
        let repos = self.scheduler.records.list::<PurgedRepo>(&range).await?;
        let next = repos.get(REPOS_PER_STEP - 1).map(|last| last.key.sort.clone());
        let rechecks = stream::iter(repos).map(|stored| discovery.recheck_repo(stored.record));
        let released: Vec<_> = rechecks.buffer_unordered(CONCURRENT_WRITES).boxed().try_collect().await?;
        self.save_repos(discovery.site, released.into_iter().flatten().collect()).await?;
        Ok(next)
    }

    /// Returns the page's last key, which is `None` at the end of the store, and the number of changed items.
    async fn purge_page(&self, deleter: &RecordDeleter<'_>, after: Option<&Key>) -> Result<(Option<Key>, u64), Error> {
        let items = self.scheduler.records.store.scan(after).await?;
        let last_key = items.last().map(|item| item.key.clone());
        let purges = stream::iter(items).map(|item| deleter.purge_item(item));
        let results: Vec<bool> = purges.buffer_unordered(CONCURRENT_WRITES).boxed().try_collect().await?;
        Ok((last_key, results.into_iter().map(u64::from).sum()))
    }

    /// Returns `false` if it has to be called again.
    async fn finish_purge(&self, host: &dyn Host, config: &ActiveConfig, site: &str) -> Result<bool, Error> {
        let records = &self.scheduler.records;
        let repos = records.store.list(&KeyRange::for_purged_repos(site).with_limit(REPOS_PER_STEP)).await?;
        let has_more = repos.len() == REPOS_PER_STEP;
        let deletions = stream::iter(repos).map(|item| async move { records.store.delete(&item.key).await });
        deletions.buffer_unordered(CONCURRENT_WRITES).boxed().try_collect::<()>().await?;
        if has_more {
            return Ok(false);
        }
        delete_site_secrets(records, host, config, site).await?;
        self.config_store.delete_site_state(site).await?;
        records.store.delete(&Key::for_purge(site)).await?;
        Ok(true)
    }
}
