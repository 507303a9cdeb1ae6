//! The health of sweeps, computed from the outcomes of those that finished.

use std::collections::BTreeMap;
use std::time::Duration;

use headsync_config::SourceConfig;
use headsync_config_store::ActiveConfig;
use headsync_model::{
    InstallationId, RepoId, SourceId, Stall, StallKind, format_relative_time, get_duration_between, get_sweep_shard,
};
use jiff::Timestamp;

use super::outcome::{FailureScope, SweepOutcome};
use super::progress::Progress;

/// Keeps scheduling jitter from being reported as an outage when `interval` is very short.
const MIN_TIMEOUT: Duration = Duration::from_secs(3);

/// How the latest sweep of each shard ended.
#[derive(Debug, Default)]
pub struct SweepStatus {
    /// By shard.
    pub overdue: BTreeMap<u64, Stall>,
    /// With the time at which the sweep finished. A key without a repo covers the installation.
    pub failures: BTreeMap<(InstallationId, Option<RepoId>), (Stall, Timestamp)>,
    /// By source and account. `None` is every account.
    pub discovery_failures: BTreeMap<(SourceId, Option<String>), Stall>,
    /// Whether a site's repo may not have been looked up yet.
    pub has_unbound_sites: bool,
    /// The number of repos that the latest sweeps of each source covered.
    pub repo_counts: BTreeMap<SourceId, u64>,
    /// The number of branches that those sweeps read successfully.
    pub checked_counts: BTreeMap<SourceId, usize>,
    /// When the least recently swept shard of each source was last swept.
    pub finish_times: BTreeMap<SourceId, Timestamp>,
    /// For each source, the earliest start of the latest sweeps of its shards.
    pub start_times: BTreeMap<SourceId, Timestamp>,
}

impl SweepStatus {
    pub(super) fn new(config: &ActiveConfig, progress: &Progress, outcomes: &[SweepOutcome], now: Timestamp) -> Self {
        let mut status = Self::default();
        for source in config.sources.iter() {
            status.has_unbound_sites |= progress.get_bound_version(source.id) != config.version;
            if let Some(stall) = &progress.accounts_failure
                && source.is_app()
            {
                status.discovery_failures.insert((source.id, None), stall.clone());
            }

            for shard in source.id.get_sweep_shards() {
                let shard_outcomes = outcomes.iter().filter(|outcome| outcome.shards.contains(&shard));
                let first_swept_at = progress.get_first_sweep_time(source.id);
                // An outcome from before a source was removed and added again would count as a missed sweep.
                let is_current = |outcome: &&SweepOutcome| {
                    source.id.is_github() || first_swept_at.is_some_and(|since| since <= outcome.finished_at)
                };
                let outcome = shard_outcomes.filter(is_current).max_by_key(|outcome| outcome.finished_at);
                if let Some(outcome) = outcome {
                    status.add_shard_totals(source.id, shard, outcome);
                }
                if let Some(stall) = check_deadline(source, outcome, progress, config.reconcile.interval, now) {
                    // Until a sweep finishes, a pattern has no rows that could show the stall.
                    if outcome.is_none() && progress.swept_at.is_some() {
                        status.discovery_failures.entry((source.id, None)).or_insert_with(|| stall.clone());
                    }
                    status.overdue.insert(shard, stall);
                } else if let Some(outcome) = outcome {
                    status.add_shard_failures(shard, outcome);
                }
            }
        }
        status
    }

    /// The stall of the first overdue shard of `source`.
    pub fn find_overdue_stall(&self, source: SourceId) -> Option<&Stall> {
        self.overdue.range(source.get_sweep_shards()).map(|(_, stall)| stall).next()
    }

    pub fn count_repos(&self) -> u64 {
        self.repo_counts.values().sum()
    }

    pub fn is_healthy(&self) -> bool {
        self.overdue.is_empty() && self.failures.is_empty()
    }

    /// `read_at` is when a worker last read a push of the repo, which disproves an earlier failure.
    pub fn find_stall(&self, installation: InstallationId, repo: RepoId, read_at: Option<Timestamp>) -> Option<&Stall> {
        let failure = self.failures.get(&(installation, Some(repo))).or(self.failures.get(&(installation, None)));
        let failure = failure.filter(|(_, finished_at)| read_at < Some(*finished_at));
        self.overdue.get(&get_sweep_shard(installation)).or(failure.map(|(stall, _)| stall))
    }

