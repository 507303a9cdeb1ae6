//! Deploy policy at a typical size and at ten times that size, through webhooks, the command and the API.

use std::time::{Duration, Instant};

use headsync_fakes::{GitServer, format_file_change};

use crate::harness::Project;
use crate::operations::{FAST_SWEEPS, REPEAT_COUNT, print_median, time_operations, wait_for_row_count};

const NO_SWEEPS: &str = "[reconcile]\nbudget = 2000\ninterval = '1h'\n";

/// Returns the time from the start of `action` until the builder's next request, which must be for `sha`.
async fn time_until_deploy<T>(project: &Project, sha: &str, action: impl Future<Output = T>) -> Duration {
    let index = project.builder.request_count();
    let started_at = Instant::now();
    action.await;
    let request = project.wait_for_requests(index + 1).await.swap_remove(index);
    assert_eq!(request.sha(), sha);
    request.arrived_at - started_at
}

async fn push_until_blocked(project: &Project, site: &str, repo_id: u64) -> String {
    let sha = project.push_and_deliver(repo_id).await;
    project.wait_for_row(site, |row| row["blocked_by"]["sha"] == sha).await;
    sha
}

/// Every repo of the fleet waits for a check, so each sweep must read the checks of all of them.
pub async fn measure_gates() {
    for count in [100, 1000] {
        let mut project = Project::new().await;
        let [checked_repo_id, approved_repo_id] =
            ["acme/docs", "acme/shop"].map(|name| project.github.create_repo(name));
        for number in 0..count {
            project.github.create_repo(&format!("fleet/r{number}"));
        }
        let sites = project.format_site("fleet", "fleet/*", "first_sight = 'deploy'\nrequire.checks = ['build']")
            + &project.format_site("docs", "acme/docs", "require.checks = ['build']")
            + &project.format_site("shop", "acme/shop", "require.approval = true");
        project.write_config(&format!("{FAST_SWEEPS}{sites}"));
        project.start_server().await;
        wait_for_row_count(&project, "status --state blocked", count + 2).await;
        project.write_config(&format!("{NO_SWEEPS}{sites}"));
        project.run_command("apply").await;
        project.run_command("sweep").await;

        println!("  {count} blocked repos");
        time_checks(&project, checked_repo_id).await;
        time_approvals_and_rollbacks(&project, approved_repo_id).await;
        println!("    requests to GitHub in a sweep: {}", project.run_json("sweep").await["requests"]);
        time_operations(&project, &["sweep", "status", "status --behind", "why docs", "/api/status", "/"]).await;
    }
}

async fn time_checks(project: &Project, repo_id: u64) {
    let mut times = Vec::new();
    for _ in 0..REPEAT_COUNT {
        let sha = push_until_blocked(project, "docs", repo_id).await;
        let webhook = project.github.set_check_run(repo_id, &sha, "build", "success");
        times.push(time_until_deploy(project, &sha, project.github.deliver(&webhook)).await);
    }
    print_median("a successful check until the target's request", times);
}

async fn time_approvals_and_rollbacks(project: &Project, repo_id: u64) {
    let (mut shas, mut approval_times, mut rollback_times) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..=REPEAT_COUNT {
        let sha = push_until_blocked(project, "shop", repo_id).await;
        approval_times
            .push(time_until_deploy(project, &sha, project.run_command(&format!("approve shop {sha}"))).await);
        project.wait_until_live("shop", &sha).await;
        shas.push(sha);
    }
    for sha in shas.iter().rev().skip(1) {
        rollback_times.push(time_until_deploy(project, sha, project.run_command("rollback shop")).await);
        project.wait_for_row("shop", |row| row["live"] == *sha).await;
    }
    print_median("`approve` until the target's request", approval_times);
    print_median("`rollback` until the target's request", rollback_times);
}

pub async fn measure_tags() {
    for count in [120, 1200] {
        let tags: Vec<_> = (0..count).map(|minor| format!("v1.{minor}.0")).collect();
        println!("  {count} tags on GitHub");
        time_github_tags(&tags).await;
        println!("  {count} tags on plain git");
        time_git_tags(&tags).await;
    }
}

async fn time_github_tags(tags: &[String]) {
    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    for tag in tags {
        project.github.set_tag(repo_id, tag, &project.github.first_commit);
    }
    project.write_config(&format!("{NO_SWEEPS}{}", project.format_site("docs", "acme/docs", "tag = 'v*'")));
    project.start_server().await;
    project.wait_for_state("docs", "live").await;

    let (mut times, mut request_count) = (Vec::new(), 0);
    for minor in 0..REPEAT_COUNT {
        let push = project.github.push(repo_id, "main", "Edit").unwrap();
        let webhook = project.github.set_annotated_tag(repo_id, &format!("v2.{minor}.0"), push.sha()).unwrap();
        let initial_count = project.github.state().calls.len();
        times.push(time_until_deploy(&project, push.sha(), project.github.deliver(&webhook)).await);
        request_count = project.github.state().calls.len() - initial_count;
        project.wait_until_live("docs", push.sha()).await;
    }
    print_median(&format!("a tag until the target's request, with {request_count} requests to GitHub"), times);
    time_operations(&project, &["sweep", "why docs", "pin docs v1.0.0"]).await;
}

async fn time_git_tags(tags: &[String]) {
    const REPO: &str = "acme/docs";
    let server = GitServer::start().await.unwrap();
    server.create_repo(REPO).unwrap();
    let push_commit = || server.push(REPO, "main", &format_file_change("index.md", "text")).unwrap();
    let first_sha = push_commit();
    let ref_updates: Vec<_> = tags.iter().map(|tag| format!("create refs/tags/{tag} {first_sha}\n")).collect();
    server.run_git(REPO, &["update-ref", "--stdin"], &ref_updates.concat()).unwrap();

    let mut project = Project::new().await;
    let site = project.format_site("docs", REPO, "source = 'remote'\ntag = 'v*'");
    project
        .write_config(&format!("{NO_SWEEPS}[[source]]\nname = 'remote'\nkind = 'git'\nurl = '{}'\n{site}", server.url));
    project.start_server().await;
    project.wait_for_state("docs", "live").await;

    let mut times = Vec::new();
    for minor in 0..REPEAT_COUNT {
        let sha = push_commit();
        server.set_annotated_tag(REPO, &format!("v2.{minor}.0"), &sha).unwrap();
        times.push(time_until_deploy(&project, &sha, project.run_command("sweep")).await);
        project.wait_until_live("docs", &sha).await;
    }
    print_median("`sweep` after a new tag until the target's request", times);
    time_operations(&project, &["sweep", "why docs", "pin docs v1.0.0"]).await;
}
