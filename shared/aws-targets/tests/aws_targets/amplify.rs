use headsync_model::{BuildConclusion, FailureKind, RunStatus};
use serde_json::{Value, json};

use crate::fixture::{BRANCH, DEPLOY_ID, Fixture, OTHER_SHA, SHA, create_lost_response, create_success};

async fn create_fixture() -> Fixture {
    let fixture = Fixture::new("kind = 'amplify'\napp_id = 'd1abc'");
    fixture.set_output("StartJob", json!({ "jobSummary": create_summary("PENDING", "HEAD") })).await;
    fixture
}

fn create_summary(status: &str, commit_id: &str) -> Value {
    json!({
        "jobArn": "arn", "jobId": "41", "commitId": commit_id, "commitMessage": "", "commitTime": 1, "startTime": 1,
        "status": status, "jobType": "RELEASE",
    })
}

async fn set_job(fixture: &Fixture, status: &str, commit_id: &str) {
    fixture.set_output("GetJob", json!({ "job": { "summary": create_summary(status, commit_id), "steps": [] } })).await;
}

#[tokio::test]
async fn job_of_branch_with_special_characters_is_started_polled_and_stopped() {
    let fixture = create_fixture().await;
    let run = fixture.start_run().await;
    let reason = format!("headsync deploy {DEPLOY_ID}");
    let expected = json!({ "appId": "d1abc", "branchName": BRANCH, "jobType": "RELEASE", "jobReason": reason });
    assert_eq!(fixture.mock.list_inputs("StartJob").await, [expected]);

    set_job(&fixture, "PROVISIONING", "HEAD").await;
    assert_eq!(fixture.get_run_status(&run).await, Ok(RunStatus::Running));
    fixture.set_output("StopJob", json!({ "jobSummary": create_summary("CANCELLING", "HEAD") })).await;
    fixture.cancel_run(&run).await;
    for operation in ["GetJob", "StopJob"] {
        let expected = json!({ "appId": "d1abc", "branchName": BRANCH, "jobId": "41" });
        assert_eq!(fixture.mock.list_inputs(operation).await, [expected]);
    }
    fixture.set_error("GetJob", "NotFoundException").await;
    assert_eq!(fixture.get_run_status(&run).await, Ok(RunStatus::Missing));
}

#[tokio::test]
async fn job_that_built_another_or_an_unknown_commit_is_unconfirmed() {
    let fixture = create_fixture().await;
    let run = fixture.start_run().await;
    for (commit_id, expected) in
        [(SHA, create_success()), (OTHER_SHA, RunStatus::Unconfirmed), ("HEAD", RunStatus::Unconfirmed)]
    {
        set_job(&fixture, "SUCCEED", commit_id).await;
        assert_eq!(fixture.get_run_status(&run).await, Ok(expected));
    }
    for status in ["FAILED", "CANCELLED"] {
        set_job(&fixture, status, SHA).await;
        assert_eq!(fixture.get_build_result(&run).await.conclusion, BuildConclusion::Failure);
    }
}

#[tokio::test]
async fn lost_response_is_not_repeated_and_limit_defers_start() {
    let fixture = create_fixture().await;
    fixture.mock.set_responses("StartJob", [create_lost_response()]).await;
    assert_eq!(fixture.start_deploy().await.unwrap_err().kind, FailureKind::Unknown);
    assert_eq!(fixture.mock.list_requests().await.len(), 1);
    fixture.assert_deferred_by("StartJob", &["LimitExceededException"]).await;
}

#[tokio::test]
async fn check_reports_missing_app() {
    let fixture = create_fixture().await;
    fixture.set_error("GetApp", "NotFoundException").await;
    assert_eq!(fixture.check_builder().await, Err("NotFoundException".into()));
}
