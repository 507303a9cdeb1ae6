//! Polling of the most recently pushed repos, while webhooks are being lost.

use headsync_config::SourceKind;
use headsync_model::{ROOT_INSTALLATION, RepoId};
use headsync_simulator::simulation::{APP_CONFIG, TOKEN_CONFIG, format_site, format_source};
use headsync_source::{Api, Quota};

use crate::fixture::{DOCS, Fixture};

const NO_DEBOUNCE: &str = "debounce = '0s'";

async fn create_fixture(github_table: &str, site_keys: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    let site = format_site("docs", "acme/docs", &format!("{NO_DEBOUNCE}\n{site_keys}"));
    fixture.apply_and_converge(&format!("{github_table}{site}")).await;
    fixture.lock_state().github.push_log.omission_rate = 0.0;
    fixture
}

/// Pushes without a webhook, and has a sweep find the push.
async fn lose_webhook(fixture: &Fixture, repo: RepoId) {
    fixture.push_commit(repo, "main");
    fixture.run_sweep().await;
    fixture.advance_clock(10).await;
}

/// No schedule runs, so only a poll can find the push.
async fn is_push_found_without_sweep(fixture: &Fixture, repo: RepoId) -> bool {
    fixture.push_commit(repo, "main");
    fixture.advance_clock(15).await;
    fixture.list_deployed_commits().contains(&fixture.get_head(repo))
}

async fn count_polls(fixture: &Fixture, seconds: u64) -> usize {
    fixture.take_requests();
    fixture.advance_clock(seconds).await;
    fixture.take_requests().iter().filter(|request| request.starts_with("recent")).count()
}

#[tokio::test(start_paused = true)]
async fn polling_starts_after_a_lost_webhook_and_stops_by_itself() {
    let fixture = create_fixture(TOKEN_CONFIG, "").await;
    fixture.push_and_deliver(DOCS).await;
    assert_eq!(count_polls(&fixture, 300).await, 0);

    lose_webhook(&fixture, DOCS).await;
    assert!(is_push_found_without_sweep(&fixture, DOCS).await);
    assert!((50..120).contains(&count_polls(&fixture, 21 * 60).await));
    assert_eq!(count_polls(&fixture, 3600).await, 0);
}

#[tokio::test(start_paused = true)]
async fn late_webhook_does_not_count_as_lost() {
    let fixture = create_fixture(TOKEN_CONFIG, "").await;
    let webhook = fixture.push_commit(DOCS, "main");
    fixture.run_sweep().await;
    fixture.advance_clock(5).await;
    fixture.deliver_and_wait(webhook).await;
    assert_eq!(count_polls(&fixture, 300).await, 0);
    assert_eq!(fixture.list_deployed_commits(), [fixture.get_head(DOCS)]);
}

#[tokio::test(start_paused = true)]
async fn source_without_a_webhook_is_polled_until_it_has_one() {
    let fixture = create_fixture("[github]\n", "").await;
    let schedule = fixture.start_schedule();
    fixture.advance_clock(3600).await;
    assert!((29..=31).contains(&count_polls(&fixture, 300).await));

    fixture.apply_config(&format!("{TOKEN_CONFIG}{}", format_site("docs", "acme/docs", NO_DEBOUNCE))).await;
    fixture.advance_clock(4 * 60).await;
    assert_eq!(count_polls(&fixture, 300).await, 0);
    schedule.abort();
}

#[tokio::test(start_paused = true)]
async fn polling_can_be_turned_off() {
    let fixture = create_fixture("[github]\n[reconcile]\nfast_polling = false\n", "").await;
    lose_webhook(&fixture, DOCS).await;
    assert_eq!(count_polls(&fixture, 300).await, 0);
}

