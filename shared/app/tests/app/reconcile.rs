//! Sweeps.

use std::collections::BTreeSet;
use std::time::Duration;

use headsync_app::SiteState;
use headsync_model::{DeployReason, ROOT_INSTALLATION, RepoId};
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_source::{Api, Quota, SourceError};

use crate::fixture::{DOCS, Fixture};

/// One site on each of `count` repos, named `acme/r0` and so on.
async fn create_sites(repo_count: usize, reconcile: &str) -> (Fixture, Vec<RepoId>) {
    let fixture = Fixture::new();
    let repos = (0..repo_count).map(|index| fixture.create_repo(&format!("acme/r{index}"))).collect();
    let sites: String = (0..repo_count)
        .map(|index| format_site(&format!("s{index}"), &format!("acme/r{index}"), "branch = 'main'"))
        .collect();
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}[reconcile]\n{reconcile}\n{sites}")).await;
    (fixture, repos)
}

#[tokio::test(start_paused = true)]
async fn lost_webhook_is_recovered_within_one_interval() {
    let fixture = Fixture::with_docs_site("").await;
    fixture.start_schedule();
    fixture.advance_clock(1).await;
    fixture.push_commit(DOCS, "main");
    fixture.advance_clock(65).await;
    let [payload] = fixture.list_payloads().try_into().unwrap();
    assert_eq!(payload.sha, fixture.get_head(DOCS));
    assert_eq!(payload.reason, DeployReason::Reconciler);
}

#[tokio::test(start_paused = true)]
async fn first_sight_deploys_or_adopts() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture
        .apply_config(&format!(
            "{TOKEN_CONFIG}{}{}",
            format_site("a", "ACME/docs", ""),
            format_site("b", "acme/docs", "first_sight = 'adopt'")
        ))
        .await;
    fixture.run_sweep().await;
    fixture.advance_clock(5).await;
    let [payload] = fixture.list_payloads().try_into().unwrap();
    assert_eq!(payload.site, "a");
    assert_eq!(payload.reason, DeployReason::FirstSight);
    assert_eq!(payload.previous_sha, None);
    assert_eq!(
        fixture.list_statuses().await.iter().map(|row| row.state).collect::<Vec<_>>(),
        [SiteState::Live, SiteState::Adopted]
    );
}

#[tokio::test(start_paused = true)]
async fn missing_repo_is_reported_and_deployed_once_it_exists() {
    let fixture = Fixture::new();
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/docs", ""))).await;
    let row = fixture.get_only_status().await;
    assert!(row.state == SiteState::Unreachable && row.detail.unwrap().contains("was not found"));
    fixture.create_repo("acme/docs");
    fixture.start_schedule();
    fixture.advance_clock(11 * 60).await;
    assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(DOCS)]);
}

#[tokio::test(start_paused = true)]
async fn budget_is_spent_on_the_least_recently_checked_repos() {
    let (fixture, _) = create_sites(7, "strategy = 'etag'\nbudget = 3").await;
    let mut requests = Vec::new();
    for _ in 0..7 {
        assert_eq!(fixture.run_sweep().await.deferred, 4);
        requests.extend(fixture.take_requests());
        assert_eq!(requests.len() % 3, 0);
    }
    assert_eq!(requests, [&requests[..7]; 3].concat());
    assert_eq!(requests.iter().collect::<BTreeSet<_>>().len(), 7);
    assert_eq!(
        fixture.app().installations.list_installations(None).await.unwrap().items[0].staleness_bound_s,
        Some(180)
    );
}

#[tokio::test(start_paused = true)]
async fn rate_limit_pauses_sweeps_and_workers_and_loses_no_push() {
    for is_primary in [true, false] {
        let (fixture, repos) = create_sites(5, "").await;
        let until = fixture.now() + Duration::from_mins(20);
        {
            let mut state = fixture.lock_state();
            let limits = state.github.installations.get_mut(&ROOT_INSTALLATION).unwrap();
            if is_primary {
                limits.quota.insert(Api::Rest, Quota { limit: 5000, remaining: 0, resets_at: until });
            } else {
                limits.throttled_until = until;
            }
        }
        fixture.push_commit(repos[4], "main");
        fixture.start_schedule();
        fixture.advance_clock(5).await;
        fixture.push_and_deliver(repos[0]).await;
        fixture.advance_clock(19 * 60).await;
        assert_eq!(fixture.take_requests().len(), 1);
        fixture.advance_clock(125).await;
        assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(repos[0]), fixture.get_head(repos[4])]);
    }
}

#[tokio::test(start_paused = true)]
async fn longer_interval_skips_ticks() {
    let (fixture, _) = create_sites(1, "interval = '5m'").await;
    fixture.start_schedule();
    fixture.advance_clock(31 * 60).await;
    assert_eq!(fixture.take_requests().iter().filter(|request| request.starts_with("head")).count(), 6);
}

#[tokio::test(start_paused = true)]
async fn sweep_falls_back_to_rest_while_graphql_is_rate_limited() {
    let (fixture, repos) = create_sites(20, "").await;
    let exhausted = Quota { limit: 5000, remaining: 0, resets_at: fixture.now() + Duration::from_hours(1) };
    fixture
        .lock_state()
        .github
        .installations
        .get_mut(&ROOT_INSTALLATION)
        .unwrap()
        .quota
        .insert(Api::Graphql, exhausted);
    fixture.push_commit(repos[19], "main");
    assert_eq!(fixture.run_sweep().await.checked, 20);
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(repos[19])]);
}

#[tokio::test(start_paused = true)]
async fn sweep_falls_back_to_rest_after_one_graphql_timeout() {
    let (fixture, _) = create_sites(20, "").await;
    fixture.inject_github_error("batch", 10, SourceError::Unavailable("502".into()));
    assert_eq!(fixture.run_sweep().await.checked, 20);
    assert_eq!(fixture.take_requests().iter().filter(|request| request.starts_with("batch")).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn sweeps_reserve_quota_for_pushes() {
    let (fixture, repos) = create_sites(300, "strategy = 'etag'").await;
    let low = Quota { limit: 5000, remaining: 1050, resets_at: fixture.now() + Duration::from_hours(1) };
    fixture.lock_state().github.installations.get_mut(&ROOT_INSTALLATION).unwrap().quota.insert(Api::Rest, low);
    for repo in &repos {
        fixture.push_commit(*repo, "main");
    }
    fixture.start_schedule();
    fixture.advance_clock(30 * 60).await;
    let head = fixture.push_and_deliver(repos[299]).await;
    fixture.advance_clock(10).await;
    assert!(fixture.list_deployed_commits().contains(&head));
    assert!(fixture.lock_state().github.installations[&ROOT_INSTALLATION].quota[&Api::Rest].remaining > 850);
}

#[tokio::test(start_paused = true)]
async fn repo_that_takes_over_the_name_during_a_sweep_is_not_deployed() {
    // Every tenth sweep also resolves the repo's name.
    for (sweep, millis) in (0..10).flat_map(|sweep| (100..500).step_by(50).map(move |millis| (sweep, millis))) {
        let fixture = Fixture::with_docs_site("").await;
        let schedule = fixture.start_schedule();
        tokio::time::sleep(Duration::from_millis(sweep * 60_000 + millis)).await;
        fixture.edit_repo(DOCS, |repo| repo.name = "acme/manual".into());
        fixture.create_repo("acme/docs");
        fixture.advance_clock(90).await;
        schedule.abort();
        assert_eq!(fixture.list_deployed_commits(), [], "{millis} ms into sweep {sweep}");
    }
}
