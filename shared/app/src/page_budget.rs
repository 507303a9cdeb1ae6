//! Bounds a page of a listing in bytes.

use serde::Serialize;

/// Lambda limits a response to 6 MB, after it has escaped the JSON a second time.
const DEFAULT_MAX_BYTES: usize = 1 << 20;

pub(crate) struct PageBudget {
    byte_count: usize,
    max_bytes: usize,
}

impl Default for PageBudget {
    fn default() -> Self {
        Self::with_max_bytes(DEFAULT_MAX_BYTES)
    }
}

impl PageBudget {
    pub fn with_max_bytes(max_bytes: usize) -> Self {
        Self { byte_count: 0, max_bytes }
    }

    /// Returns `false` if the page has to end before `row`. The first row always fits, so that every page advances.
    pub fn try_add(&mut self, row: &impl Serialize) -> bool {
        let byte_count = self.byte_count + serde_json::to_vec(row).map_or(0, |json| json.len());
        let is_within_limit = self.byte_count == 0 || byte_count <= self.max_bytes;
        if is_within_limit {
            self.byte_count = byte_count;
        }
        is_within_limit
    }
}
