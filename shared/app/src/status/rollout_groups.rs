//! Adds the rows of many short ranges of rollouts to a page, in order, with concurrent reads.

use futures::{StreamExt, TryStreamExt, stream};
use headsync_model::KeyRange;
use headsync_storage::{Error, Item};

use super::page_builder::PageBuilder;
use crate::health::{HealthSnapshot, READ_CONCURRENCY};
use crate::site_status::SiteState;

/// The number of rollouts in the first read of each group. Most groups have one.
const PREFETCH_COUNT: usize = 3;

pub(super) struct RolloutGroup {
    pub range: KeyRange,
    /// A row's cursor is this text and its rollout's sort key.
    pub cursor_prefix: String,
    /// If set, a rollout whose repo has another name belongs to another group.
    pub repo_name: Option<String>,
}

/// `range` without the keys up to `sort_key`. `None` if no key remains.
pub(super) fn skip_through(range: KeyRange, sort_key: &str) -> Option<KeyRange> {
    let range = if sort_key < range.first.as_str() { range } else { range.with_start_after(sort_key) };
    (range.first <= range.last).then_some(range)
}

pub(super) async fn add_groups(
    health: &mut HealthSnapshot<'_>,
    page: &mut PageBuilder<'_>,
    groups: Vec<RolloutGroup>,
) -> Result<(), Error> {
    let store = &health.records.store;
    let ranges: Vec<_> = groups.iter().map(|group| group.range.clone().with_limit(PREFETCH_COUNT)).collect();
    let reads = stream::iter(ranges).map(|range| async move { store.list(&range).await });
    let first_batches: Vec<_> = reads.buffered(READ_CONCURRENCY).boxed().try_collect().await?;
    health.inspect_refs_of(&first_batches.concat()).await?;

    for (group, mut rollouts) in groups.into_iter().zip(first_batches) {
        let mut batch_size = PREFETCH_COUNT;
        loop {
            let last_sort_key = rollouts.get(batch_size - 1).map(|item| item.key.sort.clone());
            add_batch(health, page, &group, rollouts).await?;
            let Some(sort_key) = last_sort_key else { break };
            let Some(range) = skip_through(group.range.clone(), &sort_key) else { break };
            page.advance_cursor(format!("{}{sort_key}", group.cursor_prefix));
            if page.check_read_limit() {
                break;
            }
            batch_size = page.get_batch_size();
            rollouts = store.list(&range.with_limit(batch_size)).await?;
            page.read_count += rollouts.len();
            health.inspect_refs_of(&rollouts).await?;
        }
        if page.has_next {
            break;
        }
    }
    Ok(())
}

async fn add_batch(
    health: &HealthSnapshot<'_>,
    page: &mut PageBuilder<'_>,
    group: &RolloutGroup,
    rollouts: Vec<Item>,
) -> Result<(), Error> {
    for mut row in health.build_rows(rollouts).await? {
        if let Some(repo_name) = &group.repo_name {
            // The row of a corrupt rollout has only its site's `repo` setting.
            if row.status.state == SiteState::Corrupt && row.status.git_ref.is_none() {
                row.status.repo.clone_from(repo_name);
            }
            if !row.status.repo.eq_ignore_ascii_case(repo_name) {
                continue;
            }
        }
        let sort_key = row.id.as_ref().map(ToString::to_string).unwrap_or_default();
        page.add_row(row, format!("{}{sort_key}", group.cursor_prefix));
    }
    Ok(())
}
