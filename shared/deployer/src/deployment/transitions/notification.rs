//! Derives a rollout's notification events from what one transition has changed.

use headsync_config::{Config, NotificationType};
use headsync_model::{Sha, to_native_id};
use headsync_notifier::{Event, EventData};
use jiff::Timestamp;

use crate::deployment::state::deploy::Deploy;
use crate::deployment::state::history::{HistoryEntry, HistoryEvent};
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::rollout::Rollout;

/// The parts of a rollout before a transition that the transition's events depend on.
pub(crate) struct NotificationBaseline {
    deploy: Option<Deploy>,
    /// The deploy had already been a dead letter, so another failure ends one of its automatic retries.
    has_failed: bool,
    first_new_index: u64,
}

impl NotificationBaseline {
    /// Returns `None` if `config` has no subscription.
    pub fn capture(rollout: &Rollout, config: &Config) -> Option<Self> {
        config.iter_active_notifications().next()?;
        let is_failed = |deploy: &Deploy| {
            deploy.get_attempts().is_dead_letter()
                || rollout.get_last_dead_letter_id() == Some(&deploy.get_payload().id)
        };
        Some(Self {
            deploy: rollout.get_deploy().cloned(),
            has_failed: rollout.get_deploy().is_some_and(is_failed),
            first_new_index: rollout.history.get_end_index(),
        })
    }

    fn is_same_deploy(&self, deploy: &Deploy) -> bool {
        self.deploy.as_ref().is_some_and(|previous| previous.get_payload().id == deploy.get_payload().id)
    }
}

/// Adds to the outbox each event since `baseline` that a subscription selects.
pub(crate) fn record_notifications(
    rollout: &mut Rollout,
    baseline: &NotificationBaseline,
    config: &Config,
    now: Timestamp,
) {
    let new_entries = rollout.history.iter_indexed().filter(|(index, _)| baseline.first_new_index <= *index);
    let entries: Vec<_> = new_entries.map(|(index, entry)| (index, entry.clone())).collect();
    let closing_index = find_closing_index(rollout, baseline, &entries);
    let mut recorder = EventRecorder { rollout, config, now };
    for (index, entry) in &entries {
        match (entry.event, &baseline.deploy) {
            (HistoryEvent::Calling, _) => recorder.record_start(baseline, *index),
            (HistoryEvent::Dead, Some(deploy)) if !baseline.has_failed => {
                recorder.record_failure(deploy, *index, entry);
            }
            (HistoryEvent::RolledBack, _) => recorder.record_entry(NotificationType::DeployRolledBack, *index, entry),
            (HistoryEvent::ApprovalRequested, _) => {
                recorder.record_entry(NotificationType::ApprovalRequested, *index, entry);
            }
            (_, Some(deploy)) if closing_index == Some(*index) => recorder.record_success(deploy, *index, entry),
            _ => {}
        }
    }
}

/// The index of the entry that closed the baseline's deploy as a success. `Triggered` alone is not enough: it is also
/// recorded for a deploy that then awaits confirmation.
fn find_closing_index(
    rollout: &Rollout,
    baseline: &NotificationBaseline,
    entries: &[(u64, HistoryEntry)],
) -> Option<u64> {
    use HistoryEvent::{Dead, Failed, Live, Superseded, TornDown, Triggered};
    if rollout.get_deploy().is_some_and(|deploy| baseline.is_same_deploy(deploy)) {
        return None;
    }
    let is_result = |event| matches!(event, Live | Triggered | TornDown | Failed | Dead | Superseded);
    let (index, entry) = entries.iter().rfind(|(_, entry)| is_result(entry.event))?;
    matches!(entry.event, Live | Triggered | TornDown).then_some(*index)
}

struct EventRecorder<'a> {
    rollout: &'a mut Rollout,
    config: &'a Config,
    now: Timestamp,
}

