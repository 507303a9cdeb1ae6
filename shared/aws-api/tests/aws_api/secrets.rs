use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use headsync_aws_api::{AwsSecrets, ParameterStore, read_managed_secret};
use headsync_config::Secret;
use headsync_fakes::AwsMock;
use headsync_secrets::{ReadError, SecretSource, Secrets};
use serde_json::{Value, json};

use crate::mock::{MockService, RecordedRequest, create_client, create_error};

fn create_parameter(name: &Value, version: u64) -> Value {
    json!({ "Name": name, "Value": format!("value {version}"), "Version": version, "LastModifiedDate": 1.7e9 })
}

#[tokio::test]
async fn parameter_is_decrypted_once_for_each_version() {
    let version = Arc::new(AtomicU64::new(1));
    let served_version = Arc::clone(&version);
    let service = MockService::start(move |request: &RecordedRequest| {
        (200, json!({ "Parameter": create_parameter(&request.input["Name"], served_version.load(Ordering::Relaxed)) }))
    })
    .await;
    let store = ParameterStore::new(service.client.clone());
    for current_version in [1, 1, 1, 2, 2] {
        version.store(current_version, Ordering::Relaxed);
        assert_eq!(store.read_parameter("/key").await.unwrap(), format!("value {current_version}"));
    }
    assert_eq!(service.take_requests().iter().filter(|request| request.input["WithDecryption"] == true).count(), 2);
}

#[tokio::test]
async fn parameters_are_read_ten_at_a_time() {
    let service = MockService::start(|request: &RecordedRequest| {
        let (missing, found): (Vec<_>, Vec<_>) =
            request.input["Names"].as_array().unwrap().iter().partition(|name| *name == "/7");
        let parameters: Vec<_> = found.into_iter().map(|name| create_parameter(name, 1)).collect();
        (200, json!({ "Parameters": parameters, "InvalidParameters": missing }))
    })
    .await;
    let names: Vec<_> = (0..25).map(|index| format!("/{index}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let results = ParameterStore::new(service.client.clone()).read_parameters(&names).await.unwrap();
    assert_eq!(service.take_requests().len(), 3);
    assert_eq!(results.values().filter(|result| result.is_ok()).count(), 24);
    assert!(matches!(results["/7"], Err(ReadError::Missing)));
}

#[tokio::test]
async fn denied_batch_reports_only_the_denied_parameter() {
    let service = MockService::start(|request: &RecordedRequest| match request.operation.as_str() {
        "GetParameter" if request.input["Name"] == "/allowed" => {
            (200, json!({ "Parameter": create_parameter(&request.input["Name"], 1) }))
        }
        _ => create_error(400, "AccessDeniedException"),
    })
    .await;
    let results = ParameterStore::new(service.client).read_parameters(&["/allowed", "/denied"]).await.unwrap();
    assert_eq!(results["/allowed"].as_deref().unwrap(), "value 1");
    assert!(matches!(results["/denied"], Err(ReadError::Unreadable(_))));
}

#[tokio::test]
async fn throttled_read_defers_the_attempt_and_a_denied_read_fails_it() {
    for (code, is_deferred) in [("ThrottlingException", true), ("AccessDeniedException", false)] {
        let service = MockService::start(move |_| create_error(400, code)).await;
        let error = Secrets::new(AwsSecrets::new(service.client)).get(&Secret::Ssm("/key".into())).await.unwrap_err();
        assert_eq!(error.into_failure().is_deferred(), is_deferred, "{code}");
    }
}

#[tokio::test]
async fn managed_secret_is_read_whole_or_by_key() {
    let service = MockService::start(|request: &RecordedRequest| match request.input["SecretId"].as_str().unwrap() {
        "json" => (200, json!({ "SecretString": r#"{"token":"field value","port":1}"# })),
        "text" => (200, json!({ "SecretString": "plain value" })),
        "binary" => (200, json!({ "SecretBinary": "AA==" })),
        _ => create_error(400, "ResourceNotFoundException"),
    })
    .await;
    for (id, key, expected) in [
        ("text", None, "plain value"),
        ("json", Some("token"), "field value"),
        ("json", Some("port"), r#"has a field "port" that is not a string"#),
        ("json", Some("absent"), r#"has no field "absent""#),
        ("text", Some("token"), "has a `key`, but is not a JSON object"),
        ("binary", None, "is binary, and not text"),
        ("absent", None, "is not set"),
    ] {
        let secret: Secret = serde_json::from_value(json!({ "secrets_manager": id, "key": key })).unwrap();
        assert_eq!(serde_json::from_value::<Secret>(json!(secret)).unwrap(), secret);
        let result = AwsSecrets::new(service.client.clone()).read_secret(&secret).await;
        assert_eq!(result.unwrap_or_else(|error| error.to_string()), expected);
    }
}

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn every_secret_request_satisfies_its_api_model() {
    let mock = AwsMock::start();
    let parameter = create_parameter(&json!("/key"), 1);
    mock.set_responses("GetParameter", [json!({ "output": { "Parameter": parameter } })]).await;
    mock.set_responses("GetParameters", [json!({ "output": { "Parameters": [parameter] } })]).await;
    mock.set_responses("PutParameter", [json!({ "output": { "Version": 2 } })]).await;
    mock.set_responses("DeleteParameter", [json!({ "error": "ParameterNotFound", "message": "" })]).await;
    mock.set_responses("GetSecretValue", [json!({ "output": { "SecretString": "managed value" } })]).await;

    let client = create_client(&mock.url);
    let store = ParameterStore::new(client.clone());
    assert_eq!(store.read_parameter("/key").await.unwrap(), "value 1");
    assert_eq!(store.read_parameters(&["/key"]).await.unwrap()["/key"].as_deref().unwrap(), "value 1");
    store.put_parameter("/key", "value 2", Some("alias/headsync")).await.unwrap();
    store.delete_parameter("/key").await.unwrap();
    assert_eq!(read_managed_secret(&client, "name").await.unwrap(), "managed value");
    assert_eq!(mock.list_requests().await.len(), 5);
}
