//! Checks each webhook's URL, events and latest delivery.

use headsync_config::{Config, SourceConfig};
use headsync_github::RequiredAccess;
use serde_json::Value;
use url::Url;

use crate::install::findings::{Findings, MAX_ITEMS_CHECKED, describe_names};
use crate::install::github::{GitHubSession, list_elements};
use crate::install::github_app::PLACEHOLDER_WEBHOOK_URL;
use crate::install::source::{WebhookOwner, get_webhook_path, list_webhook_owners};

pub struct WebhookChecker<'a> {
    pub github: &'a GitHubSession,
    pub config: &'a Config,
    pub expected_url: Option<&'a Url>,
}

/// A webhook that points to headsync.
struct Webhook {
    api_path: String,
    events: Value,
}

impl WebhookChecker<'_> {
    pub async fn check_app_webhook(&self, findings: &mut Findings, app: &Value) {
        if !self.are_webhooks_enabled() {
            return;
        }
        let hook_config = self.github.get_json("app/hook/config").await.unwrap_or_default();
        let webhook = self
            .is_headsync_url(&hook_config["url"])
            .then(|| Webhook { api_path: "app/hook".into(), events: app["events"].clone() });
        self.check_webhook(findings, "the App", webhook).await;
    }

    pub async fn check_owner_webhooks(&self, findings: &mut Findings) {
        if !self.are_webhooks_enabled() {
            return;
        }
        for owner in list_webhook_owners(self.config, &self.github.auth.config).into_iter().take(MAX_ITEMS_CHECKED) {
            // The token does not need permission to list webhooks. Without it, they cannot be checked.
            let Ok(mut webhook) = self.find_webhook(&owner).await else { continue };
            if webhook.is_none()
                && let Some((organization, _)) = owner.get_name().split_once('/')
            {
                webhook = self.find_webhook(&WebhookOwner::Organization(organization.into())).await.unwrap_or(None);
            }
            self.check_webhook(findings, owner.get_name(), webhook).await;
        }
    }

    fn are_webhooks_enabled(&self) -> bool {
        !self.github.auth.config.webhook_secrets.is_empty()
    }

    async fn find_webhook(&self, owner: &WebhookOwner) -> anyhow::Result<Option<Webhook>> {
        let hooks_path = format!("{}/hooks", owner.get_github_api_path());
        let hooks = self.github.get_json(&hooks_path).await?;
        let is_match = |hook: &&Value| hook["active"] == true && self.is_headsync_url(&hook["config"]["url"]);
        let hook = list_elements(&hooks).iter().find(is_match);
        Ok(hook
            .map(|hook| Webhook { api_path: format!("{hooks_path}/{}", hook["id"]), events: hook["events"].clone() }))
    }

    fn is_headsync_url(&self, url: &Value) -> bool {
        url.as_str().is_some_and(|url| is_headsync_url(url, &self.github.auth.config, self.expected_url))
    }

    async fn check_webhook(&self, findings: &mut Findings, owner_name: &str, webhook: Option<Webhook>) {
        let Some(webhook) = findings.record_result(
            format!("the webhook of {owner_name}"),
            webhook.ok_or("no webhook points to headsync"),
            "Run `headsync init --webhook-url https://HOST/github`.",
        ) else {
            return;
        };
        let is_subscribed =
            |event: &str| list_elements(&webhook.events).iter().any(|name| name == event || name == "*");
        let required_events = RequiredAccess::new(self.config, self.github.is_app()).events;
        findings.record(
            format!("the events of {owner_name}"),
            describe_names("it lacks the events", required_events.into_iter().filter(|event| !is_subscribed(event))),
            "Subscribe the webhook to them.",
        );

        let deliveries = self.github.get_json(&format!("{}/deliveries", webhook.api_path)).await.unwrap_or_default();
        let Some(latest_delivery) = list_elements(&deliveries).first() else { return };
        let status = latest_delivery["status_code"].as_u64().unwrap_or(0);
        let error = match status {
            0 => Some("it was not answered".into()),
            200..300 => None,
            _ => Some(format!("it was answered {status}")),
        };
        let fix = match status {
            401 => "Its secret differs from `webhook_secret`. `headsync init --webhook-url` sets it.",
            _ => "Check that GitHub can reach the URL, and that headsync is running.",
        };
        findings.record(format!("the latest delivery of {owner_name}"), error, fix);
    }
}

/// The whole path must match, because other services have longer paths that end in `/github`.
pub fn is_headsync_url(url: &str, source: &SourceConfig, expected_url: Option<&Url>) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    match expected_url {
        Some(expected_url) => url == *expected_url,
        None => url.path().trim_end_matches('/') == get_webhook_path(source) && url.as_str() != PLACEHOLDER_WEBHOOK_URL,
    }
}
