//! Counts every rollout by state, in one bounded step for each tick. The first pass also fills the directory.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use headsync_deployer::deployment::{DirectoryEntry, Rollout};
use headsync_model::keys::ROLLOUT_PARTITION_COUNT;
use headsync_model::{Key, KeyRange, RepoId, RolloutId};
use headsync_storage::{Error, Item, Record, RecordStore, Stored};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rollout_groups::skip_through;
use crate::health::{HealthSnapshot, MAX_BOUNDED_READS};
use crate::site_status::SiteState;

const ROLLOUTS_PER_STEP: u64 = 5000;

/// A step of the first pass also writes three entries for each rollout.
const ROLLOUTS_PER_BACKFILL_STEP: u64 = 2000;

const BATCH_SIZE: usize = 1000;
const BACKFILL_CONCURRENCY: usize = 8;

/// The delay between passes is this for each step of a pass, so the idle cost is independent of the number of repos.
const DELAY_PER_STEP: Duration = Duration::from_mins(20);

/// A change to any of these makes the last pass outdated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Conditions {
    config_version: u64,
    repo_count: u64,
    has_backlog: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Pass {
    pub started_at: Timestamp,
    /// Includes the rollouts that have no row.
    pub rollout_count: u64,
    pub row_count: u64,
    /// Of the rows that were not behind.
    pub idle_states: BTreeMap<SiteState, u64>,
    conditions: Conditions,
    partition: u64,
    /// The last repo of `partition` that has been counted. A sort key would retain the name of a purged site.
    last_repo: Option<RepoId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct FleetCount {
    pub finished: Option<Pass>,
    running: Option<Pass>,
}

impl Record for FleetCount {
    const IS_DERIVED: bool = true;
}

impl FleetCount {
    pub async fn load(records: &RecordStore) -> Result<Self, Error> {
        Ok(records.load(Key::for_census()).await?.record)
    }

    /// Whether the directory has the rollouts that were created before it existed.
    pub fn has_complete_directory(&self) -> bool {
        self.finished.is_some()
    }

    /// Whether a bounded request cannot read every row.
    pub fn is_fleet_large(&self, health: &HealthSnapshot) -> bool {
        let rollout_count = self.finished.as_ref().map_or(0, |pass| pass.rollout_count);
        rollout_count.max(health.sweeps.count_repos()) >= MAX_BOUNDED_READS as u64 || !health.can_read_all_bindings()
    }

    /// The pass to continue or start, if one is due.
    fn get_due_pass(&self, conditions: Conditions, now: Timestamp) -> Option<Pass> {
        let is_current = self.finished.as_ref().is_some_and(|pass| {
            let step_count = u32::try_from(pass.rollout_count / ROLLOUTS_PER_STEP + 1).unwrap_or(u32::MAX);
            pass.conditions == conditions && now < pass.started_at + DELAY_PER_STEP * step_count
        });
        self.running.clone().or_else(|| (!is_current).then(|| Pass { started_at: now, conditions, ..Pass::default() }))
    }
}

/// Runs one step, if a pass is due.
pub(crate) async fn advance_fleet_count(health: &mut HealthSnapshot<'_>, has_backlog: bool) -> Result<(), Error> {
    // An import may still add rollouts.
    if health.config.version == 0 {
        return Ok(());
    }
    let records = health.records;
    let mut stored = records.load::<FleetCount>(Key::for_census()).await?;
    let previous = stored.record.clone();
    let conditions =
        Conditions { config_version: health.config.version, repo_count: health.sweeps.count_repos(), has_backlog };
    let Some(mut pass) = previous.get_due_pass(conditions, records.now()) else { return Ok(()) };

    health.clear_ref_stalls();
    let is_backfill = !previous.has_complete_directory();
    let end_count = pass.rollout_count + if is_backfill { ROLLOUTS_PER_BACKFILL_STEP } else { ROLLOUTS_PER_STEP };
    while pass.partition < ROLLOUT_PARTITION_COUNT && pass.rollout_count < end_count {
        let rollouts = read_next_batch(records, &mut pass).await?;
        if is_backfill {
            save_entries(records, &rollouts).await?;
        }
        pass.rollout_count += rollouts.len() as u64;
        for row in health.build_rows(rollouts).await? {
            pass.row_count += 1;
            if !row.is_behind {
                *pass.idle_states.entry(row.status.state).or_default() += 1;
            }
        }
    }

    let updated = if pass.partition < ROLLOUT_PARTITION_COUNT {
        FleetCount { finished: previous.finished.clone(), running: Some(pass) }
    } else {
        FleetCount { finished: Some(pass), running: None }
    };
    // If a concurrent tick has stored its step, this one is discarded.
    let store_step = |fleet_count: &mut FleetCount, _| {
        if *fleet_count == previous {
            fleet_count.clone_from(&updated);
        }
    };
    records.update(&mut stored, store_step).await
}

/// Reads the rollouts of the next repos, and moves the position of `pass` past them.
async fn read_next_batch(records: &RecordStore, pass: &mut Pass) -> Result<Vec<Item>, Error> {
    let mut range = KeyRange::for_rollout_partition(pass.partition).with_limit(BATCH_SIZE);
    if let Some(repo) = pass.last_repo {
        range = range.with_start_after(&KeyRange::for_repo_rollouts(repo).last);
    }
    let mut rollouts = records.store.list(&range).await?;
    let last_id = rollouts.get(BATCH_SIZE - 1).and_then(|item| RolloutId::parse(&item.key.sort));
    pass.last_repo = last_id.as_ref().map(|id| id.repo);
    match last_id {
        Some(id) => {
            if let Some(remainder) = skip_through(KeyRange::for_repo_rollouts(id.repo), &id.to_string()) {
                rollouts.extend(records.store.list(&remainder).await?);
            }
        }
        None => pass.partition += 1,
    }
    Ok(rollouts)
}

async fn save_entries(records: &RecordStore, rollouts: &[Item]) -> Result<(), Error> {
    // A corrupt rollout gets its entry when it is reset.
    let decoded = rollouts.iter().filter_map(|item| Stored::<Rollout>::decode(item.clone()).ok());
    let mut entries: Vec<_> = decoded.map(|stored| DirectoryEntry::for_rollout(&stored.record)).collect();
    entries.retain(|entry| !entry.repo_name.is_empty());
    entries.dedup();
    let writes = stream::iter(entries).map(|entry| async move { entry.save(records).await });
    writes.buffer_unordered(BACKFILL_CONCURRENCY).boxed().try_collect().await
}
