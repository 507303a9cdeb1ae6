//! Sends requests to the admin API.

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::harness::Project;

pub struct ApiResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl ApiResponse {
    #[track_caller]
    pub fn assert_error(&self, status: u16, cause: &str) {
        assert!(
            self.status == status && self.body["error"].as_str().unwrap().contains(cause),
            "expected {status} and {cause:?}, got {} {}",
            self.status,
            self.body
        );
    }

    #[track_caller]
    pub fn get_etag(&self) -> &str {
        assert_eq!(self.status, 200, "{}", self.body);
        self.headers["etag"].to_str().unwrap()
    }
}

/// `line` is a method and a path. Asserts that the response is JSON.
pub async fn send_request(project: &Project, line: &str, headers: &[(&str, &str)], body: impl ToString) -> ApiResponse {
    let (method, path) = line.split_once(' ').unwrap();
    let mut request = reqwest::Client::new().request(method.parse().unwrap(), format!("{}{path}", project.url));
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let response = request.bearer_auth(&project.admin_token).body(body.to_string()).send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    assert_eq!(headers["content-type"], "application/json", "{line}");
    ApiResponse { status, headers, body: response.json().await.unwrap() }
}
