//! What `init`, `doctor` and `deploy` need of any kind of source.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use headsync_config::{Config, Site, SourceConfig, SourceKind};
use headsync_forge_http::{HookOwner, OptionalEvents, Setup};
use headsync_secrets::Secrets;
use url::Url;

/// The hook API of Gitea or GitLab. GitHub has `GitHubSession`, and plain git has no such API.
pub fn create_setup_client(kind: SourceKind, secrets: &Arc<Secrets>) -> Option<Box<dyn Setup>> {
    match kind {
        SourceKind::Gitea => Some(Box::new(headsync_gitea::Client::new(Arc::clone(secrets)))),
        SourceKind::GitLab => Some(Box::new(headsync_gitlab::Client::new(Arc::clone(secrets)))),
        SourceKind::GitHub | SourceKind::Git => None,
    }
}

pub fn list_source_sites<'a>(config: &'a Config, source: &'a SourceConfig) -> impl Iterator<Item = &'a Site> {
    config.sites.iter().filter(|site| site.source == source.name)
}

/// The path of the receiver's route for the webhooks of `source`.
pub fn get_webhook_path(source: &SourceConfig) -> String {
    match source.kind {
        SourceKind::GitHub => "/github".into(),
        _ => format!("/sources/{}", source.name),
    }
}

/// The source whose route `url` ends in. A proxy may add a prefix to the path.
pub fn require_webhook_source<'a>(config: &'a Config, url: &Url) -> Result<&'a Arc<SourceConfig>> {
    let paths: Vec<_> = config.sources.iter().map(|source| get_webhook_path(source)).collect();
    ensure!(!paths.is_empty(), "the configuration has neither a [github] table nor a [[source]]");
    let source = config.sources.iter().find(|source| url.path().ends_with(&get_webhook_path(source)));
    source.with_context(|| format!("--webhook-url must end in {}", paths.join(" or ")))
}

/// Where a webhook is created with a personal token.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum WebhookOwner {
    Organization(String),
    Repo(String),
}

impl WebhookOwner {
    pub fn get_name(&self) -> &str {
        let (Self::Organization(name) | Self::Repo(name)) = self;
        name
    }

    pub fn get_github_api_path(&self) -> String {
        match self {
            Self::Organization(name) => format!("orgs/{name}"),
            Self::Repo(name) => format!("repos/{name}"),
        }
    }

    pub fn as_hook_owner(&self) -> HookOwner<'_> {
        match self {
            Self::Organization(name) => HookOwner::Organization(name),
            Self::Repo(name) => HookOwner::Repo(name),
        }
    }
}

/// A site with a pattern needs its organisation's webhook.
pub fn list_webhook_owners(config: &Config, source: &SourceConfig) -> BTreeSet<WebhookOwner> {
    let sites = list_source_sites(config, source).filter(|site| !has_owner_wildcard(site));
    let owners = sites.map(|site| {
        let name = site.repo.get_index_key().to_owned();
        if site.repo.is_pattern() { WebhookOwner::Organization(name) } else { WebhookOwner::Repo(name) }
    });
    owners.collect()
}

/// The sites whose events the webhook of `owner` delivers.
pub fn list_owner_sites<'a>(
    config: &'a Config,
    source: &'a SourceConfig,
    owner: &'a WebhookOwner,
) -> impl Iterator<Item = &'a Site> {
    list_source_sites(config, source).filter(|site| site.repo.get_index_key() == owner.get_name())
}

pub fn select_optional_events(config: &Config, source: &SourceConfig, owner: &WebhookOwner) -> OptionalEvents {
    OptionalEvents {
        has_checks: list_owner_sites(config, source, owner).any(|site| site.require.checks.is_some()),
        has_tags: list_owner_sites(config, source, owner).any(|site| site.get_tag_selector().is_some()),
    }
}

pub fn has_owner_wildcard(site: &Site) -> bool {
    site.repo.get_index_key() == "*"
}
