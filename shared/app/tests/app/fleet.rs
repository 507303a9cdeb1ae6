//! Site patterns and App installations, with many repos.

use std::time::Duration;

use headsync_app::{ReceiveOutcome, SiteCommand, SiteState, SiteStatus, StatusFilter};
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{CommandOrigin, Failure, FailureKind, InstallationId, RepoId, WebhookEvent};
use headsync_simulator::checker::check_no_repo_activity;
use headsync_simulator::simulation::{APP_CONFIG, TOKEN_CONFIG, format_site};
use headsync_source::{Api, SourceError};
use headsync_targets::DeployOutcome;

use crate::fixture::Fixture;

const ACME: InstallationId = 1;

#[derive(Clone, Copy, PartialEq)]
enum WebhookDelivery {
    Delivered,
    Lost,
}

fn install_with_repos(fixture: &Fixture, id: InstallationId, account: &str, repo_count: usize) -> Vec<RepoId> {
    let github = &mut fixture.lock_state().github;
    github.install_app(id, account);
    (0..repo_count).map(|index| github.create_repo(&format!("{account}/r{index}"), id)).collect()
}

async fn create_acme_fleet(repo_count: usize, pattern: &str, reconcile: &str) -> (Fixture, Vec<RepoId>) {
    let fixture = Fixture::new();
    let repos = install_with_repos(&fixture, ACME, "acme", repo_count);
    fixture
        .apply_and_converge(&format!("{APP_CONFIG}[reconcile]\n{reconcile}\n{}", format_site("fleet", pattern, "")))
        .await;
    (fixture, repos)
}

/// Makes headsync detect `event`: through its webhook or, if the webhook is lost, through sweeps.
async fn wait_for_detection(fixture: &Fixture, event: WebhookEvent, delivery: WebhookDelivery) {
    if delivery == WebhookDelivery::Delivered {
        let webhook = fixture.lock_state().github.create_webhook(event);
        assert_eq!(fixture.deliver_webhook(&webhook).await, Some(ReceiveOutcome::Stored));
        fixture.advance_clock(15).await;
        return;
    }
    let schedule = fixture.start_schedule();
    fixture.advance_clock(10 * 60 + 15).await;
    schedule.abort();
}

async fn get_repo_status(fixture: &Fixture, repo: RepoId) -> SiteStatus {
    fixture.list_statuses().await.into_iter().find(|row| row.repo_id == Some(repo)).unwrap()
}

#[tokio::test(start_paused = true)]
async fn connecting_five_thousand_repos_starts_no_build_and_uses_little_quota() {
    let fixture = Fixture::new();
    let repos = install_with_repos(&fixture, ACME, "acme", 5000);
    fixture.apply_config(&format!("{APP_CONFIG}{}", format_site("fleet", "acme/*", ""))).await;
    fixture.start_schedule();
    fixture.advance_clock(150).await;
    assert_eq!(fixture.list_statuses().await.iter().filter(|row| row.state == SiteState::Adopted).count(), 5000);
    assert_eq!(fixture.list_deployed_commits(), []);

    // A second site on another branch rescans every repo.
    fixture
        .apply_config(&format!(
            "{APP_CONFIG}{}{}",
            format_site("fleet", "acme/*", ""),
            format_site("next", "*/*", "branch = 'next'")
        ))
        .await;
    fixture.advance_clock(300).await;
    let head = fixture.push_and_deliver(repos[0]).await;
    fixture.advance_clock(5).await;
    assert_eq!(fixture.list_deployed_commits(), [head]);
    assert_eq!(fixture.list_statuses().await.len(), 10_000);
    let quota = fixture.lock_state().github.installations[&ACME].quota[&Api::Rest];
    assert!(quota.limit - quota.remaining < 150, "{quota:?}");
}

