//! Previews of pull requests.

use std::collections::BTreeMap;

use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{DeployReason, Failure, PayloadKind};
use headsync_simulator::simulation::{TOKEN_CONFIG, Webhook, format_site};
use headsync_source::{SourceError, StatusState, WriteRequest};
use headsync_storage::Store;
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

use PayloadKind::{Deploy, Teardown};

fn list_preview_calls(fixture: &Fixture) -> Vec<(PayloadKind, u64)> {
    fixture.list_payloads().into_iter().map(|payload| (payload.kind, payload.pull_request.unwrap())).collect()
}

#[tokio::test(start_paused = true)]
async fn preview_is_deployed_torn_down_once_and_reopened_with_increasing_sequence() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.deliver_and_wait(fixture.edit_pull(7, |_, pull| pull.is_open = false)).await;
    fixture.deliver_and_wait(fixture.edit_pull(7, |_, _| ())).await;
    fixture.run_sweep().await;
    assert_eq!(fixture.list_statuses().await.len(), 1);
    fixture.deliver_and_wait(fixture.edit_pull(7, |_, pull| pull.is_open = true)).await;
    assert_eq!(list_preview_calls(&fixture), [(Deploy, 7), (Teardown, 7), (Deploy, 7)]);
    assert_eq!(fixture.list_payloads().iter().map(|payload| payload.sequence).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(fixture.list_payloads()[2].previous_sha, Some(fixture.get_head(DOCS)));
}

#[tokio::test(start_paused = true)]
async fn batch_sweeps_detect_a_missed_open_push_and_close() {
    let fixture = Fixture::with_docs_site("previews = true\n[reconcile]\nstrategy = 'batch'").await;
    let steps: [&dyn Fn() -> Webhook; 3] =
        [&|| fixture.push_to_pull(1, &[]), &|| fixture.push_to_pull(1, &[]), &|| {
            fixture.edit_pull(1, |_, pull| pull.is_open = false)
        }];
    for step in steps {
        step();
        fixture.run_sweep().await;
        fixture.advance_clock(20).await;
        let report = fixture.run_sweep().await;
        assert_eq!(report.changed, 0);
        assert_eq!(report.requests, 1);
    }
    assert_eq!(list_preview_calls(&fixture), [(Deploy, 1), (Deploy, 1), (Teardown, 1)]);
    assert_eq!(fixture.list_payloads()[0].reason, DeployReason::Reconciler);
}

#[tokio::test(start_paused = true)]
async fn retargeted_and_closed_pull_request_is_torn_down() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.edit_pull(1, |_, pull| pull.base_branch = "release".into());
    fixture.deliver_and_wait(fixture.edit_pull(1, |_, pull| pull.is_open = false)).await;
    assert_eq!(list_preview_calls(&fixture), [(Deploy, 1), (Teardown, 1)]);
}

