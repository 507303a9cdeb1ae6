//! Reads the rows that are behind without reading the others. They are in the order of a scan, with its cursors.

use headsync_model::keys::ROLLOUT_PARTITION_COUNT;
use headsync_model::{KeyRange, RepoId};
use headsync_storage::Error;

use super::backlog::{BehindRepos, BehindSummary};
use super::page_builder::PageBuilder;
use super::rollout_groups::{RolloutGroup, add_groups, skip_through};
use super::scan::{NO_ROLLOUT_PARTITION, build_cursor};
use super::selection::load_rows_without_rollout;
use crate::health::{HealthSnapshot, Row, list_behind_rows};
use crate::page::Cursor;

/// Every row that is behind now. `None` if the indexes have too many candidates.
pub(super) async fn load_indexed_rows(health: &mut HealthSnapshot<'_>) -> Result<Option<Vec<Row>>, Error> {
    let limit = health.get_candidate_limit();
    let pending = health.inspect_candidates().await?;
    list_behind_rows(health, &pending, limit).await
}

/// Returns false, and adds no row, if the indexes have too many candidates.
pub(super) async fn try_add_indexed_rows(
    health: &mut HealthSnapshot<'_>,
    page: &mut PageBuilder<'_>,
    after: Option<&str>,
) -> Result<bool, Error> {
    let start = Cursor::parse(after)?;
    let Some(rows) = load_indexed_rows(health).await? else { return Ok(false) };
    let (mut rollout_rows, mut other_rows) = (Vec::new(), Vec::new());
    for row in rows {
        match row.id.as_ref().map(build_cursor) {
            Some(cursor) => rollout_rows.push((cursor, row)),
            None => other_rows.push(row),
        }
    }
    rollout_rows.sort_by(|(first, _), (second, _)| first.cmp(second));
    for (cursor, row) in rollout_rows.into_iter().filter(|(cursor, _)| *cursor > start) {
        page.add_row(row, cursor.encode());
    }
    add_last_rows(page, other_rows, &start);
    Ok(true)
}

/// Adds the current rows of the repos that were behind at the last tick. Returns false if it stored no such list.
pub(super) async fn try_add_backlog_rows(
    health: &mut HealthSnapshot<'_>,
    page: &mut PageBuilder<'_>,
    after: Option<&str>,
) -> Result<bool, Error> {
    let start = Cursor::parse(after)?;
    if BehindSummary::load_if_current(health).await?.is_none() {
        return Ok(false);
    }
    let Some(repos) = BehindRepos::load(health.records).await?.select_repos(page.filter.state) else {
        return Ok(false);
    };
    // The end of each repo's range, which is also its position in a scan.
    let mut ends: Vec<_> = repos.into_iter().map(|repo| (build_end_cursor(repo), repo)).collect();
    ends.retain(|(end, _)| *end > start);
    ends.sort_unstable();

    let mut remaining = ends.as_slice();
    while let Some(batch @ [.., (last_end, _)]) = remaining.split_off(..page.get_batch_size().min(remaining.len())) {
        page.read_count += batch.len();
        add_groups(health, page, batch.iter().filter_map(|(_, repo)| build_group(*repo, &start)).collect()).await?;
        page.advance_cursor(last_end.encode());
        if page.check_read_limit() {
            return Ok(true);
        }
    }
    let rows = load_rows_without_rollout(health, page.scope, page.filter).await?;
    add_last_rows(page, rows, &start);
    Ok(true)
}

/// `$` is the character after the separator of a rollout's id.
fn build_end_cursor(repo: RepoId) -> Cursor {
    Cursor::new(repo % ROLLOUT_PARTITION_COUNT, format!("{repo}$"))
}

fn build_group(repo: RepoId, start: &Cursor) -> Option<RolloutGroup> {
    let partition = repo % ROLLOUT_PARTITION_COUNT;
    let after = if partition == start.partition { &start.sort_key } else { "" };
    Some(RolloutGroup {
        range: skip_through(KeyRange::for_repo_rollouts(repo), after)?,
        cursor_prefix: Cursor::new(partition, "").encode(),
        repo_name: None,
    })
}

fn add_last_rows(page: &mut PageBuilder, rows: Vec<Row>, start: &Cursor) {
    let after = if start.partition < NO_ROLLOUT_PARTITION { "" } else { &start.sort_key };
    page.add_rows_without_rollout(rows, &Cursor::new(NO_ROLLOUT_PARTITION, "").encode(), after);
}
