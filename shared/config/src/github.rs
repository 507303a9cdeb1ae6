//! The `[github]` table.

use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;
use serde::de::{Deserializer, Error};
use url::Url;

use crate::duration;
use crate::http_url::is_secure_url;
use crate::secret::{Secret, deserialize_secret_list};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "GitHubTable")]
pub struct GitHub {
    pub api_url: Url,
    pub api_version: String,
    pub credentials: Credentials,
    /// A webhook may be signed with any of these. If empty, `/github` is disabled and only sweeps detect changes.
    pub webhook_secrets: Vec<Secret>,
    /// The addresses that `only_github` allows, instead of the list that GitHub publishes.
    pub webhook_addresses: Vec<IpNet>,
    /// The longest replication lag of GitHub's API that is tolerated without deploying an older commit.
    pub lag_window: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Credentials {
    Token(Secret),
    App { id: String, private_key: Secret },
}

impl Credentials {
    pub fn get_secret(&self) -> &Secret {
        let (Self::Token(secret) | Self::App { private_key: secret, .. }) = self;
        secret
    }
}

impl GitHub {
    pub fn is_app(&self) -> bool {
        matches!(self.credentials, Credentials::App { .. })
    }

    /// Only Enterprise Server has its REST API under `/api/v3`.
    pub fn is_enterprise_server(&self) -> bool {
        self.api_url.path().trim_end_matches('/').ends_with("/api/v3")
    }

    /// Checks that `only_github` has a list of addresses to allow.
    pub fn check_webhook_addresses(&self) -> Result<(), &'static str> {
        if self.is_enterprise_server() && self.webhook_addresses.is_empty() {
            return Err("`only_github` would refuse every webhook, as Enterprise Server publishes no addresses: \
                 list them under [github], as in `webhook_addresses = [\"10.0.0.5/32\"]`");
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GitHubTable {
    #[serde(default = "get_default_api_url", deserialize_with = "deserialize_api_url")]
    api_url: Url,
    api_version: Option<String>,
    token: Option<Secret>,
    app_id: Option<AppId>,
    private_key: Option<Secret>,
    #[serde(default, deserialize_with = "deserialize_secret_list")]
    webhook_secret: Vec<Secret>,
    #[serde(default)]
    webhook_addresses: Vec<IpNet>,
    #[serde(default = "duration::from_seconds::<5>", deserialize_with = "duration::deserialize_nonnegative")]
    lag_window: Duration,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`app_id` must be the App's numeric id, or its client id in quotes")]
enum AppId {
    Number(u64),
    Text(String),
}

impl TryFrom<GitHubTable> for GitHub {
    type Error = &'static str;

    fn try_from(table: GitHubTable) -> Result<Self, Self::Error> {
        let credentials = match (table.token, table.app_id, table.private_key) {
            (token, None, None) => Credentials::Token(token.unwrap_or_else(|| Secret::Env("GITHUB_TOKEN".into()))),
            (None, Some(AppId::Number(id)), Some(private_key)) => Credentials::App { id: id.to_string(), private_key },
            (None, Some(AppId::Text(id)), Some(private_key)) => Credentials::App { id, private_key },
            _ => return Err("[github] needs either `token`, or both `app_id` and `private_key`"),
        };
        Ok(Self {
            api_url: table.api_url,
            api_version: table.api_version.unwrap_or_else(|| "2022-11-28".into()),
            credentials,
            webhook_secrets: table.webhook_secret,
            webhook_addresses: table.webhook_addresses,
            lag_window: table.lag_window,
        })
    }
}

fn get_default_api_url() -> Url {
    Url::parse("https://api.github.com").expect("the literal is a URL")
}

fn deserialize_api_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    let url = Url::parse(&String::deserialize(deserializer)?)
        .map_err(|error| D::Error::custom(format!("`api_url` is not a URL: {error}")))?;
    if is_secure_url(&url) {
        Ok(url)
    } else {
        Err(D::Error::custom("`api_url` must use https: plain http would expose the token, so it is for loopback only"))
    }
}
