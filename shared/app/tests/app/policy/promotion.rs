//! `require.site` and `require.soak`.

use std::time::Duration;

use headsync_app::SiteCommand;
use headsync_config::Config;
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{CommandOrigin, Gate, RepoId};
use headsync_simulator::simulation::{HOOK_TARGET, TOKEN_CONFIG, format_site};

use crate::fixture::{CALLBACK_CONFIRMATION, DOCS, Fixture};

const SOAK: Duration = Duration::from_mins(10);

fn format_pipeline(repo: &str, staging_keys: &str) -> String {
    let staging = format_site("staging", repo, &format!("first_sight = 'deploy'\n{staging_keys}"));
    let production =
        format_site("production", repo, "first_sight = 'deploy'\nrequire = { site = 'staging', soak = '10m' }");
    format!("{TOKEN_CONFIG}{staging}{production}")
}

/// Both sites are live on the first commit of each repo, and the schedule is running.
async fn create_pipeline(repo: &str, staging_keys: &str) -> (Fixture, RepoId) {
    let fixture = Fixture::new();
    let [_, other_repo] = ["acme/docs", "acme/shop"].map(|name| fixture.create_repo(name));
    fixture.apply_config(&format_pipeline(repo, staging_keys)).await;
    fixture.start_schedule();
    fixture.advance_clock(900).await;
    assert!(fixture.list_site_commits("production").contains(&fixture.get_head(DOCS)));
    fixture.lock_state().targets.calls.clear();
    (fixture, other_repo)
}

#[tokio::test(start_paused = true)]
async fn commit_is_promoted_after_it_has_soaked_on_staging() {
    let (fixture, _) = create_pipeline("acme/docs", "").await;
    let commit = fixture.push_and_wait().await;
    let block = fixture.assert_blocked("production", &commit, Gate::Soak).await;
    fixture.advance_clock(600).await;

    let [staging, production] = fixture.list_calls().try_into().unwrap();
    let soak_end = staging.ended_at + SOAK;
    let tolerance = soak_end..soak_end + Duration::from_secs(10);
    assert!(tolerance.contains(&block.until.unwrap()), "{block:?}");
    assert!(tolerance.contains(&production.started_at), "{production:?}");
    fixture.assert_live("production", &commit).await;
}

#[tokio::test(start_paused = true)]
async fn commit_that_staging_has_not_confirmed_is_not_promoted() {
    // The build succeeds but its callback is lost, or the build fails.
    for is_broken in [false, true] {
        let (fixture, _) = create_pipeline("acme/docs", CALLBACK_CONFIRMATION).await;
        fixture.lock_state().faults.callback_lost = if is_broken { 0.0 } else { 1.0 };
        let commit = fixture.push_and_deliver(DOCS).await;
        if is_broken {
            fixture.break_commit("staging", &commit);
        }
        fixture.advance_clock(1800).await;
        fixture.assert_blocked("production", &commit, Gate::Promotion).await;
        assert_eq!(fixture.list_site_commits("production"), []);
    }
}

#[tokio::test(start_paused = true)]
async fn commit_that_staging_only_adopted_is_not_promoted() {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture.apply_config(&format_pipeline("acme/docs", "").replacen("'deploy'", "'adopt'", 1)).await;
    fixture.run_schedule(900).await;
    fixture.assert_blocked("production", &fixture.get_head(DOCS), Gate::Promotion).await;
    assert_eq!(fixture.list_deployed_commits(), []);
}

#[tokio::test(start_paused = true)]
async fn commit_that_staging_rolled_back_during_its_soak_is_not_promoted() {
    let (fixture, _) = create_pipeline("acme/docs", "").await;
    let bad = fixture.push_and_wait().await;
    fixture.advance_clock(300).await;
    fixture.send_command_and_wait("staging", SiteCommand::Rollback).await;
    fixture.advance_clock(1800).await;
    fixture.assert_blocked("production", &bad, Gate::Promotion).await;

    let fix = fixture.push_and_wait().await;
    fixture.send_command_and_wait("staging", SiteCommand::Resume).await;
    fixture.advance_clock(620).await;
    assert_eq!(fixture.list_site_commits("production"), [fix]);
}

