//! The `github-workflow` target: concurrency groups, and Enterprise Server's dispatches that return no run.

use std::time::Duration;

use headsync_app::{SiteCommand, SiteState};
use headsync_deployer::deployment::RolloutSelector;
use headsync_model::{BuildConclusion, CommandOrigin, RepoId, RunStatus};
use headsync_simulator::simulation::{TOKEN_CONFIG, format_site};
use headsync_source::{ListedRun, ServerVersion, WriteRequest};

use crate::fixture::{DOCS, Fixture};

const TARGET: &str = "target = { kind = 'github-workflow', workflow = 'deploy.yml', \
                      inputs = { sha = '{{sha}}', type = '{{type}}', pr = '{{pull_request}}' } }";
const ENTERPRISE_SERVER: &str = "api_url = 'https://github.example/api/v3'\n";

/// One site on each of `repo_count` repos, all live. They share a workflow if `keys` names its `repo`.
async fn create_fixture(github_keys: &str, keys: &str, repo_count: u64) -> Fixture {
    let fixture = Fixture::new();
    let mut config = format!("{TOKEN_CONFIG}{github_keys}");
    for number in 0..repo_count {
        let name = if number == 0 { "docs".into() } else { format!("r{number}") };
        fixture.create_repo(&format!("acme/{name}"));
        config += &format_site(&name, &format!("acme/{name}"), keys);
    }
    fixture.apply_config(&config).await;
    fixture.run_sweep().await;
    fixture.advance_clock(400).await;
    assert!(fixture.list_statuses().await.iter().all(|row| row.state == SiteState::Live));
    fixture.lock_state().github.writes.clear();
    fixture
}

fn list_repos(fixture: &Fixture) -> Vec<RepoId> {
    fixture.lock_state().github.repos.keys().copied().collect()
}

fn set_concurrency_group(fixture: &Fixture, group: &str) {
    fixture.lock_state().github.actions.concurrency_group = Some(group.into());
}

/// The `pr` input and the conclusion of each run, oldest first.
fn list_conclusions(fixture: &Fixture) -> Vec<(String, Option<BuildConclusion>)> {
    let now = fixture.now();
    let github = &fixture.lock_state().github;
    let describe = |run: ListedRun| {
        let WriteRequest::DispatchWorkflow { inputs, .. } = &github.writes[run.id as usize].1 else { unreachable!() };
        let conclusion =
            if let RunStatus::Finished(build_result) = run.status { Some(build_result.conclusion) } else { None };
        (inputs["pr"].clone(), conclusion)
    };
    github.actions.list_runs(&github.writes, now).into_iter().rev().map(describe).collect()
}

#[tokio::test(start_paused = true)]
async fn previews_and_production_in_one_concurrency_group_never_cancel_each_other() {
    for github_keys in ["", ENTERPRISE_SERVER] {
        let fixture = create_fixture(github_keys, &format!("{TARGET}\npreviews = true"), 1).await;
        set_concurrency_group(&fixture, "deploy-${{ github.ref }}");
        for number in 1..=4 {
            fixture.deliver_webhook(&fixture.push_to_pull(number, &[])).await;
        }
        fixture.advance_clock(20).await;
        fixture.push_and_deliver(DOCS).await;
        fixture.advance_clock(15 * 60).await;

        let runs = list_conclusions(&fixture);
        assert_eq!(Vec::from_iter(runs.iter().map(|run| run.1)), [Some(BuildConclusion::Success); 5], "{runs:?}");
        let events = fixture.list_history_events().await;
        assert!(events.len() <= 10, "the history must not have an entry for each poll: {events:?}");
        assert_eq!(runs[1].0, "", "production goes before the previews that were waiting");
        assert!(fixture.list_statuses().await.iter().all(|row| row.state == SiteState::Live));
    }
}

#[tokio::test(start_paused = true)]
async fn concurrency_group_with_the_pull_request_input_runs_in_parallel() {
    let fixture = create_fixture("", &format!("{TARGET}\npreviews = true"), 1).await;
    set_concurrency_group(&fixture, "deploy-${{ inputs.pr }}");
    for number in 1..=4 {
        fixture.deliver_webhook(&fixture.push_to_pull(number, &[])).await;
    }
    fixture.push_and_deliver(DOCS).await;
    fixture.advance_clock(30).await;
    assert_eq!(Vec::from_iter(list_conclusions(&fixture).into_iter().map(|run| run.1)), [None; 5]);
}

#[tokio::test(start_paused = true)]
async fn production_waits_at_most_fifteen_minutes_for_a_preview_and_a_redeploy_does_not_wait() {
    for (is_manual, max_wait_seconds) in [(false, 16 * 60), (true, 10)] {
        let fixture = create_fixture("", &format!("{TARGET}\npreviews = true"), 1).await;
        set_concurrency_group(&fixture, "pages");
        fixture.lock_state().github.actions.run_duration = Duration::from_hours(5);
        fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
        if is_manual {
            fixture.send_command(SiteCommand::Redeploy).await.unwrap();
        } else {
            fixture.push_and_deliver(DOCS).await;
        }
        fixture.advance_clock(max_wait_seconds).await;
        assert_eq!(list_conclusions(&fixture), [("1".into(), Some(BuildConclusion::Failure)), (String::new(), None)]);
    }
}