#[tokio::test(start_paused = true)]
async fn pull_request_closed_during_a_build_is_torn_down_again_after_a_late_success() {
    let fixture = Fixture::with_manual_callbacks("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.deliver_and_wait(fixture.edit_pull(1, |_, pull| pull.is_open = false)).await;
    fixture.advance_clock(150).await;
    assert_eq!(list_preview_calls(&fixture), [(Deploy, 1), (Teardown, 1)]);
    fixture.send_build_result(0, "success").await;
    fixture.advance_clock(60).await;
    assert_eq!(list_preview_calls(&fixture).pop(), Some((Teardown, 1)));
    assert_eq!(fixture.list_statuses().await.len(), 1);
    assert_eq!(fixture.list_calls().len(), 3, "the late build is torn down too");
}

#[tokio::test(start_paused = true)]
async fn fork_is_deployed_only_with_fork_previews_and_never_as_production() {
    for builds_forks in [false, true] {
        let fixture = Fixture::with_docs_site(&format!("previews = true\nfork_previews = {builds_forks}")).await;
        let production = fixture.get_only_status().await;
        for number in [1, 2] {
            fixture.edit_pull(number, |_, pull| {
                pull.is_fork = true;
                pull.branch = "main".into();
            });
            fixture.deliver_and_wait(fixture.push_to_pull(number, &[])).await;
        }
        let refs: Vec<_> = fixture.list_payloads().into_iter().map(|payload| payload.git_ref).collect();
        assert_eq!(refs, ["refs/pull/1/head", "refs/pull/2/head"][..if builds_forks { 2 } else { 0 }]);
        assert_eq!(&fixture.list_statuses().await[0], &production);
        assert_eq!(fixture.run_sweep().await.changed, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn first_preview_sync_has_only_its_own_changes_and_a_rebase_syncs_the_difference() {
    let fixture = Fixture::with_entity_site("previews = true").await;
    fixture.push_to_pull(1, &["c/ada/me.md"]);
    fixture.push_files_and_deliver(&["c/bob/me.md"]).await;
    fixture.take_entity_requests().await;
    fixture.deliver_and_wait(fixture.edit_pull(1, |_, _| ())).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada"]);

    fixture
        .deliver_and_wait(
            fixture.edit_pull(1, |github, pull| pull.head = github.commit_files(Some(&pull.base), &["c/cy/me.md"])),
        )
        .await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert bob", "upsert cy", "delete ada"]);
}

#[tokio::test(start_paused = true)]
async fn new_pattern_deploys_no_existing_pull_request_until_it_is_pushed_to() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture.push_to_pull(1, &[]);
    fixture.advance_clock(10).await;
    fixture.apply_config(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/*", "previews = true"))).await;
    fixture.start_schedule();
    fixture.advance_clock(300).await;
    assert_eq!(fixture.list_calls().len(), 0);
    assert_eq!(fixture.list_statuses().await.len(), 2);
    fixture.push_to_pull(1, &[]);
    fixture.push_to_pull(2, &[]);
    fixture.advance_clock(120).await;
    assert_eq!(fixture.list_calls().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn failed_teardown_is_retried_before_a_reopened_preview_is_deployed() {
    let fixture = Fixture::with_docs_site("previews = true\nretry.attempts = 1").await;
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    fixture.deliver_and_wait(fixture.edit_pull(1, |_, pull| pull.is_open = false)).await;
    fixture.set_response("docs", 0, Ok(DeployOutcome::Live));
    fixture.deliver_and_wait(fixture.edit_pull(1, |_, pull| pull.is_open = true)).await;
    assert_eq!(list_preview_calls(&fixture), [(Deploy, 1), (Teardown, 1), (Teardown, 1), (Deploy, 1)]);
}

#[tokio::test(start_paused = true)]
async fn closed_preview_leaves_no_active_deployment_and_no_permanent_record() {
    let fixture = Fixture::with_docs_site("previews = true\nreport = { as = 'deployment', name = 'production' }").await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.deliver_and_wait(fixture.edit_pull(7, |_, pull| pull.is_open = false)).await;
    let mut final_states = BTreeMap::new();
    for (_, write) in fixture.lock_state().github.writes.clone() {
        match write {
            WriteRequest::Deployment { environment, .. } => assert_eq!(environment, "production/pr-7"),
            WriteRequest::DeploymentStatus { deployment, status } => _ = final_states.insert(deployment, status.state),
            other => panic!("{other:?}"),
        }
    }
    assert!(fixture.list_commit_statuses().is_empty());
    assert_eq!(Vec::from_iter(final_states.into_values()), [StatusState::Superseded; 2]);

    let items = fixture.store.scan(None).await.unwrap();
    let is_pull_key = |key: String| key.contains("docs#7") || key == "pull#1/7";
    let items: Vec<_> = items.iter().filter(|item| is_pull_key(item.key.to_string())).collect();
    assert!(items.len() >= 3 && items.iter().all(|item| item.expires_at.is_some()), "{items:?}");
}

#[tokio::test(start_paused = true)]
async fn sequence_continues_when_a_pull_request_is_reopened_after_its_record_expired() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.deliver_and_wait(fixture.edit_pull(7, |_, pull| pull.is_open = false)).await;
    fixture.advance_clock(91 * 24 * 3600).await;
    fixture.delete_expired_items().await;
    let why = fixture.app().explainer.explain_site("docs", &RolloutSelector { repo: None, pr: Some(7) }).await.unwrap();
    assert!(why.sentences[0].contains("has no preview"), "{why:?}");
    fixture.deliver_and_wait(fixture.edit_pull(7, |_, pull| pull.is_open = true)).await;
    fixture.deliver_and_wait(fixture.push_to_pull(8, &[])).await;
    assert_eq!(fixture.list_payloads().iter().map(|payload| payload.sequence).collect::<Vec<_>>(), [1, 2, 3, 1]);
}

#[tokio::test(start_paused = true)]
async fn pull_request_too_large_to_compare_is_still_deployed() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.inject_github_error("compare", 0, SourceError::Unavailable("502".into()));
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.advance_clock(300).await;
    assert_eq!(list_preview_calls(&fixture), [(Deploy, 1)]);
}

#[tokio::test(start_paused = true)]
async fn why_does_not_attribute_a_missing_preview_to_a_failing_sweep() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.lock_state().faults.source_error = 1.0;
    fixture.run_sweep().await;
    let why = fixture.app().explainer.explain_site("docs", &RolloutSelector { repo: None, pr: Some(1) }).await.unwrap();
    assert_eq!(why.sentences, ["`docs` has no preview of #1 in \"acme/docs\"."]);
}
