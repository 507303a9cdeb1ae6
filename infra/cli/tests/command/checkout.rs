//! `checkout = true`. The cache itself has its own tests in `shared/checkout`.

use headsync_fakes::{GitServer, format_file_change, wait_until};

use crate::fixture::{create_git_project, format_command_keys, wait_for_output};
use crate::harness::{Project, TIMEOUT};

#[tokio::test]
async fn command_gets_the_pushed_and_the_pinned_commit_without_the_credential() {
    let script = r#"env > environment; cd "$HEADSYNC_CHECKOUT"; ls -A; cat index.md; touch leftover"#;
    let (mut project, server) = create_git_project(&[("docs", script, "checkout = true")]).await;
    project.start_server().await;
    assert_eq!(wait_for_output(&project, "docs").await, "index.md\nfirst\n");
    let first = project.wait_for_state("docs", "live").await["live"].as_str().unwrap().to_owned();

    let second = server.push("acme/docs", "main", &format_file_change("index.md", "second\n")).unwrap();
    project.run_command("sweep").await;
    project.wait_until_live("docs", &second).await;
    assert_eq!(project.run_command("logs docs").await, "index.md\nsecond\n");

    project.run_command(&format!("pin docs {first}")).await;
    project.wait_for_row("docs", |row| row["live"] == first).await;
    assert_eq!(project.run_command("logs docs").await, "index.md\nfirst\n");

    let mut search = tokio::process::Command::new("grep");
    search.args(["-rl", GitServer::TOKEN, "."]).current_dir(project.directory.path());
    assert_eq!(String::from_utf8(search.output().await.unwrap().stdout).unwrap(), "./token\n");
}

#[tokio::test]
async fn tree_is_not_reused_while_a_background_process_may_write_to_it() {
    let script = r#"echo "$HEADSYNC_CHECKOUT"; while [ -e docs.sh ]; do sleep 0.2; done &"#;
    let (mut project, _server) = create_git_project(&[("docs", script, "checkout = true")]).await;
    project.start_server().await;
    let first_path = wait_for_output(&project, "docs").await;
    let sequence = project.wait_for_state("docs", "live").await["sequence"].clone();
    project.run_command("redeploy docs").await;
    project.wait_for_row("docs", |row| row["state"] == "live" && row["sequence"] != sequence).await;
    assert_ne!(project.run_command("logs docs").await, first_path);
}

/// The fake GitHub serves no git requests, so no commit can be fetched from it.
#[tokio::test]
async fn missing_commit_fails_a_deploy_but_not_a_teardown() {
    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    project.write_file("docs.sh", r#"ls -A "$HEADSYNC_CHECKOUT"; echo "$HEADSYNC_TYPE""#);
    let write_config = |project: &Project, target_keys| {
        let keys = format!("previews = true\n{}", format_command_keys("docs", target_keys));
        project.write_config(&project.format_site("docs", "acme/docs", &keys));
    };
    write_config(&project, "checkout = true");
    project.start_server().await;
    project.wait_for_state("docs", "dead").await;
    assert!(project.run_command("logs docs").await.starts_with("headsync: cannot check out "));

    project.github.push(repo_id, "feature", "Edit").unwrap();
    project.github.deliver(&project.github.set_pull_request(repo_id, 7, "feature", true)).await;
    project.wait_for_row("docs", |row| row["pull_request"] == 7 && row["state"] == "dead").await;
    project.github.deliver(&project.github.set_pull_request(repo_id, 7, "feature", false)).await;
    let read_log =
        async || Some(project.run_command("logs docs --pr 7").await).filter(|log| log.ends_with("\nteardown\n"));
    let log = wait_until("the teardown", TIMEOUT, read_log).await.unwrap();
    assert!(log.starts_with("headsync: the checkout is empty: "), "{log}");
}
