//! A sync's plan and its progress, which outlive a single deploy.

use std::collections::BTreeSet;

use headsync_model::Failure;
use headsync_storage::Blob;
use serde::{Deserialize, Serialize};

use super::sync_plan::SyncPlan;

/// The target reflects the rollout's base commit, except for the incomplete steps. Every entity that
/// an interrupted sync may have changed is therefore either complete, or carried into the next sync.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    pub plan: Blob<SyncPlan>,
    #[serde(rename = "steps")]
    pub step_count: usize,
    pub progress: SyncProgress,
}

impl Backlog {
    pub fn new(plan: Blob<SyncPlan>, step_count: usize) -> Self {
        Self { plan, step_count, progress: SyncProgress::default() }
    }

    pub(super) fn list_incomplete_steps(&self) -> impl Iterator<Item = usize> {
        (0..self.step_count).filter(|step| !self.progress.completed.contains(*step))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SyncProgress {
    #[serde(rename = "done")]
    pub completed: StepSet,
    /// The target only queued some request, so the site is not known to be live.
    pub is_unconfirmed: bool,
    /// The attempt in progress, which may span many time slices.
    pub attempt: Option<SyncAttempt>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SyncAttempt {
    pub failed: StepSet,
    /// At least one step has completed.
    #[serde(rename = "has_advanced")]
    pub has_progress: bool,
    /// The error of the first failure, with the combined kind of all failures.
    pub failure: Option<Failure>,
}

impl SyncAttempt {
    pub fn record_failure(&mut self, step: usize, failure: Failure) {
        self.failed.insert(step);
        self.failure = Some(match self.failure.take() {
            Some(first) => first.combine(&failure),
            None => failure,
        });
    }

    /// Whether the target has responded with `Retry-After`.
    pub fn is_throttled(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.get_retry_after().is_some())
    }
}

/// A bit set of step indexes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepSet(#[serde(with = "hex")] Vec<u8>);

impl StepSet {
    pub fn contains(&self, step: usize) -> bool {
        self.0.get(step / 8).is_some_and(|byte| byte & (1 << (step % 8)) != 0)
    }

    pub fn insert(&mut self, step: usize) {
        self.0.resize(self.0.len().max(step / 8 + 1), 0);
        self.0[step / 8] |= 1 << (step % 8);
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|byte| byte.count_ones() as usize).sum()
    }
}

/// Yields the steps whose dependencies are complete.
pub struct StepScheduler {
    /// Pairs of `is_leaf` and step index. Steps with dependents come first, which shortens the critical path.
    ready: BTreeSet<(bool, usize)>,
    pending_dependency_counts: Vec<usize>,
    dependents: Vec<Vec<usize>>,
}

impl StepScheduler {
    pub fn new(plan: &SyncPlan, progress: &SyncProgress) -> Self {
        let step_count = plan.steps.len();
        let mut scheduler = Self {
            ready: BTreeSet::new(),
            pending_dependency_counts: vec![0; step_count],
            dependents: vec![Vec::new(); step_count],
        };
        let has_failed = |step| progress.attempt.as_ref().is_some_and(|attempt| attempt.failed.contains(step));
        let pending_steps: Vec<_> =
            (0..step_count).filter(|step| !progress.completed.contains(*step) && !has_failed(*step)).collect();
        for &step in &pending_steps {
            for &dependency in &plan.steps[step].dependencies {
                if !progress.completed.contains(dependency) {
                    scheduler.pending_dependency_counts[step] += 1;
                    scheduler.dependents[dependency].push(step);
                }
            }
        }
        for step in pending_steps {
            scheduler.enqueue_if_ready(step);
        }
        scheduler
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }

    pub fn pop_ready(&mut self) -> Option<usize> {
        self.ready.pop_first().map(|(_, step)| step)
    }

    pub fn complete_step(&mut self, step: usize) {
        for dependent in std::mem::take(&mut self.dependents[step]) {
            self.pending_dependency_counts[dependent] -= 1;
            self.enqueue_if_ready(dependent);
        }
    }

    fn enqueue_if_ready(&mut self, step: usize) {
        if self.pending_dependency_counts[step] == 0 {
            self.ready.insert((self.dependents[step].is_empty(), step));
        }
    }
}

#[cfg(test)]
mod tests {
    use headsync_model::EntityAction;

    use super::*;
    use crate::changeset::sync_plan::SyncStep;

    /// Step 2 depends on step 1.
    fn build_plan() -> SyncPlan {
        let build_step = |dependencies| SyncStep { id: (0, String::new()), action: EntityAction::Upsert, dependencies };
        SyncPlan { schemas: Vec::new(), steps: [vec![], vec![], vec![1]].map(build_step).into() }
    }

    #[test]
    fn step_becomes_ready_when_its_dependency_completes() {
        let mut scheduler = StepScheduler::new(&build_plan(), &SyncProgress::default());
        assert_eq!([(); 3].map(|()| scheduler.pop_ready()), [Some(1), Some(0), None]);
        scheduler.complete_step(1);
        assert_eq!(scheduler.pop_ready(), Some(2));
    }

    #[test]
    fn failed_step_blocks_its_dependents_for_the_rest_of_the_attempt() {
        let mut progress = SyncProgress::default();
        progress.attempt.get_or_insert_default().record_failure(1, Failure::refused("400"));
        let mut scheduler = StepScheduler::new(&build_plan(), &progress);
        assert_eq!([(); 2].map(|()| scheduler.pop_ready()), [Some(0), None]);
    }
}
