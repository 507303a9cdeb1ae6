//! Creates or updates the webhooks that point to headsync. It is idempotent.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use headsync_config::{Config, SourceConfig, SourceKind};
use headsync_github::RequiredAccess;
use headsync_server::{ConfigFile, LocalAdapters};
use headsync_source::Auth;
use reqwest::Method;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

use super::github::{GitHubSession, list_elements};
use super::source::{
    WebhookOwner, create_setup_client, has_owner_wildcard, list_source_sites, list_webhook_owners,
    require_webhook_source, select_optional_events,
};
use crate::output::print_line;

/// The end of `url` selects the source.
pub async fn configure_webhooks(config_path: &Path, url: &Url) -> Result<()> {
    let ConfigFile { config, directory, .. } = &ConfigFile::read(config_path)?;
    let source = require_webhook_source(config, url)?;
    let secret = source.webhook_secrets.last();
    let secret = secret.with_context(|| format!("{} has no `webhook_secret`", source.get_label()))?;
    if source.kind == SourceKind::Git {
        return print_line(format!(
            "headsync cannot create a webhook on a `git` source. On the host, add a push webhook to {url}, with the \
             value of {secret} as its secret."
        ));
    }
    let secrets = LocalAdapters::new(directory)?.secrets;
    let secret = secrets.get(secret).await?;
    let secret = secret.expose_secret();

    if let Some(client) = create_setup_client(source.kind, &secrets) {
        let auth = Auth { config: Arc::clone(source), encrypted_token: None };
        let save_hook = async |owner: &WebhookOwner| {
            let events = select_optional_events(config, source, owner);
            let result = client.save_hook(&auth, owner.as_hook_owner(), url, secret, events).await;
            result.map_err(|error| format!("{} ({})", owner.get_name(), error.describe(&source.get_label())))
        };
        return save_owner_hooks(config, source, url, save_hook).await;
    }

    let github = GitHubSession::new(config, &secrets)?;
    let hook_config = json!({ "url": url, "content_type": "json", "secret": secret });
    if github.is_app() {
        github.send_json(Method::PATCH, "app/hook/config", &hook_config).await?;
        return print_line(format!("The App sends its webhooks to {url}"));
    }
    let hook = json!({ "config": hook_config, "events": RequiredAccess::new(config, false).events, "active": true });
    let save_hook = async |owner: &WebhookOwner| {
        let result = upsert_github_hook(&github, owner, hook.clone()).await;
        result.map_err(|error| format!("{} ({error:#})", owner.get_github_api_path()))
    };
    save_owner_hooks(config, source, url, save_hook).await
}

/// One owner's failure does not stop the others.
async fn save_owner_hooks(
    config: &Config,
    source: &SourceConfig,
    url: &Url,
    save_hook: impl AsyncFn(&WebhookOwner) -> Result<(), String>,
) -> Result<()> {
    let mut failures = Vec::new();
    for owner in list_webhook_owners(config, source) {
        match save_hook(&owner).await {
            Ok(()) => print_line(format!("{} sends its webhooks to {url}", owner.get_name()))?,
            Err(failure) => failures.push(failure),
        }
    }
    let advice = match source.kind {
        SourceKind::GitHub => "only an App can deliver its webhooks",
        _ => "add a webhook to each owner yourself",
    };
    for site in list_source_sites(config, source).filter(|site| has_owner_wildcard(site)) {
        print_line(format!("`{}` matches repos of several owners, so {advice}. Sweeps find its pushes.", site.name))?;
    }
    ensure!(
        failures.is_empty(),
        "cannot add a webhook to {}; the token needs permission to manage its webhooks",
        failures.join(", ")
    );
    Ok(())
}

async fn upsert_github_hook(github: &GitHubSession, owner: &WebhookOwner, mut hook: Value) -> Result<()> {
    let hooks_path = format!("{}/hooks", owner.get_github_api_path());
    let hooks = github.get_json(&hooks_path).await?;
    match list_elements(&hooks).iter().find(|existing| existing["config"]["url"] == hook["config"]["url"]) {
        Some(existing) => github.send_json(Method::PATCH, &format!("{hooks_path}/{}", existing["id"]), &hook).await?,
        None => {
            hook["name"] = "web".into();
            github.send_json(Method::POST, &hooks_path, &hook).await?
        }
    };
    Ok(())
}
