//! The open health problems of one subscription. Their starts and ends are its health events.
//!
//! Two checks must agree before either is reported, because one check may have read a lagging index, or have run
//! just after a restart. Nothing here performs I/O.

use std::collections::{BTreeMap, BTreeSet};

use headsync_config::{Config, Notification, NotificationType};
use headsync_storage::{Outbox, Record};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{Event, EventData};
use crate::health_report::{Finding, HealthReport, SiteCondition};

/// Bounds the size of the record. Further rows share one incident.
const MAX_INCIDENTS: usize = 200;

/// If one check has more events of one type than this, a single summary replaces them.
const MAX_EVENTS_PER_TYPE: usize = 10;
const MAX_SUMMARY_SITES: usize = 10;

const WORKERS_KEY: &str = "workers";
const OVERFLOW_KEY: &str = "overflow";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incidents {
    /// By what is affected: a source, a status row, the workers, or the rows beyond `MAX_INCIDENTS`.
    open: BTreeMap<String, Incident>,
    /// The time of the last check that changed the record. An earlier check that finishes later is ignored.
    checked_at: Timestamp,
    pub outbox: Outbox<Event>,
}

impl Record for Incidents {
    const IS_DERIVED: bool = true;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Incident {
    first_seen_at: Timestamp,
    /// The time of the first of the consecutive checks that have not found the problem.
    cleared_at: Option<Timestamp>,
    /// The types of the events that have reported the incident, in order.
    reported_types: Vec<NotificationType>,
    /// The data of the last of those events, without its error.
    data: EventData,
    /// The row became a dead letter, so its rollout reports the recovery.
    is_dead_letter: bool,
}

/// By incident key: the rows that have the problem.
type Problems<'a> = BTreeMap<String, Vec<&'a Finding>>;

/// An event before it gets its id.
struct Transition {
    kind: NotificationType,
    key: String,
    data: EventData,
}

impl Incidents {
    /// Removes every reference to a purged site. Returns whether there was one.
    pub fn remove_site(&mut self, site: &str) -> bool {
        let previous = self.clone();
        self.open.retain(|_, incident| incident.data.site.as_deref() != Some(site));
        for incident in self.open.values_mut() {
            incident.data.sites.retain(|name| name != site);
        }
        let names_site = |event: &&Event| event.data.site.as_deref() == Some(site);
        for event in previous.outbox.as_slice().iter().filter(names_site) {
            self.outbox.remove_completed(std::slice::from_ref(event));
        }
        *self != previous
    }

    /// Adds the events that `report` causes to the outbox. A report that shows no change leaves the record as it is.
    pub fn apply_report(&mut self, report: &HealthReport, notification: &Notification, config: &Config) {
        if report.checked_at <= self.checked_at {
            return;
        }
        let previous = self.open.clone();
        self.open.retain(|_, incident| is_configured(&incident.data, notification, config));
        let is_selected = |finding: &&Finding| notification.includes_site(get_site_name(&finding.data));
        let findings: Vec<_> = report.findings.iter().filter(is_selected).collect();

        let problems = self.group_problems(&findings, report);
        let mut transitions = self.open_incidents(&problems, report);
        transitions.extend(self.close_incidents(&problems, &findings, report));
        transitions.retain(|transition| notification.includes_type(transition.kind));
        for Transition { kind, key, data } in coalesce_transitions(transitions) {
            self.outbox.push(Event::new(kind, &key, data, report.checked_at));
        }
        if self.open != previous {
            self.checked_at = report.checked_at;
        }
    }

