//! The optional trait for a host with Apps: their installations, tokens and webhook deliveries.

use async_trait::async_trait;
use headsync_model::InstallationId;
use ipnet::IpNet;

use crate::auth::Auth;
use crate::delivery_log::DeliveryLog;
use crate::installation::{AccessToken, Account};
use crate::response::{ApiResponse, Page};

#[async_trait]
pub trait AppApi: Send + Sync {
    /// The address ranges that webhooks are sent from. An App sends this request without credentials.
    async fn list_webhook_ranges(&self, auth: Auth) -> ApiResponse<Vec<IpNet>>;

    /// The accounts on which the App is installed.
    async fn list_accounts(&self, app: Auth, page: u32) -> ApiResponse<Page<Account>>;

    /// The App's installation that includes `repo`.
    async fn find_installation(&self, app: Auth, repo: &str) -> ApiResponse<Option<InstallationId>>;

    async fn create_access_token(&self, app: Auth, installation: InstallationId) -> ApiResponse<AccessToken>;

    async fn list_deliveries(&self, app: Auth, cursor: Option<&str>) -> ApiResponse<DeliveryLog>;

    async fn redeliver_webhook(&self, app: Auth, delivery_id: u64) -> ApiResponse<()>;
}
