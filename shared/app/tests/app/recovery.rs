//! Recovery from outages, crashes and stuck builds: no state waits forever.

use std::time::Duration;

use headsync_app::{SiteCommand, SiteState, TriggerTiming};
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{ChangedIds, CommandOrigin, Failure, FailureKind, PayloadKind};
use headsync_simulator::simulation::{JENKINS_TARGET, TOKEN_CONFIG, format_site};
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

const COMMAND_TARGET: &str = "target = { kind = 'command', argv = ['deploy'] }";

#[tokio::test(start_paused = true)]
async fn dead_letter_recovers_after_an_outage_but_not_after_a_rejection() {
    let cases = [
        ("", Failure::unavailable("could not connect"), SiteState::Live),
        ("", Failure::refused("500"), SiteState::Dead),
        ("retry.recovery_interval = 'off'", Failure::unavailable("could not connect"), SiteState::Dead),
    ];
    for (keys, failure, expected) in cases {
        let fixture = Fixture::with_docs_site(&format!("report.as = 'deployment'\n{keys}")).await;
        fixture.set_response("docs", 1, Err(failure));
        fixture.push_and_deliver(DOCS).await;
        fixture.start_schedule();
        fixture.advance_clock(3 * 3600).await;
        assert_eq!(fixture.get_only_status().await.state, SiteState::Dead);
        assert_eq!(fixture.list_dead_letters().await.len(), 1);
        assert_eq!(fixture.list_calls().len(), if expected == SiteState::Live { 7 } else { 5 });
        assert_eq!(fixture.lock_state().github.writes.len(), 3, "one Deployment, in progress and then failed");
        assert!(fixture.list_commit_statuses().is_empty());

        fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
        fixture.advance_clock(3700).await;
        assert_eq!(fixture.get_only_status().await.state, expected);
        assert!(fixture.list_payloads().iter().all(|payload| *payload == fixture.list_payloads()[0]));
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_delays_a_push_but_not_a_rollback() {
    let fixture = Fixture::with_docs_site("").await;
    let good = fixture.get_head(DOCS);
    let kind = FailureKind::Refused { retry_after: Some(Duration::from_mins(10)) };
    fixture.set_response("docs", 1, Err(Failure { kind, ..Failure::unavailable("429") }));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(500).await;
    assert_eq!(fixture.list_calls().len(), 1);
    fixture.assert_why_contains(None, &["Retry-After"]).await;
    fixture.advance_clock(120).await;
    assert_eq!(fixture.list_deployed_commits()[1..], [head]);

    fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
    fixture.advance_clock(3).await;
    assert_eq!(fixture.list_deployed_commits().pop(), Some(good));
}

#[tokio::test(start_paused = true)]
async fn rollback_does_not_wait_for_the_head_read_of_a_redeploy() {
    let fixture = Fixture::with_docs_site("").await;
    let good = fixture.get_head(DOCS);
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.fail_all_source_reads();
    fixture.send_command(SiteCommand::Redeploy).await.unwrap();
    fixture.advance_clock(5).await;
    fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
    fixture.advance_clock(3).await;
    assert_eq!(fixture.list_deployed_commits().pop(), Some(good));
}

#[tokio::test(start_paused = true)]
async fn cancel_unblocks_a_rollback_and_a_late_success_deploys_it_again() {
    let fixture = Fixture::with_manual_callbacks("").await;
    let good = fixture.get_head(DOCS);
    assert!(fixture.send_command(SiteCommand::Cancel).await.unwrap_err().to_string().contains("no open deploy"));
    let bad = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_calls().len(), 1);

    fixture.send_command(SiteCommand::Cancel).await.unwrap();
    fixture.advance_clock(5).await;
    fixture.send_build_result(1, "success").await;
    fixture.send_build_result(0, "success").await;
    fixture.advance_clock(5).await;
    assert_eq!(fixture.list_deployed_commits(), [bad, good.clone(), good]);
}

#[tokio::test(start_paused = true)]
async fn cancelled_deploy_is_a_dead_letter_and_its_run_is_stopped() {
    let fixture = Fixture::with_docs_site(JENKINS_TARGET).await;
    fixture.set_response("docs", 600, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.send_command(SiteCommand::Cancel).await.unwrap();
    fixture.start_schedule();
    fixture.advance_clock(2 * 3600).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Dead);
    assert_eq!(row.detail.as_deref(), Some("cancelled (the operator)"));
    let [call] = fixture.list_calls().try_into().unwrap();
    assert_eq!(call.built_commit, None);
}

#[tokio::test(start_paused = true)]
async fn rollback_is_deployed_again_after_a_cancelled_call_finishes_late() {
    // 45 seconds exceeds the timeout, so no response reports that the build has finished.
    for seconds in [20, 45] {
        let fixture = Fixture::with_docs_site("").await;
        let good = fixture.get_head(DOCS);
        fixture.set_response("docs", seconds, Ok(DeployOutcome::Live));
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(5).await;
        fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
        fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
        fixture.send_command(SiteCommand::Cancel).await.unwrap();
        fixture.advance_clock(3).await;
        assert_eq!(fixture.list_calls().len(), 2);

        fixture.advance_clock(120).await;
        let last = fixture.list_calls().into_iter().max_by_key(|call| call.ended_at).unwrap();
        assert_eq!(last.built_commit, Some(good));
        assert_eq!(fixture.list_calls().len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn missing_run_fails_its_build_after_minutes() {
    let fixture = Fixture::with_docs_site(JENKINS_TARGET).await;
    fixture.lock_state().targets.has_lost_runs = true;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(120).await;
    assert_eq!(fixture.list_calls().len(), 1);
    fixture.advance_clock(110).await;
    fixture.lock_state().targets.has_lost_runs = false;
    fixture.advance_clock(90).await;
    assert_eq!(fixture.get_only_status().await.live, Some(head));
    assert_eq!(fixture.list_calls().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn teardown_whose_run_fails_is_retried() {
    let parameters = "parameters = { SHA = '{{sha}}', TYPE = '{{type}}', PR = '{{pull_request}}' }";
    let fixture = Fixture::with_docs_site(&format!(
        "previews = true\n{}",
        JENKINS_TARGET.replace("job =", &format!("{parameters}, job ="))
    ))
    .await;
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.set_response("docs", 1, Err(Failure::refused("failed")));
    fixture.deliver_and_wait(fixture.edit_pull(1, |_, pull| pull.is_open = false)).await;
    assert_eq!(fixture.list_statuses().await.len(), 2);

    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    fixture.advance_clock(120).await;
    let last = fixture.list_calls().pop().unwrap();
    assert!(last.payload.kind == PayloadKind::Teardown && last.built_commit.is_some());
    assert_eq!(fixture.list_statuses().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn deploy_that_crashes_its_worker_each_time_becomes_a_dead_letter() {
    let fixture = Fixture::with_docs_site("retry.recovery_interval = 'off'").await;
    fixture.lock_state().targets.crashes_workers = true;
    fixture.push_and_deliver(DOCS).await;
    fixture.start_schedule();
    fixture.advance_clock(3600).await;
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    assert_eq!(letter.error, "the worker stopped during each of 8 attempts");
    assert!(fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap().is_retried);
}

#[tokio::test(start_paused = true)]
async fn deploy_recovers_soon_after_a_series_of_crashes() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.lock_state().targets.crashes_workers = true;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.start_schedule();
    while fixture.get_only_status().await.state != SiteState::Dead {
        fixture.advance_clock(1).await;
    }
    fixture.lock_state().targets.crashes_workers = false;
    fixture.advance_clock(120).await;
    assert_eq!(fixture.get_only_status().await.live, Some(head));
}

#[tokio::test(start_paused = true)]
async fn restart_resumes_a_command_within_seconds_without_a_settling_period() {
    let fixture = Fixture::with_docs_site(COMMAND_TARGET).await;
    fixture.lock_state().targets.crashes_workers = true;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;

    fixture.lock_state().targets.crashes_workers = false;
    fixture.app().recovery.recover().await.unwrap();
    fixture.run_sweep().await;
    fixture.advance_clock(5).await;
    assert_eq!(fixture.get_only_status().await.live, Some(head));
}

#[tokio::test(start_paused = true)]
async fn commands_have_a_default_concurrency_limit_and_a_rollback_has_priority() {
    let fixture = Fixture::new();
    let repos: Vec<_> = (0..60).map(|index| fixture.create_repo(&format!("acme/r{index}"))).collect();
    fixture
        .apply_and_converge(&format!(
            "{TOKEN_CONFIG}{}",
            format_site("docs", "acme/*", &format!("{COMMAND_TARGET}\nretry.attempts = 1"))
        ))
        .await;
    let last = repos[59];
    let good = fixture.get_head(repos[59]);
    fixture.push_and_deliver(last).await;
    fixture.advance_clock(10).await;
    fixture.lock_state().targets.calls.clear();
    fixture.set_response("docs", 30, Ok(DeployOutcome::Live));
    for repo in &repos {
        fixture.push_and_deliver(*repo).await;
    }
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_calls().len(), 16);

    let selector = RolloutSelector { repo: Some(last.to_string()), pr: None };
    fixture
        .app()
        .site_commands
        .execute("docs", &selector, &SiteCommand::Pin(good.to_string()), &CommandOrigin::default())
        .await
        .unwrap();
    fixture.advance_clock(200).await;
    assert!(fixture.list_deployed_commits()[16..32].contains(&good));
    assert_eq!(fixture.list_statuses().await.iter().filter(|row| row.state == SiteState::Live).count(), 59);
}

#[tokio::test(start_paused = true)]
async fn pause_does_not_replace_a_pin() {
    let fixture = Fixture::with_docs_site("").await;
    let good = fixture.get_head(DOCS);
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(20).await;
    fixture.set_response("docs", 1, Err(Failure::refused("500")));
    fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
    fixture.advance_clock(3).await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    fixture.advance_clock(60).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Pinned);
    assert_eq!(row.live, Some(good));
}

#[tokio::test(start_paused = true)]
async fn retry_of_a_paused_site_reports_the_hold() {
    let fixture = Fixture::with_docs_site("retry.attempts = 1").await;
    fixture.set_response("docs", 1, Err(Failure::refused("500")));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    assert!(fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap().is_held);
}

#[tokio::test(start_paused = true)]
async fn changed_ids_are_everything_when_a_redeploy_shares_the_build() {
    for is_trigger_first in [true, false] {
        let fixture = Fixture::with_docs_site("debounce = '30s'").await;
        fixture.set_response("docs", 20, Ok(DeployOutcome::Live));
        fixture.send_trigger("docs", "running", TriggerTiming::Immediate).await;
        fixture.advance_clock(2).await;
        if is_trigger_first {
            fixture.send_trigger("docs", "entry", TriggerTiming::Debounced).await;
        }
        fixture.send_command(SiteCommand::Redeploy).await.unwrap();
        if !is_trigger_first {
            fixture.send_trigger("docs", "entry", TriggerTiming::Debounced).await;
        }
        fixture.advance_clock(90).await;
        assert_eq!(fixture.list_payloads()[1].changed_ids, Some(ChangedIds::Everything));
    }
}
