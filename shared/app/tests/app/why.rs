//! `why`, `plan` and `status --behind`.

use headsync_app::{DeployPlan, SiteCommand, SiteState, StatusFilter};
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::Failure;
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};

async fn list_behind_states(fixture: &Fixture) -> Vec<(String, SiteState)> {
    let listing =
        fixture.app().status.list_sites(&StatusFilter { behind: true, ..StatusFilter::default() }, None).await;
    listing.unwrap().items.into_iter().map(|row| (row.site, row.state)).collect()
}

#[tokio::test(start_paused = true)]
async fn why_reports_a_debounce_a_build_a_retry_and_a_rate_limit() {
    let fixture = Fixture::with_docs_site("debounce = '30s'").await;
    fixture.set_response("docs", 20, Err(Failure::refused("the target answered 500")));
    fixture.push_and_deliver(DOCS).await;
    for (seconds, expected) in [
        (10, "Its deploy starts in 20s"),
        (25, "began building"),
        (17, "failed: the target answered 500. The next attempt is in"),
    ] {
        fixture.advance_clock(seconds).await;
        fixture.assert_why_contains(None, &[expected]).await;
    }
    fixture.lock_state().faults.source_throttled = 1.0;
    fixture.run_sweep().await;
    fixture.assert_why_contains(None, &["rate-limited"]).await;
    assert!(fixture.metrics.take_values()["oldest_stale_seconds"] > 50);
}

#[tokio::test(start_paused = true)]
async fn why_reports_a_failing_rollback_and_does_not_suggest_resume() {
    let fixture = Fixture::with_docs_site("retry.attempts = 2").await;
    let good = fixture.get_head(DOCS);
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    fixture.send_command(SiteCommand::Pin(good.to_string())).await.unwrap();
    fixture.advance_clock(1).await;
    assert!(!fixture.assert_why_contains(None, &["pinned to", "failed: 500"]).await.contains("resume"));
    fixture.advance_clock(600).await;
    fixture.assert_why_contains(None, &["pinned to", "Fix the cause, then run `headsync dead retry"]).await;

    fixture.set_response("docs", 0, Ok(DeployOutcome::Live));
    fixture.send_command(SiteCommand::Redeploy).await.unwrap();
    fixture.advance_clock(10).await;
    fixture.assert_why_contains(None, &["pinned to", "headsync resume docs"]).await;
}

#[tokio::test(start_paused = true)]
async fn why_reports_a_running_build_under_a_pause() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.set_response("docs", 25, Ok(DeployOutcome::Live));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(8).await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(5).await;
    assert!(!fixture.assert_why_contains(None, &["paused", "began building"]).await.contains("follows when"));
}

#[tokio::test(start_paused = true)]
async fn why_reports_a_failed_teardown_and_the_reason_for_a_missing_preview() {
    Fixture::with_docs_site("").await.assert_why_contains(Some(7), &["`previews = true`"]).await;
    let fixture = Fixture::with_docs_site("previews = true\nretry.attempts = 1").await;
    fixture.assert_why_contains(Some(7), &["`fork_previews`"]).await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    fixture.deliver_and_wait(fixture.edit_pull(7, |_, pull| pull.is_open = false)).await;
    fixture.assert_why_contains(Some(7), &["the teardown failed", "then run `headsync dead retry"]).await;
    assert!(
        fixture.app().planner.plan_deploy("docs", &RolloutSelector { repo: None, pr: Some(7) }, None).await.is_err()
    );
}

#[tokio::test(start_paused = true)]
async fn preview_takes_the_new_repo_name_without_a_rebuild() {
    let fixture = Fixture::with_docs_site("previews = true").await;
    fixture.deliver_and_wait(fixture.push_to_pull(7, &[])).await;
    fixture.deliver_and_wait(fixture.edit_repo(DOCS, |repo| repo.name = "acme/manual".into())).await;
    fixture.run_sweep().await;
    fixture.advance_clock(20).await;
    fixture.assert_why_contains(Some(7), &["of acme/manual", "is live"]).await;
    assert_eq!(fixture.list_calls().len(), 1);
    assert_eq!(fixture.run_sweep().await.changed, 0);
}

#[tokio::test(start_paused = true)]
async fn plan_is_to_deploy_after_a_failed_deploy() {
    let fixture = Fixture::with_docs_site("").await;
    let get_plan = async || fixture.app().planner.plan_deploy("docs", &RolloutSelector::default(), None).await.unwrap();
    assert!(matches!(get_plan().await, DeployPlan::Skip(_)));
    fixture.set_response("docs", 0, Err(Failure::refused("500")));
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(10).await;
    assert!(matches!(get_plan().await, DeployPlan::Deploy(_)));
}

#[tokio::test(start_paused = true)]
async fn site_is_behind_until_its_repo_is_found() {
    let fixture = Fixture::new();
    let unreachable = [("docs".to_owned(), SiteState::Unreachable)];
    fixture.apply_config(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/docs", ""))).await;
    fixture.lock_state().faults.source_error = 1.0;
    fixture.run_sweep().await;
    assert_eq!(list_behind_states(&fixture).await, unreachable);

    fixture.lock_state().faults.source_error = 0.0;
    fixture.run_sweep().await;
    assert_eq!(list_behind_states(&fixture).await, unreachable);
    fixture.assert_why_contains(None, &["acme/docs was not found"]).await;

    fixture.create_repo("acme/docs");
    fixture.run_sweep().await;
    fixture.advance_clock(30).await;
    assert_eq!(list_behind_states(&fixture).await, []);
}
