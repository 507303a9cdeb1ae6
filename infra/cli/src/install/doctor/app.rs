//! Checks a GitHub App's credentials, permissions and installations.

use headsync_config::{Config, Site};
use headsync_github::RequiredAccess;
use headsync_model::GITHUB_SOURCE_NAME;
use serde_json::Value;

use super::webhook::WebhookChecker;
use crate::install::findings::{Findings, MAX_ITEMS_CHECKED, describe_names};
use crate::install::github::GitHubSession;

pub async fn check_app(
    findings: &mut Findings,
    github: &GitHubSession,
    config: &Config,
    webhooks: &WebhookChecker<'_>,
) {
    let app = github.get_json("app").await;
    let Some(app) = findings.record_result("the App's credentials", app, "Check `app_id` and `private_key`.") else {
        return;
    };
    findings.record(
        "the App's permissions",
        describe_missing_permissions(&RequiredAccess::new(config, true), &app["permissions"]),
        "Grant it in the App's settings, and accept that in each installation.",
    );
    let installations = match github.client.list_all_installations(&github.auth).await {
        Ok(installations) if installations.is_empty() => Err("it is not installed on any account".into()),
        result => result.map_err(|error| error.to_string()),
    };
    let installations = findings.record_result("the App's installations", installations, "Install it on your repos.");
    check_accepted_permissions(findings, config, &app, &installations.unwrap_or_default());
    webhooks.check_app_webhook(findings, &app).await;
}

/// An installation keeps its old permissions until its owner accepts the App's new ones.
fn check_accepted_permissions(findings: &mut Findings, config: &Config, app: &Value, installations: &[Value]) {
    let outdated = installations.iter().filter(|installation| installation["permissions"] != app["permissions"]);
    let errors = outdated.filter_map(|installation| {
        let account = installation["account"]["login"].as_str()?;
        let mut sites = config.sites.iter().filter(|site| is_in_account(site, account)).peekable();
        sites.peek()?;
        let required = RequiredAccess::for_sites(sites, true);
        Some((account, describe_missing_permissions(&required, &installation["permissions"])?))
    });
    for (account, error) in errors.take(MAX_ITEMS_CHECKED) {
        findings.record(
            format!("the permissions of the installation {account}"),
            Some(error),
            "Have an owner of that account accept the App's new permissions, under Settings > GitHub Apps.",
        );
    }
}

/// `granted` is the `permissions` object of an App or an installation.
fn describe_missing_permissions(required: &RequiredAccess, granted: &Value) -> Option<String> {
    let is_granted = |name: &str, level: &str| granted[name] == level || granted[name] == "write";
    let missing = required.permissions.iter().filter(|(name, level)| !is_granted(name, level));
    describe_names("it lacks access to", missing.map(|(name, level)| format!("{name} ({level})")))
}

fn is_in_account(site: &Site, account: &str) -> bool {
    site.source == GITHUB_SOURCE_NAME
        && site.repo.as_str().split_once('/').is_some_and(|(_, name)| site.repo.matches(&format!("{account}/{name}")))
}