#[tokio::test(start_paused = true)]
async fn idle_sweeps_of_a_thousand_repos_stay_cheap_as_tokens_rotate() {
    let (fixture, _) = create_acme_fleet(1000, "*/*", "").await;
    let before = fixture.lock_state().usage.clone();
    let mut token_request_count = 0;
    fixture.start_schedule();
    for _ in 0..130 {
        fixture.advance_clock(60).await;
        let requests = fixture.take_requests();
        assert!((10..=15).contains(&requests.len()), "{requests:?}");
        token_request_count += requests.iter().filter(|request| request.starts_with("create_token")).count();
    }
    assert_eq!(check_no_repo_activity(&before, &fixture.lock_state().usage), None);
    assert_eq!(token_request_count, 2);
}

#[tokio::test(start_paused = true)]
async fn new_installation_is_adopted_and_repo_added_later_is_deployed() {
    for delivery in [WebhookDelivery::Delivered, WebhookDelivery::Lost] {
        let (fixture, _) = create_acme_fleet(1, "*/*", "").await;
        let initial_repos = install_with_repos(&fixture, 2, "beta", 3);
        wait_for_detection(&fixture, WebhookEvent::Installation(2), delivery).await;
        assert_eq!(get_repo_status(&fixture, initial_repos[2]).await.state, SiteState::Adopted);
        assert_eq!(fixture.list_deployed_commits(), []);

        let added = fixture.lock_state().github.create_repo("beta/new", 2);
        wait_for_detection(&fixture, WebhookEvent::Installation(2), delivery).await;
        assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(added)]);
    }
}

#[tokio::test(start_paused = true)]
async fn suspension_blocks_every_site_and_missed_pushes_deploy_afterwards() {
    for delivery in [WebhookDelivery::Delivered, WebhookDelivery::Lost] {
        let (fixture, repos) = create_acme_fleet(12, "acme/*", "").await;
        let set_suspended =
            |suspended| fixture.lock_state().github.installations.get_mut(&ACME).unwrap().suspended = suspended;
        set_suspended(true);
        fixture.push_commit(repos[3], "main");
        wait_for_detection(&fixture, WebhookEvent::Installation(ACME), delivery).await;
        let details: Vec<_> = fixture.list_statuses().await.into_iter().map(|row| row.detail).collect();
        assert_eq!(details, vec![Some("the App's installation is suspended".to_owned()); 12]);

        set_suspended(false);
        wait_for_detection(&fixture, WebhookEvent::Installation(ACME), delivery).await;
        assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(repos[3])]);
        assert_eq!(get_repo_status(&fixture, repos[0]).await.state, SiteState::Adopted);
    }
}

