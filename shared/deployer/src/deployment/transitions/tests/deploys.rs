//! From a head update to the target's response.

use std::time::Duration;

use headsync_model::{ChangedIds, Failure, FailureKind};
use headsync_storage::{Record, Schedule};
use headsync_targets::DeployOutcome;

use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::outbox_entry::OutboxEntry;
use crate::deployment::state::phase::RolloutPhase;
use crate::deployment::transitions::permit::request_permit;
use crate::deployment::transitions::step::{Step, StepResult};
use crate::deployment::transitions::tests::fixture::{DEBOUNCE, Fixture, START_TIME, create_sha};
use crate::deployment::transitions::trigger::{apply_max_age, apply_trigger};
use crate::repository::HeadUpdate;

fn create_changed_ids(ids: &[&str]) -> ChangedIds {
    ChangedIds::Only(ids.iter().map(|id| id.to_string()).collect())
}

fn send_trigger(fixture: &mut Fixture, id: &str) {
    let site = fixture.get_site();
    fixture.apply_transition(|rollout, _, now| apply_trigger(rollout, site, &create_changed_ids(&[id]), false, now));
}

#[test]
fn push_is_deployed_after_the_debounce() {
    let mut fixture = Fixture::new("");
    fixture.push_commit('a');
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Waiting);
    assert_eq!(fixture.rollout.get_schedule(), Schedule::At(START_TIME + DEBOUNCE));
    assert_eq!(fixture.begin_step(), None);

    let step = fixture.await_step();
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Calling);
    assert_eq!(fixture.begin_step(), None, "the lease excludes a second call");

    fixture.finish_step(&step, StepResult::Called(Ok(DeployOutcome::Live)));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Live);
    assert_eq!(fixture.rollout.get_live_commit(), Some(&create_sha('a')));
    assert_eq!(fixture.rollout.get_behind_since(), None);
    assert_eq!(fixture.rollout.get_schedule(), Schedule::Idle);
    assert_eq!(fixture.list_events(), [HistoryEvent::Pushed, HistoryEvent::Calling, HistoryEvent::Live]);
}

#[test]
fn steady_pushes_postpone_the_deploy_only_until_max_wait() {
    let mut fixture = Fixture::new("");
    for hex_digit in ['a', 'b', 'c'] {
        fixture.push_commit(hex_digit);
        fixture.advance_clock(Duration::from_secs(4));
    }
    assert_eq!(fixture.rollout.get_next_attempt_time(), Some(START_TIME + Duration::from_secs(12)));
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).sha, create_sha('c'));
}

#[test]
fn stale_update_is_ignored() {
    let mut fixture = Fixture::new("");
    let stale_update = fixture.create_update(Some(create_sha('a')));
    fixture.push_commit('b');
    fixture.apply_update(&stale_update);
    assert_eq!(fixture.rollout.get_head(), Some(&create_sha('b')));
}

#[test]
fn return_to_the_deployed_commit_closes_the_window() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('a');
    fixture.push_commit('b');
    assert!(fixture.rollout.has_pending_deploy());
    fixture.push_commit('a');
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Live);
}

#[test]
fn adopted_commit_is_live_without_a_call() {
    let mut fixture = Fixture::new("");
    fixture.adopt_commit('a');
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Adopted);
    assert_eq!(fixture.rollout.get_live_commit(), Some(&create_sha('a')));
    assert_eq!(fixture.rollout.get_schedule(), Schedule::Idle);
}

#[test]
fn queued_response_leaves_the_commit_unconfirmed() {
    let mut fixture = Fixture::new("");
    fixture.push_commit('a');
    fixture.complete_call(Ok(DeployOutcome::Triggered));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Unconfirmed);
    assert_eq!(fixture.rollout.get_live_commit(), None);
}

#[test]
fn unreachable_branch_blocks_the_pending_deploy() {
    let mut fixture = Fixture::new("");
    fixture.push_commit('a');
    let update = fixture.create_update(None);
    fixture.apply_update(&HeadUpdate { error: Some("the branch is missing".into()), ..update });
    fixture.advance_clock(DEBOUNCE);
    assert_eq!(fixture.begin_step(), None);
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Unreachable);
}

#[test]
fn retry_repeats_the_payload_until_the_deploy_is_dead() {
    let mut fixture = Fixture::new("retry.attempts = 2");
    fixture.push_commit('a');
    let first_payload = fixture.complete_call(Err(Failure::refused("500")));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Retrying);

    assert_eq!(fixture.complete_call(Err(Failure::refused("500"))), first_payload);
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Dead);
    assert_eq!(fixture.rollout.get_last_dead_letter_id(), Some(first_payload.id.as_str()));
}

