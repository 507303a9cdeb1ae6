//! The `[call]` table.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::duration;
use crate::http_url::check_url;
use crate::retry::RetryPolicy;
use crate::secret::{Audience, Secret, TemplateOrSecret};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallConfig {
    pub token: Secret,
    #[serde(default = "get_default_debounce", deserialize_with = "duration::deserialize_nonnegative")]
    pub debounce: Duration,
    /// The maximum time from the first call of a window until the window fires.
    #[serde(default = "get_default_timeout", deserialize_with = "duration::deserialize_nonnegative")]
    pub timeout: Duration,
    /// Signs the outgoing calls.
    pub secret: Option<Secret>,
    /// Whether the body of a window's last call is forwarded.
    #[serde(default)]
    pub last_body: bool,
    #[serde(default)]
    pub retry: RetryPolicy,
    /// URLs that a caller can refer to by name.
    #[serde(default)]
    pub destinations: BTreeMap<String, TemplateOrSecret>,
}

impl CallConfig {
    pub const DEFAULT_DEBOUNCE: Duration = Duration::from_secs(40);
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(420);

    pub fn iter_secrets(&self) -> impl Iterator<Item = (Audience, &Secret)> {
        let worker_secrets = self.destinations.values().filter_map(TemplateOrSecret::as_secret).chain(&self.secret);
        worker_secrets.map(|secret| (Audience::Worker, secret)).chain([(Audience::Receiver, &self.token)])
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        for (name, url) in &self.destinations {
            check_destination(name, url).map_err(|message| format!("the destination `{name}`: {message}"))?;
        }
        Ok(())
    }
}

fn get_default_debounce() -> Duration {
    CallConfig::DEFAULT_DEBOUNCE
}

fn get_default_timeout() -> Duration {
    CallConfig::DEFAULT_TIMEOUT
}

fn check_destination(name: &str, url: &TemplateOrSecret) -> Result<(), String> {
    if name.contains(':') || name.len() > 100 {
        return Err("the name must have at most 100 characters and no colon".into());
    }
    if url.as_template().is_some_and(|template| !template.is_literal()) {
        return Err("the URL cannot contain variables".into());
    }
    check_url(url)
}
