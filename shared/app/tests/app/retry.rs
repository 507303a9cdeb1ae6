//! Retries and dead letters.

use std::time::Duration;

use headsync_app::{DeadLetter, SiteState};
use headsync_model::{DeployReason, Failure, FailureKind, get_duration_between};
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

/// Creates the site `docs` with a dead letter for the repo's head. The target has since recovered.
async fn create_dead_letter() -> (Fixture, DeadLetter) {
    let fixture = Fixture::with_docs_site("").await;
    fixture.set_response("docs", 1, Err(Failure::permanent("410")));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    (fixture, letter)
}

#[tokio::test(start_paused = true)]
async fn five_identical_attempts_back_off_and_end_in_a_dead_letter_that_sweeps_do_not_retry() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    fixture.start_schedule();
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(3 * 3600).await;

    let calls = fixture.list_calls();
    assert_eq!(fixture.list_payloads(), vec![calls[0].payload.clone(); 5]);
    for (pair, delay_seconds) in calls.windows(2).zip([10, 60, 360, 2160]) {
        // The last delay is too long for a delayed message, so it waits for a sweep.
        let max_seconds = delay_seconds + if delay_seconds > 900 { 61 } else { 1 };
        assert!(
            (delay_seconds * 4 / 5..=max_seconds)
                .contains(&get_duration_between(pair[0].started_at, pair[1].started_at).as_secs())
        );
    }
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    assert_eq!(letter.payload, serde_json::json!(calls[0].payload));
    assert_eq!(letter.error, "500");
    assert_eq!(letter.attempts, 5);
    assert!(letter.first_attempt_at <= calls[0].started_at && calls[3].started_at < letter.last_attempt_at);
    assert_eq!(fixture.get_only_status().await.state, SiteState::Dead);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honored_up_to_a_day() {
    for (requested_seconds, expected_seconds) in [(200, 200), (1_000_000, 86_400)] {
        let fixture = Fixture::with_docs_site("").await;
        let kind = FailureKind::Refused { retry_after: Some(Duration::from_secs(requested_seconds)) };
        fixture.set_response("docs", 0, Err(Failure { error: "429".into(), kind, is_outage: true }));
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(expected_seconds).await;
        assert_eq!(fixture.list_calls().len(), 1);
        assert_eq!(fixture.get_only_status().await.state, SiteState::Retrying);
        fixture.advance_clock(5).await;
        fixture.run_sweep().await;
        fixture.advance_clock(5).await;
        assert_eq!(fixture.list_calls().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn new_push_replaces_a_deploy_in_backoff_immediately_and_resets_attempts() {
    let fixture = Fixture::with_docs_site("retry = { first_delay = '10m' }").await;
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    let first = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    let second = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    assert_eq!(fixture.list_deployed_commits(), [first, second]);
    assert_eq!(fixture.get_only_status().await.attempts, 1);
}

#[tokio::test(start_paused = true)]
async fn retrying_a_dead_letter_deploys_the_current_head_even_if_its_webhook_was_lost() {
    let (fixture, letter) = create_dead_letter().await;
    let failed_commit = fixture.get_head(DOCS);
    fixture.push_commit(DOCS, "main");
    assert!(fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap().is_retried);
    assert_eq!(fixture.list_dead_letters().await, []);
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_deployed_commits(), [failed_commit, fixture.get_head(DOCS)]);
}

#[tokio::test(start_paused = true)]
async fn retrying_an_unchanged_commit_is_a_new_deploy() {
    let (fixture, letter) = create_dead_letter().await;
    fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap();
    fixture.advance_clock(5).await;
    let [_, retry] = fixture.list_payloads().try_into().unwrap();
    assert_eq!(retry.sha, fixture.get_head(DOCS));
    assert_eq!(retry.sequence, fixture.list_payloads()[0].sequence + 1);
    assert_eq!(retry.reason, DeployReason::Manual);
    assert_ne!(retry.id, letter.id);
}

#[tokio::test(start_paused = true)]
async fn new_push_clears_the_dead_letter_and_retrying_it_deploys_nothing() {
    let (fixture, letter) = create_dead_letter().await;
    let failed_commit = fixture.get_head(DOCS);
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    assert!(!fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap().is_retried);
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_deployed_commits(), [failed_commit, head]);
    assert_eq!(fixture.list_dead_letters().await, []);
    assert!(fixture.app().dead_letters.retry_letter("1-2-nonsense").await.is_err());
}

#[tokio::test(start_paused = true)]
async fn next_commit_waits_for_the_settling_period_after_a_timeout() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.set_response("docs", 55, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(60).await;
    let [slow, next] = fixture.list_calls().try_into().unwrap();
    assert!(next.payload.sha == head && slow.ended_at < next.started_at);
}

#[tokio::test(start_paused = true)]
async fn crash_during_a_call_repeats_the_request_and_uses_no_attempt() {
    let fixture = Fixture::with_docs_site("retry = { attempts = 1 }").await;
    fixture.set_response("docs", 5, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(4).await;
    fixture.lock_state().faults.crash = 1.0;
    fixture.advance_clock(5).await;
    fixture.lock_state().faults.crash = 0.0;
    fixture.start_schedule();
    fixture.advance_clock(70).await;
    let [first, repeat] = fixture.list_payloads().try_into().unwrap();
    assert_eq!(first, repeat);
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
}

#[tokio::test(start_paused = true)]
async fn github_failures_use_no_attempts() {
    let fixture = Fixture::with_docs_site("retry = { attempts = 1 }").await;
    fixture.lock_state().faults.source_error = 1.0;
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(3600).await;
    fixture.lock_state().faults.source_error = 0.0;
    fixture.advance_clock(310).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
    assert!(fixture.take_requests().len() < 25);
}

#[tokio::test(start_paused = true)]
async fn deploy_that_is_only_triggered_is_never_live() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.set_response("docs", 1, Ok(DeployOutcome::Triggered));
    let head = fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    let row = fixture.get_only_status().await;
    assert_eq!(row.state, SiteState::Triggered);
    assert_eq!(row.triggered, Some(head));
    assert_eq!(row.live, None);
}
