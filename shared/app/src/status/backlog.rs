//! What the tick stores about the rows that are behind, while there are too many to find on each request.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use headsync_model::{Key, RepoId, RolloutId, StallKind};
use headsync_storage::{Error, Record, RecordStore};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::system_health::WorkerHealth;
use crate::health::{HealthSnapshot, Row};
use crate::site_status::SiteState;

pub(super) const MAX_URGENT_ROWS: usize = 20;

/// An unchanged summary is written again after this time, which shows that ticks still verify it.
const REFRESH_INTERVAL: Duration = Duration::from_mins(5);
const MAX_SUMMARY_AGE: Duration = Duration::from_mins(10);

/// Keeps [`BehindRepos`] within one item.
const MAX_LISTED_REPOS: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct BehindSummary {
    /// Set only in a stored summary.
    pub counted_at: Option<Timestamp>,
    pub states: BTreeMap<SiteState, u64>,
    /// The number of rows that have no rollout, which a fleet count does not count.
    pub no_rollout_count: u64,
    pub has_block: bool,
    /// The cause that the most stalled rows share, with their number.
    pub cause: Option<String>,
    pub workers: WorkerHealth,
    pub urgent_rollouts: Vec<RolloutId>,
}

impl Record for BehindSummary {
    const IS_DERIVED: bool = true;
}

impl BehindSummary {
    /// Every row of `rows` is behind.
    pub fn new(rows: &[Row]) -> Self {
        let mut summary = Self::default();
        let mut row_counts_by_cause = BTreeMap::<_, usize>::new();
        for Row { id, status, .. } in rows {
            *summary.states.entry(status.state).or_default() += 1;
            summary.no_rollout_count += u64::from(id.is_none());
            summary.has_block |= status.blocked_by.is_some();
            if let Some(stall) = &status.stall {
                *row_counts_by_cause.entry(&stall.cause).or_default() += 1;
                if stall.kind == StallKind::Workers {
                    summary.workers.add_stall(stall);
                }
            }
        }
        let most_common = row_counts_by_cause.into_iter().max_by_key(|(_, count)| *count);
        summary.cause = most_common.map(|(cause, count)| format!("{count} stalled: {cause}"));

        let mut by_urgency: Vec<_> = rows.iter().collect();
        by_urgency.sort_by_cached_key(|row| row.status.get_urgency());
        summary.urgent_rollouts = by_urgency.iter().filter_map(|row| row.id.clone()).take(MAX_URGENT_ROWS).collect();
        summary
    }

    /// `None` if no tick has verified the summary recently, or if failing sweeps contradict it.
    pub async fn load_if_current(health: &HealthSnapshot<'_>) -> Result<Option<Self>, Error> {
        let summary = health.records.load::<Self>(Key::for_behind_summary()).await?.record;
        let is_recent = summary.counted_at.is_some_and(|time| health.detector.now < time + MAX_SUMMARY_AGE);
        let is_contradicted = summary.cause.is_none() && !health.sweeps.is_healthy();
        Ok((is_recent && !is_contradicted).then_some(summary))
    }

    pub fn count_rows(&self) -> u64 {
        self.states.values().sum()
    }

    fn replace_if_outdated(&mut self, current: &Self, now: Timestamp) {
        let is_recent = self.counted_at.is_some_and(|time| now < time + REFRESH_INTERVAL);
        if !is_recent || *self != (Self { counted_at: self.counted_at, ..current.clone() }) {
            *self = Self { counted_at: Some(now), ..current.clone() };
        }
    }
}

/// The repos that have a row that is behind, by the row's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct BehindRepos {
    repos: BTreeMap<SiteState, BTreeSet<RepoId>>,
    /// The states whose repos did not fit. They are common enough for a scan to find.
    omitted_states: BTreeSet<SiteState>,
}

impl Record for BehindRepos {
    const IS_DERIVED: bool = true;
}

impl BehindRepos {
    fn new(rows: &[Row]) -> Self {
        let mut list = Self::default();
        for row in rows {
            list.repos.entry(row.status.state).or_default().extend(row.id.as_ref().map(|id| id.repo));
        }
        while list.repos.values().map(BTreeSet::len).sum::<usize>() > MAX_LISTED_REPOS
            && let Some((&state, _)) = list.repos.iter().max_by_key(|(_, repos)| repos.len())
        {
            list.repos.remove(&state);
            list.omitted_states.insert(state);
        }
        list
    }

    pub async fn load(records: &RecordStore) -> Result<Self, Error> {
        Ok(records.load(Key::for_behind_repos()).await?.record)
    }

    /// The repos in `state`, or in every state if it is `None`. Returns `None` if some of them are omitted.
    pub fn select_repos(self, state: Option<SiteState>) -> Option<BTreeSet<RepoId>> {
        let is_selected = |candidate: &SiteState| state.is_none_or(|state| state == *candidate);
        if self.omitted_states.iter().any(is_selected) {
            return None;
        }
        Some(self.repos.into_iter().filter(|(state, _)| is_selected(state)).flat_map(|(_, repos)| repos).collect())
    }
}

/// Stores `rows`, which are all that are behind, if `has_backlog`. Otherwise it clears the records once.
pub(crate) async fn update_backlog(records: &RecordStore, rows: &[Row], has_backlog: bool) -> Result<(), Error> {
    let mut stored = records.load::<BehindSummary>(Key::for_behind_summary()).await?;
    if !has_backlog && stored.record.counted_at.is_none() {
        return Ok(());
    }
    let repos = if has_backlog { BehindRepos::new(rows) } else { BehindRepos::default() };
    records.load_and_update(Key::for_behind_repos(), |stored: &mut BehindRepos, _| stored.clone_from(&repos)).await?;
    let current = has_backlog.then(|| BehindSummary::new(rows));
    let replace_summary = |summary: &mut BehindSummary, now| match &current {
        Some(current) => summary.replace_if_outdated(current, now),
        None => *summary = BehindSummary::default(),
    };
    records.update(&mut stored, replace_summary).await
}
