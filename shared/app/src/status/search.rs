//! Reads status rows through the directory, in order of name.

use headsync_config::Config;
use headsync_deployer::deployment::DirectoryEntry;
use headsync_model::keys::DirectoryTerm;
use headsync_model::{KeyRange, SourceId};
use headsync_storage::{Error, Stored};

use super::filter::StatusFilter;
use super::page_builder::PageBuilder;
use super::rollout_groups::{RolloutGroup, add_groups, skip_through};
use super::selection::{list_directory_ranges, load_rows_without_rollout};
use crate::health::HealthSnapshot;
use crate::page::build_cursor_error;

const CURSOR_MARKER: char = 'd';

/// DynamoDB refuses a sort key of more than 1,024 bytes.
const MAX_CURSOR_LENGTH: usize = 1000;

/// A position in a list of ranges of the directory. The rows that have no rollout follow the last range.
#[derive(Default)]
struct DirectoryCursor {
    range_index: usize,
    /// The sort key of the last entry that was read, or empty for the start of the range.
    entry: String,
    /// The sort key of the last row of `entry` that was read, or empty if all were.
    row: String,
}

impl DirectoryCursor {
    fn parse(after: Option<&str>) -> Result<Self, Error> {
        let Some(after) = after else { return Ok(Self::default()) };
        let is_valid = after.len() <= MAX_CURSOR_LENGTH && after.bytes().all(|byte| (b'!'..b'~').contains(&byte));
        if is_valid
            && let Some(text) = after.strip_prefix(CURSOR_MARKER)
            && let [range_index, entry, row] = text.split('!').collect::<Vec<_>>()[..]
            && let Ok(range_index) = range_index.parse()
        {
            return Ok(Self { range_index, entry: entry.into(), row: row.into() });
        }
        Err(build_cursor_error())
    }

    /// The cursor after the whole of `entry`. Appending a row's sort key gives the cursor after that row.
    fn format_prefix(range_index: usize, entry: &str) -> String {
        format!("{CURSOR_MARKER}{range_index}!{entry}!")
    }

    /// The part of `range` that has unread rows.
    fn narrow_range(&self, range: &KeyRange) -> Option<KeyRange> {
        if self.row.is_empty() {
            return skip_through(range.clone(), &self.entry);
        }
        let first = range.first.clone().max(self.entry.clone());
        (first <= range.last).then(|| KeyRange { first, ..range.clone() })
    }

    /// The unread rollouts of `entry` that `filter` can select. `sort_key` is the entry's.
    fn build_group(&self, entry: &DirectoryEntry, sort_key: &str, filter: &StatusFilter) -> Option<RolloutGroup> {
        let mut range = KeyRange::for_site_rollouts(entry.repo, &entry.site);
        if let Some(number) = filter.pr {
            range.first = format!("{}#{number}", range.first);
        }
        if filter.pr.is_some() || filter.previews == Some(false) {
            range.last.clone_from(&range.first);
        }
        Some(RolloutGroup {
            range: skip_through(range, if sort_key == self.entry { &self.row } else { "" })?,
            cursor_prefix: Self::format_prefix(self.range_index, sort_key),
            repo_name: Some(entry.repo_name.clone()),
        })
    }
}

pub(super) fn is_directory_cursor(after: &str) -> bool {
    after.starts_with(CURSOR_MARKER)
}

/// Adds the production row of `entry` and its previews, without a read of the directory.
pub(super) async fn add_entry_rows(
    health: &mut HealthSnapshot<'_>,
    page: &mut PageBuilder<'_>,
    entry: &DirectoryEntry,
    after: Option<&str>,
) -> Result<(), Error> {
    let sort_key = entry.build_key(DirectoryTerm::Site).sort;
    let group = DirectoryCursor::parse(after)?.build_group(entry, &sort_key, page.filter);
    // A preview keeps a former name of its repo until its next update.
    add_groups(health, page, Vec::from_iter(group.map(|group| RolloutGroup { repo_name: None, ..group }))).await
}

pub(super) async fn search_directory(
    health: &mut HealthSnapshot<'_>,
    page: &mut PageBuilder<'_>,
    after: Option<&str>,
) -> Result<(), Error> {
    let ranges = list_directory_ranges(&health.config, page.scope, page.filter);
    let mut cursor = DirectoryCursor::parse(after)?;
    while cursor.range_index < ranges.len() {
        cursor = add_next_entries(health, page, &ranges, &cursor).await?;
        page.advance_cursor(DirectoryCursor::format_prefix(cursor.range_index, &cursor.entry));
        if page.check_read_limit() {
            return Ok(());
        }
    }
    let rows = load_rows_without_rollout(health, page.scope, page.filter).await?;
    page.add_rows_without_rollout(rows, &DirectoryCursor::format_prefix(ranges.len(), ""), &cursor.row);
    Ok(())
}

/// Adds the rows of one batch of entries, and returns the cursor after that batch.
async fn add_next_entries(
    health: &mut HealthSnapshot<'_>,
    page: &mut PageBuilder<'_>,
    ranges: &[KeyRange],
    cursor: &DirectoryCursor,
) -> Result<DirectoryCursor, Error> {
    let range_index = cursor.range_index;
    let next_range = DirectoryCursor { range_index: range_index + 1, ..DirectoryCursor::default() };
    let Some(range) = cursor.narrow_range(&ranges[range_index]) else { return Ok(next_range) };
    let batch_size = page.get_batch_size();
    let entries = health.records.list::<DirectoryEntry>(&range.with_limit(batch_size)).await?;
    page.read_count += entries.len();

    let mut groups = Vec::new();
    for Stored { key, record: entry, .. } in &entries {
        // An entry that is in several ranges is listed in the first.
        if is_candidate(&health.config, page, entry)
            && !ranges[..range_index].iter().any(|range| entry.is_in_range(range))
        {
            groups.extend(cursor.build_group(entry, &key.sort, page.filter));
        }
    }
    add_groups(health, page, groups).await?;

    let Some(last) = entries.get(batch_size - 1) else { return Ok(next_range) };
    let is_removed = |stored: &Stored<DirectoryEntry>| health.config.sites.get(&stored.record.site).is_none();
    let entry = if last.key == last.record.build_key(DirectoryTerm::Site)
        && entries.len() > 1
        && entries.iter().all(is_removed)
    {
        // Skips the other entries of a removed site: `$` is the character after the separator.
        format!("{}$", last.record.site.to_ascii_lowercase())
    } else {
        last.key.sort.clone()
    };
    Ok(DirectoryCursor { range_index, entry, row: String::new() })
}

/// Whether `entry` can have a selected row.
fn is_candidate(config: &Config, page: &PageBuilder, entry: &DirectoryEntry) -> bool {
    config.sites.get(&entry.site).is_some_and(|site| {
        site.repo.get_source() == SourceId::from_scoped_id(entry.repo)
            && page.filter.matches_names(&site.name, &site.source, &entry.repo_name)
            && page.scope.contains(&site.name, &entry.repo_name)
    })
}
