//! The cost of a policy on a fleet in which nothing changes.

use headsync_app::SiteState;
use headsync_simulator::checker::check_no_repo_activity;
use headsync_simulator::simulation::{APP_CONFIG, format_site};
use headsync_source::CheckState;

use crate::fixture::Fixture;
use crate::policy::helpers::BUILD_CHECK;

const REPO_COUNT: usize = 1000;

/// Pushes one commit with the check result `state` to each repo, and then counts the work of 12 sweeps.
async fn verify_quiet_fleet(state: CheckState, expected_state: SiteState) {
    let fixture = Fixture::new();
    fixture.lock_state().github.install_app(1, "acme");
    let create_repo = |index| fixture.lock_state().github.create_repo(&format!("acme/r{index}"), 1);
    let repos: Vec<_> = (0..REPO_COUNT).map(create_repo).collect();
    fixture.apply_and_converge(&format!("{APP_CONFIG}{}", format_site("fleet", "acme/*", BUILD_CHECK))).await;
    for repo in &repos {
        fixture.push_commit(*repo, "main");
        let head = fixture.get_head(*repo);
        fixture.lock_state().github.set_check(*repo, &head, "build", state, fixture.now());
    }
    fixture.start_schedule();
    fixture.advance_clock(330).await;
    assert_eq!(fixture.list_statuses().await.iter().filter(|row| row.state == expected_state).count(), REPO_COUNT);

    fixture.take_requests();
    let before = fixture.lock_state().usage.clone();
    for _ in 0..12 {
        fixture.advance_clock(60).await;
        let requests = fixture.take_requests();
        assert!((10..=20).contains(&requests.len()), "{requests:?}");
    }
    assert_eq!(check_no_repo_activity(&before, &fixture.lock_state().usage), None);

    // The same requests reveal a new result whose webhook was lost.
    fixture.lock_state().targets.calls.clear();
    let repo = repos[REPO_COUNT / 2];
    if state == CheckState::Success {
        fixture.push_commit(repo, "main");
    }
    let head = fixture.get_head(repo);
    fixture.lock_state().github.set_check(repo, &head, "build", CheckState::Success, fixture.now());
    fixture.advance_clock(60).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
}

#[tokio::test(start_paused = true)]
async fn sweep_of_a_thousand_deployed_repos_takes_at_most_twenty_requests_and_no_write() {
    verify_quiet_fleet(CheckState::Success, SiteState::Live).await;
}

#[tokio::test(start_paused = true)]
async fn sweep_of_a_thousand_blocked_repos_takes_at_most_twenty_requests_and_no_write() {
    verify_quiet_fleet(CheckState::Failure, SiteState::Blocked).await;
}
