//! Callbacks, runs and probes.

use std::time::Duration;

use headsync_model::{Run, RunId, RunStatus};
use headsync_targets::{DeployOutcome, ProbePage};

use crate::deployment::state::history::HistoryEvent;
use crate::deployment::state::phase::RolloutPhase;
use crate::deployment::state::poll::{PollRequest, PollResponse};
use crate::deployment::transitions::command::RolloutCommand;
use crate::deployment::transitions::probe::{apply_idle_probe, get_idle_probe_request};
use crate::deployment::transitions::step::{Step, StepResult};
use crate::deployment::transitions::tests::fixture::{Fixture, create_sha};

const CALLBACK: &str = "confirm = { by = 'callback', timeout = '2m' }";
const PROBE: &str = "confirm = { by = 'probe', url = 'http://127.0.0.1:9', repair = true }";
const WORKFLOW_TARGET: &str = "target = { kind = 'github-workflow', workflow = 'deploy.yml' }";
const POLL_DELAY: Duration = Duration::from_secs(1);

fn create_page(hex_digits: &str, digest: u64) -> ProbePage {
    ProbePage { commits: hex_digits.chars().map(create_sha).collect(), digest, age: Duration::ZERO }
}

fn answer_poll(fixture: &mut Fixture, delay: Duration, response: PollResponse) {
    fixture.advance_clock(delay);
    let step = fixture.begin_step().expect("a poll is due");
    fixture.finish_step(&step, StepResult::Polled(Ok(response)));
}

fn call_with_baseline(fixture: &mut Fixture, baseline: ProbePage) {
    let step = fixture.await_step();
    fixture.finish_step(&step, StepResult::Baseline(Ok(baseline)));
    fixture.complete_call(Ok(DeployOutcome::Triggered));
}

fn create_probed_site() -> Fixture {
    let mut fixture = Fixture::new(PROBE);
    fixture.push_commit('a');
    call_with_baseline(&mut fixture, create_page("", 1));
    answer_poll(&mut fixture, POLL_DELAY, PollResponse::Page(create_page("a", 2)));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Live);
    fixture
}

fn start_run(site_keys: &str) -> Fixture {
    let mut fixture = Fixture::for_target(WORKFLOW_TARGET, site_keys);
    fixture.push_commit('a');
    fixture.complete_call(Ok(DeployOutcome::Started(Run { id: RunId::new(41), url: None })));
    fixture
}

#[test]
fn only_the_callback_of_the_open_deploy_confirms_it() {
    let mut fixture = Fixture::new(CALLBACK);
    fixture.deploy_commit('a');
    fixture.send_callback(2, "success");
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Confirming);
    fixture.send_callback(1, "success");
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Live);
}

#[test]
fn callback_during_the_call_applies_after_the_response() {
    let mut fixture = Fixture::new(CALLBACK);
    fixture.push_commit('a');
    let step = fixture.await_step();
    fixture.send_callback(1, "success");
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Calling);
    fixture.finish_step(&step, StepResult::Called(Ok(DeployOutcome::Triggered)));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Live);
}

#[test]
fn failed_build_is_retried_with_a_new_idempotency_key() {
    let mut fixture = Fixture::new(CALLBACK);
    fixture.push_commit('a');
    let first_payload = fixture.complete_call(Ok(DeployOutcome::Triggered));
    fixture.send_callback(1, "failure");
    let second_payload = fixture.complete_call(Ok(DeployOutcome::Triggered));
    assert_ne!(second_payload.id, first_payload.id);
    assert_eq!(second_payload.sequence, 2);
}

#[test]
fn late_success_of_an_older_build_redeploys_the_newer_commit() {
    let mut fixture = Fixture::new(CALLBACK);
    fixture.deploy_commit('a');
    fixture.advance_clock(Duration::from_mins(2));
    fixture.begin_step();
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Retrying);
    fixture.deploy_commit('b');
    fixture.send_callback(2, "success");

    fixture.send_callback(1, "success");
    assert_eq!(fixture.list_events().last(), Some(&HistoryEvent::Overtaken));
    assert_eq!(fixture.rollout.get_live_commit(), None);
    assert_eq!(fixture.complete_call(Ok(DeployOutcome::Triggered)).sha, create_sha('b'));
}

#[test]
fn run_fails_after_it_has_been_missing_for_three_minutes() {
    let mut fixture = start_run("confirm.by = 'run'");
    answer_poll(&mut fixture, POLL_DELAY, PollResponse::Run(RunStatus::Missing));
    answer_poll(&mut fixture, Duration::from_mins(2), PollResponse::Run(RunStatus::Missing));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Confirming);
    answer_poll(&mut fixture, Duration::from_mins(1), PollResponse::Run(RunStatus::Missing));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Retrying);
}

#[test]
fn run_that_timed_out_is_cancelled_as_an_orphan() {
    let mut fixture = start_run("confirm = { by = 'run', timeout = '1m' }");
    answer_poll(&mut fixture, Duration::from_mins(1), PollResponse::Run(RunStatus::Running));
    let Some(Step::Poll(PollRequest::Run { query, should_cancel, .. })) = fixture.begin_step() else {
        panic!("expected a poll of the run")
    };
    assert_eq!(query.id, RunId::new(41));
    assert!(should_cancel);
}

#[test]
fn page_confirms_a_deploy_only_once_it_differs_from_the_baseline() {
    let mut fixture = create_probed_site();
    fixture.push_commit('b');
    call_with_baseline(&mut fixture, create_page("ab", 3));
    answer_poll(&mut fixture, POLL_DELAY, PollResponse::Page(create_page("ab", 3)));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Confirming);
    answer_poll(&mut fixture, POLL_DELAY, PollResponse::Page(create_page("ba", 4)));
    assert_eq!(fixture.rollout.get_live_commit(), Some(&create_sha('b')));
}

#[test]
fn rebuild_is_confirmed_when_a_new_digest_is_read_twice() {
    let mut fixture = create_probed_site();
    fixture.execute_command(RolloutCommand::Redeploy).unwrap();
    fixture.push_commit('a');
    call_with_baseline(&mut fixture, create_page("a", 2));
    for digest in [2, 2, 3] {
        answer_poll(&mut fixture, POLL_DELAY, PollResponse::Page(create_page("a", digest)));
        assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Unconfirmed);
    }
    answer_poll(&mut fixture, POLL_DELAY, PollResponse::Page(create_page("a", 3)));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Live);
}

#[test]
fn drift_is_repaired_at_its_second_observation() {
    let mut fixture = create_probed_site();
    let site = fixture.get_site();
    let request = get_idle_probe_request(&fixture.rollout, "github").unwrap();
    let page = Ok(create_page("", 9));
    fixture.apply_transition(|rollout, _, now| apply_idle_probe(rollout, site, &request, &page, now));
    assert_eq!(fixture.rollout.get_drifted_since(), Some(fixture.now));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Unconfirmed);

    fixture.apply_transition(|rollout, _, now| apply_idle_probe(rollout, site, &request, &page, now));
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Waiting);
}
