//! Bursts of pushes, out-of-order webhooks and lagging reads.

use std::time::Duration;

use headsync_app::SiteState;
use headsync_model::{Failure, WebhookEvent, get_duration_between};
use headsync_simulator::simulation::{HOOK_TARGET, TOKEN_CONFIG, format_site};
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

#[tokio::test(start_paused = true)]
async fn burst_of_pushes_causes_one_deploy() {
    let fixture = Fixture::with_docs_site("").await;
    for _ in 0..10 {
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(1).await;
    }
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(DOCS)]);
}

#[tokio::test(start_paused = true)]
async fn flood_of_webhooks_causes_reads_in_proportion_to_its_duration_and_loses_no_push() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.take_requests();
    let started_at = fixture.now();
    let head = fixture.get_head(DOCS);
    for _ in 0..600 {
        fixture.deliver_webhook(&fixture.move_main(Some(&head))).await;
        tokio::time::sleep(Duration::from_millis(80)).await;
    }
    fixture.push_and_deliver(DOCS).await;
    let flood_duration = get_duration_between(started_at, fixture.now());
    let read_count = fixture.take_requests().iter().filter(|request| request.starts_with("head")).count();
    // A timer and a webhook's message can both start a read before either has stored its token.
    println!("{read_count} reads in {flood_duration:?}");
    assert!(read_count as u64 <= 11 + 2 * flood_duration.as_secs(), "{read_count} reads in {flood_duration:?}");

    // No sweep runs, so the limiter's own timer must read the last push.
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_deployed_commits().last(), Some(&fixture.get_head(DOCS)));
}

#[tokio::test(start_paused = true)]
async fn steady_pushes_deploy_at_max_wait_with_few_messages() {
    let fixture = Fixture::with_docs_site("debounce = '10s'\nmax_wait = '25s'").await;
    let start = fixture.now();
    let initial_message_count = fixture.lock_state().usage.standard_messages;
    for _ in 0..28 {
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(1).await;
    }
    assert!((25..=26).contains(&get_duration_between(start, fixture.list_calls()[0].started_at).as_secs()));
    let message_count = fixture.lock_state().usage.standard_messages - initial_message_count;
    // Four timers, plus one message for each push that arrives just as a timer fires.
    assert!(message_count <= 6, "{message_count} messages for 28 pushes");
}

#[tokio::test(start_paused = true)]
async fn late_webhook_of_an_older_push_deploys_nothing() {
    let fixture = Fixture::with_docs_site("").await;
    let old = fixture.push_commit(DOCS, "main");
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(60).await;
    fixture.deliver_webhook(&old).await;
    fixture.advance_clock(600).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
    assert!(fixture.take_requests().len() <= 9, "polling for the old commit stops");
}

#[tokio::test(start_paused = true)]
async fn head_polling_outlasts_api_lag_without_a_sweep() {
    let fixture = Fixture::with_docs_site("").await;
    // The branch shows its new commit only six seconds after the webhook.
    let push = fixture.lock_state().github.push_commit(DOCS, "main", fixture.now() + Duration::from_secs(6));
    fixture.deliver_webhook(&push).await;
    fixture.advance_clock(12).await;
    assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(DOCS)]);
}

#[tokio::test(start_paused = true)]
async fn briefly_stale_head_is_not_accepted() {
    let fixture = Fixture::with_docs_site("debounce = '0s'").await;
    let old = fixture.get_head(DOCS);
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(2).await;
    fixture.move_main(Some(&old));
    fixture.run_sweep().await;
    fixture.advance_clock(3).await;
    fixture.move_main(Some(&head));
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
}

#[tokio::test(start_paused = true)]
async fn branch_reset_to_an_older_commit_is_a_new_deploy() {
    let fixture = Fixture::with_docs_site("").await;
    let old = fixture.get_head(DOCS);
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    fixture.deliver_webhook(&fixture.move_main(Some(&old))).await;
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_deployed_commits(), [head, old]);
    assert_eq!(fixture.list_payloads()[1].sequence, 3);
}

#[tokio::test(start_paused = true)]
async fn pushes_during_a_long_build_cause_one_more_deploy() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.set_response("docs", 25, Ok(DeployOutcome::Live));
    let first = fixture.push_and_deliver(DOCS).await;
    for _ in 0..3 {
        fixture.advance_clock(5).await;
        fixture.push_and_deliver(DOCS).await;
    }
    assert_eq!(fixture.get_only_status().await.state, SiteState::Deploying);
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_deployed_commits(), [first, fixture.get_head(DOCS)]);
    assert!(fixture.list_calls()[0].ended_at <= fixture.list_calls()[1].started_at);
    assert_eq!(fixture.get_only_status().await.live, Some(fixture.get_head(DOCS)));
}

