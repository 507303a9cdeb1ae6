//! A policy's effect on deploys: verification, freezes, rollbacks and timed pauses.

use std::time::Duration;

use headsync_model::{ChangedIds, DeployReason, Failure, Gate, Release};
use headsync_storage::{Record, Schedule};
use headsync_targets::DeployOutcome;

use crate::deployment::state::phase::RolloutPhase;
use crate::deployment::transitions::command::RolloutCommand;
use crate::deployment::transitions::rollback::find_rollback_commit_in_history;
use crate::deployment::transitions::step::{Step, StepResult};
use crate::deployment::transitions::tests::fixture::{Fixture, START_TIME, create_sha};
use crate::deployment::transitions::trigger::apply_trigger;
use crate::deployment::transitions::verification::Verification;
use crate::policy::{Candidate, CandidateList, CheckVerdict};
use crate::repository::HeadUpdate;

/// `START_TIME` is 08:00 UTC.
const FREEZE: &str = "freeze = [{ cron = '0 9 * * *', duration = '1h' }]";
const HOUR: Duration = Duration::from_hours(1);

/// Publishes `hex_digit` as the only candidate above `a`.
fn publish_candidate(fixture: &mut Fixture, hex_digit: char, verdict: CheckVerdict) {
    let candidate = Candidate { checks: Some(verdict), ..Release::from(create_sha(hex_digit)).into() };
    let candidates = Some(CandidateList::new(fixture.get_site(), Some(create_sha('a').into()), vec![candidate]));
    let update = fixture.create_update(Some(create_sha(hex_digit)));
    fixture.apply_update(&HeadUpdate { candidates, ..update });
    fixture.rollout.outbox = Default::default();
}

/// The site has adopted `a`, and `b` has passed its checks.
fn create_checked_site() -> Fixture {
    let mut fixture = Fixture::new("require.checks = true");
    fixture.adopt_commit('a');
    publish_candidate(&mut fixture, 'b', CheckVerdict::Passed);
    fixture
}

fn answer_verification(fixture: &mut Fixture, verification: Verification) -> Option<Step> {
    let step = fixture.await_step();
    assert_eq!(step, Step::Verify(create_sha('b').into()));
    fixture.finish_step(&step, StepResult::Verified(verification))
}

fn send_trigger(fixture: &mut Fixture) {
    let site = fixture.get_site();
    fixture.apply_transition(|rollout, _, now| apply_trigger(rollout, site, &ChangedIds::Everything, false, now));
}

#[test]
fn every_attempt_follows_a_verification() {
    let mut fixture = create_checked_site();
    let call = answer_verification(&mut fixture, Verification::Passed).unwrap();
    fixture.finish_step(&call, StepResult::Called(Err(Failure::refused("500"))));

    assert_eq!(answer_verification(&mut fixture, Verification::OutdatedCandidates), None);
    publish_candidate(&mut fixture, 'b', CheckVerdict::Failed("ci".into()));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Blocked);
    assert_eq!(fixture.rollout.get_next_attempt_time(), None);
    assert_eq!(fixture.rollout.get_live_commit(), None, "the failed attempt may have changed the target");
}

#[test]
fn trigger_after_a_failed_attempt_waits_for_the_candidates() {
    let mut fixture = create_checked_site();
    let call = answer_verification(&mut fixture, Verification::Passed).unwrap();
    fixture.finish_step(&call, StepResult::Called(Err(Failure::unknown("timed out"))));
    let update_without_candidates = fixture.create_update(Some(create_sha('c')));
    fixture.apply_update(&update_without_candidates);
    send_trigger(&mut fixture);
    fixture.begin_step();
    assert!(fixture.rollout.is_suspended_by_policy(), "a rebuild of `a` could replace `b`");

    publish_candidate(&mut fixture, 'b', CheckVerdict::Passed);
    assert_eq!(fixture.await_step(), Step::Verify(create_sha('b').into()));
}

