//! Collects the selected rows of one page, within the limits on rows, bytes and reads.

use std::collections::HashSet;

use headsync_model::RolloutId;

use super::filter::StatusFilter;
use crate::access::Scope;
use crate::health::{MAX_BOUNDED_READS, Row};
use crate::page::{PAGE_SIZE, Page};
use crate::page_budget::PageBudget;
use crate::site_status::SiteStatus;

/// A Lambda response has the body as a JSON string, whose escapes can double it. The limit is 6 MB.
const MAX_PAGE_BYTES: usize = 2560 << 10;

pub(super) struct PageBuilder<'a> {
    pub scope: &'a Scope,
    pub filter: &'a StatusFilter,
    pub rows: Vec<Row>,
    /// Whether the list may continue after this page. No row is added once it is set.
    pub has_next: bool,
    /// The number of rollouts and directory entries that have been read for this page.
    pub read_count: usize,
    /// The cursor of the last row that was added or skipped.
    cursor: String,
    listed_ids: HashSet<RolloutId>,
    budget: PageBudget,
}

impl<'a> PageBuilder<'a> {
    pub fn new(scope: &'a Scope, filter: &'a StatusFilter) -> Self {
        Self {
            scope,
            filter,
            rows: Vec::new(),
            has_next: false,
            read_count: 0,
            cursor: String::new(),
            listed_ids: HashSet::new(),
            budget: PageBudget::with_max_bytes(MAX_PAGE_BYTES),
        }
    }

    /// Adds `row` if it is selected. If it does not fit, the page ends before it.
    pub fn add_row(&mut self, row: Row, cursor: String) {
        if self.has_next {
            return;
        }
        if self.is_selected(&row) {
            if self.rows.len() >= self.get_row_limit() || !self.budget.try_add(&row.status) {
                self.has_next = true;
                return;
            }
            self.listed_ids.extend(row.id.clone());
            self.rows.push(row);
        }
        self.cursor = cursor;
    }

    /// Adds the rows that have no rollout and sort after `after`. A cursor is `cursor_prefix` and a sort key.
    pub fn add_rows_without_rollout(&mut self, rows: Vec<Row>, cursor_prefix: &str, after: &str) {
        let mut rows: Vec<_> = rows.into_iter().map(|row| (format_sort_key(&row.status), row)).collect();
        rows.retain(|(sort_key, _)| sort_key.as_str() > after);
        rows.sort_by(|(first, _), (second, _)| first.cmp(second));
        rows.dedup_by(|(first, _), (second, _)| first == second);
        for (sort_key, row) in rows {
            self.add_row(row, format!("{cursor_prefix}{sort_key}"));
        }
    }

    /// Records that every row up to `cursor` has been offered.
    pub fn advance_cursor(&mut self, cursor: String) {
        if !self.has_next {
            self.cursor = cursor;
        }
    }

    /// Ends the page if it has used its reads. Returns whether the page has ended.
    pub fn check_read_limit(&mut self) -> bool {
        self.has_next |= self.read_count >= self.get_read_limit();
        self.has_next
    }

    /// The number of items to read next: enough to fill the page and find one more row, and more as the filter
    /// rejects rows.
    pub fn get_batch_size(&self) -> usize {
        let needed_count = self.get_row_limit() - self.rows.len() + 1;
        needed_count.max(self.read_count).min(self.get_read_limit().saturating_sub(self.read_count)).max(1)
    }

    pub fn into_statuses(self) -> Page<SiteStatus> {
        Page {
            items: self.rows.into_iter().map(|row| *row.status).collect(),
            next: self.has_next.then_some(self.cursor),
        }
    }

    fn get_row_limit(&self) -> usize {
        self.filter.limit.unwrap_or(PAGE_SIZE)
    }

    fn get_read_limit(&self) -> usize {
        self.get_row_limit().max(MAX_BOUNDED_READS)
    }

    fn is_selected(&self, row: &Row) -> bool {
        (row.is_behind || !self.filter.behind)
            && self.filter.matches(&row.status)
            && self.scope.contains(&row.status.site, &row.status.repo)
            && row.id.as_ref().is_none_or(|id| !self.listed_ids.contains(id))
    }
}

/// The position of a row that has no rollout. It starts with the site's name and `#`.
pub(super) fn format_sort_key(status: &SiteStatus) -> String {
    let [repo, pull_request] =
        [status.repo_id, status.pull_request].map(|number| number.map(|number| number.to_string()).unwrap_or_default());
    format!("{}#{repo}#{pull_request}", status.site)
}
