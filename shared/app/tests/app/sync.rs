//! Entity sync.

use std::collections::BTreeSet;
use std::time::Duration;

use headsync_app::{SiteCommand, SiteState};
use headsync_deployer::deployment::HistoryEvent;
use headsync_model::{Failure, GITHUB_SOURCE_NAME, ROOT_INSTALLATION, get_duration_between};
use headsync_simulator::checker::check_entities_match;
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

fn generate_post_paths(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("c/u{}/posts/{index}/index.md", index % 10)).collect()
}

#[tokio::test(start_paused = true)]
async fn post_is_upserted_after_its_own_author_and_deleted_before_it() {
    let fixture = Fixture::with_entity_site("").await;
    fixture.set_response("author user=ada", 3, Ok(DeployOutcome::Live));
    fixture
        .push_files_and_deliver(&[
            "c/ada/me.md",
            "c/ada/posts/a/index.md",
            "c/bob/me.md",
            "c/bob/posts/b/img/1.png",
            "README.md",
        ])
        .await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada", "upsert bob", "upsert bob/b", "upsert ada/a"]);

    fixture.push_files_and_deliver(&["-c/ada/me.md", "-c/ada/posts/a/index.md"]).await;
    assert_eq!(fixture.take_entity_requests().await, ["delete ada/a", "delete ada"]);
}

#[tokio::test(start_paused = true)]
async fn why_reports_the_progress_of_a_sync() {
    let fixture = Fixture::with_entity_site("").await;
    fixture.set_call_duration(20_000);
    let commit = fixture.push_files_and_deliver(&generate_post_paths(1000)).await;
    fixture.advance_clock(400).await;
    fixture
        .assert_why_contains(
            None,
            &[&format!("{} is being synced: 304 of 1000 entities synced.", commit.as_short_str())],
        )
        .await;
}

#[tokio::test(start_paused = true)]
async fn entity_is_deleted_only_with_its_last_file_and_one_written_file_costs_two_requests() {
    let fixture = Fixture::with_entity_site("").await;
    fixture.push_files_and_deliver(&["c/ada/posts/a/index.md", "c/ada/posts/a/1.png"]).await;
    fixture.take_entity_requests().await;
    fixture.take_requests();
    fixture.push_files_and_deliver(&["c/ada/posts/a/index.md"]).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada/a"]);
    assert_eq!(fixture.take_requests().len(), 2);
    fixture.push_files_and_deliver(&["-c/ada/posts/a/1.png"]).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada/a"]);
    fixture.push_files_and_deliver(&["-c/ada/posts/a/index.md", "c/ada/posts/b/index.md"]).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada/b", "delete ada/a"]);
}

