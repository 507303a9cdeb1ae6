//! The `rollback` command, and `auto_rollback`.

use headsync_app::{SiteCommand, SiteState, TriggerTiming};
use headsync_model::{DeployReason, Failure, Gate};
use headsync_simulator::simulation::JENKINS_TARGET;
use headsync_source::CheckState;
use headsync_targets::DeployOutcome;

use crate::fixture::{CALLBACK_CONFIRMATION, DOCS, Fixture};
use crate::policy::helpers::BUILD_CHECK;

const AUTO_ROLLBACK: &str = "auto_rollback = true";

#[tokio::test(start_paused = true)]
async fn repeated_rollback_goes_further_back_and_omits_a_commit_that_was_never_live() {
    let fixture = Fixture::with_docs_site("retry.attempts = 1").await;
    let first = fixture.get_head(DOCS);
    let second = fixture.push_and_wait().await;
    let broken = fixture.push_and_deliver(DOCS).await;
    fixture.break_commit("docs", &broken);
    fixture.advance_clock(20).await;
    let third = fixture.push_and_wait().await;
    fixture.lock_state().targets.calls.clear();

    fixture.send_command_and_wait("docs", SiteCommand::Rollback).await;
    fixture.send_command_and_wait("docs", SiteCommand::Rollback).await;
    let error = fixture.send_command(SiteCommand::Rollback).await.unwrap_err().to_string();
    assert!(error.contains("commit"), "{error}");
    fixture.run_schedule(300).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Pinned);
    fixture.send_command_and_wait("docs", SiteCommand::Resume).await;
    assert_eq!(fixture.list_deployed_commits(), [second, first, third]);
}

#[tokio::test(start_paused = true)]
async fn rollback_goes_through_a_pause_a_red_check_and_an_outage_of_the_source() {
    let fixture = Fixture::with_checked_site(BUILD_CHECK).await;
    let good = fixture.get_head(DOCS);
    let bad = fixture.push_and_wait().await;
    fixture.report_check(&bad, "build", CheckState::Success).await;
    fixture.report_check(&good, "build", CheckState::Failure).await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    fixture.fail_all_source_reads();
    fixture.send_command_and_wait("docs", SiteCommand::Rollback).await;
    assert_eq!(fixture.list_deployed_commits(), [bad, good]);
}

#[tokio::test(start_paused = true)]
async fn failed_confirmation_restores_the_last_good_commit_until_the_next_push() {
    let run_confirmation = format!("{JENKINS_TARGET}\nconfirm = {{ by = 'run', timeout = '2m' }}");
    for confirmation in [CALLBACK_CONFIRMATION, &run_confirmation] {
        let fixture = Fixture::with_docs_site(&format!("{AUTO_ROLLBACK}\n{confirmation}")).await;
        let good = fixture.get_head(DOCS);
        let bad = fixture.push_and_deliver(DOCS).await;
        fixture.break_commit("docs", &bad);
        // This is longer than `recovery_interval`.
        fixture.run_schedule(2 * 3600).await;
        fixture.assert_blocked("docs", &bad, Gate::RolledBack).await;
        let row = fixture.get_only_status().await;
        assert_eq!((row.live, row.hold), (Some(good.clone()), None));
        assert_eq!(fixture.list_payloads()[1].reason, DeployReason::Rollback);

        assert!(fixture.send_trigger("docs", "entry", TriggerTiming::Immediate).await);
        fixture.advance_clock(60).await;
        let fix = fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(60).await;
        fixture.assert_live("docs", &fix).await;
        assert_eq!(fixture.list_deployed_commits(), [bad, good.clone(), good, fix]);
    }
}

#[tokio::test(start_paused = true)]
async fn confirmation_timeout_restores_the_last_good_commit() {
    let fixture = Fixture::with_manual_callbacks(AUTO_ROLLBACK).await;
    let good = fixture.get_head(DOCS);
    let bad = fixture.push_and_deliver(DOCS).await;
    fixture.run_schedule(180).await;
    assert_eq!(fixture.list_deployed_commits(), [bad, good]);
}

#[tokio::test(start_paused = true)]
async fn automatic_rollback_does_not_try_an_older_commit_that_was_never_live() {
    let fixture = Fixture::with_checked_site(&format!("{AUTO_ROLLBACK}\n{BUILD_CHECK}\n{CALLBACK_CONFIRMATION}")).await;
    let good = fixture.get_head(DOCS);
    let older = fixture.push_and_wait().await;
    let bad = fixture.push_and_wait().await;
    fixture.break_commit("docs", &bad);
    fixture.report_check(&bad, "build", CheckState::Success).await;
    fixture.report_check(&older, "build", CheckState::Success).await;
    fixture.run_schedule(600).await;
    assert_eq!(fixture.list_deployed_commits(), [bad, good]);
}

#[tokio::test(start_paused = true)]
async fn outage_of_the_target_is_retried_and_not_rolled_back() {
    let fixture =
        Fixture::with_docs_site(&format!("{AUTO_ROLLBACK}\nretry = {{ attempts = 2, recovery_interval = '10m' }}"))
            .await;
    fixture.set_response("docs", 1, Err(Failure::unavailable("could not connect")));
    let commit = fixture.push_and_deliver(DOCS).await;
    fixture.run_schedule(300).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Dead);
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    fixture.run_schedule(900).await;
    fixture.assert_live("docs", &commit).await;
    assert!(fixture.list_deployed_commits().iter().all(|sha| *sha == commit));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_rolled_back_by_default() {
    let fixture = Fixture::with_docs_site(&format!("{CALLBACK_CONFIRMATION}\nretry.attempts = 2")).await;
    let bad = fixture.push_and_deliver(DOCS).await;
    fixture.break_commit("docs", &bad);
    fixture.run_schedule(300).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Dead);
    assert!(fixture.list_deployed_commits().iter().all(|sha| *sha == bad));
}
