//! The reconciler's own record.

use std::collections::BTreeMap;
use std::time::Duration;

use headsync_model::{SourceId, Stall, SweepCycle};
use headsync_source::Pager;
use headsync_storage::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::timing::{SweepTrigger, TICK};

/// A few hundred installations are the work of one task.
const ACCOUNT_PAGES_PER_TASK: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    #[serde(rename = "round")]
    cycle_number: u64,
    /// When the latest cycle started.
    pub(super) swept_at: Option<Timestamp>,
    /// As in [`SourceProgress`], for GitHub. `None` while sweeps do not cover GitHub.
    pub(super) first_swept_at: Option<Timestamp>,
    /// Why the App's installations cannot be listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) accounts_failure: Option<Stall>,
    /// As in [`SourceProgress`], for GitHub.
    bound_version: u64,
    /// The position in the App's list of installations.
    pub(super) accounts: Pager,
    /// The delivery log has been scanned up to this time.
    #[serde(rename = "log_read_to")]
    pub(super) log_scanned_until: Option<Timestamp>,
    #[serde(rename = "log_reading")]
    pub(super) log_scan: Option<LogScan>,
    /// The other sources that sweeps cover. A removed source stays until no site subscribes to its repos.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    sources: BTreeMap<SourceId, SourceProgress>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SourceProgress {
    /// The deadline of a shard that no sweep has finished is measured from this time.
    first_swept_at: Timestamp,
    /// The version of the configuration whose named repos have all been looked up, or zero.
    bound_version: u64,
}

/// A scan of the delivery log, from its newest entry backwards. It may span many cycles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LogScan {
    #[serde(rename = "started")]
    pub started_at: Timestamp,
    pub cursor: Option<String>,
}

impl Progress {
    /// Returns `None` if `trigger` is the schedule and no cycle is due.
    pub(super) fn start_cycle(
        &mut self,
        trigger: SweepTrigger,
        interval: Duration,
        now: Timestamp,
    ) -> Option<SweepCycle> {
        let is_requested = trigger == SweepTrigger::Requested;
        let is_due = interval <= TICK || self.swept_at.is_none_or(|swept_at| swept_at + interval <= now + TICK / 2);
        if !is_requested && !is_due {
            return None;
        }
        self.cycle_number += 1;
        self.swept_at = Some(now);
        Some(SweepCycle { number: self.cycle_number, is_requested })
    }

    /// Has sweeps cover `source`.
    pub(super) fn add_source(&mut self, source: SourceId, now: Timestamp) {
        if source.is_github() {
            self.first_swept_at.get_or_insert(now);
        } else {
            self.sources.entry(source).or_insert(SourceProgress { first_swept_at: now, bound_version: 0 });
        }
    }

    pub(super) fn remove_source(&mut self, source: SourceId) {
        if source.is_github() {
            self.first_swept_at = None;
        }
        self.sources.remove(&source);
    }

    pub(super) fn list_sources(&self) -> Vec<SourceId> {
        self.first_swept_at.map(|_| SourceId::GITHUB).into_iter().chain(self.sources.keys().copied()).collect()
    }

    pub(super) fn get_first_sweep_time(&self, source: SourceId) -> Option<Timestamp> {
        if source.is_github() { self.first_swept_at } else { Some(self.sources.get(&source)?.first_swept_at) }
    }

    pub(super) fn get_bound_version(&self, source: SourceId) -> u64 {
        if source.is_github() {
            self.bound_version
        } else {
            self.sources.get(&source).map_or(0, |progress| progress.bound_version)
        }
    }

    pub(super) fn set_bound_version(&mut self, source: SourceId, version: u64) {
        if source.is_github() {
            self.bound_version = version;
        } else if let Some(progress) = self.sources.get_mut(&source) {
            progress.bound_version = version;
        }
    }

    /// The number of tasks that the App's installations need, before the limit of one task for each shard.
    pub(super) fn count_sweep_tasks(&self) -> u64 {
        self.accounts.get_page_count().div_ceil(ACCOUNT_PAGES_PER_TASK).into()
    }
}

impl Record for Progress {
    const IS_DERIVED: bool = true;
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::UNIX_EPOCH;
    const INTERVAL: Duration = Duration::from_mins(5);

    #[test]
    fn scheduled_cycle_starts_at_the_tick_nearest_to_the_interval() {
        let mut progress = Progress::default();
        let numbers = [0, 240, 269, 270].map(|seconds| {
            let cycle = progress.start_cycle(SweepTrigger::Scheduled, INTERVAL, START + Duration::from_secs(seconds));
            cycle.map(|cycle| cycle.number)
        });
        assert_eq!(numbers, [Some(1), None, None, Some(2)]);
    }

    #[test]
    fn source_keeps_its_first_sweep_time_until_it_is_removed() {
        for source in [SourceId::GITHUB, SourceId::from_identity("forge")] {
            let mut progress = Progress::default();
            progress.add_source(source, START);
            progress.add_source(source, START + INTERVAL);
            let json = serde_json::to_string(&progress).expect("the record is serializable");
            let mut progress: Progress = serde_json::from_str(&json).expect("the record loads");
            assert_eq!(progress.list_sources(), [source]);
            assert_eq!(progress.get_first_sweep_time(source), Some(START));

            progress.remove_source(source);
            assert_eq!(progress.list_sources(), []);
        }
    }

    #[test]
    fn requested_cycle_starts_at_any_time() {
        let mut progress = Progress::default();
        progress.start_cycle(SweepTrigger::Scheduled, INTERVAL, START);
        let cycle = progress.start_cycle(SweepTrigger::Requested, INTERVAL, START);
        assert_eq!(cycle, Some(SweepCycle { number: 2, is_requested: true }));
    }

    #[test]
    fn record_of_format_1_loads() {
        let json = r#"{"round":7,"is_failing":true,"log_read_to":"1970-01-01T00:00:00Z"}"#;
        let expected = Progress { cycle_number: 7, log_scanned_until: Some(START), ..Progress::default() };
        assert_eq!(serde_json::from_str::<Progress>(json).expect("unknown fields are ignored"), expected);
    }
}