#[test]
fn failed_verification_delays_the_deploy_and_not_a_pin() {
    let mut fixture = create_checked_site();
    let earliest_retry = START_TIME + HOUR;
    assert_eq!(answer_verification(&mut fixture, Verification::Failed { error: "502".into(), earliest_retry }), None);
    assert_eq!(fixture.rollout.get_verification_error(), Some("502"));
    assert_eq!(fixture.rollout.get_schedule(), Schedule::At(earliest_retry));

    fixture.execute_command(RolloutCommand::Pin(create_sha('c'))).unwrap();
    assert!(matches!(fixture.begin_step(), Some(Step::Call(_))));
}

#[test]
fn revoked_commit_cancels_its_pending_deploy() {
    let mut fixture = create_checked_site();
    publish_candidate(&mut fixture, 'b', CheckVerdict::Pending("ci".into()));
    assert_eq!(fixture.rollout.get_desired_commit(), Some(&create_sha('a')));
    assert_eq!(fixture.rollout.get_schedule(), Schedule::Idle);
}

#[test]
fn base_is_reported_again_until_the_repo_lists_the_candidates() {
    let mut fixture = Fixture::new("require.checks = true");
    fixture.adopt_commit('a');
    fixture.rollout.outbox = Default::default();
    fixture.push_commit('b');
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Waiting);

    let Schedule::At(repeat_at) = fixture.rollout.get_schedule() else { panic!("expected a timer") };
    fixture.now = repeat_at;
    assert_eq!(fixture.begin_step(), None);
    assert!(!fixture.rollout.outbox.is_empty());
}

#[test]
fn freeze_suspends_a_retry_and_a_trigger_rebuilds_the_live_commit() {
    let mut fixture = Fixture::new(FREEZE);
    fixture.deploy_commit('a');
    fixture.push_commit('b');
    fixture.complete_call(Err(Failure::refused("500")));
    fixture.now = START_TIME + HOUR;
    assert_eq!(fixture.begin_step(), None);
    assert_eq!(fixture.rollout.get_schedule(), Schedule::At(START_TIME + 2 * HOUR));

    send_trigger(&mut fixture);
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).sha, create_sha('a'));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Blocked);
    assert_eq!(fixture.rollout.get_live_commit(), Some(&create_sha('a')));

    fixture.now = START_TIME + 2 * HOUR;
    fixture.begin_step();
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).sha, create_sha('b'));
}

#[test]
fn resume_during_a_freeze_waits_for_its_end() {
    let mut fixture = Fixture::new(FREEZE);
    fixture.deploy_commit('a');
    fixture.deploy_commit('b');
    fixture.now = START_TIME + HOUR;
    fixture.execute_command(RolloutCommand::Rollback(None)).unwrap();
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).sha, create_sha('a'));

    fixture.execute_command(RolloutCommand::Resume).unwrap();
    assert_eq!(fixture.begin_step(), None);
    assert_eq!(fixture.rollout.get_block().unwrap().until, Some(START_TIME + 2 * HOUR));
}

#[test]
fn resume_does_not_restore_a_commit_that_only_a_pin_deployed() {
    let mut fixture = Fixture::new("require.checks = true");
    fixture.adopt_commit('a');
    publish_candidate(&mut fixture, 'b', CheckVerdict::Failed("ci".into()));
    for command in [RolloutCommand::Pin(create_sha('b')), RolloutCommand::Rollback(None)] {
        fixture.execute_command(command).unwrap();
        fixture.complete_call(Ok(DeployOutcome::Live));
    }
    fixture.execute_command(RolloutCommand::Resume).unwrap();
    assert_eq!(fixture.rollout.get_desired_commit(), Some(&create_sha('a')));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Blocked);
}

#[test]
fn redeploy_of_a_suspended_site_rebuilds_the_live_commit() {
    let mut fixture = Fixture::new(FREEZE);
    fixture.deploy_commit('a');
    fixture.push_commit('b');
    fixture.complete_call(Err(Failure::refused("500")));
    fixture.now = START_TIME + HOUR;
    fixture.execute_command(RolloutCommand::Redeploy).unwrap();
    fixture.push_commit('b');
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Live)).sha, create_sha('a'));
}

