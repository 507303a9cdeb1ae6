//! `init`, `doctor` and the receiver for sites that require checks or follow tags.

use headsync_fakes::{Forge, GitLab};
use serde_json::{Value, json};

use crate::harness::Project;

const POLICY: &str = "tag = 'v*'\nrequire.checks = true";

/// The problem of each failed check, without that of the admin API.
async fn list_problems(project: &Project) -> Vec<String> {
    let findings: Vec<Value> = serde_json::from_slice(&project.run_unchecked("doctor --json").await.stdout).unwrap();
    let findings = findings.iter().filter(|finding| finding["check"] != "the admin API");
    findings.filter_map(|finding| finding["problem"].as_str().map(String::from)).collect()
}

#[tokio::test]
async fn doctor_names_the_missing_check_events_and_permission_on_github() {
    let project = Project::new().await;
    project.github.create_repo("acme/docs");
    let init_line = "init --webhook-url http://127.0.0.1:9/github";
    project.write_config(&project.format_site("docs", "acme/docs", ""));
    project.run_command(init_line).await;
    project.write_config(&project.format_site("docs", "acme/docs", POLICY));
    assert_eq!(list_problems(&project).await, ["it lacks the events check_run, check_suite, status"]);

    project.run_command(init_line).await;
    assert_eq!(
        project.github.state().hooks[0]["events"],
        json!(["check_run", "check_suite", "push", "repository", "status"])
    );
    project.github.state().denied_permissions.insert("checks");
    let problems = list_problems(&project).await;
    assert!(matches!(&problems[..], [problem] if problem.contains("Checks (read)")), "{problems:?}");
}

#[tokio::test]
async fn init_subscribes_to_the_check_and_tag_events_of_gitlab() {
    let gitlab = GitLab::start().await.unwrap();
    gitlab.create_repo("acme/docs").await.unwrap();
    let project = Project::new().await;
    project.write_file("token", gitlab.get_token());
    let write_config = |keys: &str| {
        let site = project.format_site("docs", "acme/docs", &format!("source = 'forge'\n{keys}"));
        let source = "name = 'forge'\nkind = 'gitlab'\ntoken.file = 'token'\nwebhook_secret.file = 'token'";
        project.write_config(&format!("[[source]]\n{source}\nurl = '{}'\n{site}", gitlab.get_url()));
    };
    let init_line = "init --webhook-url http://127.0.0.1:9/sources/forge";
    write_config("");
    project.run_command(init_line).await;
    write_config(POLICY);
    assert_eq!(list_problems(&project).await, ["it lacks the events tag, status or job and pipeline"]);
    project.run_command(init_line).await;
    assert_eq!(list_problems(&project).await, [""; 0]);
}

#[tokio::test]
async fn check_and_tag_webhooks_are_stored_only_for_a_repo_that_needs_them() {
    let mut project = Project::new().await;
    let [gated, plain] = ["acme/gated", "acme/plain"].map(|name| project.github.create_repo(name));
    project.write_config(
        &(project.format_site("gated", "acme/gated", POLICY) + &project.format_site("plain", "acme/plain", "")),
    );
    project.start_server().await;
    let (github, sha) = (&project.github, &project.github.first_commit);
    for (repo_id, expected_status) in [(gated, 202), (plain, 200)] {
        for webhook in [github.set_check_run(repo_id, sha, "build", "success"), github.set_tag(repo_id, "v1.0.0", sha)]
        {
            assert_eq!(github.deliver(&webhook).await, expected_status, "{}", webhook.event);
        }
    }
    project.wait_until_live("gated", sha).await;
}
