//! `headsync deploys` and `headsync logs --deploy`

use headsync_fakes::wait_until;
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Project, TIMEOUT, TWO_QUICK_ATTEMPTS};

/// Fails once if the file `fail` exists.
const SCRIPT: &str =
    r#"if [ -e fail ]; then rm fail; echo "broken $HEADSYNC_SHA"; exit 1; fi; echo "built $HEADSYNC_SHA""#;

/// Waits until the latest deploy is live and has `message`, and returns it.
async fn wait_for_latest_deploy(project: &Project, message: &str) -> Value {
    let find_deploy = async || {
        let deploy = project.run_json("deploys docs").await[0].clone();
        (deploy["outcome"] == "live" && deploy["message"] == message).then_some(deploy)
    };
    wait_until(message, TIMEOUT, find_deploy).await.unwrap()
}

#[tokio::test]
async fn deploys_have_their_commits_and_logs_even_if_a_webhook_is_lost() {
    let mut project = Project::new().await;
    project.github.create_repo("acme/docs");
    project.write_file("deploy.sh", SCRIPT);
    let keys = format!("{TWO_QUICK_ATTEMPTS}\ntarget = {{ kind = 'command', argv = ['sh', 'deploy.sh'] }}");
    project.write_config(&project.format_site("docs", "acme/docs", &keys));
    project.start_server().await;
    project.wait_for_state("docs", "live").await;

    project.write_file("fail", "");
    let push = project.github.push(1, "main", "Clear \x1b[2J the screen\n\nBody").unwrap();
    project.github.deliver(&push).await;
    let retried = wait_for_latest_deploy(&project, "Clear \x1b[2J the screen").await;
    assert!(
        retried["trigger"] == "webhook" && retried["attempt_count"] == 2 && retried["actor"] == "octocat",
        "{retried}"
    );
    assert!(retried["attempts"][0]["error"].as_str().unwrap().contains("broken"));

    let lost_push = project.github.push(1, "main", "Lost").unwrap();
    project.run_command("sweep").await;
    let found = wait_for_latest_deploy(&project, "Lost").await;
    assert!(
        found["trigger"] == "reconciler" && found["author"] == "headsync" && found["is_current"] == true,
        "{found}"
    );
    assert_eq!(found["commit_url"], format!("{}/acme/docs/commit/{}", project.github.url, lost_push.sha()));

    project.stop_server(Signal::TERM).await;
    project.start_server().await;
    let id = retried["id"].as_str().unwrap();
    let expected_log = format!("broken {0}\nbuilt {0}\n", push.sha());
    assert_eq!(project.run_command(&format!("logs docs --deploy {id} --follow")).await, expected_log);
    assert_eq!(project.run_json(&format!("logs docs --deploy {id}")).await["output"], expected_log);
    let table = project.run_command("deploys docs --limit 2").await;
    let details = project.run_command(&format!("deploys docs {id}")).await;
    for text in [&table, &details] {
        assert!(text.contains(id) && text.contains(r"Clear \u{1b}[2J the screen") && !text.contains('\x1b'), "{text}");
    }
    assert!(table.contains("There are older deploys"), "{table}");
    project.assert_fails("deploys docs 1-9-0", "has a deploy with the id").await;

    let restore_command = details.lines().find_map(|line| line.strip_prefix("Restore   headsync ")).unwrap();
    project.run_command(&format!("{restore_command} -m outage")).await;
    let restored = wait_for_latest_deploy(&project, "Clear \x1b[2J the screen").await;
    assert!(
        restored["command"] == "pin" && restored["reason"] == "outage" && restored["sha"] == push.sha(),
        "{restored}"
    );
}
