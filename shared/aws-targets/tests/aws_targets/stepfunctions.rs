use headsync_model::{FailureKind, RunStatus};
use headsync_targets::DeployOutcome;
use serde_json::{Value, json};

use crate::fixture::{
    CALLBACK_URL, DEPLOY_ID, Fixture, create_error, create_lost_response, create_output, create_success,
};

const STATE_MACHINE: &str = "arn:aws:states:eu-west-1:123456789012:stateMachine:deploy";

async fn create_fixture(keys: &str) -> Fixture {
    let fixture = Fixture::new(&format!("kind = 'stepfunctions'\nstate_machine = '{STATE_MACHINE}'\n{keys}"));
    fixture.set_output("StartExecution", create_start_output()).await;
    fixture
}

fn get_execution_arn() -> String {
    format!("arn:aws:states:eu-west-1:123456789012:execution:deploy:{DEPLOY_ID}")
}

fn create_start_output() -> Value {
    json!({ "executionArn": get_execution_arn(), "startDate": 1 })
}

fn create_execution(status: &str) -> Value {
    json!({
        "executionArn": get_execution_arn(), "stateMachineArn": STATE_MACHINE, "status": status, "startDate": 1,
        "stopDate": 2,
    })
}

#[tokio::test]
async fn execution_receives_payload_and_is_polled_and_stopped() {
    let fixture = create_fixture("").await;
    let run = fixture.start_run().await;
    let input = json!({ "stateMachineArn": STATE_MACHINE, "name": DEPLOY_ID, "input": fixture.payload.to_json() });
    let request = json!({ "service": "states", "region": "eu-west-1", "operation": "StartExecution", "input": input });
    assert_eq!(fixture.mock.list_requests().await, [request]);
    let url_suffix = format!("/states/home?region=eu-west-1#/v2/executions/details/{}", get_execution_arn());
    assert!(run.url.as_ref().unwrap().ends_with(&url_suffix), "{run:?}");

    for (status, expected) in [("RUNNING", RunStatus::Running), ("SUCCEEDED", create_success())] {
        fixture.set_output("DescribeExecution", create_execution(status)).await;
        assert_eq!(fixture.get_run_status(&run).await, Ok(expected));
    }
    fixture.set_error("DescribeExecution", "ExecutionDoesNotExist").await;
    assert_eq!(fixture.get_run_status(&run).await, Ok(RunStatus::Missing));
    fixture.set_output("StopExecution", json!({ "stopDate": 2 })).await;
    fixture.cancel_run(&run).await;
    assert_eq!(fixture.list_input_fields("StopExecution", "executionArn").await, [get_execution_arn()]);
}

#[tokio::test]
async fn repeated_name_resumes_successful_execution_and_replaces_failed_one() {
    for (status, expected_suffixes) in [("SUCCEEDED", &[""][..]), ("ABORTED", &["", "-r1"])] {
        let fixture = create_fixture("").await;
        let responses = [create_error("ExecutionAlreadyExists"), create_output(create_start_output())];
        fixture.mock.set_responses("StartExecution", responses).await;
        fixture.set_output("DescribeExecution", create_execution(status)).await;
        fixture.start_run().await;
        let expected = Vec::from_iter(expected_suffixes.iter().map(|suffix| format!("{DEPLOY_ID}{suffix}")));
        assert_eq!(fixture.list_input_fields("StartExecution", "name").await, expected);
        assert_eq!(fixture.list_input_fields("DescribeExecution", "executionArn").await, [get_execution_arn()]);
    }
}

#[tokio::test]
async fn execution_with_customer_key_is_polled_without_its_data() {
    let fixture = create_fixture("").await;
    let run = fixture.start_run().await;
    let responses = [create_error("KmsAccessDeniedException"), create_output(create_execution("TIMED_OUT"))];
    fixture.mock.set_responses("DescribeExecution", responses).await;
    assert_eq!(fixture.get_build_result(&run).await.message.unwrap(), "its run ended as TIMED_OUT");
    assert_eq!(fixture.list_input_fields("DescribeExecution", "includedData").await, ["ALL_DATA", "METADATA_ONLY"]);
}

#[tokio::test]
async fn throttling_and_execution_limit_defer_start() {
    let codes = ["ThrottlingException", "ExecutionLimitExceeded", "KmsThrottlingException"];
    create_fixture("").await.assert_deferred_by("StartExecution", &codes).await;
}

#[tokio::test]
async fn undeclared_express_workflow_is_reported_and_not_retried() {
    let fixture = create_fixture("").await;
    let arn = "arn:aws:states:eu-west-1:123456789012:express:deploy:name:1";
    fixture.set_output("StartExecution", json!({ "executionArn": arn, "startDate": 1 })).await;
    let failure = fixture.start_deploy().await.unwrap_err();
    assert!(failure.kind == FailureKind::Permanent && failure.error.ends_with("set `express = true`"), "{failure:?}");

    let state_machine = json!({
        "stateMachineArn": STATE_MACHINE, "name": "deploy", "definition": "{}", "roleArn": "arn", "type": "EXPRESS",
        "creationDate": 1,
    });
    fixture.set_output("DescribeStateMachine", state_machine).await;
    assert!(fixture.check_builder().await.unwrap_err().ends_with("set `express = true`"));
}

#[tokio::test]
async fn express_workflow_is_live_only_if_it_succeeded_and_is_never_repeated() {
    let fixture = create_fixture("express = true").await;
    fixture.set_output("StartSyncExecution", create_execution("SUCCEEDED")).await;
    assert_eq!(fixture.start_deploy().await, Ok(DeployOutcome::Live));

    let mut execution = create_execution("FAILED");
    execution["cause"] = format!("cannot reach {CALLBACK_URL}").into();
    fixture.set_output("StartSyncExecution", execution).await;
    let error = fixture.start_deploy().await.unwrap_err().error;
    assert!(error.starts_with("the execution ended as FAILED: cannot reach") && !error.contains("canary"), "{error}");

    fixture.mock.set_responses("StartSyncExecution", [create_lost_response()]).await;
    assert_eq!(fixture.start_deploy().await.unwrap_err().kind, FailureKind::Unknown);
    assert_eq!(fixture.mock.list_requests().await.len(), 3);
}
