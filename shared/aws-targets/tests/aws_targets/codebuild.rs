use headsync_model::{BuildConclusion, PayloadKind, RunStatus};
use serde_json::{Value, json};

use crate::fixture::{BRANCH, DEPLOY_ID, Fixture, OTHER_SHA, SHA, create_lost_response, create_output, create_success};

async fn create_fixture(keys: &str) -> Fixture {
    let fixture = Fixture::new(&format!("kind = 'codebuild'\nproject = 'docs'\n{keys}"));
    fixture.set_output("StartBuild", json!({ "build": create_build("IN_PROGRESS") })).await;
    fixture
}

fn create_build(status: &str) -> Value {
    json!({ "id": "docs:1", "buildStatus": status })
}

async fn set_build(fixture: &Fixture, build: Value) {
    fixture.set_output("BatchGetBuilds", json!({ "builds": [build] })).await;
}

#[tokio::test]
async fn build_starts_at_commit_in_its_region_and_is_polled_and_stopped() {
    let fixture = create_fixture("region = 'eu-west-1'\nenv.BRANCH = '{{branch}}'").await;
    let run = fixture.start_run().await;
    let input = json!({
        "projectName": "docs", "sourceVersion": SHA, "idempotencyToken": DEPLOY_ID, "autoRetryLimitOverride": 0,
        "environmentVariablesOverride": [{ "name": "BRANCH", "value": BRANCH, "type": "PLAINTEXT" }],
    });
    let request = json!({ "service": "codebuild", "region": "eu-west-1", "operation": "StartBuild", "input": input });
    assert_eq!(fixture.mock.list_requests().await, [request]);
    let url =
        "https://eu-west-1.console.aws.amazon.com/codesuite/codebuild/projects/docs/build/docs:1?region=eu-west-1";
    assert_eq!(run.url.as_deref(), Some(url));

    fixture.set_output("BatchGetBuilds", json!({ "buildsNotFound": ["docs:1"] })).await;
    assert_eq!(fixture.get_run_status(&run).await, Ok(RunStatus::Missing));
    set_build(&fixture, create_build("IN_PROGRESS")).await;
    assert_eq!(fixture.get_run_status(&run).await, Ok(RunStatus::Running));
    fixture.set_output("StopBuild", json!({})).await;
    fixture.cancel_run(&run).await;
    assert_eq!(fixture.list_input_fields("StopBuild", "id").await, ["docs:1"]);
}

#[tokio::test]
async fn successful_build_is_confirmed_only_by_its_resolved_commit() {
    let fixture = create_fixture("").await;
    let run = fixture.start_run().await;
    set_build(&fixture, json!({ "id": "docs:1", "buildStatus": "SUCCEEDED", "resolvedSourceVersion": SHA })).await;
    assert_eq!(fixture.get_run_status(&run).await, Ok(create_success()));
    set_build(&fixture, create_build("SUCCEEDED")).await;
    assert_eq!(fixture.get_run_status(&run).await, Ok(RunStatus::Unconfirmed));
    set_build(&fixture, json!({ "id": "docs:1", "buildStatus": "SUCCEEDED", "resolvedSourceVersion": OTHER_SHA }))
        .await;
    let result = fixture.get_build_result(&run).await;
    assert_eq!((result.conclusion, result.is_permanent), (BuildConclusion::Failure, true));
    assert_eq!(result.message.unwrap(), format!("its run built {OTHER_SHA} instead of {SHA}"));
}

#[tokio::test]
async fn teardown_and_build_without_checkout_have_no_source_version() {
    for (keys, kind) in [("", PayloadKind::Teardown), ("checkout = false", PayloadKind::Deploy)] {
        let mut fixture = create_fixture(keys).await;
        fixture.payload.kind = kind;
        let run = fixture.start_run().await;
        assert_eq!(fixture.list_input_fields("StartBuild", "sourceVersion").await, [Value::Null]);
        set_build(&fixture, json!({ "id": "docs:1", "buildStatus": "SUCCEEDED", "resolvedSourceVersion": OTHER_SHA }))
            .await;
        assert_eq!(fixture.get_run_status(&run).await, Ok(create_success()));
    }
}

#[tokio::test]
async fn failed_build_names_its_phase_on_one_line() {
    let fixture = create_fixture("").await;
    let run = fixture.start_run().await;
    for status in ["FAILED", "FAULT", "TIMED_OUT", "STOPPED"] {
        let phases = json!([
            { "phaseType": "INSTALL", "phaseStatus": "SUCCEEDED" },
            { "phaseType": "BUILD", "phaseStatus": status, "contexts": [{ "message": "npm ci\n\u{1b}exit 1" }] },
        ]);
        set_build(&fixture, json!({ "id": "docs:1", "buildStatus": status, "phases": phases })).await;
        let result = fixture.get_build_result(&run).await;
        assert_eq!((result.conclusion, result.is_permanent), (BuildConclusion::Failure, false));
        assert_eq!(result.message.unwrap(), format!("its run ended as {status}: BUILD: npm ci exit 1"));
    }
}

#[tokio::test]
async fn lost_response_repeats_token() {
    let fixture = create_fixture("").await;
    let output = create_output(json!({ "build": create_build("IN_PROGRESS") }));
    fixture.mock.set_responses("StartBuild", [create_lost_response(), output]).await;
    fixture.start_run().await;
    assert_eq!(fixture.list_input_fields("StartBuild", "idempotencyToken").await, [DEPLOY_ID, DEPLOY_ID]);
}

#[tokio::test]
async fn throttling_and_build_limit_defer_start_and_poll() {
    let fixture = create_fixture("").await;
    let run = fixture.start_run().await;
    fixture.assert_deferred_by("StartBuild", &["ThrottlingException", "AccountLimitExceededException"]).await;
    fixture.set_error("BatchGetBuilds", "ThrottlingException").await;
    assert!(fixture.get_run_status(&run).await.unwrap_err().is_deferred());
    fixture.set_error("StartBuild", "AccessDeniedException").await;
    let failure = fixture.start_deploy().await.unwrap_err();
    assert!(!failure.is_deferred() && !failure.is_outage, "{failure:?}");
}

#[tokio::test]
async fn check_reports_missing_project_and_source_without_commits() {
    let fixture = create_fixture("").await;
    fixture.set_output("BatchGetProjects", json!({ "projectsNotFound": ["docs"] })).await;
    assert!(fixture.check_builder().await.unwrap_err().contains("does not exist"));
    fixture.set_output("BatchGetProjects", json!({ "projects": [{ "source": { "type": "NO_SOURCE" } }] })).await;
    assert!(fixture.check_builder().await.unwrap_err().contains("set `checkout = false`"));
    fixture.set_output("BatchGetProjects", json!({ "projects": [{ "source": { "type": "GITHUB" } }] })).await;
    assert_eq!(fixture.check_builder().await, Ok(()));
}
