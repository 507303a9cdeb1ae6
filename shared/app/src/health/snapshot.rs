//! One request's view of the system's health, and the status rows that follow from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use headsync_config_store::{ActiveConfig, ConfigStore};
use headsync_deployer::deployment::{Rollout, project_rollout};
use headsync_deployer::reconciler::{Reconciler, SweepStatus};
use headsync_model::{Key, KeyRange, RepoId, RolloutId, SourceId, Stall, StallKind, Task};
use headsync_storage::{Corruption, Error, Item, Record, RecordStore};
use jiff::Timestamp;

use super::stall_detector::{RefStall, StallDetector};
use crate::page::PAGE_SIZE;
use crate::site_status::{SiteState, SiteStatus};

pub(crate) const READ_CONCURRENCY: usize = 32;

/// A bounded request reads about this many rollouts, directory entries or bindings.
pub(crate) const MAX_BOUNDED_READS: usize = 500;

/// A bounded request finds the rows that are behind through the indexes only below this many candidates.
pub(crate) const MAX_INDEXED_CANDIDATES: usize = 200;

#[derive(Clone)]
pub(crate) struct HealthReader {
    pub records: RecordStore,
    pub config_store: Arc<ConfigStore>,
    pub reconciler: Arc<Reconciler>,
}

impl HealthReader {
    pub async fn load_snapshot(&self) -> Result<HealthSnapshot<'_>, Error> {
        let config = self.config_store.get_current().await?;
        Ok(HealthSnapshot {
            records: &self.records,
            sweeps: self.reconciler.get_sweep_status(&config).await?,
            detector: StallDetector::new(config.reconcile.interval, self.records.now()),
            ref_stalls: BTreeMap::new(),
            is_bounded: false,
            candidates: None,
            config,
        })
    }

    pub async fn load_bounded_snapshot(&self) -> Result<HealthSnapshot<'_>, Error> {
        Ok(HealthSnapshot { is_bounded: true, ..self.load_snapshot().await? })
    }
}

pub(crate) struct HealthSnapshot<'a> {
    pub records: &'a RecordStore,
    pub config: Arc<ActiveConfig>,
    pub detector: StallDetector,
    pub sweeps: SweepStatus,
    /// Whether the number of items that the request reads must be independent of the number of repos.
    pub is_bounded: bool,
    /// The result of [`Self::inspect_candidates`].
    candidates: Option<Arc<PendingRecords>>,
    /// By repo, and pull request if any. It holds only the records that have been inspected.
    pub(super) ref_stalls: BTreeMap<(RepoId, Option<u64>), RefStall>,
}

/// The records that have work left, or are corrupt.
pub(crate) struct PendingRecords {
    pub keys: BTreeSet<Key>,
    /// False if a limit truncated `keys`.
    pub is_complete: bool,
}

pub(crate) struct Row {
    /// `None` if the row has no rollout.
    pub id: Option<RolloutId>,
    /// Boxed, because a tick moves up to 100,000 rows between collections.
    pub status: Box<SiteStatus>,
    /// Whether `status --behind` lists it.
    pub is_behind: bool,
}

impl Row {
    pub(super) fn without_rollout(status: SiteStatus) -> Self {
        Self { id: None, status: status.into(), is_behind: true }
    }
}

