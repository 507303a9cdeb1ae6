//! `require.checks`.

use headsync_app::{SiteCommand, TriggerTiming};
use headsync_config::SourceKind;
use headsync_model::{DeployReason, Failure, Gate, ROOT_INSTALLATION};
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site, format_source};
use headsync_source::CheckState::{Failure as Failed, Pending, Skipped, Success};
use headsync_source::SourceError;
use headsync_targets::DeployOutcome;

use crate::fixture::{DOCS, Fixture};
use crate::policy::helpers::BUILD_CHECK;

#[tokio::test(start_paused = true)]
async fn commit_is_deployed_when_every_required_check_has_succeeded() {
    let fixture = Fixture::with_docs_site("require.checks = ['build', 'test']").await;
    let commit = fixture.push_and_wait().await;
    fixture.report_check(&commit, "lint", Failed).await;
    fixture.report_check(&commit, "build", Success).await;
    fixture.report_check(&commit, "test", Pending).await;
    let block = fixture.assert_blocked("docs", &commit, Gate::Checks).await;
    assert!(block.detail.contains("test"), "{block:?}");
    assert_eq!(fixture.list_deployed_commits(), []);

    fixture.report_check(&commit, "test", Success).await;
    fixture.assert_live("docs", &commit).await;
    assert_eq!(fixture.list_deployed_commits(), [commit]);
}