#[test]
fn failed_deploy_is_superseded_even_by_the_last_good_commit() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('a');
    fixture.push_commit('b');
    fixture.complete_call(Err(Failure::permanent("410")));
    fixture.push_commit('a');
    assert_eq!(fixture.list_events().last(), Some(&HistoryEvent::Superseded));
    let payload = fixture.complete_call(Ok(DeployOutcome::Live));
    assert_eq!(payload.sha, create_sha('a'));
    assert_eq!(payload.sequence, 3);
}

#[test]
fn unknown_outcome_delays_the_next_deploy_by_the_target_timeout() {
    let mut fixture = Fixture::new("");
    fixture.push_commit('a');
    fixture.complete_call(Err(Failure::unknown("timed out")));
    fixture.push_commit('b');
    assert_eq!(fixture.rollout.get_next_attempt_time(), Some(fixture.now + Duration::from_secs(10)));
}

#[test]
fn retry_after_outlasts_the_deploy_that_received_it() {
    let mut fixture = Fixture::new("");
    let delay = Duration::from_mins(10);
    fixture.push_commit('a');
    fixture.complete_call(Err(Failure {
        kind: FailureKind::Refused { retry_after: Some(delay) },
        ..Failure::refused("429")
    }));
    fixture.push_commit('b');
    assert_eq!(fixture.rollout.get_deploy(), None);
    assert_eq!(fixture.rollout.get_next_attempt_time(), Some(fixture.now + delay));
}

#[test]
fn expired_lease_repeats_the_payload_without_counting_a_failure() {
    let mut fixture = Fixture::new("");
    fixture.push_commit('a');
    let Step::Call(first_call) = fixture.await_step() else { panic!("expected a call") };
    fixture.now = first_call.lease.expires_at;
    let Some(Step::Call(second_call)) = fixture.begin_step() else { panic!("expected a call") };
    assert_eq!(second_call.payload, first_call.payload);
    assert_eq!(fixture.rollout.get_attempts().unwrap().failure_count, 0);
}

#[test]
fn superseded_deploy_passes_its_changed_ids_to_the_next() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('a');
    send_trigger(&mut fixture, "first");
    fixture.complete_call(Err(Failure::refused("500")));
    send_trigger(&mut fixture, "second");
    assert_eq!(
        fixture.complete_call(Ok(DeployOutcome::Live)).changed_ids,
        Some(create_changed_ids(&["first", "second"]))
    );
}

#[test]
fn trigger_before_any_successful_deploy_rebuilds_everything() {
    let mut fixture = Fixture::new("");
    fixture.push_commit('a');
    send_trigger(&mut fixture, "first");
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).changed_ids, Some(ChangedIds::Everything));
}

#[test]
fn site_is_rebuilt_when_it_reaches_max_age() {
    let mut fixture = Fixture::new("max_age = '1h'");
    let site = fixture.get_site();
    fixture.deploy_commit('a');
    fixture.advance_clock(Duration::from_mins(59));
    fixture.apply_transition(|rollout, _, now| apply_max_age(rollout, site, now));
    assert!(!fixture.rollout.has_pending_deploy());

    fixture.advance_clock(Duration::from_mins(1));
    fixture.apply_transition(|rollout, _, now| apply_max_age(rollout, site, now));
    assert_eq!(fixture.list_events().last(), Some(&HistoryEvent::Aged));
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).changed_ids, Some(ChangedIds::Everything));
}

#[test]
fn call_waits_for_a_permit_and_releases_it_afterwards() {
    let mut fixture = Fixture::new("limit.concurrency = 1");
    fixture.push_commit('a');
    let request = fixture.await_step();
    assert!(matches!(request, Step::RequestPermit(_)));
    assert_eq!(fixture.rollout.get_queued_since(), Some(fixture.now));

    let start_deadline = fixture.now + Duration::from_secs(15);
    let call = fixture.finish_step(&request, StepResult::PermitGranted { start_deadline }).unwrap();
    assert!(fixture.rollout.outbox.is_empty());
    fixture.finish_step(&call, StepResult::Called(Ok(DeployOutcome::Live)));
    assert!(matches!(fixture.rollout.outbox.as_slice(), [OutboxEntry::ReleasePermit { release_at: None, .. }]));
}

#[test]
fn two_permits_of_one_worker_are_distinct() {
    let fixture = Fixture::new("limit.concurrency = 1");
    let request_at = |now| request_permit(&mut fixture.rollout.clone(), fixture.get_site(), 7, now).unwrap();
    assert!(!request_at(START_TIME).is_same(&request_at(START_TIME + DEBOUNCE)));
}