#[tokio::test(start_paused = true)]
async fn failing_entity_blocks_only_its_dependents_and_a_retry_repeats_only_failures() {
    let fixture = Fixture::with_entity_site("retry.attempts = 2").await;
    fixture.set_response("author user=ada", 0, Err(Failure::refused("500")));
    fixture.push_files_and_deliver(&["c/ada/me.md", "c/ada/posts/a/index.md", "c/bob/posts/b/index.md"]).await;
    fixture.advance_clock(30).await;
    assert_eq!(fixture.list_payloads()[0], fixture.list_payloads()[2]);
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada", "upsert bob/b", "upsert ada"]);
    let [letter] = fixture.list_dead_letters().await.try_into().unwrap();
    assert_eq!(letter.error, "2 of 3 entities are not synced; author user=ada: 500");

    fixture.set_call_duration(50);
    fixture.app().dead_letters.retry_letter(&letter.id).await.unwrap();
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada", "upsert ada/a"]);
    fixture.send_command(SiteCommand::Redeploy).await.unwrap();
    assert_eq!(fixture.take_entity_requests().await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn reverting_a_partial_sync_undoes_its_changes() {
    let fixture = Fixture::with_entity_site("retry.first_delay = '10m'").await;
    let good = fixture.push_files_and_deliver(&["c/ada/me.md"]).await;
    fixture.advance_clock(90).await;
    fixture.set_response("author user=bob", 0, Err(Failure::refused("500")));
    fixture.push_files_and_deliver(&["c/ada/me.md", "c/bob/me.md"]).await;
    fixture.take_entity_requests().await;
    fixture.set_call_duration(50);
    fixture.deliver_webhook(&fixture.move_main(Some(&good))).await;
    fixture.advance_clock(10).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada", "delete bob"]);
}

#[tokio::test(start_paused = true)]
async fn missing_base_commit_causes_a_full_sync_and_a_history_entry() {
    let fixture = Fixture::with_entity_site("").await;
    let base = fixture.push_files_and_deliver(&["c/ada/me.md", "c/bob/me.md"]).await;
    fixture.take_entity_requests().await;
    fixture.lock_state().github.commits.garbage_collected.insert(base);
    fixture.push_files_and_deliver(&["c/ada/me.md"]).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada", "upsert bob"]);
    assert!(fixture.list_history_events().await.contains(&HistoryEvent::Everything));
}

#[tokio::test(start_paused = true)]
async fn repo_that_becomes_inaccessible_during_planning_deletes_nothing() {
    let fixture = Fixture::with_entity_site("").await;
    fixture.push_files_and_deliver(&["c/ada/me.md", "c/ada/bio.md"]).await;
    fixture.take_entity_requests().await;
    fixture.push_files_and_deliver(&["-c/ada/bio.md"]).await;
    fixture.advance_clock(1).await;
    fixture.lock_state().github.assign_repo(DOCS, None);
    assert!(fixture.take_entity_requests().await.is_empty());
    fixture.lock_state().github.assign_repo(DOCS, Some(ROOT_INSTALLATION));
    fixture.advance_clock(20).await;
    assert_eq!(fixture.take_entity_requests().await, ["upsert ada"]);
}

#[tokio::test(start_paused = true)]
async fn only_differing_directories_of_a_truncated_tree_are_read() {
    let fixture = Fixture::with_entity_site("").await;
    fixture.lock_state().github.commits.listing_limit = Some(250);
    let base = fixture.push_files_and_deliver(&generate_post_paths(2000)).await;
    fixture.advance_clock(90).await;
    assert_eq!(fixture.take_entity_requests().await.len(), 2000);
    fixture.push_files_and_deliver(&["c/u3/posts/new/index.md"]).await;
    fixture.advance_clock(90).await;
    fixture.take_entity_requests().await;

    fixture.take_requests();
    fixture.deliver_webhook(&fixture.move_main(Some(&base))).await;
    assert_eq!(fixture.take_entity_requests().await, ["delete u3/new"]);
    assert!(fixture.take_requests().len() < 16);
}

#[tokio::test(start_paused = true)]
async fn thousand_posts_finish_close_to_the_critical_path() {
    let fixture = Fixture::with_entity_site("").await;
    fixture.push_files_and_deliver(&generate_post_paths(1000)).await;
    fixture.advance_clock(30).await;
    let calls = fixture.list_calls();
    let duration = get_duration_between(calls[0].started_at, calls[999].ended_at);
    assert!(duration < Duration::from_millis(50 * 63).mul_f64(1.1), "{duration:?}");
    assert!(calls.windows(17).all(|calls| calls[0].ended_at <= calls[16].started_at));
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_entities_span_slices_and_crashes_without_restarting() {
    let fixture = Fixture::with_entity_site("").await;
    fixture.set_call_duration(500);
    fixture.start_schedule();
    fixture.push_files_and_deliver(&generate_post_paths(10_000)).await;
    fixture.advance_clock(10).await;
    fixture.lock_state().faults.crash = 0.0003;
    fixture.advance_clock(1800).await;
    let ids: BTreeSet<_> = fixture.list_payloads().into_iter().map(|payload| payload.id).collect();
    assert!(
        ids.len() == 10_000 && (10_001..10_600).contains(&fixture.list_calls().len()),
        "{}",
        fixture.list_calls().len()
    );
    assert_eq!(fixture.get_only_status().await.state, SiteState::Live);
    assert_eq!(check_entities_match(&fixture, "docs", GITHUB_SOURCE_NAME, DOCS), None);
}

#[tokio::test(start_paused = true)]
async fn pause_suspends_a_sync_and_resume_continues_it() {
    let fixture = Fixture::with_entity_site("").await;
    fixture.push_files_and_deliver(&generate_post_paths(5000)).await;
    fixture.advance_clock(5).await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    fixture.advance_clock(60).await;
    let before = fixture.take_entity_requests().await.len();
    fixture.send_command(SiteCommand::Resume).await.unwrap();
    fixture.advance_clock(60).await;
    assert!(before < 2000 && before + fixture.take_entity_requests().await.len() == 5000, "{before}");
}

#[tokio::test(start_paused = true)]
async fn sync_over_a_size_limit_sends_nothing_and_reports_the_limit() {
    let entities = (0..250_001).map(|index| format!("c/{index}/a")).collect::<Vec<_>>();
    let files = (0..500_001).map(|index| format!("c/a/{index}")).collect();
    for (paths, cause) in [(entities, "the limit for one sync is 250000"), (files, "more than 500000 files")] {
        let fixture = Fixture::with_entity_site("").await;
        fixture.push_files_and_deliver(&paths).await;
        assert_eq!(fixture.take_entity_requests().await, [""; 0]);
        let row = fixture.get_only_status().await;
        assert!(row.detail.as_ref().is_some_and(|detail| detail.contains(cause)), "{row:?}");
    }
}
