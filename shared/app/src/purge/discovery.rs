//! Finds the repos of a removed site, and checks that its rollouts have ended.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use headsync_config_store::ActiveConfig;
use headsync_deployer::deployment::Rollout;
use headsync_deployer::repository::{Binding, RepoState, RepositoryStore};
use headsync_model::keys::ROLLOUT_PARTITION_COUNT;
use headsync_model::{Key, KeyRange, RepoId, RolloutId};
use headsync_storage::{Attempts, Error, Record, Schedule, Scheduler, Stored};
use jiff::Timestamp;

use super::progress::{Phase, PurgedRepo};

const ROLLOUTS_PER_STEP: usize = 500;
const CONCURRENT_REPOS: usize = 16;

/// The workers have yet to finish what this describes, and need no outside action for it.
pub(super) struct PendingWork(pub String);

pub(super) struct Discovery<'a> {
    pub scheduler: &'a Scheduler,
    pub config: &'a ActiveConfig,
    pub site: &'a str,
    /// Abandons teardowns and open builds.
    pub is_forced: bool,
}

impl Discovery<'_> {
    /// Inspects the repos of one page of rollouts. Returns the next phase, and the repos for the caller to store.
    pub async fn inspect_page(
        &self,
        partition: u64,
        after: &str,
    ) -> Result<Result<(Phase, Vec<PurgedRepo>), PendingWork>, Error> {
        let records = &self.scheduler.records;
        let range = KeyRange::for_rollout_partition(partition).with_start_after(after).with_limit(ROLLOUTS_PER_STEP);
        let items = records.store.list(&range).await?;
        let ids = items.iter().filter_map(|item| RolloutId::parse(&item.key.sort));
        let mut repo_ids: BTreeSet<_> = ids.filter(|id| id.site == self.site).map(|id| id.repo).collect();
        if partition == 0
            && after.is_empty()
            && let Some(binding) = records.load_if_readable::<Binding>(&Key::for_binding(self.site)).await?
        {
            repo_ids.extend([binding.record.repo, binding.record.previous_repo].into_iter().flatten());
        }
        let next_phase = match items.get(ROLLOUTS_PER_STEP - 1) {
            Some(last) => Phase::Discover { partition, after: last.key.sort.clone() },
            None if partition + 1 < ROLLOUT_PARTITION_COUNT => {
                Phase::Discover { partition: partition + 1, after: String::new() }
            }
            None => Phase::for_pass(1),
        };
        let inspections = stream::iter(repo_ids).map(|id| self.inspect_repo(id));
        let results: Vec<_> = inspections.buffer_unordered(CONCURRENT_REPOS).boxed().try_collect().await?;
        Ok(results.into_iter().collect::<Result<_, _>>().map(|repos| (next_phase, repos)))
    }

    /// Returns `None` unless `repo` was shared, and no other site uses it any more.
    pub async fn recheck_repo(&self, repo: PurgedRepo) -> Result<Option<PurgedRepo>, Error> {
        let is_released = repo.is_shared && self.inspect_repo(repo.id).await?.is_ok_and(|current| !current.is_shared);
        Ok(is_released.then_some(PurgedRepo { is_shared: false, ..repo }))
    }

    async fn inspect_repo(&self, id: RepoId) -> Result<Result<PurgedRepo, PendingWork>, Error> {
        let records = &self.scheduler.records;
        let mut repo = PurgedRepo { id, ..PurgedRepo::default() };
        // The repo's state is read first: once it no longer lists the site, the rollouts have all of its updates.
        if let Some(state) = records.load_if_readable::<RepoState>(&Key::for_repo(id)).await? {
            if state.record.has_subscriber(self.site) {
                if state.inbox.events.is_empty() {
                    RepositoryStore::new(self.scheduler.clone()).request_repo_recheck(id).await?;
                }
                return Ok(Err(PendingWork(format!("a worker to unsubscribe the site from repo {id}"))));
            }
            repo.names.extend(state.record.find_name(&state.inbox).map(|name| name.to_lowercase()));
            repo.is_shared = state.record.has_subscribers();
        }
        for item in records.store.list(&KeyRange::for_repo_rollouts(id)).await? {
            if RolloutId::parse(&item.key.sort).is_none_or(|id| id.site != self.site) {
                repo.is_shared = true;
                continue;
            }
            // No worker can advance an unreadable rollout.
            let Ok(Stored { record: rollout, .. }) = Stored::<Rollout>::decode(item) else { continue };
            if !self.is_forced {
                self.check_rollout_ended(&rollout)?;
            }
            if has_current_work(&rollout, records.now()) {
                return Ok(Err(PendingWork(format!("a worker to finish with {}", rollout.get_repo_name()))));
            }
            repo.names.insert(rollout.get_repo_name().to_lowercase());
        }
        Ok(Ok(repo))
    }

    /// A rollout has its site's former definition for as long as it may call the target.
    fn check_rollout_ended(&self, rollout: &Rollout) -> Result<(), Error> {
        if rollout.get_site(self.config).is_none() || rollout.is_torn_down() {
            return Ok(());
        }
        let repo_name = rollout.get_repo_name();
        let cause = match rollout.get_id().pull_request {
            Some(number) => format!("the teardown of its preview of {repo_name}#{number} is pending"),
            None => format!("its last deploy of {repo_name} has not ended"),
        };
        Err(Error::InvalidState(format!(
            "site `{}` cannot be purged yet: {cause}. Repeat the purge later, or abandon that with `force`",
            self.site
        )))
    }
}

/// A worker that holds a deleted record could write it again.
fn has_current_work(rollout: &Rollout, now: Timestamp) -> bool {
    rollout.get_attempts().is_some_and(Attempts::is_calling)
        || match rollout.get_schedule() {
            Schedule::Idle => false,
            Schedule::At(time) => time <= now,
            Schedule::InProgress | Schedule::LeaseExpiry(_) => true,
        }
}
