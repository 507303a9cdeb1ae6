use headsync_model::{Failure, FailureKind};
use headsync_targets::DeployOutcome;
use serde_json::json;

use crate::fixture::{CALLBACK_URL, Fixture, create_lost_response};

const FUNCTION_ARN: &str = "arn:aws:lambda:eu-west-1:123456789012:function:deploy:live";

fn create_fixture(keys: &str) -> Fixture {
    Fixture::new(&format!("kind = 'lambda'\nfunction = '{FUNCTION_ARN}'\n{keys}"))
}

#[tokio::test]
async fn result_of_function_decides_outcome() {
    let fixture = create_fixture("");
    for (result, expected) in [
        ("", Ok(DeployOutcome::Live)),
        ("null", Ok(DeployOutcome::Live)),
        (r#"{"statusCode": 200}"#, Ok(DeployOutcome::Live)),
        (r#"{"statusCode": 202}"#, Ok(DeployOutcome::Triggered)),
        (
            r#"{"statusCode": 500, "body": "no"}"#,
            Err(Failure::refused("the function returned the `statusCode` 500: no")),
        ),
    ] {
        fixture.set_output("Invoke", json!({ "Payload": result })).await;
        assert_eq!(fixture.start_deploy().await, expected);
    }
    let payload = fixture.payload.to_json();
    let input = json!({ "FunctionName": FUNCTION_ARN, "InvocationType": "RequestResponse", "Payload": payload });
    let request = json!({ "service": "lambda", "region": "eu-west-1", "operation": "Invoke", "input": input });
    assert_eq!(fixture.mock.list_requests().await[0], request);
}

#[tokio::test]
async fn function_error_with_status_200_fails_and_is_masked() {
    let fixture = create_fixture("");
    let result = json!({ "errorType": "KeyError", "errorMessage": CALLBACK_URL }).to_string();
    fixture.set_output("Invoke", json!({ "StatusCode": 200, "FunctionError": "Unhandled", "Payload": result })).await;
    let error = fixture.start_deploy().await.unwrap_err().error;
    assert!(error.starts_with("the function failed: KeyError: ") && !error.contains("canary"), "{error}");
}

#[tokio::test]
async fn asynchronous_invocation_is_triggered_and_check_runs_no_code() {
    let fixture = create_fixture("asynchronous = true");
    fixture.set_output("Invoke", json!({ "StatusCode": 202 })).await;
    assert_eq!(fixture.start_deploy().await, Ok(DeployOutcome::Triggered));
    assert_eq!(fixture.check_builder().await, Ok(()));
    assert_eq!(fixture.list_input_fields("Invoke", "InvocationType").await, ["Event", "DryRun"]);
}

#[tokio::test]
async fn lost_response_is_not_repeated_and_throttling_defers() {
    let fixture = create_fixture("");
    fixture.mock.set_responses("Invoke", [create_lost_response()]).await;
    assert_eq!(fixture.start_deploy().await.unwrap_err().kind, FailureKind::Unknown);
    assert_eq!(fixture.mock.list_requests().await.len(), 1);
    let codes = [
        "TooManyRequestsException",
        "EC2ThrottledException",
        "ResourceConflictException",
        "ResourceNotReadyException",
        "SnapStartNotReadyException",
    ];
    fixture.assert_deferred_by("Invoke", &codes).await;
}
