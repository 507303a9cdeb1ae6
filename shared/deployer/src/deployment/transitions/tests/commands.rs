//! Pause, pin, resume, redeploy and cancel.

use std::time::Duration;

use headsync_model::{DeployReason, Failure};
use headsync_targets::DeployOutcome;

use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::phase::RolloutPhase;
use crate::deployment::transitions::command::{RolloutCommand, create_replacement_rollout, try_retry_dead_letter};
use crate::deployment::transitions::step::{Step, StepResult};
use crate::deployment::transitions::tests::fixture::{DEBOUNCE, Fixture, create_sha};

#[test]
fn pause_blocks_a_push_until_the_site_is_resumed() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('a');
    fixture.execute_command(RolloutCommand::Pause).unwrap();
    fixture.push_commit('b');
    fixture.advance_clock(DEBOUNCE);
    assert_eq!(fixture.begin_step(), None);
    assert!(fixture.execute_command(RolloutCommand::Redeploy).unwrap_err().to_string().contains("resume it first"));

    fixture.execute_command(RolloutCommand::Resume).unwrap();
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).sha, create_sha('b'));
}

#[test]
fn pin_deploys_immediately_and_outlasts_pushes_and_pauses() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('b');
    fixture.execute_command(RolloutCommand::Pin(create_sha('a'))).unwrap();
    assert_eq!(fixture.rollout.get_next_attempt_time(), Some(fixture.now));
    let payload = fixture.complete_call(Ok(DeployOutcome::Live));
    assert_eq!(payload.sha, create_sha('a'));
    assert_eq!(payload.reason, DeployReason::Manual);

    fixture.push_commit('c');
    fixture.execute_command(RolloutCommand::Pause).unwrap();
    assert_eq!(fixture.rollout.get_desired_commit(), Some(&create_sha('a')));
    assert!(!fixture.rollout.has_pending_deploy());
}

#[test]
fn pause_during_a_backoff_is_recorded_once_as_shelved() {
    let mut fixture = Fixture::new("");
    fixture.push_commit('a');
    fixture.complete_call(Err(Failure::refused("500")));
    fixture.execute_command(RolloutCommand::Pause).unwrap();
    fixture.begin_step();
    assert!(fixture.list_events().ends_with(&[HistoryEvent::Paused, HistoryEvent::Shelved]));
}

#[test]
fn redeploy_waits_for_a_recheck_of_the_head() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('a');
    fixture.execute_command(RolloutCommand::Redeploy).unwrap();
    assert_eq!(fixture.begin_step(), Some(Step::RecheckRepo));
    assert_eq!(fixture.begin_step(), None);
    fixture.advance_clock(Duration::from_mins(1));
    assert_eq!(fixture.begin_step(), Some(Step::RecheckRepo));

    fixture.push_commit('a');
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).sequence, 2);
}

#[test]
fn cancel_needs_an_open_deploy() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('a');
    assert_eq!(fixture.execute_command(RolloutCommand::Cancel).unwrap_err().to_string(), "`docs` has no open deploy");
}

#[test]
fn cancelled_call_that_succeeds_late_redeploys_the_newer_commit() {
    let mut fixture = Fixture::new("");
    fixture.push_commit('a');
    let step = fixture.await_step();
    let Step::Call(call) = &step else { panic!("expected a call") };
    assert_eq!(fixture.execute_command(RolloutCommand::Cancel).unwrap(), Some(call.lease.holder));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Dead);
    fixture.deploy_commit('b');

    fixture.finish_step(&step, StepResult::Called(Ok(DeployOutcome::Live)));
    assert_eq!(fixture.list_events().last(), Some(&HistoryEvent::Overtaken));
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).sha, create_sha('b'));
}

#[test]
fn only_the_current_dead_letter_is_retried() {
    let mut fixture = Fixture::new("");
    fixture.push_commit('a');
    let payload = fixture.complete_call(Err(Failure::permanent("410")));
    assert!(!fixture.apply_transition(|rollout, _, now| try_retry_dead_letter(rollout, "1-0-0", None, now)));
    assert!(fixture.apply_transition(|rollout, _, now| try_retry_dead_letter(rollout, &payload.id, None, now)));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Waiting);
}

#[test]
fn replacement_rollout_is_paused_and_continues_above_the_lost_counters() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('a');
    let replacement = create_replacement_rollout(fixture.id.clone(), fixture.config, fixture.now);
    assert!(replacement.is_paused());
    assert!(replacement.get_current_site(fixture.config).is_some());
    assert!(replacement.get_sequence() > fixture.rollout.get_sequence());
    assert!(replacement.history.get_end_index() > fixture.rollout.history.get_end_index());
}
