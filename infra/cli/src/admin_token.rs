//! Finds the admin token for a command.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use headsync_secrets::{LocalSecrets, SecretSource};
use headsync_server::ConfigFile;
use url::{Host, Url};

const ADVICE: &str = "set HEADSYNC_ADMIN_TOKEN to the admin token or a named token";

/// Returns HEADSYNC_ADMIN_TOKEN, or else the `[admin]` token of the configuration file if `url` is that file's server.
pub async fn find_admin_token(url: &Url, config_path: &Path) -> Result<String> {
    let token = match std::env::var("HEADSYNC_ADMIN_TOKEN") {
        Ok(token) if !token.trim().is_empty() => token,
        _ => read_configured_token(url, config_path).await.context(ADVICE)?,
    };
    Ok(token.trim().into())
}

async fn read_configured_token(url: &Url, config_path: &Path) -> Result<String> {
    let ConfigFile { config, directory, .. } = ConfigFile::read(config_path)?;
    let path = config_path.display();
    let secret = &config.admin.as_ref().with_context(|| format!("{path} has no [admin] token"))?.token;
    ensure!(
        is_loopback(url) || config.inbound.url.as_ref().is_some_and(|configured| is_same_base_url(configured, url)),
        "the token of {path} is sent only to a loopback URL or to its `inbound.url`, and {url} is neither"
    );
    let token = LocalSecrets { base_directory: directory }.read_secret(secret).await;
    token.map_err(|error| anyhow!("the [admin] token of {path}, {secret}, {error}"))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub fn is_same_base_url(first: &Url, second: &Url) -> bool {
    first.as_str().trim_end_matches('/') == second.as_str().trim_end_matches('/')
}
