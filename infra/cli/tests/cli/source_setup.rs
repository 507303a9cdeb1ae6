//! `init` and `doctor` for each kind of source, and the admin token of the local configuration.

use std::os::unix::fs::PermissionsExt;

use headsync_fakes::{Forge, GitLab, GitServer, Gitea, format_file_change};
use serde_json::Value;

use crate::harness::Project;

/// Runs `init` with a command target that copies the commit's `index.md`, and moves the token to a file.
async fn initialize_project(source_flags: &str, token: &str) -> Project {
    let mut project = Project::new().await;
    project.admin_token.clear();
    project.write_file("deploy.sh", "#!/bin/sh\ncp \"$HEADSYNC_CHECKOUT/index.md\" published.md\n");
    std::fs::set_permissions(project.directory.path().join("deploy.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    let output = project.run_command(&format!("init --repo acme/docs --target ./deploy.sh {source_flags}")).await;
    assert!(output.contains("Set FORGE_TOKEN") && output.contains("https://HOST/sources/forge"), "{output}");
    project.assert_fails("check", "{ env = \"FORGE_TOKEN\" } is not set").await;
    project.write_file("token", token);
    edit_config(&project, "env = \"FORGE_TOKEN\"", "file = 'token'");
    project.run_command("check").await;
    project
}

fn edit_config(project: &Project, old_text: &str, new_text: &str) {
    project.write_file("headsync.toml", &project.read_file("headsync.toml").replace(old_text, new_text));
}

async fn list_failed_checks(project: &Project) -> Vec<String> {
    let findings: Vec<Value> = serde_json::from_slice(&project.run_unchecked("doctor --json").await.stdout).unwrap();
    let failed = findings.iter().filter(|finding| finding["ok"] == false);
    failed.map(|finding| finding["check"].as_str().unwrap().to_owned()).collect()
}

async fn verify_doctor_finds_wrong_branch_and_repo(project: &Project) {
    edit_config(project, "# branch = \"main\"", "branch = 'gone'");
    assert_eq!(list_failed_checks(project).await, ["the branch of `docs`"]);
    edit_config(project, "acme/docs", "acme/dosc");
    assert_eq!(list_failed_checks(project).await, ["access to acme/dosc on source `forge`"]);
    edit_config(project, "acme/dosc", "acme/docs");
}

async fn verify_forge_setup<F: Forge>() {
    let forge = F::start().await.unwrap();
    forge.create_repo("acme/docs").await.unwrap();
    let flags = format!("--source {} --source-url {}", F::KIND, forge.get_url());
    let mut project = initialize_project(&flags, forge.get_token()).await;
    project.start_server().await;
    project.wait_for_state("docs", "live").await;
    assert_eq!(list_failed_checks(&project).await, ["the webhook of acme/docs on source `forge`"]);

    let line = |route| format!("init --webhook-url {}", project.get_inbound_url(route));
    project.assert_fails(&line("/github"), "must end in /sources/forge").await;
    project.run_command(&line("/sources/forge")).await;
    assert_eq!(list_failed_checks(&project).await, [""; 0]);
    let sha = forge.push("acme/docs", "main", "Edit").await.unwrap();
    project.wait_until_live("docs", &sha).await;
    assert_eq!(project.read_file("published.md").trim(), "Edit");
    assert!(project.run_command("history docs").await.contains("pushed"), "a sweep found the push");

    verify_doctor_finds_wrong_branch_and_repo(&project).await;
    project.write_file("token", "wrong");
    assert_eq!(list_failed_checks(&project).await, ["the token of source `forge`"]);
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn init_and_doctor_set_up_gitea() {
    verify_forge_setup::<Gitea>().await;
}

#[tokio::test]
async fn init_and_doctor_set_up_gitlab() {
    verify_forge_setup::<GitLab>().await;
}

#[tokio::test]
async fn init_and_doctor_set_up_plain_git() {
    let server = GitServer::start().await.unwrap();
    server.create_repo("acme/docs").unwrap();
    server.push("acme/docs", "main", &format_file_change("index.md", "First")).unwrap();
    server.require_authentication();
    let flags = format!("--source git --source-url {} --username {}", server.url, GitServer::USERNAME);
    let mut project = initialize_project(&flags, GitServer::TOKEN).await;
    project.start_server().await;
    project.wait_for_state("docs", "live").await;
    assert_eq!(project.read_file("published.md").trim(), "First");
    assert_eq!(list_failed_checks(&project).await, [""; 0]);

    let output =
        project.run_command(&format!("init --webhook-url {}", project.get_inbound_url("/sources/forge"))).await;
    assert!(output.contains("secrets/webhook") && !output.contains(project.read_file("secrets/webhook").trim()));
    verify_doctor_finds_wrong_branch_and_repo(&project).await;
    project.write_file("token", "wrong");
    assert_eq!(list_failed_checks(&project).await, ["access to acme/docs on source `forge`"]);
}

#[tokio::test]
async fn init_writes_nothing_if_a_value_is_missing_or_invalid() {
    let project = Project::new().await;
    for (flags, cause) in [
        ("", "--repo is missing"),
        (" --repo acme/docs", "--target is missing"),
        (" --target ./deploy.sh", "--repo is missing"),
        (" --repo acme/docs --target deploy.sh", "neither a URL nor a path"),
        (" --repo acme/docs --target ./deploy.sh --webhook-url http://127.0.0.1:9/hook", "must end in /github"),
    ] {
        project.assert_fails(&format!("init{flags}"), cause).await;
        assert_eq!(project.directory.path().read_dir().unwrap().count(), 0, "{flags}");
    }
    project.run_command("init --repo docs.git --target ./deploy.sh --source git --source-url http://127.0.0.1:9").await;
    assert_eq!(project.run_command("check").await, "headsync.toml is valid, with 1 site.\n");
}

#[tokio::test]
async fn local_admin_token_is_sent_only_to_loopback_or_the_configured_url() {
    let mut project = Project::new().await;
    project.admin_token.clear();
    project
        .assert_fails(
            "status",
            "set HEADSYNC_ADMIN_TOKEN to the admin token or a named token: cannot read headsync.toml",
        )
        .await;

    // Without the token's file, a URL that is accepted fails before any connection is made.
    project.write_file("headsync.toml", "[admin]\ntoken.file = 'token'\n[inbound]\nurl = 'https://headsync.invalid/a'");
    for url in ["https://other.invalid/a", "https://headsync.invalid", "https://localhost.invalid"] {
        project.assert_fails(&format!("status --url {url}"), "is sent only to a loopback URL").await;
    }
    for url in ["https://headsync.invalid/a/", "http://localhost:9", "http://[::1]:9"] {
        project.assert_fails(&format!("status --url {url}"), "names a file that does not exist").await;
    }

    project.write_file("token", "local-admin-token");
    project.start_server().await;
    assert_eq!(project.run_command("status").await, "No sites.\n");
    std::fs::rename(project.directory.path().join("headsync.toml"), project.directory.path().join("other.toml"))
        .unwrap();
    project.run_command("apply --config other.toml").await;
    project.admin_token = "wrong".into();
    project.assert_fails("apply --config other.toml", "the token is missing or wrong").await;
}