impl HealthSnapshot<'_> {
    /// The limit on candidates for a listing.
    pub fn get_candidate_limit(&self) -> usize {
        if self.is_bounded { MAX_INDEXED_CANDIDATES } else { PAGE_SIZE }
    }

    pub fn can_read_all_bindings(&self) -> bool {
        !self.is_bounded || self.config.sites.iter().len() <= MAX_BOUNDED_READS
    }

    /// Makes the following rows depend only on their rollouts.
    pub fn clear_ref_stalls(&mut self) {
        self.ref_stalls.clear();
    }

    /// [`Self::inspect_pending_records`] with the candidate limit. Only the first call reads the indexes.
    pub async fn inspect_candidates(&mut self) -> Result<Arc<PendingRecords>, Error> {
        if let Some(candidates) = &self.candidates {
            return Ok(Arc::clone(candidates));
        }
        let candidates = Arc::new(self.inspect_pending_records(self.get_candidate_limit()).await?);
        Ok(Arc::clone(self.candidates.insert(candidates)))
    }

    /// Finds the `limit` records that are due first and the first `limit` corrupt ones, and inspects them.
    pub async fn inspect_pending_records(&mut self, limit: usize) -> Result<PendingRecords, Error> {
        let due_entries = self.records.store.list_due(Timestamp::MIN..=Timestamp::MAX, limit).await?;
        let corruptions =
            self.records.list::<Option<Corruption>>(&KeyRange::for_corruptions().with_limit(limit)).await?;
        let is_complete = due_entries.len() < limit && corruptions.len() < limit;
        let corrupt_keys = corruptions.into_iter().filter_map(|stored| Some(stored.record?.key));
        let keys = due_entries.into_iter().map(|(_, key)| key).chain(corrupt_keys).collect();
        self.inspect_keys(&keys).await?;
        Ok(PendingRecords { keys, is_complete })
    }

    /// The rows of `rollouts`, including the stalls of their repos and pull requests.
    pub async fn load_statuses(&mut self, rollouts: Vec<Item>) -> Result<Vec<SiteStatus>, Error> {
        Ok(self.load_rows(rollouts).await?.into_iter().map(|row| *row.status).collect())
    }

    pub async fn load_rows(&mut self, rollouts: Vec<Item>) -> Result<Vec<Row>, Error> {
        self.inspect_refs_of(&rollouts).await?;
        self.build_rows(rollouts).await
    }

    pub async fn inspect_refs_of(&mut self, rollouts: &[Item]) -> Result<(), Error> {
        let mut keys = BTreeSet::new();
        for id in rollouts.iter().filter_map(|item| RolloutId::parse(&item.key.sort)) {
            keys.insert(Key::for_repo(id.repo));
            keys.extend(id.pull_request.map(|number| Key::for_pull_request(id.repo, number)));
        }
        self.inspect_keys(&keys).await
    }

    /// Loads and inspects the repos and pull requests among `keys`.
    pub(super) async fn inspect_keys(&mut self, keys: &BTreeSet<Key>) -> Result<(), Error> {
        let is_ref =
            |key: &&Key| matches!(key.decode_task(), Some(Task::PollRepo { .. } | Task::PollPullRequest { .. }));
        let ref_keys: Vec<_> = keys.iter().filter(is_ref).collect();
        for page in ref_keys.chunks(PAGE_SIZE) {
            for item in self.get_items(page.iter().copied().cloned().collect()).await? {
                self.inspect_item(item).await?;
            }
        }
        Ok(())
    }

    /// If `item` is a stalled repo or pull request, adds its stall to `ref_stalls`.
    pub(super) async fn inspect_item(&mut self, item: Item) -> Result<(), Error> {
        let (repo, pull_request) = match item.key.decode_task() {
            Some(Task::PollRepo { repo }) => (repo, None),
            Some(Task::PollPullRequest { repo, number }) => (repo, Some(number)),
            _ => return Ok(()),
        };
        let due_at = item.due_at;
        let label = self.config.sources.get_label(SourceId::from_scoped_id(repo));
        let detected = if pull_request.is_some() {
            self.records.decode(item).await.map(|stored| self.detector.detect_pull_stall(&label, &stored, due_at))
        } else {
            let decoded = self.records.decode(item).await;
            decoded.map(|stored| self.detector.detect_repo_stall(&label, repo, &stored, due_at, &self.sweeps))
        };
        let ref_stall = match detected {
            Err(error @ Error::CorruptRecord { .. }) => {
                let now = self.detector.now;
                let stall = Stall::new(StallKind::Record, due_at.unwrap_or(now).min(now), error);
                Some(RefStall { stall, has_update: false, repo_name: None })
            }
            detected => detected?,
        };
        if let Some(ref_stall) = ref_stall {
            self.ref_stalls.insert((repo, pull_request), ref_stall);
        }
        Ok(())
    }

    /// Skips the keys that have no item.
    pub async fn get_items(&self, keys: Vec<Key>) -> Result<Vec<Item>, Error> {
        let store = &self.records.store;
        let reads = stream::iter(keys).map(|key| async move { store.get(&key).await });
        let items: Vec<_> = reads.buffered(READ_CONCURRENCY).boxed().try_collect().await?;
        Ok(items.into_iter().flatten().collect())
    }

    pub async fn build_rows(&self, rollouts: Vec<Item>) -> Result<Vec<Row>, Error> {
        let mut rows = Vec::new();
        for item in rollouts {
            rows.extend(self.build_row(item).await?);
        }
        Ok(rows)
    }

    /// The row of a stored rollout, whose repo and pull request must have been inspected. `None` if `item`
    /// is not a rollout, its site is gone or has no production, or it is a preview that was torn down.
    pub(super) async fn build_row(&self, item: Item) -> Result<Option<Row>, Error> {
        let Some(Task::AdvanceRollout(id)) = item.key.decode_task() else { return Ok(None) };
        if id.pull_request.is_none() && self.config.sites.get(&id.site).is_some_and(|site| !site.has_production()) {
            return Ok(None);
        }
        let now = self.detector.now;
        let due_at = item.due_at;
        let rollout = match self.records.decode::<Rollout>(item).await {
            Err(error @ Error::CorruptRecord { .. }) => {
                let Some(site) = self.config.sites.get(&id.site) else { return Ok(None) };
                let status = SiteStatus::for_stalled_site(site, Some(&id), &Stall::new(StallKind::Record, now, error));
                return Ok(Some(Row { id: Some(id), status: status.into(), is_behind: true }));
            }
            decoded => decoded?.record,
        };
        let Some(site) = rollout.get_site(&self.config).filter(|_| !rollout.is_torn_down()) else { return Ok(None) };
        let mut status = SiteStatus::for_rollout(site, &project_rollout(&rollout, &self.config, now));
        status.stall = self.detector.detect_rollout_stall(&rollout, &status, due_at);
        let follows_source = status.hold.is_none() && status.state != SiteState::Unreachable;
        if follows_source && let Some(ref_stall) = self.find_ref_stall(&id) {
            status.apply_ref_stall(&ref_stall.stall);
            if ref_stall.has_update {
                status.mark_behind(ref_stall.stall.since);
            }
        }
        // The group index holds the rollouts that are dead, held, blocked, unreachable or drifted.
        let is_behind = status.stall.is_some() || status.behind_since.is_some() || rollout.get_group_key().is_some();
        Ok(Some(Row { id: Some(id), status: status.into(), is_behind }))
    }

    fn find_ref_stall(&self, id: &RolloutId) -> Option<&RefStall> {
        // An unprocessed push to a branch does not affect previews, but a repo that cannot be read does.
        let affects_previews = |ref_stall: &&RefStall| ref_stall.stall.kind != StallKind::Workers;
        let repo_stall = self.ref_stalls.get(&(id.repo, None));
        self.ref_stalls.get(&(id.repo, id.pull_request)).or(repo_stall.filter(affects_previews))
    }
}
