use headsync_model::FailureKind;
use headsync_targets::DeployOutcome;
use serde_json::json;

use crate::config_checks::check_site;
use crate::fixture::{Fixture, SESSION_TOKEN};

async fn create_fixture(service: &str, keys: &str) -> Fixture {
    let fixture = Fixture::new(&format!("kind = 'http'\nsigv4 = '{service}'\n{keys}"));
    fixture.mock.set_responses("Http", [json!({ "status": 200 })]).await;
    fixture
}

#[tokio::test]
async fn botocore_accepts_signature_of_templated_request() {
    for (service, keys) in [
        ("execute-api", "url = 'MOCK_URL/live/{{branch}}?z=1&branch={{branch}}'\nheaders.X-Ref = 'a  {{ref}}'"),
        ("execute-api", "url = 'MOCK_URL/live/'\nmethod = 'GET'\nheaders.X-Sha = '{{sha}}'"),
        ("lambda", "url = 'MOCK_URL'\nmethod = 'PUT'"),
    ] {
        let fixture = create_fixture(service, keys).await;
        assert_eq!(fixture.start_deploy().await, Ok(DeployOutcome::Live));
        assert_eq!(fixture.mock.list_requests().await[0]["service"], service);
    }
}

#[tokio::test]
async fn status_429_defers_and_echoed_session_token_is_masked() {
    let fixture = create_fixture("execute-api", "url = 'MOCK_URL/live'").await;
    let denial = json!({ "status": 403, "body": format!("x-amz-security-token:{SESSION_TOKEN}\\n") });
    fixture.mock.set_responses("Http", [json!({ "status": 429 }), denial]).await;
    assert!(fixture.start_deploy().await.unwrap_err().is_deferred());
    let failure = fixture.start_deploy().await.unwrap_err();
    assert!(
        !failure.is_deferred() && failure.error.contains("403") && !failure.error.contains("canary"),
        "{failure:?}"
    );
}

#[tokio::test]
async fn loopback_server_other_than_aws_endpoint_gets_no_request() {
    let other_server = headsync_fakes::AwsMock::start();
    let fixture = create_fixture("lambda", &format!("url = '{}'", other_server.url)).await;
    assert!(fixture.start_deploy().await.unwrap_err().error.contains("AWS_ENDPOINT_URL"));
    assert!(other_server.list_requests().await.is_empty());
}

#[tokio::test]
async fn variable_cannot_form_path_of_lambda_api() {
    let mut fixture = create_fixture("lambda", "url = 'MOCK_URL/{{branch}}/functions'").await;
    fixture.payload.git_ref = "refs/heads/2015-03-31".into();
    assert_eq!(fixture.start_deploy().await.unwrap_err().kind, FailureKind::Permanent);
    assert!(fixture.mock.list_requests().await.is_empty());
}

#[test]
fn only_literal_host_of_the_service_is_accepted() {
    let parse_target = |service: &str, url: &str, keys: &str| {
        check_site(&format!("kind = 'http', sigv4 = '{service}', url = {url}, {keys}"), "")
    };
    let api_url = "'https://abc.execute-api.eu-west-1.amazonaws.com/live/{{site}}'";
    parse_target("execute-api", api_url, "").unwrap();
    parse_target("execute-api", "'https://abc-vpce-01.execute-api.us-gov-west-1.amazonaws.com'", "").unwrap();
    parse_target("lambda", "'https://abc.lambda-url.eu-west-1.on.aws/'", "").unwrap();
    for (service, url, keys, cause) in [
        ("dynamodb", api_url, "", "unknown variant `dynamodb`"),
        ("lambda", api_url, "", "must start with https://ID.lambda-url"),
        ("lambda", "'https://lambda.eu-west-1.amazonaws.com/'", "", "must start with"),
        ("lambda", "'https://abc.lambda-url.eu-west-1.on.aws//%32015-03-31/'", "", "cannot start with a date"),
        ("execute-api", "'https://builder.example/'", "", "must start with"),
        ("execute-api", "'http://abc.execute-api.eu-west-1.amazonaws.com/'", "", "must start with"),
        ("execute-api", "'https://abc.execute-api.s3-us-west-2.amazonaws.com/'", "", "must start with"),
        ("execute-api", "'https://abc.execute-api.eu-west-1.amazonaws.com.example/'", "", "must start with"),
        ("execute-api", "'https://{{name}}.execute-api.eu-west-1.amazonaws.com/'", "", "cannot contain a variable"),
        ("execute-api", "'https://a:b@abc.execute-api.eu-west-1.amazonaws.com/'", "", "user or a password"),
        ("execute-api", "{ env = 'URL' }", "", "cannot be a secret"),
        ("execute-api", api_url, "headers.X-Amz-Target = 'a'", "is reserved"),
        ("execute-api", api_url, "headers.Authorization = 'a'", "is reserved"),
    ] {
        let error = parse_target(service, url, keys).unwrap_err();
        assert!(error.contains(cause), "{url}: {error}");
    }
}