#[tokio::test(start_paused = true)]
async fn removed_repo_is_unreachable_and_is_unlisted_after_a_week() {
    for delivery in [WebhookDelivery::Delivered, WebhookDelivery::Lost] {
        let (fixture, repos) = create_acme_fleet(2, "acme/*", "").await;
        fixture.lock_state().github.assign_repo(repos[0], None);
        wait_for_detection(&fixture, WebhookEvent::Installation(ACME), delivery).await;
        assert_eq!(get_repo_status(&fixture, repos[0]).await.state, SiteState::Unreachable);

        fixture.advance_clock(7 * 24 * 3600).await;
        wait_for_detection(&fixture, WebhookEvent::Installation(ACME), WebhookDelivery::Lost).await;
        assert_eq!(fixture.get_only_status().await.repo_id, Some(repos[1]));
        assert_eq!(fixture.lock_state().usage.deletes, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn reinstalled_app_resumes_its_sites() {
    let (fixture, repos) = create_acme_fleet(1, "acme/*", "").await;
    fixture.lock_state().github.installations.remove(&ACME);
    wait_for_detection(&fixture, WebhookEvent::Installation(ACME), WebhookDelivery::Delivered).await;
    assert_eq!(fixture.get_only_status().await.detail.as_deref(), Some("the App's installation was removed"));

    fixture.push_commit(repos[0], "main");
    install_with_repos(&fixture, 2, "acme", 0);
    fixture.lock_state().github.assign_repo(repos[0], Some(2));
    wait_for_detection(&fixture, WebhookEvent::Installation(2), WebhookDelivery::Delivered).await;
    assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(repos[0])]);
}

#[tokio::test(start_paused = true)]
async fn transferred_repo_deploys_only_while_it_matches_the_pattern() {
    for (pattern, state) in [("*/*", SiteState::Live), ("acme/*", SiteState::Unreachable)] {
        for delivery in [WebhookDelivery::Delivered, WebhookDelivery::Lost] {
            let (fixture, repos) = create_acme_fleet(1, pattern, "").await;
            install_with_repos(&fixture, 2, "beta", 0);
            fixture.lock_state().github.assign_repo(repos[0], Some(2));
            let transfer = fixture.edit_repo(repos[0], |repo| repo.name = "beta/r0".into());
            fixture.push_commit(repos[0], "main");
            wait_for_detection(&fixture, transfer.event, delivery).await;
            let row = fixture.get_only_status().await;
            assert_eq!(row.state, state);
            assert_eq!(row.repo, "beta/r0");
            assert_eq!(fixture.list_deployed_commits().len(), usize::from(state == SiteState::Live));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn pattern_skips_an_archived_repo_until_it_is_unarchived() {
    for delivery in [WebhookDelivery::Delivered, WebhookDelivery::Lost] {
        let fixture = Fixture::new();
        let repos = install_with_repos(&fixture, ACME, "acme", 2);
        fixture.edit_repo(repos[0], |repo| repo.archived = true);
        fixture.apply_and_converge(&format!("{APP_CONFIG}{}", format_site("fleet", "acme/*", ""))).await;
        assert_eq!(fixture.get_only_status().await.repo_id, Some(repos[1]));
        wait_for_detection(&fixture, fixture.edit_repo(repos[0], |repo| repo.archived = false).event, delivery).await;
        assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(repos[0])]);
    }
}

#[tokio::test(start_paused = true)]
async fn small_budget_prioritizes_active_repos_and_meets_its_staleness_bound() {
    let (fixture, repos) = create_acme_fleet(2000, "acme/*", "budget = 5").await;
    fixture.start_schedule();
    fixture.push_and_deliver(repos[0]).await;
    fixture.advance_clock(185).await;
    let bound = fixture.app().installations.list_installations(None).await.unwrap().items[0].staleness_bound_s.unwrap();
    assert!((300..=420).contains(&bound), "{bound}");

    for _ in 0..4 {
        fixture.push_commit(repos[0], "main");
        fixture.advance_clock(65).await;
        assert_eq!(fixture.list_deployed_commits().last(), Some(&fixture.get_head(repos[0])));
    }
    let idle_repos: Vec<_> = repos.iter().skip(50).step_by(100).collect();
    for repo in &idle_repos {
        fixture.push_commit(**repo, "main");
    }
    fixture.advance_clock(bound + 10).await;
    assert!(idle_repos.iter().all(|repo| fixture.list_deployed_commits().contains(&fixture.get_head(**repo))));
}

#[tokio::test(start_paused = true)]
async fn sweeps_are_sharded_and_an_unavailable_installation_blocks_no_other() {
    let fixture = Fixture::new();
    let repos: Vec<_> = (1..=700).map(|id| install_with_repos(&fixture, id, &format!("c{id}"), 1)[0]).collect();
    fixture.apply_config(&format!("{APP_CONFIG}{}", format_site("fleet", "*/*", ""))).await;
    fixture.start_schedule();
    for _ in 0..8 {
        fixture.advance_clock(60).await;
        assert!(fixture.take_requests().iter().filter(|request| request.starts_with("create_token")).count() <= 180);
    }
    fixture.lock_state().github.installations.get_mut(&1).unwrap().down_until = jiff::Timestamp::MAX;
    for repo in &repos {
        fixture.push_commit(*repo, "main");
    }
    assert_eq!(fixture.run_sweep().await.queued, 3);
    fixture.advance_clock(20).await;
    assert_eq!(fixture.list_deployed_commits().len(), 699);
}

#[tokio::test(start_paused = true)]
async fn failed_delivery_is_redelivered_at_most_three_times_and_only_if_needed() {
    let (fixture, repos) = create_acme_fleet(2, "acme/*", "").await;
    let superseded = fixture.push_commit(repos[0], "main");
    fixture.drop_webhook(&superseded);
    fixture.advance_clock(1).await;
    fixture.push_and_deliver(repos[0]).await;
    fixture.advance_clock(10).await;
    fixture.drop_webhook(&fixture.edit_repo(repos[1], |repo| repo.name = "acme/renamed".into()));
    fixture.lock_state().github.is_outage = true;
    fixture.start_schedule();
    fixture.advance_clock(2 * 3600).await;
    assert_eq!(fixture.take_requests().iter().filter(|request| *request == "redeliver").count(), 3);
}

#[tokio::test(start_paused = true)]
async fn with_rules_every_lost_push_is_redelivered_from_a_long_log_despite_api_errors() {
    let (fixture, repos) = create_acme_fleet(1, "acme/*", "").await;
    fixture
        .apply_config_with_rules(
            &format!("{APP_CONFIG}[router]\nrules = 'r'\n{}", format_site("fleet", "acme/*", "")),
            Some("DROP"),
        )
        .await;
    let lost: Vec<_> = (0..30).map(|_| fixture.push_commit(repos[0], "main")).collect();
    for webhook in &lost {
        fixture.drop_webhook(webhook);
    }
    fixture.advance_clock(1).await;
    fixture.push_and_deliver(repos[0]).await;
    let delivered = fixture.lock_state().github.delivery_log.last().unwrap().clone();
    fixture.lock_state().github.delivery_log.extend(vec![delivered; 10_000]);
    fixture.lock_state().faults.source_error = 0.2;
    fixture.start_schedule();
    fixture.advance_clock(3600).await;
    for webhook in &lost {
        assert_eq!(fixture.deliver_webhook(webhook).await, Some(ReceiveOutcome::Duplicate));
    }
}

#[tokio::test(start_paused = true)]
async fn behind_filter_lists_each_site_once_across_pages() {
    let (fixture, repos) = create_acme_fleet(2100, "acme/*", "").await;
    fixture.apply_config(&format!("{APP_CONFIG}{}", format_site("fleet", "acme/*", "retry.attempts = 1"))).await;
    fixture.set_response("fleet", 0, Err(Failure::refused("500")));
    for repo in repos[..2050].iter() {
        fixture.push_commit(*repo, "main");
    }
    fixture.run_sweep().await;
    fixture.advance_clock(30).await;
    fixture.set_response("fleet", 25, Ok(DeployOutcome::Live));
    for repo in repos[2050..].iter() {
        fixture.push_commit(*repo, "main");
    }
    fixture.run_sweep().await;
    fixture.advance_clock(5).await;

    let filter = StatusFilter { behind: true, ..Default::default() };
    let first = fixture.app().status.list_sites(&filter, None).await.unwrap();
    let second = fixture.app().status.list_sites(&filter, first.next.as_deref()).await.unwrap();
    let mut listed: Vec<_> = first.items.iter().chain(&second.items).filter_map(|row| row.repo_id).collect();
    listed.sort_unstable();
    assert_eq!(listed, repos);
    assert_eq!(second.next, None);
}

#[tokio::test(start_paused = true)]
async fn staleness_gauge_finds_the_oldest_site_among_thousands_due_earlier() {
    let (fixture, repos) = create_acme_fleet(2600, "acme/*", "").await;
    let respond_with_retry_after = |minutes| {
        let kind = FailureKind::Refused { retry_after: Some(Duration::from_mins(minutes)) };
        fixture.set_response("fleet", 0, Err(Failure { error: "429".into(), kind, is_outage: true }));
    };
    respond_with_retry_after(60);
    fixture.push_and_deliver(repos[0]).await;
    fixture.advance_clock(600).await;
    respond_with_retry_after(20);
    for repo in &repos[1..] {
        fixture.push_and_deliver(*repo).await;
    }
    fixture.advance_clock(5).await;
    fixture.run_sweep().await;
    assert!(fixture.metrics.take_values()["oldest_stale_seconds"] > 600);
}

#[tokio::test(start_paused = true)]
async fn personal_token_discovers_repos_and_can_be_replaced_by_an_app() {
    let fixture = Fixture::new();
    let repo = fixture.create_repo("acme/docs");
    fixture.create_repo("other/docs");
    fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{}", format_site("fleet", "acme/*", ""))).await;
    assert_eq!(fixture.get_only_status().await.state, SiteState::Adopted);

    install_with_repos(&fixture, ACME, "acme", 0);
    fixture.lock_state().github.assign_repo(repo, Some(ACME));
    fixture.apply_and_converge(&format!("{APP_CONFIG}{}", format_site("fleet", "acme/*", ""))).await;
    fixture.push_commit(repo, "main");
    fixture.run_sweep().await;
    fixture.advance_clock(10).await;
    assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(repo)]);
}

#[tokio::test(start_paused = true)]
async fn new_token_that_is_not_yet_accepted_is_retried_and_not_replaced() {
    let (fixture, repos) = create_acme_fleet(1, "acme/*", "").await;
    fixture.advance_clock(2 * 3600).await;
    fixture.inject_github_error("head", 0, SourceError::Unauthorized("401".into()));
    let head = fixture.push_and_deliver(repos[0]).await;
    fixture.advance_clock(3).await;
    fixture.lock_state().github.injected_errors.clear();
    fixture.advance_clock(10).await;
    let token_request_count =
        fixture.take_requests().iter().filter(|request| request.starts_with("create_token")).count();
    assert_eq!(fixture.list_deployed_commits(), [head]);
    assert_eq!(token_request_count, 1);
}

#[tokio::test(start_paused = true)]
async fn page_of_pending_sites_reads_a_bounded_part_of_the_due_index() {
    let (fixture, repos) = create_acme_fleet(5000, "acme/*", "").await;
    fixture
        .apply_config(&format!("{APP_CONFIG}{}", format_site("fleet", "acme/*", "debounce = '1h'\nmax_wait = '1h'")))
        .await;
    for repo in &repos {
        fixture.push_commit(*repo, "main");
    }
    fixture.run_sweep().await;
    fixture.advance_clock(60).await;

    let filter = StatusFilter { behind: true, ..Default::default() };
    let mut listed = Vec::new();
    let mut cursor = None;
    while listed.is_empty() || cursor.is_some() {
        let before = fixture.lock_state().usage.due_entries;
        let page = fixture.app().status.list_sites(&filter, cursor.as_deref()).await.unwrap();
        assert!(fixture.lock_state().usage.due_entries - before < 3000);
        listed.extend(page.items.iter().filter_map(|row| row.repo_id));
        cursor = page.next;
    }
    listed.sort_unstable();
    assert_eq!(listed, repos);
}

#[tokio::test(start_paused = true)]
async fn pausing_a_removed_repo_clears_the_unreachable_alarm() {
    let (fixture, repos) = create_acme_fleet(2, "acme/*", "").await;
    fixture.lock_state().github.assign_repo(repos[0], None);
    wait_for_detection(&fixture, WebhookEvent::Installation(ACME), WebhookDelivery::Delivered).await;
    let names = ["unreachable_sites", "stalled_sites", "oldest_stale_seconds"];
    assert_eq!(fixture.read_metrics_after(60, names).await, [1, 0, 0]);

    let row = get_repo_status(&fixture, repos[0]).await;
    let selector = RolloutSelector { repo: Some(row.repo), pr: None };
    fixture
        .app()
        .site_commands
        .execute(&row.site, &selector, &SiteCommand::Pause, &CommandOrigin::default())
        .await
        .unwrap();
    assert_eq!(fixture.read_metrics_after(60, names).await, [0, 0, 0]);
}