    fn group_problems<'a>(&self, findings: &[&'a Finding], report: &HealthReport) -> Problems<'a> {
        let mut problems = Problems::new();
        let mut untracked = Vec::new();
        for &finding in findings {
            let source = finding.data.source.as_deref().unwrap_or_default();
            let source_key = format!("source {source}");
            let is_source_failing = report.failing_sources.contains(source) || self.open.contains_key(&source_key);
            let key = match finding.condition {
                SiteCondition::Dead | SiteCondition::Normal => continue,
                SiteCondition::SourceFailing => source_key,
                // These are likely consequences of the source's outage.
                SiteCondition::WorkersStopped | SiteCondition::Stale | SiteCondition::Unreachable
                    if is_source_failing =>
                {
                    continue;
                }
                SiteCondition::WorkersStopped => WORKERS_KEY.to_owned(),
                SiteCondition::Stale | SiteCondition::Unreachable | SiteCondition::Drifted => {
                    let key = format_row_key(&finding.data);
                    if !self.open.contains_key(&key) {
                        untracked.push((key, finding));
                        continue;
                    }
                    key
                }
            };
            problems.entry(key).or_default().push(finding);
        }
        let is_full = self.open.contains_key(OVERFLOW_KEY) || self.open.len() + untracked.len() > MAX_INCIDENTS;
        for (key, finding) in untracked {
            problems.entry(if is_full { OVERFLOW_KEY.to_owned() } else { key }).or_default().push(finding);
        }
        problems
    }

    fn open_incidents(&mut self, problems: &Problems, report: &HealthReport) -> Vec<Transition> {
        let mut transitions = Vec::new();
        for (key, findings) in problems {
            let incident = self.open.entry(key.clone()).or_insert_with(|| Incident::new(report.checked_at));
            incident.cleared_at = None;
            if incident.is_dead_letter || report.checked_at < incident.first_seen_at + report.grace_period {
                continue;
            }
            let mut rows_by_type = BTreeMap::<_, Vec<_>>::new();
            for finding in findings {
                let kind = finding.condition.get_event_type().filter(|kind| !incident.reported_types.contains(kind));
                if let Some(kind) = kind {
                    rows_by_type.entry(kind).or_default().push(&finding.data);
                }
            }
            for (kind, rows) in rows_by_type {
                let data = match rows[..] {
                    [row] if kind != NotificationType::SourceFailing => row.clone(),
                    _ => summarize_rows(&rows),
                };
                incident.reported_types.push(kind);
                incident.data = EventData { error: None, sha: None, ..data.clone() };
                transitions.push(Transition { kind, key: key.clone(), data });
            }
        }
        transitions
    }

    fn close_incidents(
        &mut self,
        problems: &Problems,
        findings: &[&Finding],
        report: &HealthReport,
    ) -> Vec<Transition> {
        let rows: BTreeMap<_, _> = findings.iter().map(|finding| (format_row_key(&finding.data), *finding)).collect();
        let mut transitions = Vec::new();
        self.open.retain(|key, incident| {
            if problems.contains_key(key) {
                return true;
            }
            let Some(&last_type) = incident.reported_types.last() else { return false };
            if let Some(row) = rows.get(key).filter(|row| incident.is_unresolved_in(row)) {
                incident.is_dead_letter |= row.condition == SiteCondition::Dead;
                incident.cleared_at = None;
                return true;
            }
            if report.checked_at < *incident.cleared_at.get_or_insert(report.checked_at) + report.grace_period {
                return true;
            }
            if !incident.is_dead_letter {
                let kind = match last_type {
                    NotificationType::SourceFailing => NotificationType::SourceRecovered,
                    _ => NotificationType::SiteRecovered,
                };
                let data = EventData { recovered_from: Some(last_type), ..incident.data.clone() };
                transitions.push(Transition { kind, key: key.clone(), data });
            }
            false
        });
        transitions
    }
}

impl Incident {
    fn new(first_seen_at: Timestamp) -> Self {
        let data = EventData::default();
        Self { first_seen_at, cleared_at: None, reported_types: Vec::new(), data, is_dead_letter: false }
    }

    /// A row has not recovered until it has caught up, although a running attempt or a pause hides its stall.
    fn is_unresolved_in(&self, row: &Finding) -> bool {
        row.condition != SiteCondition::Normal || row.behind_since.is_some_and(|since| since <= self.first_seen_at)
    }
}

fn get_site_name(data: &EventData) -> &str {
    data.site.as_deref().unwrap_or_default()
}

fn format_row_key(data: &EventData) -> String {
    format!("site {} {} {}", get_site_name(data), data.repo_id.unwrap_or(0), data.pull_request.unwrap_or(0))
}

/// The removal of a site or of a source is not a recovery.
fn is_configured(data: &EventData, notification: &Notification, config: &Config) -> bool {
    data.site.as_deref().is_none_or(|name| config.sites.get(name).is_some() && notification.includes_site(name))
        && data.source.as_deref().is_none_or(|name| config.sources.find_by_name(name).is_some())
}

/// The data of one event for all of `rows`. It has the first row's error.
fn summarize_rows(rows: &[&EventData]) -> EventData {
    let Some(first) = rows.first() else { return EventData::default() };
    let site_names: BTreeSet<_> = rows.iter().flat_map(|row| row.site.iter().chain(&row.sites)).collect();
    EventData {
        source: first.source.clone().filter(|_| rows.iter().all(|row| row.source == first.source)),
        error: first.error.clone(),
        recovered_from: first.recovered_from,
        site_count: Some(rows.iter().map(|row| row.site_count.unwrap_or(1)).sum()),
        sites: site_names.into_iter().take(MAX_SUMMARY_SITES).cloned().collect(),
        ..EventData::default()
    }
}

fn coalesce_transitions(transitions: Vec<Transition>) -> Vec<Transition> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for transition in transitions {
        groups.entry(transition.kind).or_default().push(transition);
    }
    let coalesce_group = |(kind, group): (NotificationType, Vec<Transition>)| {
        let is_source_event = matches!(kind, NotificationType::SourceFailing | NotificationType::SourceRecovered);
        if is_source_event || group.len() <= MAX_EVENTS_PER_TYPE {
            return group;
        }
        let rows: Vec<_> = group.iter().map(|transition| &transition.data).collect();
        vec![Transition { kind, key: format!("summary from {}", group[0].key), data: summarize_rows(&rows) }]
    };
    groups.into_iter().flat_map(coalesce_group).collect()
}