    fn add_shard_totals(&mut self, source: SourceId, shard: u64, outcome: &SweepOutcome) {
        // An outcome covers several shards, and is counted at its first.
        if shard == outcome.shards.start {
            *self.repo_counts.entry(source).or_default() += outcome.repo_count;
            *self.checked_counts.entry(source).or_default() += outcome.checked_count;
        }
        for (times, time) in
            [(&mut self.start_times, outcome.started_at), (&mut self.finish_times, outcome.finished_at)]
        {
            times.entry(source).and_modify(|earliest| *earliest = time.min(*earliest)).or_insert(time);
        }
    }

    fn add_shard_failures(&mut self, shard: u64, outcome: &SweepOutcome) {
        for ((installation, scope), stall) in &outcome.failures {
            if get_sweep_shard(*installation) != shard {
                continue;
            }
            let repo = match scope {
                FailureScope::Installation => None,
                FailureScope::Repo(repo) => Some(*repo),
                FailureScope::Discovery(account) => {
                    self.discovery_failures
                        .insert((SourceId::from_scoped_id(*installation), account.clone()), stall.clone());
                    continue;
                }
            };
            self.failures.insert((*installation, repo), (stall.clone(), outcome.finished_at));
        }
    }
}

/// A shard is overdue once it has missed one sweep, which the tick after that sweep detects.
fn check_deadline(
    source: &SourceConfig,
    outcome: Option<&SweepOutcome>,
    progress: &Progress,
    interval: Duration,
    now: Timestamp,
) -> Option<Stall> {
    let finished_at = outcome.map(|outcome| outcome.finished_at);
    let Some(baseline) = finished_at.or(progress.get_first_sweep_time(source.id)).or(progress.swept_at) else {
        return Some(Stall::new(StallKind::Sweeps, now, "no sweep has run yet"));
    };
    let duration = outcome.map(|outcome| get_duration_between(outcome.started_at, outcome.finished_at));
    let timeout = (interval.max(duration.unwrap_or_default()) * 7 / 4).max(MIN_TIMEOUT);
    if now <= baseline + timeout {
        return None;
    }
    let last_sweep = match finished_at {
        Some(finished_at) => format!("the last finished {}", format_relative_time(finished_at, now)),
        None => "none has finished".to_owned(),
    };
    let diagnosis = if progress.swept_at.is_some_and(|swept_at| now <= swept_at + timeout) {
        format!("Sweeps still start, so the workers, the queue or {} keep them from finishing", source.get_label())
    } else {
        "No sweep starts, so the schedule is disabled or the store cannot be written".to_owned()
    };
    Some(Stall::new(StallKind::Sweeps, baseline + interval, format!("sweeps have stopped: {last_sweep}. {diagnosis}")))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use headsync_config::Config;

    use super::*;

    const START: Timestamp = Timestamp::UNIX_EPOCH;
    const INTERVAL: Duration = Duration::from_mins(1);

    fn create_source() -> Arc<SourceConfig> {
        let config = Config::parse("[github]").expect("the configuration is valid");
        Arc::clone(config.sources.get(SourceId::GITHUB).expect("[github] is a source"))
    }

    fn add_seconds(seconds: u64) -> Timestamp {
        START + Duration::from_secs(seconds)
    }

    #[test]
    fn shard_is_overdue_after_one_missed_sweep() {
        let outcome = SweepOutcome::default();
        let check_at = |seconds| {
            check_deadline(&create_source(), Some(&outcome), &Progress::default(), INTERVAL, add_seconds(seconds))
        };
        assert_eq!(check_at(105), None);
        assert_eq!(check_at(106).map(|stall| stall.since), Some(START + INTERVAL));
    }

    #[test]
    fn slow_sweep_extends_the_deadline() {
        let outcome = SweepOutcome { finished_at: add_seconds(100), ..SweepOutcome::default() };
        assert_eq!(
            check_deadline(&create_source(), Some(&outcome), &Progress::default(), INTERVAL, add_seconds(275)),
            None
        );
    }

    #[test]
    fn cause_says_whether_sweeps_still_start() {
        let get_cause = |swept_at| {
            let mut progress = Progress::default();
            progress.first_swept_at = Some(START);
            progress.swept_at = Some(swept_at);
            check_deadline(&create_source(), None, &progress, INTERVAL, add_seconds(600))
                .expect("the shard is overdue")
                .cause
        };
        assert!(get_cause(add_seconds(590)).contains("Sweeps still start"));
        assert!(get_cause(START).contains("No sweep starts"));
    }

    #[test]
    fn later_read_disproves_a_failure() {
        let stall = Stall::from_source_error("502", None, START);
        let status = SweepStatus { failures: [((1, None), (stall, add_seconds(10)))].into(), ..SweepStatus::default() };
        assert!(status.find_stall(1, 5, Some(add_seconds(9))).is_some());
        assert!(status.find_stall(1, 5, Some(add_seconds(11))).is_none());
    }
}
