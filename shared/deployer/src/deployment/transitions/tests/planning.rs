//! Sites with paths or entities.

use std::time::Duration;

use headsync_model::Failure;

use crate::changeset::{Backlog, PlanOutcome, SyncProgress};
use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::phase::RolloutPhase;
use crate::deployment::transitions::step::{Step, StepResult};
use crate::deployment::transitions::sync::SliceResult;
use crate::deployment::transitions::tests::fixture::{Fixture, create_sha};

const PATHS: &str = "paths = ['docs']";
const ENTITIES: &str = "entity = [{ kind = 'post', paths = ['{name}'] }]";
const UNCHANGED: StepResult = StepResult::Planned(PlanOutcome::Unchanged { ledger: None });

/// The site has adopted commit `a`, and is planning commit `b`.
fn begin_plan(site_keys: &str) -> (Fixture, Step) {
    let mut fixture = Fixture::new(site_keys);
    fixture.adopt_commit('a');
    fixture.push_commit('b');
    let step = fixture.await_step();
    assert!(matches!(step, Step::Plan { .. }));
    (fixture, step)
}

/// The site has a plan with two steps for commit `b`.
fn plan_sync() -> Fixture {
    let (mut fixture, step) = begin_plan(ENTITIES);
    let backlog = Some(Backlog::new(serde_json::from_str(r#"{"inline": ""}"#).unwrap(), 2));
    fixture
        .finish_step(&step, StepResult::Planned(PlanOutcome::Changed { backlog, fallback_reason: None, ledger: None }));
    fixture
}

fn create_slice(completed_count: usize) -> SliceResult {
    let mut progress = SyncProgress::default();
    progress.attempt.get_or_insert_default().has_progress = completed_count > 0;
    for step in 0..completed_count {
        progress.completed.insert(step);
    }
    SliceResult { progress, has_ready_steps: false, has_unknown_outcome: false }
}

fn complete_slice(fixture: &mut Fixture, slice: SliceResult) {
    let step = fixture.await_step();
    fixture.finish_step(&step, StepResult::Synced(slice));
}

#[test]
fn commit_outside_the_paths_is_live_without_a_deploy() {
    let (mut fixture, step) = begin_plan(PATHS);
    fixture.finish_step(&step, UNCHANGED);
    assert_eq!(fixture.list_events().last(), Some(&HistoryEvent::Skipped));
    assert_eq!(fixture.rollout.get_live_commit(), Some(&create_sha('b')));
    assert!(!fixture.rollout.has_pending_deploy());
}

#[test]
fn skipped_commit_becomes_the_base_of_a_push_during_planning() {
    let (mut fixture, step) = begin_plan(PATHS);
    fixture.push_commit('c');
    fixture.finish_step(&step, UNCHANGED);
    let Step::Plan { request, .. } = fixture.await_step() else { panic!("expected a plan") };
    assert_eq!(request.base, Some(create_sha('b')));
}

#[test]
fn plan_is_dropped_if_the_branch_has_moved_back() {
    let (mut fixture, step) = begin_plan(PATHS);
    fixture.push_commit('a');
    let expected = fixture.rollout.clone();
    fixture.finish_step(&step, UNCHANGED);
    assert_eq!(fixture.rollout, expected);
}

#[test]
fn planning_backs_off_after_repeated_crashes() {
    let (mut fixture, _) = begin_plan(PATHS);
    assert_eq!(fixture.begin_step(), None, "the lease excludes a second planner");
    for _ in 0..8 {
        fixture.advance_clock(Duration::from_mins(1));
        assert!(matches!(fixture.begin_step(), Some(Step::Plan { .. })));
    }
    fixture.advance_clock(Duration::from_secs(46));
    assert_eq!(fixture.begin_step(), None, "the delay outlasts the lease of 45 seconds");
    assert!(fixture.rollout.get_planning_error().unwrap().contains("each of 8 attempts"));
}

#[test]
fn sync_continues_across_slices_as_one_attempt() {
    let mut fixture = plan_sync();
    complete_slice(&mut fixture, SliceResult { has_ready_steps: true, ..create_slice(1) });
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Syncing);
    complete_slice(&mut fixture, create_slice(2));
    assert!(fixture.list_events().ends_with(&[HistoryEvent::Pushed, HistoryEvent::Calling, HistoryEvent::Live]));
}

#[test]
fn progress_resets_the_failure_count_of_a_sync() {
    let mut fixture = plan_sync();
    for (completed_count, expected_failure_count) in [(0, 1), (0, 2), (1, 1)] {
        let mut slice = create_slice(completed_count);
        slice.progress.attempt.as_mut().unwrap().record_failure(1, Failure::refused("500"));
        complete_slice(&mut fixture, slice);
        assert_eq!(fixture.rollout.get_attempts().unwrap().failure_count, expected_failure_count);
    }
    let error = fixture.rollout.get_attempts().unwrap().last_error.as_deref();
    assert_eq!(error, Some("1 of 2 entities are not synced; 500"));
}

#[test]
fn sync_that_was_superseded_after_its_last_entity_counts_as_triggered() {
    let mut fixture = plan_sync();
    complete_slice(&mut fixture, SliceResult { has_ready_steps: true, ..create_slice(2) });
    fixture.push_commit('c');
    let step = fixture.await_step();
    fixture.finish_step(&step, UNCHANGED);
    assert_eq!(fixture.rollout.get_triggered_commit(), Some(&create_sha('b')));
}

#[test]
fn missing_plan_is_replaced_by_a_full_sync() {
    let mut fixture = plan_sync();
    let step = fixture.await_step();
    fixture.finish_step(&step, StepResult::SyncPlanMissing);
    let Step::Plan { request, .. } = fixture.await_step() else { panic!("expected a plan") };
    assert!(request.is_full);
}
