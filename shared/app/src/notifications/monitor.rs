//! Turns each tick's health check into notifications.

use std::collections::{BTreeMap, BTreeSet};

use headsync_config::{Config, Notification, NotificationType};
use headsync_deployer::deployment::Rollout;
use headsync_model::{Key, RolloutId};
use headsync_notifier::{DeliveryStore, Event, EventData, HealthReport, Incidents};
use headsync_storage::{Error, RecordStore};

use super::findings::build_report;
use crate::health::{HealthSnapshot, load_lookup_error};
use crate::site_status::SiteStatus;

#[derive(Clone)]
pub(crate) struct HealthMonitor {
    pub records: RecordStore,
    pub deliveries: DeliveryStore,
}

impl HealthMonitor {
    /// `rows` are all rows of `health` that are behind. If nothing has changed, nothing is written.
    pub async fn report_health(&self, health: &HealthSnapshot<'_>, rows: &[&SiteStatus]) -> Result<(), Error> {
        let config = &*health.config;
        let notifications: Vec<_> =
            config.iter_active_notifications().filter(|notification| notification.includes_health_events()).collect();
        if notifications.is_empty() {
            return Ok(());
        }
        let lookup_errors = self.load_lookup_errors(config, rows).await?;
        let report = build_report(rows, &lookup_errors, health);
        let mut result = Ok(());
        for notification in notifications {
            result = result.and(self.update_incidents(&report, notification, config).await);
        }
        result
    }

    /// Only for the sources that have a site whose repo has not been found.
    async fn load_lookup_errors(
        &self,
        config: &Config,
        rows: &[&SiteStatus],
    ) -> Result<BTreeMap<String, String>, Error> {
        let source_names: BTreeSet<_> =
            rows.iter().filter(|row| row.repo_id.is_none()).map(|row| &row.source).collect();
        let mut errors = BTreeMap::new();
        for name in source_names {
            if let Some(source) = config.sources.find_by_name(name)
                && let Some(error) = load_lookup_error(&self.records, source.id).await?
            {
                errors.insert(name.clone(), error);
            }
        }
        Ok(errors)
    }

    /// Stores the changed incidents with their events in one write, and then flushes the outbox.
    async fn update_incidents(
        &self,
        report: &HealthReport,
        notification: &Notification,
        config: &Config,
    ) -> Result<(), Error> {
        let mut stored = self.records.load::<Incidents>(Key::for_incidents(&notification.name)).await?;
        self.records.update(&mut stored, |incidents, _| incidents.apply_report(report, notification, config)).await?;
        let events = stored.record.outbox.as_slice().to_vec();
        for event in &events {
            let event = self.add_recovered_commit(event.clone(), config).await?;
            self.deliveries.create_delivery(&notification.name, &event).await?;
        }
        self.records.update(&mut stored, |incidents, _| incidents.outbox.remove_completed(&events)).await
    }

    /// A site that has recovered has no row in the health check, so its commit is read from its rollout.
    async fn add_recovered_commit(&self, mut event: Event, config: &Config) -> Result<Event, Error> {
        if event.kind == NotificationType::SiteRecovered
            && let Some(id) = find_rollout_id(&event.data, config)
            && let Some(stored) = self.records.load_if_readable::<Rollout>(&Key::for_rollout(&id)).await?
        {
            event.data.sha = stored.record.get_desired_commit().cloned();
        }
        Ok(event)
    }
}

fn find_rollout_id(data: &EventData, config: &Config) -> Option<RolloutId> {
    let repo = config.sources.find_by_name(data.source.as_deref()?)?.id.scope_id(data.repo_id?)?;
    Some(RolloutId { site: data.site.clone()?, repo, pull_request: data.pull_request })
}
