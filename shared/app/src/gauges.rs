//! The gauges that the alarms read. They count the rows that `status --behind` lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use headsync_deployer::repository::{HealthSample, HealthSamples};
use headsync_model::{Gauge, Metrics, boxed_future, get_duration_between};
use headsync_storage::Error;

use crate::access::Scope;
use crate::dead_letters::count_dead_letters;
use crate::health::{HealthReader, HealthSnapshot, MAX_INDEXED_CANDIDATES, list_behind_rows};
use crate::notifications::HealthMonitor;
use crate::site_status::{SiteState, SiteStatus};
use crate::status::{advance_fleet_count, count_rows, update_backlog};

#[derive(Clone)]
pub struct Gauges {
    pub(crate) health: HealthReader,
    pub(crate) samples: HealthSamples,
    pub(crate) metrics: Arc<dyn Metrics>,
    pub(crate) monitor: HealthMonitor,
}

impl Gauges {
    /// Returns the number of rows in each state, as the overview has them. It sets the gauges too, unless too many
    /// rows are behind to read, in which case they keep the values of the last tick.
    #[boxed_future]
    pub async fn collect_site_counts(&self) -> Result<BTreeMap<SiteState, u64>, Error> {
        let mut health = self.health.load_bounded_snapshot().await?;
        let counted = count_rows(&mut health, &Scope::UNRESTRICTED).await?;
        if counted.has_all_behind_rows {
            let letter_count = count_dead_letters(health.records, &health.config).await?;
            let rows: Vec<_> = counted.behind_rows.iter().map(|row| &*row.status).collect();
            self.set_gauges(&health, &rows, letter_count);
        }
        Ok(counted.counts.states)
    }

    /// The samples of the last day, oldest first.
    #[boxed_future]
    pub async fn list_health_samples(&self) -> Result<Vec<HealthSample>, Error> {
        self.samples.list_samples().await
    }

    /// Sets every gauge, adds the staleness to the current health sample, and notifies subscribers of changes.
    /// It also maintains the records that bounded requests read.
    pub(crate) async fn measure_health(&self) -> Result<(), Error> {
        let mut health = self.health.load_snapshot().await?;
        let pending = health.inspect_pending_records(usize::MAX).await?;
        let rows = list_behind_rows(&mut health, &pending, usize::MAX).await?.unwrap_or_default();
        let letter_count = count_dead_letters(health.records, &health.config).await?;
        let has_backlog = rows.len().max(pending.keys.len()).max(letter_count) >= MAX_INDEXED_CANDIDATES;
        let backlog_result = update_backlog(health.records, &rows, has_backlog).await;

        let rows: Vec<_> = rows.iter().map(|row| &*row.status).collect();
        self.samples.record_staleness(self.set_gauges(&health, &rows, letter_count)).await;
        let report_result = self.monitor.report_health(&health, &rows).await;
        let fleet_count_result = advance_fleet_count(&mut health, has_backlog).await;
        report_result.and(backlog_result).and(fleet_count_result)
    }

    /// Returns the value of [`Gauge::OldestStaleSeconds`].
    fn set_gauges(&self, health: &HealthSnapshot, rows: &[&SiteStatus], letter_count: usize) -> u64 {
        let iter_rows = || rows.iter().copied();
        let detector = health.detector;
        // A corrupt record counts as a dead letter, and would keep this alarm from firing for other sites.
        let is_stalled = |row: &&SiteStatus| {
            row.state != SiteState::Corrupt
                && row.stall.as_ref().is_some_and(|stall| detector.is_past_grace_period(stall.since))
        };
        let is_unreachable = |row: &&SiteStatus| {
            row.state == SiteState::Unreachable
                && row.stall.as_ref().is_none_or(|stall| detector.is_past_grace_period(stall.since))
        };
        let stale_since = iter_rows().filter_map(SiteStatus::get_stale_since).min();
        let stale_seconds = stale_since.map_or(0, |since| get_duration_between(since, detector.now).as_secs());

        self.metrics.set_gauge(Gauge::DeadLetters, letter_count as u64);
        self.metrics.set_gauge(Gauge::StalledSites, iter_rows().filter(is_stalled).count() as u64);
        self.metrics.set_gauge(Gauge::UnreachableSites, iter_rows().filter(is_unreachable).count() as u64);
        self.metrics.set_gauge(Gauge::OldestStaleSeconds, stale_seconds);
        stale_seconds
    }
}
