//! Under `serve`, against the mock: the services and the faults that the emulator lacks.

use headsync_fakes::{AwsMock, wait_until};
use serde_json::{Value, json};

use crate::harness::{Project, TIMEOUT};

async fn create_project(mock: &AwsMock, keys: &str) -> Project {
    let mut project = Project::new().await;
    project.extra_variables.insert("AWS_ENDPOINT_URL", mock.url.clone());
    project.github.create_repo("acme/docs");
    project.write_config(&project.format_site("docs", "acme/docs", keys));
    project
}

async fn wait_for_inputs(mock: &AwsMock, operation: &str, count: usize) -> Vec<Value> {
    let list_inputs = async || Some(mock.list_inputs(operation).await).filter(|inputs| inputs.len() >= count);
    wait_until(operation, TIMEOUT, list_inputs).await.unwrap()
}

fn create_job_summary(status: &str) -> Value {
    json!({
        "jobArn": "arn", "jobId": "1", "commitId": "HEAD", "commitMessage": "", "commitTime": 1, "startTime": 1,
        "status": status, "jobType": "RELEASE",
    })
}

async fn set_job_status(mock: &AwsMock, status: &str) {
    let job = json!({ "summary": create_job_summary(status), "steps": [] });
    mock.set_responses("GetJob", [json!({ "output": { "job": job } })]).await;
}

#[tokio::test]
async fn throttled_start_and_overdue_throttled_poll_use_no_attempt() {
    let mock = AwsMock::start();
    let keys = "target = { kind = 'codebuild', project = 'docs' }\nconfirm = { by = 'run', timeout = '1ms' }\n\
                retry.attempts = 1";
    let mut project = create_project(&mock, keys).await;
    let sha = project.github.first_commit.clone();
    // The client makes three requests before it reports throttling.
    let after_throttling = |output| vec![json!({ "error": "ThrottlingException" }); 3].into_iter().chain([output]);
    let build = json!({ "id": "docs:1", "buildStatus": "IN_PROGRESS" });
    mock.set_responses("StartBuild", after_throttling(json!({ "output": { "build": build } }))).await;
    let build = json!({ "id": "docs:1", "buildStatus": "SUCCEEDED", "resolvedSourceVersion": sha });
    mock.set_responses("BatchGetBuilds", after_throttling(json!({ "output": { "builds": [build] } }))).await;
    project.start_server().await;
    wait_for_inputs(&mock, "BatchGetBuilds", 4).await;

    assert!(project.wait_for_state("docs", "live").await["url"].as_str().unwrap().contains("/build/docs:1"));
    let inputs = mock.list_inputs("StartBuild").await;
    assert!(inputs.len() == 4 && inputs.iter().all(|input| *input == inputs[0]), "{inputs:?}");
    assert!(!project.run_command("history docs").await.contains("timed out"));
}

#[tokio::test]
async fn superseded_pipeline_execution_is_retried_with_new_token() {
    let mock = AwsMock::start();
    let keys = "target = { kind = 'codepipeline', pipeline = 'docs' }\nretry.first_delay = '1ms'";
    let mut project = create_project(&mock, keys).await;
    let sha = project.github.first_commit.clone();
    let output = json!({ "pipelineExecutionId": "3137f7cb-7cf7-039b-883f-3e2ab1a0f1f0" });
    mock.set_responses("StartPipelineExecution", [json!({ "output": output })]).await;
    let executions = ["InProgress", "Superseded", "InProgress", "Succeeded"].map(|status| {
        json!({ "output": { "pipelineExecution": { "status": status, "artifactRevisions": [{ "revisionId": sha }] } } })
    });
    mock.set_responses("GetPipelineExecution", executions).await;
    project.start_server().await;
    wait_for_inputs(&mock, "GetPipelineExecution", 4).await;

    project.wait_until_live("docs", &sha).await;
    let [first, second] = mock.list_inputs("StartPipelineExecution").await.try_into().unwrap();
    assert_ne!(first["clientRequestToken"], second["clientRequestToken"]);
    assert!(project.run_command("history docs").await.contains("its run ended as Superseded"));
}

#[tokio::test]
async fn amplify_job_is_live_only_if_branch_has_not_moved() {
    let mock = AwsMock::start();
    let mut project = create_project(&mock, "target = { kind = 'amplify', app_id = 'd1abc' }").await;
    mock.set_responses("StartJob", [json!({ "output": { "jobSummary": create_job_summary("PENDING") } })]).await;
    set_job_status(&mock, "SUCCEED").await;
    project.start_server().await;
    let first_sha = &project.github.first_commit;
    project.wait_until_live("docs", first_sha).await;
    project.assert_fails(&format!("pin docs {first_sha}"), "cannot be pinned").await;

    set_job_status(&mock, "RUNNING").await;
    let overtaken_sha = project.push_and_deliver(1).await;
    wait_for_inputs(&mock, "StartJob", 2).await;
    let head = project.push_and_deliver(1).await;
    set_job_status(&mock, "SUCCEED").await;
    project.wait_until_live("docs", &head).await;
    let history = project.run_json("history docs").await;
    let live_entries = Vec::from_iter(history.as_array().unwrap().iter().filter(|entry| entry["event"] == "live"));
    assert!(live_entries.len() == 2 && live_entries.iter().all(|entry| entry["sha"] != overtaken_sha), "{history}");
}
