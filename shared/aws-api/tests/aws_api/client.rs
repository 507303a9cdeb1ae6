use headsync_aws_api::{AwsError, AwsRequest, Protocol, Service};
use headsync_model::FailureKind;
use http::Method;
use jiff::Timestamp;
use serde_json::json;

use crate::mock::{MockService, create_client, create_error};

const SERVICE: Service =
    Service { id: "Lambda", endpoint_prefix: "lambda", signing_name: "lambda", protocol: Protocol::Rest };

fn create_request() -> AwsRequest {
    AwsRequest::rest(&SERVICE, Method::POST, &["resource"])
}

#[tokio::test]
async fn throttling_is_retried_and_then_deferred() {
    for (status, code) in [(400, "ThrottlingException"), (429, "Unknown")] {
        let service = MockService::start(move |_| create_error(status, code)).await;
        let error = service.client.send(create_request()).await.unwrap_err();
        assert_eq!(service.take_requests().len(), 3);
        assert_eq!(error.to_string(), format!("{code}: the cause"));
        assert!(error.into_failure(Timestamp::now()).is_deferred());
    }
}

#[tokio::test]
async fn server_error_is_retried_only_for_an_idempotent_request() {
    let service = MockService::start(|_| create_error(500, "InternalFailure")).await;
    let error = service.client.send(create_request()).await.unwrap_err();
    assert_eq!(service.take_requests().len(), 1);
    assert_eq!(error.into_failure(Timestamp::now()).kind, FailureKind::Unknown);

    service.client.send(create_request().idempotent()).await.unwrap_err();
    assert_eq!(service.take_requests().len(), 3);
}

#[tokio::test]
async fn denial_is_neither_retried_nor_an_outage() {
    let service = MockService::start(|_| create_error(400, "AccessDeniedException")).await;
    let failure = service.client.send(create_request().idempotent()).await.unwrap_err().into_failure(Timestamp::now());
    assert_eq!(service.take_requests().len(), 1);
    assert_eq!((failure.kind, failure.is_outage), (FailureKind::Refused { retry_after: None }, false));
}

#[tokio::test]
async fn refused_connection_has_a_known_outcome() {
    let error = create_client("http://127.0.0.1:9").send(create_request()).await.unwrap_err();
    let failure = error.into_failure(Timestamp::now());
    assert_eq!((failure.kind, failure.is_outage), (FailureKind::Refused { retry_after: None }, true));
}

/// The proxy is set in the environment, so a child process sends the request.
#[tokio::test]
async fn proxy_is_read_from_the_environment() {
    const CHILD_VARIABLE: &str = "HEADSYNC_TEST_CHILD";
    if std::env::var_os(CHILD_VARIABLE).is_some() {
        create_client("http://127.0.0.1:9").send(create_request()).await.unwrap();
        return;
    }
    let proxy = MockService::start(|_| (200, json!({}))).await;
    let mut child = tokio::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", "client::proxy_is_read_from_the_environment"]).env_clear();
    child.envs([(CHILD_VARIABLE, "1"), ("HTTP_PROXY", &proxy.url), ("AWS_EC2_METADATA_DISABLED", "true")]);
    let output = child.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(proxy.take_requests()[0].uri, "http://127.0.0.1:9/resource");
}

#[tokio::test]
async fn names_cannot_change_the_path_the_query_or_the_host() {
    let service = MockService::start(|_| (200, json!({}))).await;
    let request = AwsRequest::rest(&SERVICE, Method::GET, &["branches", "a/b?c#é"]).with_query("name", "x&y=z ");
    service.client.send(request).await.unwrap();
    assert_eq!(service.take_requests()[0].uri, "/branches/a%2Fb%3Fc%23%C3%A9?name=x%26y%3Dz%20");

    let result = service.client.send(create_request().with_region("example.test/")).await;
    assert!(matches!(result, Err(AwsError::InvalidRequest(_))));
}
