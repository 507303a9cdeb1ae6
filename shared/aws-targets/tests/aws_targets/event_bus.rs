use headsync_config::EventBridgeTarget;
use headsync_model::Failure;
use headsync_targets::{DeployOutcome, EventPublisher};
use serde_json::json;

use crate::fixture::Fixture;

async fn create_fixture() -> Fixture {
    let fixture = Fixture::new("kind = 'eventbridge'");
    fixture.set_output("DescribeEventBus", json!({ "Name": "default" })).await;
    fixture.set_output("PutEvents", json!({ "FailedEntryCount": 0, "Entries": [{ "EventId": "1" }] })).await;
    fixture
}

async fn publish_notification(fixture: &Fixture) -> Result<(), Failure> {
    fixture.adapter.publish_event(&EventBridgeTarget::default(), "deploy.failed", "{}".into()).await
}

#[tokio::test]
async fn concurrent_and_later_events_share_one_verification() {
    let fixture = create_fixture().await;
    let results = tokio::join!(fixture.start_deploy(), publish_notification(&fixture), publish_notification(&fixture));
    assert_eq!(results, (Ok(DeployOutcome::Triggered), Ok(()), Ok(())));
    fixture.start_deploy().await.unwrap();
    assert_eq!(fixture.mock.list_inputs("DescribeEventBus").await, [json!({ "Name": "default" })]);
    let detail = fixture.payload.to_json();
    let entry = json!({ "EventBusName": "default", "Source": "headsync", "DetailType": "deploy", "Detail": detail });
    assert_eq!(fixture.list_input_fields("PutEvents", "Entries").await[3], json!([entry]));
}

#[tokio::test]
async fn missing_bus_gets_no_event_until_it_exists() {
    let fixture = create_fixture().await;
    fixture.set_error("DescribeEventBus", "ResourceNotFoundException").await;
    assert_eq!(fixture.start_deploy().await, Err(Failure::refused(r#"the event bus "default" does not exist"#)));
    assert!(fixture.mock.list_inputs("PutEvents").await.is_empty());
    fixture.set_output("DescribeEventBus", json!({})).await;
    assert_eq!(fixture.start_deploy().await, Ok(DeployOutcome::Triggered));
}

#[tokio::test]
async fn throttling_of_verification_call_or_entry_defers_deploy_and_notification() {
    let fixture = create_fixture().await;
    fixture.assert_deferred_by("DescribeEventBus", &["ThrottlingException"]).await;
    fixture.set_output("DescribeEventBus", json!({})).await;
    fixture.assert_deferred_by("PutEvents", &["ThrottlingException"]).await;
    for (code, is_deferred, is_outage) in
        [("ThrottlingException", true, false), ("InternalFailure", false, true), ("MalformedDetail", false, false)]
    {
        fixture.set_output("PutEvents", json!({ "FailedEntryCount": 1, "Entries": [{ "ErrorCode": code }] })).await;
        for failure in [fixture.start_deploy().await.unwrap_err(), publish_notification(&fixture).await.unwrap_err()] {
            assert_eq!((failure.is_deferred(), failure.is_outage), (is_deferred, is_outage), "{failure:?}");
        }
    }
}
