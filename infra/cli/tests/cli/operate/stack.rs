//! The metrics and the sample events of the emulated stack.

use headsync_fakes::wait_until;
use jiff::Timestamp;
use tokio::process::Command;

use crate::harness::{TIMEOUT, get_tool_path};
use crate::stack::{apply_to_stack, lock_stack};

/// Runs a script of this directory with the Python of `tool`, and returns its standard output.
async fn run_script(tool: &str, script: &str, arguments: &[&str]) -> String {
    let mut python = Command::new(get_tool_path(&format!("{tool}/bin/python")));
    python.arg(format!("{}/tests/cli/operate/{script}", env!("CARGO_MANIFEST_DIR"))).args(arguments);
    let output = python.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

async fn run_alarm_script(arguments: &[&str]) -> String {
    run_script("emulator", "alarms.py", arguments).await
}

/// `shared/aws/tests/template/alarms` evaluates the alarms themselves.
#[tokio::test]
#[ignore = "needs the emulator"]
async fn stack_functions_emit_the_metrics_of_every_alarm() {
    let (_lock, project) = lock_stack(7800).await;
    let started_at = Timestamp::now().as_millisecond().to_string();
    let repo_id = project.github.create_repo("acme/alarms");
    let trigger_token = "trigger_token.ssm = '/headsync/headsync/receiver/alarms-token'";
    project.write_config(&project.format_site("alarms", "acme/alarms", trigger_token));
    run_alarm_script(&["put-token"]).await;
    apply_to_stack(&project, "apply").await;
    project.wait_for_state("alarms", "live").await;
    for url in [project.get_inbound_url("/healthz"), format!("{}/healthz", project.url.trim_end_matches('/'))] {
        assert_eq!(reqwest::get(url).await.unwrap().status(), 200);
    }

    run_alarm_script(&["delete-token"]).await;
    let trigger = reqwest::Client::new().post(project.get_inbound_url("/sites/alarms/trigger"));
    assert_eq!(trigger.bearer_auth("token").send().await.unwrap().status(), 503);
    let lost_push = project.github.push(repo_id, "main", "Lost").unwrap();
    project.run_command("sweep").await;
    project.wait_until_live("alarms", lost_push.sha()).await;
    run_alarm_script(&["invoke-reconciler"]).await;

    let mut missing_metrics = String::new();
    let result = wait_until("the metrics", TIMEOUT, async || {
        missing_metrics = run_alarm_script(&["list-missing-metrics", &started_at]).await;
        (missing_metrics.trim() == "[]").then_some(())
    });
    result.await.unwrap_or_else(|error| panic!("{error}: {missing_metrics}"));
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn sample_events_return_documented_responses() {
    let (_lock, _project) = lock_stack(400).await;
    run_script("sam", "sample_events.py", &[]).await;
}
