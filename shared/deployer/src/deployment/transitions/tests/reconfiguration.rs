//! Changes of the configuration, renames included.

use headsync_config::Config;
use headsync_model::Failure;
use headsync_targets::DeployOutcome;

use crate::deployment::state::phase::RolloutPhase;
use crate::deployment::state::rollout::Rollout;
use crate::deployment::transitions::call::StepContext;
use crate::deployment::transitions::command::RolloutCommand;
use crate::deployment::transitions::reconfigure::project_rollout;
use crate::deployment::transitions::step::{Step, StepResult, begin_next_step};
use crate::deployment::transitions::succession::{find_predecessor, inherit_state};
use crate::deployment::transitions::tests::fixture::{Fixture, HTTP_TARGET, create_sha, parse_config};

fn replace_config(fixture: &mut Fixture, file: &Config) {
    fixture.config = Box::leak(Box::new(fixture.config.with_file(file, fixture.now).unwrap()));
}

fn change_target(fixture: &mut Fixture) {
    replace_config(fixture, &parse_config(&HTTP_TARGET.replace(":9", ":10")));
}

#[test]
fn projection_shows_a_changed_target_as_not_live() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('a');
    change_target(&mut fixture);
    let projected = project_rollout(&fixture.rollout, fixture.config, fixture.now);
    assert_eq!(projected.get_phase(), RolloutPhase::Waiting);
    assert_eq!(projected.get_live_commit(), None);
}

#[test]
fn reconfiguration_waits_for_the_open_call() {
    let mut fixture = Fixture::new("");
    fixture.push_commit('a');
    let step = fixture.await_step();
    change_target(&mut fixture);
    assert_eq!(fixture.begin_step(), None);
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Calling);

    fixture.finish_step(&step, StepResult::Called(Ok(DeployOutcome::Live)));
    let Some(Step::Call(call)) = fixture.begin_step() else { panic!("expected a call") };
    assert_eq!(call.payload.previous_sha, None);
}

#[test]
fn worker_does_not_apply_a_configuration_that_it_read_before_a_concurrent_request() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('a');
    change_target(&mut fixture);
    let step = fixture.apply_transition(|rollout, context: &StepContext, now| {
        rollout.config.request_reconfiguration();
        begin_next_step(rollout, context, now)
    });
    assert_eq!(step, None);
    assert_eq!(fixture.rollout.get_phase(), RolloutPhase::Live);
    assert!(matches!(fixture.begin_step(), Some(Step::Call(_))));
}

#[test]
fn changed_credential_retries_a_dead_deploy() {
    let create_target = |variable| HTTP_TARGET.replace(" }", &format!(", secret.env = '{variable}' }}"));
    let mut fixture = Fixture::for_target(&create_target("OLD"), "");
    fixture.push_commit('a');
    fixture.complete_call(Err(Failure::permanent("410")));
    replace_config(&mut fixture, &parse_config(&create_target("NEW")));
    assert!(matches!(fixture.begin_step(), Some(Step::Call(_))));
}

#[test]
fn renamed_site_inherits_the_pin_and_the_sequence() {
    let mut fixture = Fixture::new("");
    fixture.deploy_commit('b');
    fixture.execute_command(RolloutCommand::Pin(create_sha('a'))).unwrap();
    let predecessor = std::mem::take(&mut fixture.rollout);
    let text = format!("[github]\ntoken.env = 'TOKEN'\n[[site]]\nname = 'manual'\nrepo = 'acme/docs'\n{HTTP_TARGET}");
    replace_config(&mut fixture, &Config::parse(&text).unwrap());
    fixture.id.site = "manual".into();
    fixture.push_commit('b');
    assert_eq!(fixture.begin_step(), Some(Step::CheckPredecessors));

    let site = fixture.get_site();
    let find_on_ref = |git_ref| find_predecessor([&predecessor], fixture.config, site, git_ref, fixture.now);
    assert_eq!(find_on_ref("refs/heads/other"), None::<&Rollout>);
    assert_eq!(find_on_ref("refs/heads/main"), Some(&predecessor));
    fixture.apply_transition(|rollout, context, now| inherit_state(rollout, context.config, site, &predecessor, now));
    assert_eq!(fixture.rollout.get_pin(), Some(&create_sha('a')));
    assert_eq!(fixture.rollout.get_sequence(), 1);
}
