use headsync_model::{BuildConclusion, FailureKind, PayloadKind, RunStatus};
use serde_json::{Value, json};

use crate::fixture::{DEPLOY_ID, Fixture, OTHER_SHA, SHA, create_output, create_success};

const EXECUTION_ID: &str = "3137f7cb-7cf7-039b-883f-3e2ab1a0f1f0";

async fn create_fixture(keys: &str) -> Fixture {
    let fixture = Fixture::new(&format!("kind = 'codepipeline'\npipeline = 'docs'\n{keys}"));
    fixture.set_output("StartPipelineExecution", json!({ "pipelineExecutionId": EXECUTION_ID })).await;
    set_execution(&fixture, "InProgress", &[]).await;
    fixture
}

fn create_execution(status: &str, revisions: &[&str]) -> Value {
    let revisions = Vec::from_iter(revisions.iter().map(|revision| json!({ "revisionId": revision })));
    json!({ "pipelineExecution": { "status": status, "artifactRevisions": revisions } })
}

async fn set_execution(fixture: &Fixture, status: &str, revisions: &[&str]) {
    fixture.set_output("GetPipelineExecution", create_execution(status, revisions)).await;
}

#[tokio::test]
async fn execution_starts_at_commit_without_empty_variables() {
    let mut fixture = create_fixture("variables = { Type = '{{type}}', Pull = '{{pull_request}}' }").await;
    let run = fixture.start_run().await;
    let expected = json!({
        "name": "docs", "clientRequestToken": DEPLOY_ID, "variables": [{ "name": "Type", "value": "deploy" }],
        "sourceRevisions": [{ "actionName": "Source", "revisionType": "COMMIT_ID", "revisionValue": SHA }],
    });
    assert_eq!(fixture.mock.list_inputs("StartPipelineExecution").await, [expected]);
    assert!(run.url.unwrap().contains(&format!("/pipelines/docs/executions/{EXECUTION_ID}/timeline?")));

    fixture.payload.kind = PayloadKind::Teardown;
    fixture.start_run().await;
    assert_eq!(fixture.list_input_fields("StartPipelineExecution", "sourceRevisions").await[1], Value::Null);
}

#[tokio::test]
async fn only_successful_execution_of_commit_is_confirmed() {
    let fixture = create_fixture("").await;
    let run = fixture.start_run().await;
    for (status, revisions, expected) in [
        ("Stopping", &[SHA][..], RunStatus::Running),
        ("Succeeded", &[OTHER_SHA, SHA], create_success()),
        ("Succeeded", &[], RunStatus::Unconfirmed),
    ] {
        set_execution(&fixture, status, revisions).await;
        assert_eq!(fixture.get_run_status(&run).await, Ok(expected));
    }
    for (status, revision) in
        [("Superseded", SHA), ("Cancelled", SHA), ("Stopped", SHA), ("Failed", SHA), ("Succeeded", OTHER_SHA)]
    {
        set_execution(&fixture, status, &[revision]).await;
        assert_eq!(fixture.get_build_result(&run).await.conclusion, BuildConclusion::Failure, "{status}");
    }
    fixture.set_error("GetPipelineExecution", "PipelineExecutionNotFoundException").await;
    assert_eq!(fixture.get_run_status(&run).await, Ok(RunStatus::Missing));
}

#[tokio::test]
async fn token_of_failed_execution_is_replaced_a_bounded_number_of_times() {
    let fixture = create_fixture("").await;
    let executions = ["Failed", "Stopped", "InProgress"].map(|status| create_output(create_execution(status, &[])));
    fixture.mock.set_responses("GetPipelineExecution", executions).await;
    fixture.start_run().await;
    assert_eq!(
        fixture.list_input_fields("StartPipelineExecution", "clientRequestToken").await,
        ["", "-r1", "-r2"].map(|suffix| format!("{DEPLOY_ID}{suffix}"))
    );
    set_execution(&fixture, "Failed", &[]).await;
    assert_eq!(fixture.start_deploy().await.unwrap_err().kind, FailureKind::Permanent);
}

#[tokio::test]
async fn token_of_any_deploy_id_is_valid_and_keeps_its_end() {
    let mut fixture = create_fixture("").await;
    fixture.payload.id = format!("{}é_:{DEPLOY_ID}", "9".repeat(200));
    fixture.start_run().await;
    let tokens = fixture.list_input_fields("StartPipelineExecution", "clientRequestToken").await;
    assert!(tokens[0].as_str().unwrap().ends_with(DEPLOY_ID));
}

#[tokio::test]
async fn cancellation_is_repeatable_and_abandons_no_action() {
    let fixture = create_fixture("").await;
    let run = fixture.start_run().await;
    fixture.set_output("StopPipelineExecution", json!({ "pipelineExecutionId": EXECUTION_ID })).await;
    fixture.cancel_run(&run).await;
    fixture.set_error("StopPipelineExecution", "DuplicatedStopRequestException").await;
    fixture.cancel_run(&run).await;
    assert_eq!(fixture.list_input_fields("StopPipelineExecution", "abandon").await, [Value::Null, Value::Null]);
}

#[tokio::test]
async fn throttling_and_busy_pipeline_defer_start() {
    let codes = ["ThrottlingException", "ConflictException", "ConcurrentPipelineExecutionsLimitExceededException"];
    create_fixture("").await.assert_deferred_by("StartPipelineExecution", &codes).await;
}

#[tokio::test]
async fn check_lists_source_actions() {
    let fixture = create_fixture("").await;
    let action_type = json!({ "category": "Source", "owner": "AWS", "provider": "CodeCommit", "version": "1" });
    let stages = json!([{ "name": "Source", "actions": [{ "name": "Checkout", "actionTypeId": action_type }] }]);
    let pipeline = json!({ "name": "docs", "roleArn": "arn:aws:iam::123456789012:role/pipeline", "stages": stages });
    fixture.set_output("GetPipeline", json!({ "pipeline": pipeline })).await;
    assert!(fixture.check_builder().await.unwrap_err().ends_with("set `source_action` to one of Checkout"));
}
