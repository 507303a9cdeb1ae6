//! Sweeps under GitHub's query timeout, its delivery log's lag, and its access policies.

use headsync_simulator::simulation::{APP_CONFIG, TOKEN_CONFIG, format_site};
use headsync_source::SourceError;

use crate::fixture::Fixture;

#[tokio::test(start_paused = true)]
async fn batch_shrinks_until_it_fits_the_query_timeout_and_grows_back() {
    let fixture = Fixture::new();
    let repos: Vec<_> = (0..1000).map(|number| fixture.create_repo(&format!("acme/r{number}"))).collect();
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("fleet", "acme/*", ""))).await;
    fixture.lock_state().github.max_batch_size = Some(30);
    fixture.start_schedule();
    fixture.advance_clock(3 * 60).await;
    fixture.take_requests();
    for repo in repos.iter().step_by(100) {
        fixture.push_commit(*repo, "main");
    }
    fixture.advance_clock(80).await;
    assert_eq!(fixture.list_deployed_commits().len(), 10);
    assert!(fixture.take_requests().contains(&"batch 25".into()));

    fixture.lock_state().github.max_batch_size = None;
    fixture.advance_clock(65 * 60).await;
    assert!(fixture.take_requests().contains(&"batch 100".into()));
}

#[tokio::test(start_paused = true)]
async fn delivery_that_is_logged_minutes_late_is_redelivered_once() {
    let fixture = Fixture::new();
    fixture.lock_state().github.install_app(1, "acme");
    let repo = fixture.lock_state().github.create_repo("acme/docs", 1);
    fixture.apply_and_converge(&format!("{APP_CONFIG}{}", format_site("docs", "acme/docs", ""))).await;
    fixture.drop_webhook(&fixture.edit_repo(repo, |repo| repo.name = "acme/renamed".into()));
    let row = fixture.lock_state().github.delivery_log.pop().unwrap();
    fixture.advance_clock(5 * 60).await;
    assert_eq!(fixture.run_sweep().await.redelivered, 0);

    fixture.lock_state().github.delivery_log.push(row);
    assert_eq!(fixture.run_sweep().await.redelivered, 1);
    assert_eq!(fixture.run_sweep().await.redelivered, 0);
}

#[tokio::test(start_paused = true)]
async fn denied_token_request_is_reported_and_not_repeated_for_each_repo() {
    let fixture = Fixture::new();
    fixture.lock_state().github.install_app(1, "acme");
    for number in 0..20 {
        fixture.lock_state().github.create_repo(&format!("acme/r{number}"), 1);
    }
    fixture
        .apply_and_converge(&format!(
            "{APP_CONFIG}[reconcile]\nstrategy = 'etag'\n{}",
            format_site("fleet", "acme/*", "")
        ))
        .await;
    fixture.advance_clock(2 * 3600).await;
    fixture.inject_github_error("create_token", 0, SourceError::Forbidden("403 IP allow list".into()));
    assert_eq!(fixture.run_sweep().await.errors, ["GitHub denies access: 403 IP allow list"]);
    assert!(fixture.take_requests().iter().filter(|request| request.starts_with("create_token")).count() <= 2);
}
