//! Concurrency and rate limits.

use std::time::Duration;

use headsync_app::{SiteCommand, SiteState};
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::CommandOrigin;
use headsync_simulator::checker::check_concurrency_limit;
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_targets::DeployOutcome;

use crate::fixture::Fixture;

/// Creates two sites over `repo_count` repos that all have a new push, as after an outage.
async fn create_push_backlog(repo_count: usize, keys: &str) -> Fixture {
    let fixture = Fixture::new();
    let repos: Vec<_> =
        (0..repo_count).map(|index| fixture.create_repo(&format!("acme/{}{index}", ["a", "b"][index % 2]))).collect();
    let keys = format!("retry.attempts = 1\n{keys}");
    fixture
        .apply_and_converge(&format!(
            "{TOKEN_CONFIG}{}{}",
            format_site("a", "acme/a*", &keys),
            format_site("b", "acme/b*", &keys)
        ))
        .await;
    for repo in repos {
        fixture.push_commit(repo, "main");
    }
    for name in ["a", "b"] {
        fixture.set_response(name, 10, Ok(DeployOutcome::Live));
    }
    fixture.run_sweep().await;
    fixture
}

async fn are_all_sites_live(fixture: &Fixture) -> bool {
    fixture.list_statuses().await.iter().all(|row| row.state == SiteState::Live)
}

#[tokio::test(start_paused = true)]
async fn shared_concurrency_limit_counts_builds_until_confirmed_and_waiting_uses_no_attempt() {
    let fixture = create_push_backlog(200, "limit.concurrency = 5\nconfirm.by = 'callback'").await;
    fixture.advance_clock(60).await;
    assert!(fixture.list_statuses().await.iter().filter(|row| row.queued_since.is_some()).count() > 150);
    fixture.advance_clock(420).await;
    assert!(are_all_sites_live(&fixture).await && fixture.list_calls().len() == 200);
    assert_eq!(check_concurrency_limit(&fixture, &["a", "b"], 5), None);
    assert!(check_concurrency_limit(&fixture, &["a", "b"], 4).is_some(), "all five permits are used");
}

#[tokio::test(start_paused = true)]
async fn rate_limit_spaces_deploy_starts() {
    let fixture = create_push_backlog(50, "limit.rate = '10/1m'").await;
    fixture.advance_clock(300).await;
    let start_times: Vec<_> = fixture.list_calls().iter().map(|call| call.started_at).collect();
    assert!(start_times.windows(11).all(|window| window[0] + Duration::from_secs(59) < window[10]));
    assert!(are_all_sites_live(&fixture).await && start_times.len() == 50);
}

#[tokio::test(start_paused = true)]
async fn paused_site_releases_its_queue_position() {
    let fixture = create_push_backlog(3, "limit.concurrency = 1").await;
    fixture.advance_clock(9).await;
    let queued = fixture.list_statuses().await.into_iter().filter(|row| row.queued_since.is_some());
    let next = queued.min_by_key(|row| row.queued_since).unwrap();
    fixture
        .app()
        .site_commands
        .execute(
            &next.site,
            &RolloutSelector { repo: Some(next.repo), pr: None },
            &SiteCommand::Pause,
            &CommandOrigin::default(),
        )
        .await
        .unwrap();
    fixture.advance_clock(25).await;
    assert_eq!(fixture.list_statuses().await.iter().filter(|row| row.state == SiteState::Live).count(), 2);
}
