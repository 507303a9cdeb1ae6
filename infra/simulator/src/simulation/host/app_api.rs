//! GitHub's endpoints for an App: installations, tokens and the delivery log.

use std::time::Duration;

use async_trait::async_trait;
use headsync_model::{InstallationId, WebhookEvent};
use headsync_source::{
    AccessToken, Account, ApiResponse, AppApi, Auth, BATCH_SIZE, DeliveryLog, LoggedDelivery, Page, SourceError,
};

use crate::simulation::host::api::{SimulatedHost, paginate};
use crate::simulation::host::request::RequestContext;
use crate::simulation::model::host::LoggedWebhook;

const TOKEN_LIFETIME: Duration = Duration::from_hours(1);

/// The length of a real token after encryption, so that the bill reflects its true size.
const ENCRYPTED_TOKEN_LENGTH: usize = 731;

#[async_trait]
impl AppApi for SimulatedHost {
    async fn list_webhook_ranges(&self, auth: Auth) -> ApiResponse<Vec<ipnet::IpNet>> {
        self.send_rest_request(&auth, || "meta".into(), |_| Ok("192.0.2.0/24".parse().into_iter().collect())).await
    }

    async fn list_accounts(&self, app: Auth, page_number: u32) -> ApiResponse<Page<Account>> {
        let handle = |context: &mut RequestContext| {
            let Page { items, page_count, .. } = paginate(context.get_host().installations.iter().skip(1), page_number);
            let items = items.into_iter().map(|(id, model)| Account {
                installation: *id,
                login: model.account.clone(),
                is_suspended: model.suspended,
            });
            Ok(Page { items: items.collect(), page_count, total_count: None })
        };
        self.send_rest_request(&app, || format!("accounts {page_number}"), handle).await
    }

    async fn find_installation(&self, app: Auth, repo: &str) -> ApiResponse<Option<InstallationId>> {
        let handle = |context: &mut RequestContext| {
            let is_false_404 = context.draw_false_404();
            let host = context.get_host();
            Ok(host
                .find_repo_by_name(repo)
                .and_then(|model| model.installation)
                .filter(|id| !is_false_404 && host.installations.contains_key(id)))
        };
        self.send_rest_request(&app, || format!("installation {repo}"), handle).await
    }

    async fn create_access_token(&self, app: Auth, installation: InstallationId) -> ApiResponse<AccessToken> {
        let handle = |context: &mut RequestContext| match context.get_host().installations.get(&installation) {
            None => Err(SourceError::Uninstalled),
            Some(model) if model.suspended => Err(SourceError::Suspended),
            Some(_) => {
                let mut rng = fastrand::Rng::with_seed(installation);
                let padding: String =
                    std::iter::repeat_with(|| rng.alphanumeric()).take(ENCRYPTED_TOKEN_LENGTH).collect();
                Ok(AccessToken {
                    encrypted: format!("{installation} {padding}").into(),
                    expires_at: context.now + TOKEN_LIFETIME,
                })
            }
        };
        self.send_rest_request(&app, || format!("create_token {installation}"), handle).await
    }

    async fn list_deliveries(&self, app: Auth, cursor: Option<&str>) -> ApiResponse<DeliveryLog> {
        let handle = |context: &mut RequestContext| {
            let log = &context.get_host().delivery_log;
            let end = cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(log.len());
            let start = end.saturating_sub(BATCH_SIZE);
            let convert_row = |index: usize| {
                let LoggedWebhook { webhook, at, status } = &log[index];
                let repo = if let WebhookEvent::Push { repo, .. } = &webhook.event { Some(repo.id) } else { None };
                LoggedDelivery {
                    id: index as u64,
                    guid: webhook.guid.clone(),
                    delivered_at: *at,
                    status_code: *status,
                    is_push: repo.is_some(),
                    repo,
                }
            };
            Ok(DeliveryLog {
                entries: (start..end).rev().map(convert_row).collect(),
                next_cursor: (start > 0).then(|| start.to_string()),
            })
        };
        self.send_rest_request(&app, || "log".into(), handle).await
    }

    async fn redeliver_webhook(&self, app: Auth, delivery: u64) -> ApiResponse<()> {
        let handle = |context: &mut RequestContext| {
            _ = self.redeliveries.send(context.get_host().delivery_log[delivery as usize].webhook.clone());
            Ok(())
        };
        self.send_rest_request(&app, || "redeliver".into(), handle).await
    }
}