#[tokio::test(start_paused = true)]
async fn push_at_any_point_of_a_sweep_is_not_lost() {
    for millis in (0..700).step_by(20) {
        let fixture = Fixture::with_docs_site("debounce = '0s'").await;
        fixture.push_commit(DOCS, "main");
        let push_later = async {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            fixture.push_and_deliver(DOCS).await
        };
        let (_, head) = tokio::join!(fixture.run_sweep(), push_later);
        fixture.advance_clock(20).await;
        assert!(
            fixture.list_deployed_commits().len() <= 2 && fixture.list_deployed_commits().last() == Some(&head),
            "after {millis} ms"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn return_to_the_live_commit_is_deployed_after_a_failed_attempt() {
    let fixture = Fixture::with_docs_site("").await;
    let live = fixture.get_head(DOCS);
    fixture.set_response("docs", 1, Err(Failure::refused("half done")));
    let failed = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(4).await;
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    fixture.deliver_webhook(&fixture.move_main(Some(&live))).await;
    fixture.advance_clock(60).await;
    assert_eq!(&fixture.list_deployed_commits()[0], &failed);
    assert_eq!(fixture.list_deployed_commits().last(), Some(&live));
}

#[tokio::test(start_paused = true)]
async fn second_branch_deletion_is_detected_despite_lagging_reads() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.deliver_webhook(&fixture.move_main(None)).await;
    fixture.advance_clock(60).await;
    let created = fixture.push_commit(DOCS, "main");
    let deleted = fixture.lock_state().github.move_branch(DOCS, "main", None, fixture.now() + Duration::from_secs(6));
    tokio::join!(fixture.deliver_webhook(&created), fixture.deliver_webhook(&deleted));
    fixture.advance_clock(60).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Unreachable);
}

#[tokio::test(start_paused = true)]
async fn head_polling_waits_for_a_push_that_reverts_a_force_push() {
    let fixture = Fixture::with_docs_site("").await;
    let first = fixture.get_head(DOCS);
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(120).await;
    let reset_webhook = fixture.move_main(Some(&first));
    let at = fixture.now() + Duration::from_secs(10);
    let mut revert_webhook = fixture.lock_state().github.move_branch(DOCS, "main", Some(head.clone()), at);
    if let WebhookEvent::Push { update, .. } = &mut revert_webhook.event {
        update.is_forced = false;
    }
    tokio::join!(fixture.deliver_webhook(&reset_webhook), fixture.deliver_webhook(&revert_webhook));
    fixture.advance_clock(60).await;
    assert_eq!(fixture.get_only_status().await.live, Some(head));
}

#[tokio::test(start_paused = true)]
async fn push_is_not_lost_when_events_of_another_branch_overflow_the_inbox() {
    let fixture = Fixture::with_docs_site("").await;
    let sites = format_site("docs", "acme/docs", "") + &format_site("next", "acme/docs", "branch = 'next'");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{sites}")).await;
    fixture.lock_state().faults.message_lost = 1.0;
    let head = fixture.push_and_deliver(DOCS).await;
    for _ in 0..20 {
        fixture.deliver_webhook(&fixture.push_commit(DOCS, "next")).await;
    }
    fixture.lock_state().faults.message_lost = 0.0;
    fixture.deliver_webhook(&fixture.push_commit(DOCS, "next")).await;
    fixture.advance_clock(30).await;
    assert!(fixture.list_deployed_commits().contains(&head));
}

#[tokio::test(start_paused = true)]
async fn head_polling_continues_when_ref_updates_form_a_cycle() {
    let fixture = Fixture::with_docs_site("").await;
    let first = fixture.get_head(DOCS);
    let early = fixture.push_commit(DOCS, "main");
    let late = fixture.push_commit(DOCS, "main");
    fixture.deliver_webhook(&early).await;
    fixture.advance_clock(10).await;
    // Reads lag the force-push by two seconds.
    let reset_webhook = fixture.lock_state().github.move_branch(
        DOCS,
        "main",
        Some(first.clone()),
        fixture.now() + Duration::from_secs(2),
    );
    fixture.deliver_webhook(&reset_webhook).await;
    fixture.deliver_webhook(&late).await;
    fixture.advance_clock(60).await;
    assert_eq!(fixture.get_only_status().await.live, Some(first));
}

/// Pushes a commit and force-pushes it away before any read, so that only a running build could have fetched it.
/// Delivers the two webhooks at `webhook_indexes`, and returns the number of deploys.
async fn count_deploys_after_undone_push(target: &str, is_marked_forced: bool, webhook_indexes: &[usize]) -> usize {
    let fixture = Fixture::with_docs_site(target).await;
    let head = fixture.get_head(DOCS);
    let mut webhooks = [fixture.push_commit(DOCS, "main"), fixture.move_main(Some(&head))];
    if let WebhookEvent::Push { update, .. } = &mut webhooks[1].event {
        update.is_forced = is_marked_forced;
    }
    for index in webhook_indexes {
        fixture.deliver_and_wait(webhooks[*index].clone()).await;
    }
    fixture.advance_clock(120).await;
    let commits = fixture.list_deployed_commits();
    assert!(commits.iter().all(|commit| *commit == head), "{commits:?}");
    commits.len()
}

#[tokio::test(start_paused = true)]
async fn undone_push_rebuilds_only_a_target_that_builds_the_branch() {
    // Only GitHub marks a push as forced.
    let cases: [(bool, &[usize]); 5] =
        [(true, &[0, 1]), (true, &[1]), (false, &[0, 1]), (false, &[1, 0]), (false, &[0])];
    for (is_marked_forced, webhook_indexes) in cases {
        for (target, expected_count) in [(HOOK_TARGET, 1), ("", 0)] {
            let deploy_count = count_deploys_after_undone_push(target, is_marked_forced, webhook_indexes).await;
            assert_eq!(deploy_count, expected_count, "{is_marked_forced}, {webhook_indexes:?}, {target}");
        }
    }
}