impl EventRecorder<'_> {
    fn record_start(&mut self, baseline: &NotificationBaseline, index: u64) {
        // A retry after a failed build has a new id, but keeps the time of the first attempt.
        let is_new =
            |deploy: &&Deploy| !baseline.is_same_deploy(deploy) && deploy.get_attempts().first_attempt_at == self.now;
        if let Some(deploy) = self.rollout.get_deploy().filter(is_new).filter(|deploy| !deploy.is_teardown()) {
            let data = self.describe_deploy(deploy, Some(&deploy.get_payload().sha));
            self.record_event(NotificationType::DeployStarted, index, data);
        }
    }

    fn record_failure(&mut self, deploy: &Deploy, index: u64, entry: &HistoryEntry) {
        let data = EventData { error: entry.detail.clone(), ..self.describe_deploy(deploy, entry.sha.as_ref()) };
        self.record_event(NotificationType::DeployFailed, index, data);
        self.rollout.has_notified_failure |= !self.list_subscriptions(NotificationType::SiteRecovered).is_empty();
    }

    fn record_success(&mut self, deploy: &Deploy, index: u64, entry: &HistoryEntry) {
        let data = EventData {
            is_confirmed: Some(entry.event != HistoryEvent::Triggered),
            url: self.rollout.applied.get_build_url().map(str::to_owned),
            ..self.describe_deploy(deploy, entry.sha.as_ref())
        };
        if !deploy.is_teardown() {
            self.record_event(NotificationType::DeploySucceeded, index, data.clone());
        }
        if std::mem::take(&mut self.rollout.has_notified_failure) {
            let data = EventData { recovered_from: Some(NotificationType::DeployFailed), ..data };
            self.record_event(NotificationType::SiteRecovered, index, data);
        }
    }

    fn record_entry(&mut self, kind: NotificationType, index: u64, entry: &HistoryEntry) {
        let data = EventData { detail: entry.detail.clone(), ..self.describe_rollout(entry.sha.as_ref()) };
        self.record_event(kind, index, data);
    }

    fn record_event(&mut self, kind: NotificationType, history_index: u64, data: EventData) {
        let subscriptions = self.list_subscriptions(kind);
        if !subscriptions.is_empty() {
            let event = Event::new(kind, &format!("{} {history_index}", self.rollout.id), data, self.now);
            self.rollout.outbox.push(OutboxEntry::Notify { subscriptions, event: Box::new(event) });
        }
    }

    fn list_subscriptions(&self, kind: NotificationType) -> Vec<String> {
        let notifications = self.config.iter_active_notifications();
        let selected = notifications.filter(|notification| {
            notification.includes_type(kind) && notification.includes_site(&self.rollout.id.site)
        });
        selected.map(|notification| notification.name.clone()).collect()
    }

    fn describe_rollout(&self, commit: Option<&Sha>) -> EventData {
        let rollout = &*self.rollout;
        EventData {
            site: Some(rollout.id.site.clone()),
            repo: Some(rollout.get_repo_name().to_owned()),
            sha: commit.cloned(),
            source: self.config.sources.get(rollout.get_source_id()).map(|source| source.name.clone()),
            repo_id: Some(to_native_id(rollout.id.repo)),
            git_ref: Some(rollout.get_git_ref().to_owned()),
            pull_request: rollout.id.pull_request,
            ..EventData::default()
        }
    }

    /// `commit` differs from the payload's if the target built a newer one.
    fn describe_deploy(&self, deploy: &Deploy, commit: Option<&Sha>) -> EventData {
        let payload = deploy.get_payload();
        EventData {
            git_ref: Some(payload.git_ref.clone()),
            deploy_id: Some(payload.id.clone()),
            deploy_type: Some(payload.kind),
            sequence: Some(payload.sequence),
            reason: Some(payload.reason),
            previous_sha: payload.previous_sha.clone(),
            url: deploy.get_build_url().map(str::to_owned),
            ..self.describe_rollout(commit)
        }
    }
}
