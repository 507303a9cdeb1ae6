//! Classifies the status rows that are behind. Nothing here performs I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use headsync_deployer::reconciler::SweepStatus;
use headsync_model::{SourceId, StallKind};
use headsync_notifier::{EventData, Finding, HealthReport, SiteCondition};
use jiff::Timestamp;

use crate::health::HealthSnapshot;
use crate::site_status::{SiteState, SiteStatus};

/// A row with no stall is stale after this. It is the default of `StaleAfterSeconds` in `template.yaml`.
const STALE_AFTER: Duration = Duration::from_hours(1);

/// `lookup_errors` has, by source name, the error of a credential that cannot look up repos.
pub(super) fn build_report(
    rows: &[&SiteStatus],
    lookup_errors: &BTreeMap<String, String>,
    health: &HealthSnapshot,
) -> HealthReport {
    let now = health.detector.now;
    let has_read_failure = |row: &SiteStatus| match &row.stall {
        Some(stall) => matches!(stall.kind, StallKind::Source | StallKind::Sweeps),
        None => row.repo_id.is_none() && row.detail.is_some() && row.detail.as_ref() == lookup_errors.get(&row.source),
    };
    let mut rows_by_source = BTreeMap::<_, Vec<_>>::new();
    for row in rows.iter().copied().filter(|row| has_read_failure(row)) {
        rows_by_source.entry(&row.source).or_default().push(row);
    }
    rows_by_source.retain(|source, rows| is_source_failing(source, rows, health));

    let build_finding = |row: &SiteStatus| {
        let condition = match (has_read_failure(row), rows_by_source.contains_key(&row.source)) {
            (true, true) => SiteCondition::SourceFailing,
            (true, false) => SiteCondition::Unreachable,
            (false, _) => classify_row(row, now),
        };
        Finding { condition, data: describe_row(row), behind_since: row.behind_since }
    };
    HealthReport {
        checked_at: now,
        grace_period: health.detector.get_grace_period(),
        findings: rows.iter().copied().map(build_finding).collect(),
        failing_sources: rows_by_source.keys().copied().cloned().collect(),
    }
}

/// A few unreadable repos are problems of those repos, and must not conceal a later outage of their source.
fn is_source_failing(source_name: &str, unreadable_rows: &[&SiteStatus], health: &HealthSnapshot) -> bool {
    let HealthSnapshot { config, sweeps, .. } = health;
    let site_names: BTreeSet<_> = unreadable_rows.iter().map(|row| &row.site).collect();
    let affects_whole_source =
        |row: &&SiteStatus| row.stall.as_ref().is_none_or(|stall| stall.kind == StallKind::Sweeps);
    let mut sites = config.sites.iter().filter(|site| site.source == source_name);
    config.sources.find_by_name(source_name).is_some_and(|source| is_widespread(source.id, unreadable_rows, sweeps))
        || unreadable_rows.iter().any(affects_whole_source)
        || sites.all(|site| !site.repo.is_pattern() && site_names.contains(&site.name))
}

/// Whether several repos are unreadable, and no later sweep has read at least as many others.
fn is_widespread(source: SourceId, unreadable_rows: &[&SiteStatus], sweeps: &SweepStatus) -> bool {
    let count_repos = |failing_after: Option<&Timestamp>| {
        let rows = unreadable_rows.iter().filter(|row| row.stall.as_ref().map(|stall| &stall.since) > failing_after);
        rows.map(|row| &row.repo).collect::<BTreeSet<_>>().len()
    };
    // An App's tokens expire one by one after its key is revoked, whereas its discovery fails at once.
    let can_discover = !sweeps.discovery_failures.contains_key(&(source, None));
    let checked_count = sweeps.checked_counts.get(&source).filter(|_| can_discover).copied().unwrap_or(0);
    count_repos(None) > checked_count.max(1) || count_repos(sweeps.start_times.get(&source)) > 1
}

fn classify_row(row: &SiteStatus, now: Timestamp) -> SiteCondition {
    let stall_kind = row.stall.as_ref().map(|stall| stall.kind);
    match row.state {
        SiteState::Dead => SiteCondition::Dead,
        SiteState::Unreachable => SiteCondition::Unreachable,
        _ if row.drifted_since.is_some() => SiteCondition::Drifted,
        SiteState::Paused | SiteState::Pinned | SiteState::Blocked => SiteCondition::Normal,
        _ if stall_kind == Some(StallKind::Workers) => SiteCondition::WorkersStopped,
        _ if stall_kind.is_some() => SiteCondition::Stale,
        _ if row.behind_since.is_some_and(|since| since + STALE_AFTER <= now) => SiteCondition::Stale,
        _ => SiteCondition::Normal,
    }
}

fn describe_row(row: &SiteStatus) -> EventData {
    EventData {
        site: Some(row.site.clone()),
        repo: Some(row.repo.clone()),
        sha: row.desired.clone(),
        source: Some(row.source.clone()),
        repo_id: row.repo_id,
        git_ref: row.git_ref.clone(),
        pull_request: row.pull_request,
        error: row.stall.as_ref().map(|stall| &stall.cause).or(row.detail.as_ref()).cloned(),
        ..EventData::default()
    }
}
