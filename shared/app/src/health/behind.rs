//! Finds the sites that are behind through the indexes, so that up-to-date sites cost no reads.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use headsync_model::keys::ROLLOUT_PARTITION_COUNT;
use headsync_model::{Key, KeyRange, RepoId, Task};
use headsync_storage::{Error, Item, Pages};

use super::missing_rollouts::{add_rows_without_rollout, list_missing_sites};
use super::snapshot::{HealthSnapshot, PendingRecords, READ_CONCURRENCY, Row};
use crate::page::PAGE_SIZE;

/// For more stalled repos than this, reading all rollouts in pages is faster than one query for each repo.
const MAX_REPO_QUERIES: usize = 4000;

/// By the rollout's key, so that a later read of a rollout replaces an earlier one.
type RowsByKey = BTreeMap<Key, Row>;

/// Every row that is behind. `None` if there are about `limit` candidates or more.
pub(crate) async fn list_behind_rows(
    health: &mut HealthSnapshot<'_>,
    pending: &PendingRecords,
    limit: usize,
) -> Result<Option<Vec<Row>>, Error> {
    if !pending.is_complete || !inspect_unswept_repos(health, &pending.keys, limit).await? {
        return Ok(None);
    }
    let stalled_repos: BTreeSet<RepoId> = health.ref_stalls.keys().map(|(repo, _)| *repo).collect();
    let is_full_scan = stalled_repos.len() > MAX_REPO_QUERIES;
    let ranges = if is_full_scan {
        (0..ROLLOUT_PARTITION_COUNT).map(KeyRange::for_rollout_partition).collect()
    } else {
        vec![KeyRange::for_dead_letters(), KeyRange::for_blocked_rollouts()]
    };
    let mut rows = RowsByKey::new();
    let mut read_count = 0;
    for range in ranges {
        let mut pages = Pages::new(range);
        while let Some(items) = pages.read_next(health.records, limit.min(PAGE_SIZE)).await? {
            read_count += items.len();
            if health.is_bounded && read_count >= limit {
                return Ok(None);
            }
            update_rows(health, &mut rows, items).await?;
            if rows.len() > limit {
                return Ok(None);
            }
        }
    }
    if !is_full_scan {
        if !add_repo_rollouts(health, &mut rows, stalled_repos, limit).await? {
            return Ok(None);
        }
        add_due_rollouts(health, &mut rows, pending).await?;
    }

    let missing_sites = list_missing_sites(health, limit).await?;
    let rows_without_rollout = add_rows_without_rollout(health, missing_sites).await?;
    let rows: Vec<_> = rows.into_values().chain(rows_without_rollout).collect();
    Ok((rows.len() < limit).then_some(rows))
}

/// Returns false once there are `limit` rows, or if one repo has `limit` rollouts.
async fn add_repo_rollouts(
    health: &HealthSnapshot<'_>,
    rows: &mut RowsByKey,
    repos: BTreeSet<RepoId>,
    limit: usize,
) -> Result<bool, Error> {
    let store = &health.records.store;
    let queries = stream::iter(repos)
        .map(|repo| async move { store.list(&KeyRange::for_repo_rollouts(repo).with_limit(limit)).await });
    let mut results = queries.buffered(READ_CONCURRENCY).boxed();
    while let Some(items) = results.try_next().await? {
        if items.len() >= limit || rows.len() >= limit {
            return Ok(false);
        }
        update_rows(health, rows, items).await?;
    }
    Ok(true)
}

async fn add_due_rollouts(
    health: &HealthSnapshot<'_>,
    rows: &mut RowsByKey,
    pending: &PendingRecords,
) -> Result<(), Error> {
    let is_rollout = |key: &&Key| matches!(key.decode_task(), Some(Task::AdvanceRollout(_)));
    let rollout_keys: Vec<_> = pending.keys.iter().filter(is_rollout).cloned().collect();
    for keys in rollout_keys.chunks(PAGE_SIZE) {
        update_rows(health, rows, health.get_items(keys.to_vec()).await?).await?;
    }
    Ok(())
}

/// Adds the rollouts among `items` that are behind, and removes those that are not.
async fn update_rows(health: &HealthSnapshot<'_>, rows: &mut RowsByKey, items: Vec<Item>) -> Result<(), Error> {
    for item in items {
        let key = item.key.clone();
        match health.build_row(item).await? {
            Some(row) if row.is_behind => rows.insert(key, row),
            _ => rows.remove(&key),
        };
    }
    Ok(())
}

/// Inspects the repos that sweeps fail to read or do not reach. Returns false once `limit` are stalled.
async fn inspect_unswept_repos(
    health: &mut HealthSnapshot<'_>,
    inspected_keys: &BTreeSet<Key>,
    limit: usize,
) -> Result<bool, Error> {
    let mut ranges: Vec<_> = health.sweeps.overdue.keys().copied().map(KeyRange::for_sweep_shard).collect();
    let mut repo_keys = BTreeSet::new();
    for &(installation, repo) in health.sweeps.failures.keys() {
        if let Some(repo) = repo {
            repo_keys.insert(Key::for_repo(repo));
        } else {
            ranges.push(KeyRange::for_installation_repos(installation));
        }
    }
    if health.is_bounded && ranges.len() + repo_keys.len() >= limit {
        return Ok(false);
    }
    health.inspect_keys(&repo_keys).await?;

    let store = &health.records.store;
    let queries = stream::iter(ranges).map(|range| async move { store.list(&range.with_limit(limit)).await });
    // Each concurrent query can return `limit` items.
    let mut results = queries.buffered(if health.is_bounded { 2 } else { READ_CONCURRENCY }).boxed();
    while let Some(items) = results.try_next().await? {
        if items.len() >= limit || health.ref_stalls.len() >= limit {
            return Ok(false);
        }
        for item in items.into_iter().filter(|item| !inspected_keys.contains(&item.key)) {
            health.inspect_item(item).await?;
        }
    }
    Ok(true)
}
