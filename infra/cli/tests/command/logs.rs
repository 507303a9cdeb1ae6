//! `headsync logs`

use std::process::Stdio;

use headsync_fakes::Builder;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::fixture::{create_git_project, wait_for_output};
use crate::harness::Project;

#[tokio::test]
async fn whole_output_is_masked_escaped_and_kept_across_a_restart() {
    let script = r#"seq 60000; printf %.9s "$KEY"; sleep 0.2; echo "${KEY#?????????}" >&2; printf '\033[2J\ta\rb\r\n'"#;
    let (mut project, _server) = create_git_project(&[("docs", script, "env.KEY.env = 'DEPLOY_SECRET'")]).await;
    project.start_server().await;
    let numbers = (1..=60_000).map(|number| format!("{number}\n")).collect::<Vec<_>>().concat();
    let expected = numbers + "***\n\\u{1b}[2J\ta\\rb\n";
    assert!(wait_for_output(&project, "docs").await == expected);

    project.stop_server(Signal::TERM).await;
    project.start_server().await;
    assert!(project.run_command("logs docs --follow").await == expected);
    let log = project.run_json("logs docs").await;
    let output = log["output"].as_str().unwrap();
    assert!(
        output.starts_with("1\n") && output.ends_with("***\n\x1b[2J\ta\rb\r\n") && !output.contains(Builder::SECRET)
    );
    project.assert_fails("logs missing", "no site is named").await;
    project.assert_fails("logs docs --pr 3", "has no preview of #3").await;
}

#[tokio::test]
async fn follow_prints_output_while_the_command_runs() {
    let script = "echo first; while [ -e docs.sh ] && [ ! -e release ]; do sleep 0.05; done; echo second; exit 1";
    let (mut project, _server) = create_git_project(&[("docs", script, "")]).await;
    project.start_server().await;
    project.wait_for_state("docs", "deploying").await;
    let mut follower = project.build_command("logs docs --follow").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "first");
    project.write_file("release", "");
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "second");
    assert!(follower.wait().await.unwrap().success());
}

#[tokio::test]
async fn output_before_a_timeout_is_kept() {
    let (mut project, _server) = create_git_project(&[("docs", "printf started; sleep 50", "timeout = '2s'")]).await;
    project.start_server().await;
    project.wait_for_state("docs", "dead").await;
    let expected = "started\nheadsync: the command timed out after 2s, and was killed\n";
    assert_eq!(project.run_command("logs docs").await, expected);
}

#[tokio::test]
async fn builder_with_runs_has_a_link_and_other_builders_have_no_log() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    let workflow =
        project.format_site("docs", "acme/docs", "target = { kind = 'github-workflow', workflow = 'deploy.yml' }");
    project.write_config(&(workflow + &project.format_site("plain", "acme/docs", "")));
    project.start_server().await;
    project.wait_for_state("docs", "triggered").await;
    assert!(project.run_command("logs docs").await.starts_with("https://github.example/runs/"));
    project.wait_for_state("plain", "live").await;
    project.assert_fails("logs plain --follow", "its `http` target has reported no link").await;
}