#[tokio::test(start_paused = true)]
async fn rollback_of_staging_does_not_move_production_back() {
    let (fixture, _) = create_pipeline("acme/docs", "").await;
    let commit = fixture.push_and_wait().await;
    fixture.advance_clock(620).await;
    fixture.send_command_and_wait("staging", SiteCommand::Rollback).await;
    fixture.advance_clock(1800).await;
    fixture.assert_live("production", &commit).await;
    assert_eq!(fixture.list_site_commits("production"), [commit]);
}

#[tokio::test(start_paused = true)]
async fn pushes_that_are_faster_than_the_soak_do_not_starve_production() {
    // Four or thirty commits are soaking at any time.
    for interval_seconds in [150, 20] {
        let (fixture, _) = create_pipeline("acme/docs", "").await;
        let mut commits = Vec::new();
        for _ in 0..SOAK.as_secs() / interval_seconds + 5 {
            commits.push(fixture.push_and_deliver(DOCS).await);
            fixture.advance_clock(interval_seconds).await;
        }
        assert_eq!(fixture.list_site_commits("production"), commits[..5]);
    }
}

#[tokio::test(start_paused = true)]
async fn sites_with_patterns_pair_by_repo() {
    let (fixture, shop) = create_pipeline("acme/*", "").await;
    let selector = RolloutSelector { repo: Some("acme/docs".into()), pr: None };
    fixture
        .app()
        .site_commands
        .execute("staging", &selector, &SiteCommand::Pause, &CommandOrigin::default())
        .await
        .unwrap();
    // Both repos get the same commit, as a fork does, but staging deploys it only for one.
    let commit = fixture.push_and_deliver(DOCS).await;
    let webhook = fixture.lock_state().github.move_branch(shop, "main", Some(commit.clone()), fixture.now());
    fixture.deliver_webhook(&webhook).await;
    fixture.advance_clock(900).await;

    let promoted = fixture.list_payloads().into_iter().filter(|payload| payload.site == "production");
    assert_eq!(Vec::from_iter(promoted.map(|payload| (payload.repo_id, payload.sha))), [(shop, commit)]);
}

#[test]
fn cycles_and_targets_that_build_a_branch_are_configuration_errors() {
    let get_error = |sites: &[(&str, &str)]| {
        let tables: String = sites.iter().map(|(name, keys)| format_site(name, "acme/docs", keys)).collect();
        Config::parse(&format!("{TOKEN_CONFIG}{tables}")).map(drop).unwrap_err().to_string()
    };
    let cycle = get_error(&[("staging", "require.site = 'production'"), ("production", "require.site = 'staging'")]);
    assert!(cycle.contains("cycle") && cycle.contains("staging"), "{cycle}");
    let hook = get_error(&[("staging", ""), ("production", &format!("require.site = 'staging'\n{HOOK_TARGET}"))]);
    assert!(hook.contains("hook") && hook.contains("commit"), "{hook}");
}

#[tokio::test(start_paused = true)]
async fn pinned_commit_that_is_ahead_of_the_branch_does_not_soak_after_staging_resumes() {
    for is_required_during_pin in [true, false] {
        let (fixture, _) = create_pipeline("acme/docs", "").await;
        if !is_required_during_pin {
            fixture
                .apply_config(
                    &format_pipeline("acme/docs", "").replace("site = 'staging', soak = '10m'", "approval = true"),
                )
                .await;
            fixture.advance_clock(120).await;
        }
        fixture.send_command_and_wait("staging", SiteCommand::Pause).await;
        let head = fixture.push_and_wait().await;
        let pinned = fixture.lock_state().github.create_commit(Some(&head));
        fixture.lock_state().github.move_branch(DOCS, "feature", Some(pinned.clone()), fixture.now());
        fixture.send_command_and_wait("staging", SiteCommand::Pin(pinned.to_string())).await;
        fixture.apply_config(&format_pipeline("acme/docs", "")).await;
        fixture.advance_clock(120).await;
        fixture.send_command_and_wait("staging", SiteCommand::Resume).await;
        fixture.send_command_and_wait("staging", SiteCommand::Pause).await;
        assert_eq!(fixture.list_site_commits("staging"), [pinned.clone(), head]);

        fixture.deliver_and_wait(fixture.move_main(Some(&pinned))).await;
        fixture.advance_clock(900).await;
        fixture.assert_blocked("production", &pinned, Gate::Promotion).await;
    }
}
