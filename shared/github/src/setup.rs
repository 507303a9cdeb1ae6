//! The requests of `init` and `doctor`.

use headsync_source::{Auth, BATCH_SIZE, SourceError};
use reqwest::Method;
use serde_json::Value;

use crate::client::GitHubClient;
use crate::response::HttpResponse;
use crate::transport::{build_api_url, send_without_auth};

impl GitHubClient {
    /// `path` is split at each `/`.
    pub async fn send_json_request(
        &self,
        auth: &Auth,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, SourceError> {
        let mut request = self.transport.create_request(method, build_api_url(auth, path.split('/')));
        if let Some(body) = body {
            request = request.json(body);
        }
        self.transport.send_request(auth, request, parse_json_value).await.result
    }

    /// Returns GitHub's JSON for every installation of the App.
    pub async fn list_all_installations(&self, app: &Auth) -> Result<Vec<Value>, SourceError> {
        let mut installations = Vec::new();
        for page_number in 1.. {
            let request = self.create_page_request(build_api_url(app, ["app", "installations"]), page_number);
            let page: Vec<Value> =
                self.transport.send_request(app, request, |response| response.parse_json()).await.result?;
            let is_last_page = page.len() < BATCH_SIZE;
            installations.extend(page);
            if is_last_page {
                break;
            }
        }
        Ok(installations)
    }

    /// Completes the App manifest flow. `code` is the request's only credential.
    pub async fn convert_manifest(&self, auth: &Auth, code: &str) -> Result<Value, SourceError> {
        let request = self.create_empty_post(build_api_url(auth, ["app-manifests", code, "conversions"]));
        send_without_auth(request, parse_json_value).await.result
    }
}

fn parse_json_value(response: HttpResponse) -> Result<Value, SourceError> {
    if response.status.is_success() { response.parse_json() } else { Err(response.to_rejection_error()) }
}
