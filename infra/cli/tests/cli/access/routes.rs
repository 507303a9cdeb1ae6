//! Requests every route of the API and of the page with each role and scope.

use std::path::Path;

use headsync_fakes::wait_until;

use crate::harness::{Project, TIMEOUT};

/// Every name that is outside the scopes of the scripts' tokens contains `canary`.
async fn start_project_with_dead_letters() -> Project {
    let mut project = Project::new().await;
    let repos = ["acme/own", "canary/single", "fleet/own", "fleet/canary"].map(|name| project.github.create_repo(name));
    let keys = "first_sight = 'deploy'\nretry = { attempts = 1, recovery_interval = 'off' }";
    let sites = [("own", "acme/own"), ("canary", "canary/single"), ("fleet", "fleet/*")];
    let sites = sites.map(|(name, repo)| project.format_site(name, repo, keys)).concat();
    project.write_config(&format!("# classified\n{sites}"));
    project.start_server().await;
    project.wait_for_requests(repos.len()).await;
    wait_for_every_row(&project, "live").await;
    project.builder.set_response(500, &[]);
    for repo_id in repos {
        project.push_and_deliver(repo_id).await;
    }
    wait_for_every_row(&project, "dead").await;
    project
}

async fn wait_for_every_row(project: &Project, state: &str) {
    let is_reached = async || {
        project.run_json("status").await.as_array().unwrap().iter().all(|row| row["state"] == state).then_some(())
    };
    wait_until(state, TIMEOUT, is_reached).await.unwrap();
}

async fn run_script(name: &str) {
    let project = start_project_with_dead_letters().await;
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/access").join(name);
    let mut python = tokio::process::Command::new("python3");
    let output = python.arg("-B").arg(script).args([&project.url, &project.admin_token]).output().await.unwrap();
    print!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{}\n{}", String::from_utf8_lossy(&output.stderr), project.read_file("log"));
}

#[tokio::test]
async fn every_api_operation_enforces_role_and_scope() {
    run_script("api_routes.py").await;
}

#[tokio::test]
async fn every_page_route_and_form_enforces_role_and_scope() {
    run_script("page_routes.py").await;
}
