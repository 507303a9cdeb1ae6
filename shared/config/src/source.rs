//! One source of any kind: a `[[source]]`, or the `[github]` table.

use std::sync::Arc;
use std::time::Duration;

use headsync_model::{GITHUB_SOURCE_NAME, SourceId};
use serde::Deserialize;
use serde::de::{Deserializer, Error};
use url::Url;

use crate::github::GitHub;
use crate::http_url::{is_secure_url, parse_http_url};
use crate::name::deserialize_source_name;
use crate::secret::{Audience, Secret, deserialize_secret_list};
use crate::source_kind::{Capabilities, SourceKind};

/// GitLab may serve a read from a replica. Gitea and a git remote read the repo itself.
const GITLAB_LAG_WINDOW: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "SourceTable")]
pub struct SourceConfig {
    pub id: SourceId,
    pub name: String,
    pub kind: SourceKind,
    /// The host's web root. For GitHub, the base of its API.
    pub url: Url,
    /// `None` for an anonymous git remote, and for GitHub, whose credentials are in [`Self::as_github`].
    pub token: Option<Secret>,
    /// Sent with `token` to a git remote.
    pub username: Option<String>,
    /// A webhook may use any of these. If empty, the source's route is disabled and only sweeps detect changes.
    pub webhook_secrets: Vec<Secret>,
    label: Arc<str>,
    github: Option<Arc<GitHub>>,
}

impl SourceConfig {
    pub fn from_github(github: Arc<GitHub>) -> Self {
        Self {
            id: SourceId::GITHUB,
            name: GITHUB_SOURCE_NAME.into(),
            kind: SourceKind::GitHub,
            url: github.api_url.clone(),
            token: None,
            username: None,
            webhook_secrets: github.webhook_secrets.clone(),
            label: format_source_label(GITHUB_SOURCE_NAME).into(),
            github: Some(github),
        }
    }

    pub fn as_github(&self) -> Option<&Arc<GitHub>> {
        self.github.as_ref()
    }

    /// Whether the credential is an App, which reads repos through its installations.
    pub fn is_app(&self) -> bool {
        self.github.as_ref().is_some_and(|github| github.is_app())
    }

    pub fn is_enterprise_server(&self) -> bool {
        self.github.as_ref().is_some_and(|github| github.is_enterprise_server())
    }

    pub fn get_capabilities(&self) -> &'static Capabilities {
        self.kind.get_capabilities()
    }

    /// How a message refers to this source.
    pub fn get_label(&self) -> Arc<str> {
        Arc::clone(&self.label)
    }

    /// How long after a push a read may still return the previous commit.
    pub fn get_lag_window(&self) -> Duration {
        match &self.github {
            Some(github) => github.lag_window,
            None if self.kind == SourceKind::GitLab => GITLAB_LAG_WINDOW,
            None => Duration::ZERO,
        }
    }

    /// The token, or an App's private key.
    pub fn get_credential(&self) -> Option<&Secret> {
        self.github.as_ref().map(|github| github.credentials.get_secret()).or(self.token.as_ref())
    }

    pub(crate) fn iter_secrets(&self) -> impl Iterator<Item = (Audience, &Secret)> {
        let credential = self.get_credential().map(|secret| (Audience::Worker, secret));
        self.webhook_secrets.iter().map(|secret| (Audience::Receiver, secret)).chain(credential)
    }
}

pub(crate) fn format_source_label(name: &str) -> String {
    if name == GITHUB_SOURCE_NAME { "GitHub".into() } else { format!("source `{name}`") }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceTable {
    #[serde(deserialize_with = "deserialize_source_name")]
    name: String,
    kind: SourceKind,
    #[serde(deserialize_with = "deserialize_source_url")]
    url: Url,
    token: Option<Secret>,
    username: Option<String>,
    #[serde(default, deserialize_with = "deserialize_secret_list")]
    webhook_secret: Vec<Secret>,
}

impl SourceTable {
    fn check(&self) -> Result<(), String> {
        let kind = self.kind;
        if kind == SourceKind::GitHub {
            return Err("GitHub is configured with the [github] table, and not with a [[source]]".into());
        }
        if self.name == GITHUB_SOURCE_NAME {
            return Err("this name is reserved for the [github] table".into());
        }
        if kind != SourceKind::Git && self.token.is_none() {
            return Err(format!("a source of kind `{kind}` needs a `token`"));
        }
        match &self.username {
            Some(_) if kind != SourceKind::Git => Err("`username` is only for a source of kind `git`".into()),
            Some(_) if self.token.is_none() => Err("`username` needs a `token`".into()),
            Some(username) if username.is_empty() || username.contains(|c: char| c == ':' || c.is_control()) => {
                Err("`username` must not be empty, and must not contain `:` or a control character".into())
            }
            _ => Ok(()),
        }
    }
}

impl TryFrom<SourceTable> for SourceConfig {
    type Error = String;

    fn try_from(table: SourceTable) -> Result<Self, Self::Error> {
        let label = format_source_label(&table.name);
        table.check().map_err(|message| format!("source `{}`: {message}", table.name))?;
        let SourceTable { name, kind, url, token, username, webhook_secret } = table;
        // Stored ids contain a hash of this text, so it must not change between releases.
        let identity = format!("{name} {kind} {}", url.as_str().trim_end_matches('/'));
        Ok(Self {
            id: SourceId::from_identity(&identity),
            name,
            kind,
            url,
            token,
            username,
            webhook_secrets: webhook_secret,
            label: label.into(),
            github: None,
        })
    }
}

fn deserialize_source_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    let url = parse_http_url(&String::deserialize(deserializer)?).map_err(D::Error::custom)?;
    if !is_secure_url(&url) {
        Err(D::Error::custom("a source's `url` must use https: plain http is for loopback only"))
    } else if !url.username().is_empty() || url.password().is_some() {
        Err(D::Error::custom("a source's `url` must not contain credentials: use `token` and `username`"))
    } else if url.query().is_some() || url.fragment().is_some() {
        Err(D::Error::custom("a source's `url` must not have a query or a fragment"))
    } else {
        Ok(url)
    }
}