#[tokio::test(start_paused = true)]
async fn check_that_is_absent_or_skipped_does_not_pass() {
    for keys in [BUILD_CHECK, "require.checks = true"] {
        let fixture = Fixture::with_checked_site(keys).await;
        let commit = fixture.push_and_wait().await;
        fixture.run_schedule(3600).await;
        fixture.assert_blocked("docs", &commit, Gate::Checks).await;
        fixture.report_check(&commit, "build", Skipped).await;
        fixture.assert_blocked("docs", &commit, Gate::Checks).await;
        assert_eq!(fixture.list_deployed_commits(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn sweep_finds_a_result_whose_webhook_was_lost_on_each_source() {
    for (kind, strategy) in [
        (SourceKind::GitHub, "batch"),
        (SourceKind::GitHub, "etag"),
        (SourceKind::Gitea, "auto"),
        (SourceKind::GitLab, "auto"),
    ] {
        let fixture = Fixture::new();
        let mut config = format!("{TOKEN_CONFIG}[reconcile]\nstrategy = '{strategy}'\n");
        let source = if kind == SourceKind::GitHub { "github" } else { "forge" };
        if kind != SourceKind::GitHub {
            fixture.add_host(source, kind);
            config += &format_source(source, kind);
        }
        let repo = fixture.lock_state().get_host_mut(source).create_repo("acme/docs", ROOT_INSTALLATION);
        config += &format_site("docs", "acme/docs", &format!("source = '{source}'\n{BUILD_CHECK}"));
        fixture.apply_and_converge(&config).await;
        let commit = fixture.lock_state().get_host(source).repos[&repo].get_head("main").unwrap().clone();
        fixture.assert_blocked("docs", &commit, Gate::Checks).await;

        fixture.lock_state().get_host_mut(source).set_check(repo, &commit, "build", Success, fixture.now());
        fixture.run_schedule(90).await;
        assert_eq!(fixture.list_deployed_commits(), [commit], "{kind} with {strategy}");
    }
}

#[tokio::test(start_paused = true)]
async fn pushes_that_are_faster_than_ci_do_not_starve_the_site() {
    // With a push every 20 seconds, CI takes one minute or ten minutes.
    for pending_count in [3, 30] {
        let fixture = Fixture::with_checked_site(BUILD_CHECK).await;
        let mut commits = Vec::new();
        for index in 0..pending_count + 10 {
            commits.push(fixture.push_and_deliver(DOCS).await);
            if index >= pending_count {
                fixture.deliver_webhook(&fixture.set_check(&commits[index - pending_count], "build", Success)).await;
            }
            fixture.advance_clock(20).await;
        }
        assert_eq!(fixture.list_deployed_commits(), commits[..10]);
        fixture.assert_blocked("docs", commits.last().unwrap(), Gate::Checks).await;
    }
}

#[tokio::test(start_paused = true)]
async fn late_green_result_does_not_move_the_site_back() {
    let fixture = Fixture::with_checked_site(BUILD_CHECK).await;
    let older = fixture.push_and_wait().await;
    let newer = fixture.push_and_wait().await;
    fixture.report_check(&newer, "build", Success).await;
    fixture.report_check(&older, "build", Success).await;
    // Nor does a red rerun of the live commit.
    fixture.report_check(&newer, "build", Failed).await;
    fixture.run_schedule(300).await;
    fixture.assert_live("docs", &newer).await;
    assert_eq!(fixture.list_deployed_commits(), [newer]);
}

#[tokio::test(start_paused = true)]
async fn green_side_branch_of_a_merge_commit_is_not_deployed() {
    let fixture = Fixture::with_checked_site(BUILD_CHECK).await;
    let fork_point = fixture.get_head(DOCS);
    let first_parent = fixture.push_and_wait().await;
    let side = fixture.lock_state().github.create_commit(Some(&fork_point));
    fixture.report_check(&side, "build", Success).await;
    let webhook = fixture.lock_state().github.merge_commit(DOCS, "main", &side, fixture.now());
    fixture.deliver_and_wait(webhook).await;
    fixture.run_schedule(180).await;
    let merge = fixture.get_head(DOCS);
    fixture.assert_blocked("docs", &merge, Gate::Checks).await;

    fixture.report_check(&first_parent, "build", Success).await;
    fixture.report_check(&merge, "build", Success).await;
    assert_eq!(fixture.list_deployed_commits(), [first_parent, merge]);
}

#[tokio::test(start_paused = true)]
async fn green_rerun_of_a_failed_check_admits_the_commit() {
    let fixture = Fixture::with_checked_site(BUILD_CHECK).await;
    let commit = fixture.push_and_wait().await;
    fixture.report_check(&commit, "build", Failed).await;
    fixture.assert_why_contains(None, &[commit.as_short_str(), "build", "failed"]).await;
    fixture.report_check(&commit, "build", Pending).await;
    assert_eq!(fixture.list_deployed_commits(), []);
    fixture.report_check(&commit, "build", Success).await;
    assert_eq!(fixture.list_deployed_commits(), [commit]);
}

#[tokio::test(start_paused = true)]
async fn red_rerun_whose_webhook_was_lost_stops_a_waiting_deploy() {
    let fixture = Fixture::with_checked_site(BUILD_CHECK).await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    let commit = fixture.push_and_wait().await;
    fixture.report_check(&commit, "build", Success).await;
    fixture.set_check(&commit, "build", Failed);
    fixture.send_command_and_wait("docs", SiteCommand::Resume).await;
    fixture.assert_blocked("docs", &commit, Gate::Checks).await;
    assert_eq!(fixture.list_deployed_commits(), []);

    fixture.set_check(&commit, "build", Success);
    fixture.run_schedule(90).await;
    assert_eq!(fixture.list_deployed_commits(), [commit]);
}

#[tokio::test(start_paused = true)]
async fn red_rerun_whose_webhook_was_lost_stops_a_retry() {
    let fixture = Fixture::with_checked_site(&format!("{BUILD_CHECK}\nretry.first_delay = '1m'")).await;
    fixture.set_response("docs", 1, Err(Failure::refused("500")));
    let commit = fixture.push_and_wait().await;
    fixture.report_check(&commit, "build", Success).await;
    fixture.set_check(&commit, "build", Failed);
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));
    fixture.run_schedule(600).await;
    fixture.assert_blocked("docs", &commit, Gate::Checks).await;
    assert_eq!(fixture.list_site_commits("docs").iter().filter(|sha| **sha == commit).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn revoked_successor_of_a_failed_deploy_does_not_move_the_site_back() {
    let fixture = Fixture::with_checked_site(&format!("{BUILD_CHECK}\nretry.first_delay = '10m'")).await;
    let base = fixture.get_head(DOCS);
    fixture.set_response("docs", 1, Err(Failure::unknown("timed out")));
    let attempted = fixture.push_and_wait().await;
    fixture.report_check(&attempted, "build", Success).await;
    fixture.set_response("docs", 1, Ok(DeployOutcome::Live));

    // The successor supersedes the failed deploy, and is then revoked by the read before its attempt.
    let successor = fixture.push_and_wait().await;
    fixture.deliver_webhook(&fixture.set_check(&successor, "build", Success)).await;
    fixture.advance_clock(1).await;
    fixture.set_check(&successor, "build", Failed);
    fixture.set_check(&attempted, "build", Failed);
    fixture.run_schedule(600).await;
    assert_eq!(fixture.list_site_commits("docs"), std::slice::from_ref(&attempted));
    fixture.assert_blocked("docs", &successor, Gate::Checks).await;
    assert_eq!(fixture.get_only_status().await.live, None);

    fixture.send_command_and_wait("docs", SiteCommand::Redeploy).await;
    assert_eq!(fixture.list_site_commits("docs"), [attempted, base]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_deployed_while_check_results_cannot_be_read() {
    let fixture = Fixture::with_checked_site(BUILD_CHECK).await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    let commit = fixture.push_and_wait().await;
    fixture.report_check(&commit, "build", Success).await;
    fixture.inject_github_error("checks", 0, SourceError::Unavailable("502".into()));
    fixture.send_command(SiteCommand::Resume).await.unwrap();
    fixture.run_schedule(300).await;
    assert_eq!(fixture.list_deployed_commits(), []);
    assert_eq!(fixture.list_behind().await.len(), 1);

    fixture.lock_state().github.injected_errors.clear();
    fixture.run_schedule(420).await;
    assert_eq!(fixture.list_deployed_commits(), [commit]);
}

#[tokio::test(start_paused = true)]
async fn not_found_response_keeps_the_stored_verdict() {
    let fixture = Fixture::with_checked_site(BUILD_CHECK).await;
    fixture.send_command(SiteCommand::Pause).await.unwrap();
    let commit = fixture.push_and_wait().await;
    fixture.report_check(&commit, "build", Success).await;
    fixture.advance_clock(60).await;

    fixture.lock_state().github.missing_check_commits.insert(commit.clone());
    fixture.report_check(&commit, "lint", Success).await;
    assert_eq!(fixture.get_site_status("docs").await.blocked_by, None);

    fixture.send_command(SiteCommand::Resume).await.unwrap();
    fixture.run_schedule(300).await;
    assert_eq!(fixture.list_deployed_commits(), []);
    let stall = fixture.get_site_status("docs").await.stall.unwrap();
    assert!(stall.cause.contains("was not found"), "{stall:?}");

    fixture.lock_state().github.missing_check_commits.clear();
    fixture.run_schedule(120).await;
    assert_eq!(fixture.list_deployed_commits(), [commit]);
}

#[tokio::test(start_paused = true)]
async fn own_commit_status_neither_admits_nor_blocks_a_commit() {
    for (report, is_broken) in [("report.as = 'status'", false), ("report = { as = 'status', name = 'deploy' }", true)]
    {
        let fixture = Fixture::new();
        fixture.create_repo("acme/docs");
        let sites = format_site("docs", "acme/docs", "require.checks = true")
            + &format_site("mirror", "acme/docs", &format!("{report}\nretry.attempts = 1"));
        fixture.apply_and_converge(&format!("{TOKEN_CONFIG}{sites}")).await;
        let commit = fixture.push_and_deliver(DOCS).await;
        if is_broken {
            fixture.break_commit("mirror", &commit);
        }
        fixture.run_schedule(180).await;
        assert!(fixture.list_commit_statuses().iter().any(|status| status.sha == commit));
        fixture.assert_blocked("docs", &commit, Gate::Checks).await;

        fixture.report_check(&commit, "build", Success).await;
        assert_eq!(fixture.list_site_commits("docs"), [commit]);
    }
}

#[tokio::test(start_paused = true)]
async fn trigger_on_a_blocked_site_rebuilds_the_live_commit() {
    let fixture = Fixture::with_checked_site(BUILD_CHECK).await;
    let live = fixture.get_head(DOCS);
    let blocked = fixture.push_and_wait().await;
    assert!(fixture.send_trigger("docs", "entry", TriggerTiming::Immediate).await);
    fixture.advance_clock(20).await;
    let [payload] = fixture.list_payloads().try_into().unwrap();
    assert_eq!((payload.sha, payload.reason), (live, DeployReason::Trigger));
    fixture.assert_blocked("docs", &blocked, Gate::Checks).await;
}

#[tokio::test(start_paused = true)]
async fn adding_a_policy_keeps_the_live_commit_and_removing_it_deploys_the_head() {
    let fixture = Fixture::with_docs_site("").await;
    let live = fixture.get_head(DOCS);
    fixture.reconfigure(&format_site("docs", "acme/docs", BUILD_CHECK)).await;
    fixture.assert_live("docs", &live).await;
    let commit = fixture.push_and_wait().await;
    fixture.assert_blocked("docs", &commit, Gate::Checks).await;

    fixture.reconfigure(&format_site("docs", "acme/docs", "")).await;
    assert_eq!(fixture.list_deployed_commits(), [commit]);
}
