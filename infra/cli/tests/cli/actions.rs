//! Runs the manual's GitHub Actions workflow with `act`, on the inputs that headsync dispatches.

use std::process::Stdio;

use serde_json::json;
use tokio::process::Command;

use crate::harness::{Project, get_env_var, get_tool_path};

const PAGE: &str = include_str!("../../../../docs/targets.md");

/// Replaces `actions/checkout`, which `act` would download from GitHub. It too defaults to the branch's head.
const CHECKOUT_ACTION: &str = r#"
inputs:
  ref: { default: "" }
runs:
  using: composite
  steps:
    - shell: sh
      env: { REF: "${{ inputs.ref }}" }
      run: git --git-dir "$REPO_DIRECTORY" --work-tree "$OUTPUT_DIRECTORY" checkout "${REF:-$BRANCH_HEAD}" -- .
"#;

/// With these options `act` runs the job on this machine, without Docker or a network.
const ACT_OPTIONS: &str = "-P ubuntu-latest=-self-hosted --no-cache-server --container-daemon-socket - \
                           --action-offline-mode --artifact-server-addr 127.0.0.1";

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn workflow_example_checks_out_dispatched_commit_under_act() {
    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    let dispatched_push = project.github.push(repo_id, "main", "Dispatched").unwrap();
    let target = "target = { kind = 'github-workflow', workflow = 'deploy.yml' }";
    assert!(PAGE.contains(&target.replace('\'', "\"")));
    project.write_config(&project.format_site("docs", "acme/docs", target));
    project.start_server().await;
    project.wait_for_state("docs", "triggered").await;
    let inputs = project.github.state().writes[0].body["inputs"].clone();
    // The branch moves before the run starts.
    let later_push = project.github.push(repo_id, "main", "Later").unwrap();

    let workflow = PAGE.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    let action = workflow.split_whitespace().find(|word| word.starts_with("actions/checkout@")).unwrap();
    let directory = project.directory.path();
    for name in ["action", "output"] {
        std::fs::create_dir(directory.join(name)).unwrap();
    }
    project.write_file("deploy.yml", workflow);
    project.write_file("event.json", &json!({ "inputs": inputs }).to_string());
    project.write_file("action/action.yml", CHECKOUT_ACTION);
    let repo_directory = project.github.state().git.run(&["rev-parse", "--absolute-git-dir"], "").unwrap();
    let output = Command::new(get_tool_path("act/bin/act"))
        .args(["workflow_dispatch", "--workflows", "deploy.yml", "--eventpath", "event.json"])
        .args(ACT_OPTIONS.split(' '))
        .arg(format!("--local-repository={action}={}", directory.join("action").display()))
        .arg(format!("--env=REPO_DIRECTORY={repo_directory}"))
        .arg(format!("--env=OUTPUT_DIRECTORY={}", directory.join("output").display()))
        .arg(format!("--env=BRANCH_HEAD={}", later_push.sha()))
        .current_dir(directory)
        .env_clear()
        .env("HOME", directory)
        .env("PATH", get_env_var("PATH"))
        .env("ACT_DISABLE_VERSION_CHECK", "1")
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    assert_eq!(project.read_file("output/index.md"), "Dispatched");

    project.github.state().writes[0].conclusion = Some("success");
    project.wait_until_live("docs", dispatched_push.sha()).await;
}
