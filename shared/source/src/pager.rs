//! The position in a paginated list. A scan reads every page; between scans, sweeps sample one page at a time.

use headsync_model::SweepCycle;
use serde::{Deserialize, Serialize};

use crate::response::Page;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pager {
    #[serde(rename = "pages")]
    page_count: u32,
    #[serde(rename = "total", skip_serializing_if = "Option::is_none")]
    total_count: Option<u64>,
    /// The next page of the scan in progress.
    #[serde(rename = "scan", skip_serializing_if = "Option::is_none")]
    next_scan_page: Option<u32>,
    /// Counts restarts, so that `replace_if_unchanged` can tell a scan from a later scan at the same page.
    #[serde(rename = "scans")]
    scan_count: u32,
    /// The key of the latest scan that started. A key identifies what the scan is for, such as a set of patterns.
    #[serde(rename = "purpose")]
    started_scan_key: Option<u64>,
    #[serde(rename = "covered")]
    completed_scan_key: Option<u64>,
}

impl Pager {
    pub fn get_page_count(&self) -> u32 {
        self.page_count
    }

    /// `None` between scans.
    pub fn get_next_scan_page(&self) -> Option<u32> {
        self.next_scan_page
    }

    pub fn has_completed_scan(&self, scan_key: u64) -> bool {
        self.completed_scan_key == Some(scan_key)
    }

    /// Starts a scan, unless the latest scan was started for `scan_key`.
    pub fn require_scan(&mut self, scan_key: u64) {
        if self.started_scan_key != Some(scan_key) {
            self.started_scan_key = Some(scan_key);
            self.restart_scan();
        }
    }

    pub(crate) fn restart_scan(&mut self) {
        self.next_scan_page = Some(1);
        self.scan_count = self.scan_count.wrapping_add(1);
    }

    /// The first page to read in `cycle`. Between scans the pages rotate, shifted by `offset`, and a short list is
    /// skipped in most cycles unless `must_read` is set.
    pub fn select_first_page(&self, cycle: SweepCycle, offset: u64, must_read: bool) -> Option<u32> {
        if self.next_scan_page.is_some() {
            return self.next_scan_page;
        }
        let page_count = u64::from(self.page_count.max(1));
        let period = if must_read { page_count } else { page_count.max(SweepCycle::MAINTENANCE_PERIOD) };
        let page_index = cycle.number.wrapping_add(offset) % period;
        if page_index < page_count { u32::try_from(page_index + 1).ok() } else { None }
    }

    /// Records that `page` has been processed. A sampled page that shows a resized list starts a scan.
    pub fn record_page<T>(&mut self, page_number: u32, page: &Page<T>) {
        let is_resized = self.page_count != page.page_count || self.total_count != page.total_count;
        self.page_count = page.page_count;
        self.total_count = page.total_count;
        if self.next_scan_page != Some(page_number) {
            if is_resized && page.page_count > 1 {
                self.restart_scan();
            }
        } else if page_number < page.page_count {
            self.next_scan_page = Some(page_number + 1);
        } else {
            self.next_scan_page = None;
            self.completed_scan_key = self.started_scan_key;
        }
    }

    /// Does nothing if another writer has restarted or advanced the pager since it equalled `expected`.
    pub fn replace_if_unchanged(&mut self, expected: &Self, replacement: &Self) {
        if self == expected {
            self.clone_from(replacement);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCAN_KEY: u64 = 42;

    fn build_page(page_count: u32, total_count: u64) -> Page<()> {
        Page { items: Vec::new(), page_count, total_count: Some(total_count) }
    }

    fn scan_two_pages() -> Pager {
        let mut pager = Pager::default();
        pager.require_scan(SCAN_KEY);
        pager.record_page(1, &build_page(2, 150));
        assert!(!pager.has_completed_scan(SCAN_KEY));
        pager.record_page(2, &build_page(2, 150));
        pager
    }

    #[test]
    fn completed_scan_is_repeated_only_for_another_key() {
        let mut pager = scan_two_pages();
        assert!(pager.has_completed_scan(SCAN_KEY));
        pager.require_scan(SCAN_KEY);
        assert_eq!(pager.get_next_scan_page(), None);
        pager.require_scan(SCAN_KEY + 1);
        assert_eq!(pager.get_next_scan_page(), Some(1));
    }

    #[test]
    fn pages_rotate_between_scans() {
        let pager = scan_two_pages();
        let select_pages = |must_read| {
            [0, 1, 2, 10]
                .map(|number| pager.select_first_page(SweepCycle { number, is_requested: false }, 0, must_read))
        };
        assert_eq!(select_pages(false), [Some(1), Some(2), None, Some(1)]);
        assert_eq!(select_pages(true), [Some(1), Some(2), Some(1), Some(1)]);
    }

    #[test]
    fn resized_list_starts_a_scan() {
        let mut pager = scan_two_pages();
        pager.record_page(2, &build_page(2, 150));
        assert_eq!(pager.get_next_scan_page(), None);
        pager.record_page(2, &build_page(2, 151));
        assert_eq!(pager.get_next_scan_page(), Some(1));
    }

    #[test]
    fn progress_does_not_overwrite_a_concurrent_restart() {
        let mut stored = Pager::default();
        stored.require_scan(SCAN_KEY);
        let expected = stored.clone();
        let mut advanced = stored.clone();
        advanced.record_page(1, &build_page(2, 150));

        stored.restart_scan();
        stored.replace_if_unchanged(&expected, &advanced);
        assert_eq!(stored.get_next_scan_page(), Some(1));
    }
}