#[tokio::test(start_paused = true)]
async fn sites_that_share_a_workflow_and_its_group_converge_under_crashes() {
    let keys = TARGET.replace("workflow = ", "repo = 'acme/docs', ref = 'main', workflow = ");
    let fixture = create_fixture("", &keys, 5).await;
    set_concurrency_group(&fixture, "pages");
    fixture.lock_state().faults.crash = 0.02;
    fixture.lock_state().faults.source_error = 0.05;
    fixture.start_schedule();
    for repo in list_repos(&fixture) {
        fixture.push_commit(repo, "main");
    }
    fixture.advance_clock(3600).await;
    // Four injected errors in a row put an attempt into a backoff of over half an hour.
    fixture.lock_state().faults.source_error = 0.0;
    fixture.advance_clock(3600).await;
    for row in fixture.list_statuses().await {
        assert_eq!(row.state, SiteState::Live, "{row:?}");
        assert_eq!(row.live, Some(fixture.get_head(row.repo_id.unwrap())));
    }
}

#[tokio::test(start_paused = true)]
async fn enterprise_server_run_is_polled_and_its_failure_is_retried() {
    for version in [ServerVersion(3, 17), ServerVersion(3, 21)] {
        let fixture = create_fixture(ENTERPRISE_SERVER, TARGET, 1).await;
        fixture.lock_state().github.actions.server_version = version;
        let head = fixture.push_and_deliver(DOCS).await;
        fixture.lock_state().github.actions.failing_commits = vec![head.to_string()];
        fixture.advance_clock(120).await;
        assert_ne!(fixture.get_only_status().await.live, Some(head.clone()));
        fixture.lock_state().github.actions.failing_commits.clear();
        fixture.advance_clock(600).await;
        assert_eq!(fixture.get_only_status().await.live, Some(head));
        assert_eq!(list_conclusions(&fixture).len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn enterprise_server_run_of_another_site_never_confirms_a_failed_deploy() {
    for has_sha_in_title in [false, true] {
        let keys = TARGET.replace("workflow = ", "repo = 'acme/docs', ref = 'main', workflow = ");
        let fixture = create_fixture(ENTERPRISE_SERVER, &format!("{keys}\nretry.attempts = 1"), 2).await;
        let other_repo = list_repos(&fixture)[1];
        let pushes = [DOCS, other_repo].map(|repo| fixture.push_commit(repo, "main"));
        let failing = fixture.get_head(DOCS);
        fixture.lock_state().github.actions.failing_commits = vec![failing.to_string()];
        fixture.lock_state().github.actions.has_sha_in_title = has_sha_in_title;
        tokio::join!(fixture.deliver_webhook(&pushes[0]), fixture.deliver_webhook(&pushes[1]));
        fixture.advance_clock(300).await;

        let rows = fixture.list_statuses().await;
        let get_state = |repo| rows.iter().find(|row| row.repo_id == Some(repo)).unwrap().state;
        assert_eq!(get_state(DOCS), SiteState::Dead);
        assert!(!has_sha_in_title || get_state(other_repo) == SiteState::Live, "{rows:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn enterprise_server_input_limit_is_reported_before_the_dispatch() {
    let inputs: Vec<_> = (0..11).map(|number| format!("i{number} = '{{{{sha}}}}'")).collect();
    let target =
        format!("target = {{ kind = 'github-workflow', workflow = 'a.yml', inputs = {{ {} }} }}", inputs.join(","));
    let fixture = Fixture::new();
    fixture.create_repo("acme/docs");
    fixture
        .apply_and_converge(&format!("{TOKEN_CONFIG}{ENTERPRISE_SERVER}{}", format_site("docs", "acme/docs", &target)))
        .await;
    assert!(fixture.get_only_status().await.detail.unwrap().contains("takes 10 `inputs`, and the target has 11"));
}

#[tokio::test(start_paused = true)]
async fn waiting_for_the_workflow_lock_and_the_following_run_are_not_stalls() {
    let fixture = create_fixture("", &format!("{TARGET}\npreviews = true"), 1).await;
    set_concurrency_group(&fixture, "pages");
    fixture.lock_state().github.actions.run_duration = Duration::from_mins(5);
    fixture.deliver_and_wait(fixture.push_to_pull(1, &[])).await;
    fixture.push_and_deliver(DOCS).await;
    for run_count in [1, 2] {
        assert_eq!(fixture.read_metrics_after(220, ["stalled_sites"]).await, [0]);
        assert_eq!(list_conclusions(&fixture).len(), run_count);
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_the_workflow_lock_of_another_site_is_bounded() {
    let keys = TARGET.replace("workflow = ", "repo = 'acme/docs', ref = 'main', workflow = ");
    for (is_holder_manual, is_waiter_manual, wait_minutes) in [(false, true, 0), (true, true, 15), (false, false, 60)] {
        let fixture = create_fixture("", &format!("{keys}\nconfirm = {{ by = 'run', timeout = '6h' }}"), 2).await;
        set_concurrency_group(&fixture, "pages");
        fixture.lock_state().github.actions.run_duration = Duration::from_hours(5);
        let start_deploy = async |site: &str, repo: RepoId, is_manual: bool| {
            if is_manual {
                fixture
                    .app()
                    .site_commands
                    .execute(site, &RolloutSelector::default(), &SiteCommand::Redeploy, &CommandOrigin::default())
                    .await
                    .unwrap();
            } else {
                fixture.push_and_deliver(repo).await;
            }
        };
        start_deploy("r1", list_repos(&fixture)[1], is_holder_manual).await;
        fixture.advance_clock(60).await;
        start_deploy("docs", DOCS, is_waiter_manual).await;
        if wait_minutes > 0 {
            fixture.advance_clock((wait_minutes - 2) * 60).await;
            assert_eq!(list_conclusions(&fixture).len(), 1);
            fixture.advance_clock(120).await;
        }
        fixture.advance_clock(10).await;
        assert_eq!(list_conclusions(&fixture).len(), 2, "wait_minutes = {wait_minutes}");
    }
}