#[tokio::test(start_paused = true)]
async fn poll_finds_another_branch_and_a_tag() {
    for site_keys in ["branch = 'next'", "tag = 'v*'"] {
        let fixture = create_fixture("[github]\n", site_keys).await;
        fixture.advance_clock(30).await;
        let now = fixture.now();
        let commit = {
            let github = &mut fixture.lock_state().github;
            let commit = github.create_commit(None);
            github.move_branch(DOCS, "next", Some(commit.clone()), now);
            github.move_tag(DOCS, "v1.0.0", Some(commit.clone()), now);
            commit
        };
        fixture.advance_clock(20).await;
        assert_eq!(fixture.list_deployed_commits(), [commit], "{site_keys}");
    }
}

#[tokio::test(start_paused = true)]
async fn polls_leave_the_reserve_of_the_quota() {
    let fixture = create_fixture(TOKEN_CONFIG, "").await;
    let quota = Quota { limit: 5000, remaining: 900, resets_at: fixture.now() + std::time::Duration::from_mins(10) };
    fixture.lock_state().github.installations.get_mut(&ROOT_INSTALLATION).unwrap().quota.insert(Api::Graphql, quota);
    lose_webhook(&fixture, DOCS).await;
    assert_eq!(count_polls(&fixture, 9 * 60).await, 0);
    assert!(count_polls(&fixture, 3 * 60).await > 0, "polling resumes once the quota has reset");
}

#[tokio::test(start_paused = true)]
async fn sweep_restarts_polling_after_its_timer_was_lost() {
    let fixture = create_fixture(TOKEN_CONFIG, "").await;
    lose_webhook(&fixture, DOCS).await;
    fixture.lock_state().faults.message_lost = 1.0;
    fixture.advance_clock(30).await;
    fixture.lock_state().faults.message_lost = 0.0;
    assert_eq!(count_polls(&fixture, 30).await, 0);
    fixture.run_sweep().await;
    assert!(count_polls(&fixture, 60).await > 2);
}

#[tokio::test(start_paused = true)]
async fn large_app_polls_only_an_installation_that_keeps_losing_webhooks() {
    let fixture = Fixture::new();
    let repo = {
        let github = &mut fixture.lock_state().github;
        (1..=101).for_each(|id| _ = github.install_app(id, &format!("owner-{id}")));
        github.push_log.omission_rate = 0.0;
        github.create_repo("owner-1/docs", 1)
    };
    fixture.apply_and_converge(&format!("{APP_CONFIG}{}", format_site("fleet", "*/*", NO_DEBOUNCE))).await;
    for _ in 0..3 {
        lose_webhook(&fixture, repo).await;
    }
    assert_eq!(count_polls(&fixture, 60).await, 0);
    lose_webhook(&fixture, repo).await;
    assert!(is_push_found_without_sweep(&fixture, repo).await);
}

#[tokio::test(start_paused = true)]
async fn gitea_is_polled_and_gitlab_is_not() {
    for (kind, is_polled) in [(SourceKind::Gitea, true), (SourceKind::GitLab, false)] {
        let fixture = Fixture::new();
        fixture.add_host("forge", kind);
        let repo = fixture.lock_state().get_host_mut("forge").create_repo("acme/docs", ROOT_INSTALLATION);
        fixture.lock_state().get_host_mut("forge").push_log.omission_rate = 0.0;
        let site = format_site("docs", "acme/docs", &format!("source = 'forge'\n{NO_DEBOUNCE}"));
        fixture.apply_and_converge(&(format_source("forge", kind) + &site)).await;
        let push_commit = || {
            let now = fixture.now();
            let mut state = fixture.lock_state();
            let host = state.get_host_mut("forge");
            let parent = host.repos[&repo].get_head("main").cloned();
            let commit = host.create_commit(parent.as_ref());
            host.move_branch(repo, "main", Some(commit.clone()), now);
            commit
        };
        push_commit();
        fixture.run_sweep().await;
        fixture.advance_clock(10).await;
        let commit = push_commit();
        fixture.advance_clock(15).await;
        assert_eq!(fixture.list_deployed_commits().contains(&commit), is_polled, "{kind}");
    }
}
