//! The number of rows in each state.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use utoipa::ToSchema;

use super::backlog::BehindSummary;
use super::fleet_count::Pass;
use crate::health::Row;
use crate::site_status::SiteState;

/// The number of status rows. No row is counted in two states.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SiteCounts {
    /// The number of rows.
    pub total: u64,
    /// The number of rows that the filter `behind` selects.
    pub behind: u64,
    /// The number of rows in each state.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub states: BTreeMap<SiteState, u64>,
    /// When `total` and the states of the rows that are not behind were counted. Null if that was for this request.
    pub counted_at: Option<Timestamp>,
    /// When the rows that are behind were counted. Null if that was for this request.
    pub behind_counted_at: Option<Timestamp>,
    /// Whether some rows have not been counted, so that the numbers are lower bounds.
    pub is_partial: bool,
}

impl SiteCounts {
    /// The counts of the rows that are behind, and of no others.
    pub(super) fn for_behind_rows(behind: &BehindSummary) -> Self {
        let get_entry = |state: &SiteState| (*state, behind.states.get(state).copied().unwrap_or_default());
        Self {
            total: behind.count_rows(),
            behind: behind.count_rows(),
            states: SiteState::VARIANTS.iter().map(get_entry).collect(),
            behind_counted_at: behind.counted_at,
            ..Self::default()
        }
    }

    pub(super) fn add_idle_rows(&mut self, rows: &[Row]) {
        for row in rows {
            self.add_idle_count(row.status.state, 1);
        }
    }

    /// Adds the rows of `pass` that are not among `behind`. The rows that have become behind, or ceased to be, since
    /// `pass` are attributed to its most common states.
    pub(super) fn add_fleet_count(&mut self, pass: &Pass, behind: &BehindSummary) {
        self.counted_at = Some(pass.started_at);
        let mut remaining = (pass.row_count + behind.no_rollout_count).saturating_sub(self.behind);
        let mut idle_states: Vec<_> = pass.idle_states.iter().map(|(state, count)| (*state, *count)).collect();
        idle_states.sort_by_key(|(_, count)| Reverse(*count));
        for &(state, count) in idle_states.iter().skip(1).rev() {
            let count = count.min(remaining);
            self.add_idle_count(state, count);
            remaining -= count;
        }
        self.add_idle_count(idle_states.first().map_or(SiteState::Live, |(state, _)| *state), remaining);
    }

    fn add_idle_count(&mut self, state: SiteState, count: u64) {
        *self.states.entry(state).or_default() += count;
        self.total += count;
    }
}
