//! Implements [`AppApi`]: an App's installations, tokens and webhook deliveries.

use async_trait::async_trait;
use headsync_model::InstallationId;
use headsync_source::{AccessToken, Account, ApiResponse, AppApi, Auth, DeliveryLog, Page, SourceError};
use ipnet::IpNet;
use reqwest::StatusCode;

use crate::api_types::{AddressMetadata, Delivery, Installation, InstallationToken};
use crate::client::GitHubClient;
use crate::credentials::encrypt_token;
use crate::response::HttpResponse;
use crate::transport::{build_api_url, build_repo_url, send_without_auth};

#[async_trait]
impl AppApi for GitHubClient {
    async fn list_webhook_ranges(&self, auth: Auth) -> ApiResponse<Vec<IpNet>> {
        let request = self.create_get_request(build_api_url(&auth, ["meta"]));
        let parse = |response: HttpResponse| Ok(response.parse_json::<AddressMetadata>()?.hooks);
        // An App's JWT is valid only for the routes about the App.
        if auth.config.is_app() {
            send_without_auth(request, parse).await
        } else {
            self.transport.send_request(&auth, request, parse).await
        }
    }

    async fn list_accounts(&self, app: Auth, page_number: u32) -> ApiResponse<Page<Account>> {
        let request = self.create_page_request(build_api_url(&app, ["app", "installations"]), page_number);
        self.transport.send_request(&app, request, |response| response.parse_page::<Installation, _>(page_number)).await
    }

    async fn find_installation(&self, app: Auth, repo: &str) -> ApiResponse<Option<InstallationId>> {
        let parse = |response: HttpResponse| {
            if response.is_inaccessible() { Ok(None) } else { Ok(Some(response.parse_json::<Installation>()?.id)) }
        };
        self.transport
            .send_request(&app, self.create_get_request(build_repo_url(&app, repo, ["installation"])), parse)
            .await
    }

    async fn create_access_token(&self, app: Auth, installation: InstallationId) -> ApiResponse<AccessToken> {
        let url = build_api_url(&app, ["app", "installations", &installation.to_string(), "access_tokens"]);
        let parse = |response: HttpResponse| match response.status {
            StatusCode::NOT_FOUND => Err(SourceError::Uninstalled),
            _ => response.parse_json(),
        };
        let ApiResponse { result, quota } = self.transport.send_request(&app, self.create_empty_post(url), parse).await;
        let result = match result {
            Ok(InstallationToken { token, expires_at }) => encrypt_token(&self.transport.secrets, &app, &token)
                .await
                .map(|encrypted| AccessToken { encrypted: encrypted.into(), expires_at }),
            Err(error) => Err(error),
        };
        ApiResponse { result, quota }
    }

    async fn list_deliveries(&self, app: Auth, cursor: Option<&str>) -> ApiResponse<DeliveryLog> {
        // The filter `status=failure` would omit the deliveries that timed out.
        let url = build_api_url(&app, ["app", "hook", "deliveries"]);
        let request = self.create_list_request(url, cursor.map(|cursor| ("cursor", cursor)));
        let parse = |response: HttpResponse| {
            // An App without a webhook has no log.
            let deliveries: Vec<Delivery> =
                if response.is_inaccessible() { Vec::new() } else { response.parse_json()? };
            let entries = deliveries.into_iter().map(Into::into).collect();
            Ok(DeliveryLog { entries, next_cursor: response.get_link_parameter("next", "cursor") })
        };
        self.transport.send_request(&app, request, parse).await
    }

    async fn redeliver_webhook(&self, app: Auth, delivery_id: u64) -> ApiResponse<()> {
        let url = build_api_url(&app, ["app", "hook", "deliveries", &delivery_id.to_string(), "attempts"]);
        let parse = |response: HttpResponse| {
            if response.status.is_success() { Ok(()) } else { Err(response.to_unavailable_error()) }
        };
        self.transport.send_request(&app, self.create_empty_post(url), parse).await
    }
}
