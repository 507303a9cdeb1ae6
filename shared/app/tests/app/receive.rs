//! From a webhook to a deploy.

use headsync_app::{ReceiveOutcome, SiteState};
use headsync_model::DeployReason;
use headsync_simulator::checker::check_no_repo_activity;
use headsync_simulator::simulation::{Faults, TOKEN_CONFIG, format_site};

use crate::fixture::{DOCS, Fixture};

#[tokio::test(start_paused = true)]
async fn push_is_deployed_with_one_github_request() {
    let fixture = Fixture::with_docs_site("").await;
    let first = fixture.get_head(DOCS);
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    let [payload] = fixture.list_payloads().try_into().unwrap();
    assert_eq!(payload.sha, head);
    assert_eq!(payload.previous_sha, Some(first));
    assert_eq!(payload.sequence, 2);
    assert_eq!(payload.reason, DeployReason::Webhook);
    assert_eq!(fixture.take_requests(), ["head acme/docs"]);
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Live);
    assert_eq!(row.live, Some(head));
}

#[tokio::test(start_paused = true)]
async fn duplicate_and_unsubscribed_pushes_write_nothing() {
    let fixture = Fixture::with_docs_site("").await;
    let push = fixture.push_commit(DOCS, "main");
    fixture.deliver_webhook(&push).await;
    fixture.advance_clock(5).await;
    let other = fixture.create_repo("acme/other");
    let before = fixture.lock_state().usage.clone();

    assert_eq!(fixture.deliver_webhook(&push).await, Some(ReceiveOutcome::Duplicate));
    for unsubscribed in [fixture.push_commit(DOCS, "feature"), fixture.push_commit(other, "main")] {
        assert!(matches!(fixture.deliver_webhook(&unsubscribed).await, Some(ReceiveOutcome::Ignored(_))));
    }
    assert_eq!(check_no_repo_activity(&before, &fixture.lock_state().usage), None);
}

#[tokio::test(start_paused = true)]
async fn webhook_that_cannot_be_stored_is_not_acknowledged() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.lock_state().faults.store_throttled = 1.0;
    assert_eq!(fixture.deliver_webhook(&fixture.push_commit(DOCS, "main")).await, None);
}

#[tokio::test(start_paused = true)]
async fn due_index_recovers_a_failed_enqueue() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.lock_state().faults.send_failed = 1.0;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(30).await;
    assert_eq!(fixture.list_deployed_commits(), []);

    fixture.lock_state().faults = Faults { sweep_reads_fail: true, ..Default::default() };
    fixture.start_schedule();
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
}

#[tokio::test(start_paused = true)]
async fn deleted_branch_is_reported_and_deploys_nothing_until_it_is_recreated() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.push_and_deliver(DOCS).await;
    fixture.deliver_webhook(&fixture.move_main(None)).await;
    fixture.advance_clock(120).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Unreachable);
    assert_eq!(row.detail.as_deref(), Some("acme/docs has no branch \"main\""));
    assert_eq!(fixture.list_deployed_commits(), []);
    assert_eq!(fixture.run_sweep().await.changed, 0);

    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(15).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
}

#[tokio::test(start_paused = true)]
async fn site_stays_with_a_renamed_repo_and_ignores_a_new_repo_under_the_old_name() {
    for is_delivered in [true, false] {
        let fixture = Fixture::with_docs_site("").await;
        fixture.edit_repo(DOCS, |repo| repo.name = "elsewhere/manual".into());
        let unrelated_repo = fixture.create_repo("acme/docs");
        fixture.push_and_deliver(unrelated_repo).await;
        let push = fixture.push_commit(DOCS, "main");
        if is_delivered {
            fixture.deliver_webhook(&push).await;
        } else {
            fixture.run_sweep().await;
        }
        fixture.advance_clock(15).await;

        let [payload] = fixture.list_payloads().try_into().unwrap();
        assert_eq!(payload.repo, "elsewhere/manual");
        assert_eq!(payload.repo_id, DOCS);
        assert_eq!(payload.sequence, 2);
        assert_eq!(payload.sha, fixture.get_head(DOCS));
        assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
    }
}

#[tokio::test(start_paused = true)]
async fn sweep_detects_a_changed_default_branch() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.push_commit(DOCS, "trunk");
    fixture.edit_repo(DOCS, |repo| repo.default_branch = "trunk".into());
    fixture.start_schedule();
    fixture.advance_clock(11 * 60).await;
    let [payload] = fixture.list_payloads().try_into().unwrap();
    assert_eq!(payload.git_ref, "refs/heads/trunk");
    assert_eq!(payload.sequence, 2);
}

#[tokio::test(start_paused = true)]
async fn fifty_sites_on_one_repo_share_one_head_read() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture
        .apply_and_converge(&format!(
            "{TOKEN_CONFIG}{}",
            (0..50).map(|index| format_site(&format!("s{index}"), "acme/docs", "")).collect::<String>()
        ))
        .await;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    assert_eq!(fixture.list_deployed_commits(), vec![head; 50]);
    assert_eq!(fixture.take_requests().len(), 1);
}