#[test]
fn tag_that_is_deleted_during_its_deploy_stays_deployed() {
    let mut fixture = Fixture::new("tag = 'v*'");
    let [first, second] =
        [('a', "v1"), ('b', "v2")].map(|(digit, tag)| Release { sha: create_sha(digit), tag: Some(tag.into()) });
    let publish_list = |fixture: &mut Fixture, base: Option<&Release>, entries: &[&Release]| {
        let entries = entries.iter().map(|release| (*release).clone().into()).collect();
        let list = CandidateList::new(fixture.get_site(), base.cloned(), entries);
        let update = fixture.create_update(list.get_head().cloned());
        fixture.apply_update(&HeadUpdate { candidates: Some(list), adopt: true, ..update });
    };
    publish_list(&mut fixture, None, &[&first]);
    publish_list(&mut fixture, Some(&first), &[&second]);
    let verification = fixture.await_step();
    let call = fixture.finish_step(&verification, StepResult::Verified(Verification::Passed)).unwrap();

    publish_list(&mut fixture, Some(&first), &[]);
    fixture.finish_step(&call, StepResult::Called(Ok(DeployOutcome::Live)));
    assert_eq!(fixture.rollout.get_desired_commit(), Some(&second.sha));
    assert!(!fixture.rollout.has_pending_deploy());
}

#[test]
fn trigger_of_a_target_that_builds_the_branch_waits_for_the_freeze() {
    let mut fixture = Fixture::for_target("target = { kind = 'hook', url.env = 'HOOK' }", FREEZE);
    fixture.deploy_commit('a');
    fixture.now = START_TIME + HOUR;
    send_trigger(&mut fixture);
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Blocked);
    assert_eq!(fixture.rollout.get_schedule(), Schedule::At(START_TIME + 2 * HOUR));
}

#[test]
fn repeated_rollback_goes_further_back_and_skips_a_failed_commit() {
    let mut fixture = Fixture::new("");
    for hex_digit in ['a', 'b', 'c'] {
        fixture.deploy_commit(hex_digit);
    }
    fixture.push_commit('d');
    fixture.complete_call(Err(Failure::permanent("410")));

    for hex_digit in ['c', 'b', 'a'] {
        fixture.execute_command(RolloutCommand::Rollback(None)).unwrap();
        assert_eq!(fixture.rollout.get_pin(), Some(&create_sha(hex_digit)));
    }
    assert!(fixture.execute_command(RolloutCommand::Rollback(None)).unwrap_err().to_string().contains("no record"));
}

#[test]
fn history_that_starts_after_the_restored_commit_does_not_offer_the_bad_commit() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('a');
    let first_index = fixture.rollout.history.get_end_index();
    fixture.deploy_commit('b');
    fixture.execute_command(RolloutCommand::Rollback(None)).unwrap();
    fixture.complete_call(Ok(DeployOutcome::Live));

    fixture.rollout.history.remove_entries_before(first_index);
    let history: Vec<_> = fixture.rollout.history.iter_indexed().map(|(_, entry)| entry.clone()).collect();
    assert_eq!(find_rollback_commit_in_history(&fixture.rollout, &history), None);
}

#[test]
fn failed_confirmation_restores_the_good_commit_until_the_next_push() {
    let mut fixture = Fixture::new("auto_rollback = true\nconfirm = { by = 'callback', timeout = '2m' }");
    fixture.deploy_commit('a');
    fixture.send_callback(1, "success");
    fixture.deploy_commit('b');
    fixture.send_callback(2, "failure");

    let payload = fixture.complete_call(Ok(DeployOutcome::Triggered));
    assert_eq!((payload.sha, payload.reason), (create_sha('a'), DeployReason::Rollback));
    fixture.send_callback(3, "success");
    assert_eq!(fixture.begin_step(), None);
    assert_eq!(fixture.rollout.get_block().unwrap().gate, Gate::RolledBack);

    fixture.push_commit('c');
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Triggered)).sha, create_sha('c'));
}

#[test]
fn timed_pause_expires() {
    let mut fixture = Fixture::new("");
    fixture.execute_command(RolloutCommand::PauseUntil(START_TIME + HOUR)).unwrap();
    fixture.push_commit('a');
    assert_eq!(fixture.rollout.get_schedule(), Schedule::At(START_TIME + HOUR));

    fixture.advance_clock(HOUR);
    assert!(matches!(fixture.begin_step(), Some(Step::Call(_))));
}
