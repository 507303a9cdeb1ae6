//! "No silent staleness", checked against what an operator sees: `status --behind`, `why`, the headline and the
//! alarms.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use headsync_app::{Headline, Page, Scope, SiteState, SiteStatus, StatusFilter};
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::RepoId;

use crate::checker::violation::{Invariant, Violation};
use crate::simulation::{MetricValues, Simulation};

const UP_TO_DATE: &str = "Every site is up to date";

/// The gauges whose alarms in `template.yaml` fire on one minute with a value above zero.
const ALARM_GAUGES: [&str; 3] = ["stalled_sites", "unreachable_sites", "dead_letters"];

/// A site, or one of its previews, that has a push which it cannot deploy.
#[derive(Clone, Debug)]
pub struct StaleSite {
    pub site: String,
    pub repo: RepoId,
    pub pull_request: Option<u64>,
}

/// While `source` is down, none of its sites reads as up to date, and each names `cause`. No other site does.
pub fn check_source_outage_reported(status: &[SiteStatus], source: &str, cause: &str) -> Option<Violation> {
    status.iter().filter(|row| row.pull_request.is_none()).find_map(|row| {
        let names_cause = row.describe_problems().is_some_and(|text| text.contains(cause));
        let invariant = if row.source == source {
            let is_reported = match row.state {
                SiteState::Live | SiteState::Adopted => false,
                // Without a stall, the row keeps the cause that it had before the outage, such as a deleted branch.
                SiteState::Unreachable | SiteState::Dead if row.stall.is_none() => row.detail.is_some(),
                _ => names_cause,
            };
            (!is_reported).then_some(Invariant::NoSilentStaleness)
        } else {
            (names_cause || row.stall.is_some()).then_some(Invariant::Isolated)
        };
        Some(Violation::new(invariant?, format!("{source} is down with {cause:?}, and the status has {row:?}")))
    })
}

/// Collects the metrics of a simulation that has one process, by minute.
pub struct Monitor {
    sim: Simulation,
    samples_by_minute: Arc<Mutex<BTreeMap<i64, Vec<MetricValues>>>>,
}

impl Monitor {
    pub fn start(sim: &Simulation) -> Self {
        let monitor = Self { sim: sim.clone(), samples_by_minute: Arc::default() };
        let sim = sim.clone();
        let samples = Arc::clone(&monitor.samples_by_minute);
        tokio::spawn(async move {
            loop {
                sim.advance_clock(5).await;
                let sample = sim.metrics.take_values();
                let mut samples = samples.lock().unwrap_or_else(PoisonError::into_inner);
                samples.entry(sim.now().as_second() / 60).or_default().push(sample);
            }
        });
        monitor
    }

    /// Every view reports `stale`, and names `cause`.
    pub async fn check_reported(&self, stale: &StaleSite, cause: &str) -> Vec<Violation> {
        let (behind, headline) = self.read_status().await;
        let is_stale_row = |row: &&SiteStatus| {
            row.site == stale.site && row.repo_id == Some(stale.repo) && row.pull_request == stale.pull_request
        };
        let problems = behind.items.iter().find(is_stale_row).map(SiteStatus::describe_problems);
        let selector = RolloutSelector { repo: Some(stale.repo.to_string()), pr: stale.pull_request };
        let why =
            self.sim.app().explainer.explain_site(&stale.site, &selector).await.map(|why| why.sentences.join(" "));

        let mut omissions = Vec::new();
        if !problems.clone().flatten().is_some_and(|text| text.contains(cause)) {
            omissions.push(format!("`status --behind` has {problems:?}"));
        }
        if !why.as_ref().is_ok_and(|text| text.contains(cause)) {
            omissions.push(format!("`why` says {why:?}"));
        }
        if headline.summary == UP_TO_DATE || !headline.cause.as_ref().is_some_and(|text| text.contains(cause)) {
            omissions.push(format!("the headline is {headline:?}"));
        }
        if !self.is_alarm_firing() {
            omissions.push("no alarm fires".into());
        }
        self.build_violations(&format!("{stale:?} is stale because of {cause:?}"), omissions)
    }

    /// No view reports a problem.
    pub async fn check_clear(&self) -> Vec<Violation> {
        let (behind, headline) = self.read_status().await;
        let mut false_reports = Vec::new();
        if let Some(row) = behind.items.first() {
            false_reports.push(format!("`status --behind` lists {row:?}"));
        }
        if headline.summary != UP_TO_DATE {
            false_reports.push(format!("the headline is {headline:?}"));
        }
        if self.is_alarm_firing() {
            false_reports.push("an alarm fires".into());
        }
        self.build_violations("there is no outage", false_reports)
    }

    /// `status --behind` lists no site but those on `repo`.
    pub async fn check_confined(&self, repo: RepoId) -> Vec<Violation> {
        let (behind, _) = self.read_status().await;
        let others = behind.items.iter().filter(|row| row.repo_id.is_some_and(|id| id != repo));
        let false_reports = others.take(1).map(|row| format!("`status --behind` lists {row:?}")).collect();
        self.build_violations(&format!("only repo {repo} is affected"), false_reports)
    }

    async fn read_status(&self) -> (Page<SiteStatus>, Headline) {
        let app = self.sim.app();
        let behind = app.status.list_sites(&StatusFilter { behind: true, ..StatusFilter::default() }, None).await;
        let behind = behind.expect("faults are not injected into operator calls");
        let overview = app.status.get_overview(&Scope::UNRESTRICTED).await;
        (behind, overview.expect("faults are not injected into operator calls").headline)
    }

    /// Evaluates complete minutes only. Two without any gauge fire `SweepsStoppedAlarm`.
    fn is_alarm_firing(&self) -> bool {
        let samples = self.samples_by_minute.lock().unwrap_or_else(PoisonError::into_inner);
        let minute = self.sim.now().as_second() / 60;
        let collect_gauges = |minute_count: i64| -> Vec<u64> {
            let samples = samples.range(minute - minute_count..minute).flat_map(|(_, samples)| samples);
            samples.flat_map(|sample| ALARM_GAUGES.iter().filter_map(|name| sample.get(name).copied())).collect()
        };
        collect_gauges(1).iter().any(|value| *value > 0) || collect_gauges(2).is_empty()
    }

    fn build_violations(&self, actual_state: &str, observations: Vec<String>) -> Vec<Violation> {
        let build = |observation| Violation {
            invariant: Invariant::NoSilentStaleness,
            detail: format!("at {} {actual_state}, but {observation}", self.sim.now()),
        };
        observations.into_iter().map(build).collect()
    }
}
