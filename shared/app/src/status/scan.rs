//! Reads status rows from every rollout, in key order. A rollout's key never changes, so paging repeats and skips none.

use std::collections::BTreeSet;

use headsync_model::keys::ROLLOUT_PARTITION_COUNT;
use headsync_model::{KeyRange, RolloutId};
use headsync_storage::Error;

use super::page_builder::{PageBuilder, format_sort_key};
use crate::health::{HealthSnapshot, add_rows_without_rollout, list_missing_sites, list_unbound_sites};
use crate::page::{Cursor, PAGE_SIZE};

/// In a cursor, the rows that have no rollout follow the last partition of rollouts.
pub(super) const NO_ROLLOUT_PARTITION: u64 = ROLLOUT_PARTITION_COUNT;

/// An unbounded scan for rows that are behind continues past its read limit until it has found this many.
const MIN_ROWS_PER_PAGE: usize = PAGE_SIZE / 4;

/// The position of the rollout `id` in key order.
pub(super) fn build_cursor(id: &RolloutId) -> Cursor {
    Cursor::new(id.repo % ROLLOUT_PARTITION_COUNT, id.to_string())
}

pub(super) async fn scan_rows(
    health: &mut HealthSnapshot<'_>,
    page: &mut PageBuilder<'_>,
    after: Option<&str>,
) -> Result<(), Error> {
    let mut cursor = Cursor::parse(after)?;
    if cursor.partition > NO_ROLLOUT_PARTITION {
        return Ok(());
    }
    let pending = health.inspect_candidates().await?;
    let has_inspected_all_refs = pending.is_complete && health.sweeps.is_healthy();
    let mut sites_with_rows = BTreeSet::new();
    let mut candidate_count = 0;
    while cursor.partition < ROLLOUT_PARTITION_COUNT {
        let batch_size = page.get_batch_size();
        let range = KeyRange::for_rollout_partition(cursor.partition).with_start_after(&cursor.sort_key);
        let rollouts = health.records.store.list(&range.with_limit(batch_size)).await?;
        page.read_count += rollouts.len();
        cursor = match rollouts.get(batch_size - 1) {
            Some(last) => Cursor::new(cursor.partition, &last.key.sort),
            None => Cursor::new(cursor.partition + 1, ""),
        };
        if !has_inspected_all_refs {
            health.inspect_refs_of(&rollouts).await?;
        }
        for row in health.build_rows(rollouts).await? {
            sites_with_rows.insert(row.status.site.clone());
            candidate_count += usize::from(row.is_behind || !page.filter.selects_only_behind());
            let row_cursor = row.id.as_ref().map(build_cursor).unwrap_or_default();
            page.add_row(row, row_cursor.encode());
        }
        page.advance_cursor(cursor.encode());
        if !health.is_bounded && candidate_count < MIN_ROWS_PER_PAGE && page.read_count >= PAGE_SIZE {
            page.read_count = 0;
        }
        if page.check_read_limit() {
            return Ok(());
        }
    }
    add_last_rows(health, page, after.is_none().then_some(&sites_with_rows), &cursor.sort_key).await
}

/// Adds the rows that have no rollout. `sites_with_rows` is known if this page has read every rollout.
async fn add_last_rows(
    health: &HealthSnapshot<'_>,
    page: &mut PageBuilder<'_>,
    sites_with_rows: Option<&BTreeSet<String>>,
    after: &str,
) -> Result<(), Error> {
    let unbound_rows = if health.can_read_all_bindings() {
        let after_site = after.split('#').next().unwrap_or_default();
        list_unbound_sites(health, sites_with_rows, after_site, PAGE_SIZE).await?
    } else {
        list_missing_sites(health, health.get_candidate_limit()).await?
    };
    // Further unbound sites may follow this one, so the rows after it belong on a later page.
    let last_sort_key = unbound_rows.get(PAGE_SIZE - 1).map(|row| format_sort_key(&row.status));
    let mut rows = add_rows_without_rollout(health, unbound_rows).await?;
    rows.retain(|row| last_sort_key.as_ref().is_none_or(|last| format_sort_key(&row.status) <= *last));
    page.add_rows_without_rollout(rows, &Cursor::new(NO_ROLLOUT_PARTITION, "").encode(), after);
    if let Some(sort_key) = last_sort_key {
        page.advance_cursor(Cursor::new(NO_ROLLOUT_PARTITION, sort_key).encode());
        page.has_next = true;
    }
    Ok(())
}
