//! The pull request comment of a preview.

use headsync_model::{Failure, Sha};
use headsync_simulator::simulation::format_site;
use headsync_source::{SourceError, StatusState};

use crate::fixture::Fixture;

const COMMENT: &str = "previews = true\npreview = { url = 'https://preview.example/{{branch}}', comment = true }";

fn get_only_comment(fixture: &Fixture) -> String {
    let [comment] = fixture.list_comments().try_into().unwrap();
    comment.body
}

fn assert_comment_contains(fixture: &Fixture, expected: &str) {
    let body = get_only_comment(fixture);
    assert!(body.contains(expected), "{body}");
}

fn get_last_commit(fixture: &Fixture) -> Sha {
    fixture.list_deployed_commits().pop().unwrap()
}

#[tokio::test(start_paused = true)]
async fn one_comment_shows_each_state_and_a_quiet_preview_causes_no_edit() {
    let fixture = Fixture::with_manual_callbacks(&format!("{COMMENT}\nretry.attempts = 1")).await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    assert_comment_contains(&fixture, "**Deploying**");
    fixture.send_build_result(0, "success").await;
    fixture.advance_clock(20).await;
    let expected = format!(
        "<!-- headsync preview docs -->\nPreview of `docs`: **Live** (`{}`)\n\n<https://preview.example/topic-7>",
        get_last_commit(&fixture).as_short_str()
    );
    assert_eq!(get_only_comment(&fixture), expected);
    fixture.run_two_sweeps().await;
    assert_eq!(fixture.list_comments()[0].edit_count, 1);

    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.send_build_result(1, "failure").await;
    fixture.advance_clock(20).await;
    assert_comment_contains(
        &fixture,
        &format!("**The deploy failed** (`{}`)", get_last_commit(&fixture).as_short_str()),
    );
    fixture.deliver_and_wait(fixture.edit_pull(7, |_, pull| pull.is_open = false)).await;
    assert_eq!(get_only_comment(&fixture), "<!-- headsync preview docs -->\nPreview of `docs`: **Removed**");
}

#[tokio::test(start_paused = true)]
async fn comment_is_created_once_after_a_lost_response_and_again_after_its_deletion() {
    let fixture = Fixture::with_docs_site(COMMENT).await;
    fixture.lock_state().faults.source_misreported = 1.0;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    assert_eq!(fixture.list_comments().len(), 1);
    fixture.lock_state().faults.source_misreported = 0.0;
    fixture.advance_clock(60).await;
    assert_comment_contains(&fixture, "**Live**");

    fixture.lock_state().github.comments.clear();
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    assert_comment_contains(&fixture, &format!("**Live** (`{}`)", get_last_commit(&fixture).as_short_str()));
}

#[tokio::test(start_paused = true)]
async fn failing_comment_delays_neither_the_deploy_nor_the_commit_status() {
    let fixture = Fixture::with_docs_site(&format!("{COMMENT}\nreport.as = 'status'")).await;
    fixture.inject_github_error("comment", 11, SourceError::Unavailable("502".into()));
    fixture.deliver_webhook(&fixture.push_to_pull(7, &[])).await;
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_commit_statuses().pop().unwrap().report.state, StatusState::Success);
    fixture.advance_clock(600).await;
    assert!(fixture.list_comments().is_empty());
    fixture.lock_state().github.injected_errors.clear();
    fixture.advance_clock(900).await;
    assert_comment_contains(&fixture, "**Live**");
}

#[tokio::test(start_paused = true)]
async fn branch_name_and_error_add_no_markup_to_the_comment() {
    let fixture = Fixture::with_docs_site(&format!("{COMMENT}\nretry.attempts = 1")).await;
    fixture.set_response("docs", 0, Err(Failure::refused("@acme/everyone")));
    fixture.edit_pull(7, |_, pull| pull.branch = "x>@ada/<b>`](y)".into());
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    let body = get_only_comment(&fixture);
    assert!(body.ends_with("<https://preview.example/x%3E%40ada%2F%3Cb%3E%60%5D%28y%29>"), "{body}");
    assert!(body.contains("failed") && !body.contains('@'), "{body}");
}

#[tokio::test(start_paused = true)]
async fn comments_are_paced_like_commit_statuses() {
    let fixture = Fixture::with_docs_site(COMMENT).await;
    for number in 1..=5 {
        fixture.deliver_webhook(&fixture.push_to_pull(number, &[])).await;
    }
    fixture.advance_clock(60).await;
    let comments = fixture.list_comments();
    assert_eq!(comments.len(), 5);
    assert!(comments.iter().all(|comment| comment.body.contains("**Live**")));
    assert!(comments[4].created_at.duration_since(comments[0].created_at).as_secs() >= 3);
}

#[tokio::test(start_paused = true)]
async fn comment_follows_the_configuration_without_a_deploy() {
    let fixture =
        Fixture::with_docs_site("previews = true\nreport = { as = 'status', url = 'https://a.example' }").await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    assert!(fixture.list_comments().is_empty());
    fixture.reconfigure(&format_site("docs", "acme/docs", COMMENT)).await;
    assert_comment_contains(&fixture, "<https://preview.example/");
    fixture.reconfigure(&format_site("docs", "acme/docs", &COMMENT.replace("preview.example", "b.example"))).await;
    assert_comment_contains(&fixture, "<https://b.example/");
    assert_eq!(fixture.list_calls().len(), 1);

    fixture.reconfigure("").await;
    assert_comment_contains(&fixture, "**Removed**");
}
