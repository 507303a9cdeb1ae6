//! Confirmation of a deploy by a callback, a run or a probe.

use std::time::Duration;

use headsync_app::SiteState;
use headsync_model::ROOT_INSTALLATION;
use headsync_simulator::simulation::{HOOK_TARGET, JENKINS_TARGET};
use headsync_source::WriteRequest;
use headsync_targets::DeployOutcome;

use crate::fixture::{CALLBACK_CONFIRMATION, DOCS, Fixture};

#[tokio::test(start_paused = true)]
async fn callback_moves_a_site_from_triggered_to_live_and_is_idempotent() {
    let fixture = Fixture::with_manual_callbacks("").await;
    let before = fixture.get_head(DOCS);
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(60).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Triggered);
    assert_eq!(row.triggered, Some(head.clone()));
    assert_eq!(row.live, Some(before));

    assert!(fixture.send_build_result(0, "success").await);
    assert!(!fixture.send_build_result(0, "success").await && !fixture.send_build_result(0, "failure").await);
    fixture.advance_clock(600).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Live);
    assert_eq!(row.live, Some(head));
    assert_eq!(row.url.as_deref(), Some("https://docs.example/"));
    assert_eq!(fixture.list_calls().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn pushes_during_a_long_build_cause_one_more_deploy_and_block_no_worker() {
    let fixture = Fixture::with_docs_site("confirm = { by = 'callback', timeout = '2h' }").await;
    fixture.set_response("docs", 3600, Ok(DeployOutcome::Live));
    let first = fixture.push_and_deliver(DOCS).await;
    for _ in 0..5 {
        fixture.advance_clock(600).await;
        fixture.push_and_deliver(DOCS).await;
    }
    fixture.advance_clock(4300).await;
    assert_eq!(fixture.list_deployed_commits(), [first, fixture.get_head(DOCS)]);
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
    let total_duration: Duration = fixture.lock_state().usage.invocations.values().map(|(_, duration)| *duration).sum();
    assert!(total_duration < Duration::from_secs(20), "{total_duration:?}");
}

#[tokio::test(start_paused = true)]
async fn lost_callback_repeats_the_payload_and_failed_build_gets_a_new_key() {
    let fixture = Fixture::with_manual_callbacks("").await;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(140).await;
    assert!(fixture.send_build_result(1, "failure").await);
    fixture.advance_clock(65).await;
    let [first, repeat, new_deploy] = fixture.list_payloads().try_into().unwrap();
    assert_eq!(first, repeat);
    assert!(
        new_deploy.id != first.id
            && new_deploy.sequence > first.sequence
            && new_deploy.callback_url != first.callback_url
    );
    assert!(!fixture.send_build_result(1, "failure").await, "a repeat must not fail the next attempt");
    assert_eq!(fixture.get_only_status().await.attempts, 2);
}

#[tokio::test(start_paused = true)]
async fn late_success_of_a_superseded_build_redeploys_the_current_commit_once() {
    let fixture = Fixture::with_manual_callbacks("").await;
    let old = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    let new = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(160).await;
    fixture.send_build_result(1, "success").await;
    for _ in 0..3 {
        fixture.send_build_result(0, "success").await;
        fixture.advance_clock(5).await;
    }
    fixture.send_build_result(2, "success").await;
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_deployed_commits(), [old, new.clone(), new]);
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn callback_may_arrive_before_the_response() {
    let fixture = Fixture::with_docs_site(CALLBACK_CONFIRMATION).await;
    fixture.set_response("docs", 0, Ok(DeployOutcome::Live));
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    assert_eq!(fixture.get_only_status().await.live, Some(head));
}

#[tokio::test(start_paused = true)]
async fn newer_push_cancels_the_run_only_with_cancel_superseded() {
    for cancel_superseded in [false, true] {
        let fixture = Fixture::with_docs_site(&format!(
            "{JENKINS_TARGET}\nconfirm = {{ by = 'run', cancel_superseded = {cancel_superseded} }}"
        ))
        .await;
        fixture.set_response("docs", 600, Ok(DeployOutcome::Live));
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(200).await;
        let head = fixture.push_and_deliver(DOCS).await;
        let pushed_at = fixture.now();
        fixture.advance_clock(1200).await;
        let [first, second] = fixture.list_calls().try_into().unwrap();
        assert_eq!(first.built_commit.is_none(), cancel_superseded);
        assert_eq!(first.ended_at < pushed_at + Duration::from_secs(5), cancel_superseded);
        assert!(first.ended_at <= second.started_at);
        assert_eq!(fixture.get_only_status().await.live, Some(head));
    }
}

#[tokio::test(start_paused = true)]
async fn timed_out_run_is_cancelled_before_its_retry() {
    let fixture =
        Fixture::with_docs_site(&format!("{JENKINS_TARGET}\nconfirm = {{ by = 'run', timeout = '1m' }}")).await;
    fixture.set_response("docs", 3600, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(90).await;
    let [first, retry] = fixture.list_calls().try_into().unwrap();
    assert!(first.built_commit.is_none() && first.ended_at < retry.started_at);
}

#[tokio::test(start_paused = true)]
async fn rate_limited_workflow_dispatch_uses_no_attempt() {
    let fixture =
        Fixture::with_docs_site("target = { kind = 'github-workflow', workflow = 'deploy.yml' }\nretry.attempts = 1")
            .await;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(1).await;
    fixture.lock_state().github.installations.get_mut(&ROOT_INSTALLATION).unwrap().throttled_until =
        fixture.now() + Duration::from_secs(300);
    fixture.advance_clock(420).await;
    assert!(fixture.list_commit_statuses().is_empty());
    let writes = fixture.lock_state().github.writes.clone();
    assert!(
        matches!(&writes[..], [(_, WriteRequest::DispatchWorkflow { inputs, .. })] if inputs["sha"] == head.as_str())
    );
    assert_eq!(fixture.get_only_status().await.live, Some(head));
}

#[tokio::test(start_paused = true)]
async fn unconfirmed_hook_is_never_live() {
    let fixture = Fixture::with_docs_site(HOOK_TARGET).await;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(600).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Triggered);
    assert_eq!(row.triggered, Some(head));
    assert_eq!(row.live, None);
}

fn format_probed_hook(repair: bool) -> String {
    format!("{HOOK_TARGET}\nconfirm = {{ by = 'probe', url = 'http://docs.invalid', repair = {repair} }}")
}

#[tokio::test(start_paused = true)]
async fn hook_that_built_a_newer_commit_is_not_called_again() {
    let fixture = Fixture::with_docs_site(&format_probed_hook(false)).await;
    fixture.set_response("docs", 60, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(1).await;
    let late_webhook = fixture.push_commit(DOCS, "main");
    fixture.advance_clock(10).await;
    fixture.deliver_webhook(&late_webhook).await;
    fixture.advance_clock(120).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Live);
    assert_eq!(row.live, Some(fixture.get_head(DOCS)));
    assert_eq!(fixture.list_calls().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn why_reports_the_debounce_of_a_drifted_site() {
    let fixture = Fixture::with_docs_site(&format!("debounce = '30s'\n{}", format_probed_hook(false))).await;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(120).await;
    fixture.lock_state().targets.external_deploy_times.insert("docs".into(), fixture.now());
    fixture.run_sweep().await;
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    assert!(fixture.get_only_status().await.drifted_since.is_some());
    fixture.assert_why_contains(None, &["Its deploy starts in"]).await;
}

#[tokio::test(start_paused = true)]
async fn drift_is_reported_and_repaired_only_with_repair_enabled() {
    for repair in [false, true] {
        let fixture = Fixture::with_docs_site(&format_probed_hook(repair)).await;
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(60).await;
        fixture.lock_state().targets.external_deploy_times.insert("docs".into(), fixture.now());
        fixture.run_sweep().await;
        let row = fixture.get_only_status().await;
        assert!(row.live.is_none() && row.detail.unwrap().starts_with("drifted"));

        fixture.start_schedule();
        fixture.advance_clock(600).await;
        let row = fixture.get_only_status().await;
        assert_eq!(row.state == SiteState::Live, repair);
        assert_eq!(row.drifted_since.is_none(), repair);
        assert_eq!(fixture.list_calls().len(), 1 + usize::from(repair));
    }
}
