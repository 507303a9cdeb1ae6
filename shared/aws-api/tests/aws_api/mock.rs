//! A loopback server that records requests and returns what a test's function computes.

use std::sync::{Arc, Mutex};

use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use axum::http::{HeaderMap, StatusCode, Uri};
use headsync_aws_api::AwsClient;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct RecordedRequest {
    pub uri: String,
    pub operation: String,
    pub input: Value,
}

pub struct MockService {
    pub url: String,
    pub client: AwsClient,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
}

impl MockService {
    pub async fn start(respond: impl Fn(&RecordedRequest) -> (u16, Value) + Clone + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let recorder = Arc::clone(&requests);
        let handle_request = move |uri: Uri, headers: HeaderMap, body: String| {
            let target = headers.get("x-amz-target").map_or("", |target| target.to_str().unwrap());
            let operation = target.rsplit('.').next().unwrap().into();
            let input = serde_json::from_str(&body).unwrap_or_default();
            let request = RecordedRequest { uri: uri.to_string(), operation, input };
            let (status, output) = respond(&request);
            recorder.lock().unwrap().push(request);
            std::future::ready((StatusCode::from_u16(status).unwrap(), output.to_string()))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle_request)).into_future());
        Self { client: create_client(&url), url, requests }
    }

    pub fn take_requests(&self) -> Vec<RecordedRequest> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

pub fn create_client(endpoint_url: &str) -> AwsClient {
    let credentials = SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test"));
    let config = SdkConfig::builder().region(Region::from_static("us-east-1")).credentials_provider(credentials);
    AwsClient::from_config(config.endpoint_url(endpoint_url).build())
}

pub fn create_error(status: u16, code: &str) -> (u16, Value) {
    (status, json!({ "__type": format!("com.amazonaws.service#{code}"), "message": "the cause" }))
}
