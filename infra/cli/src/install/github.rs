//! Requests to GitHub with the credential of a configuration file.

use std::sync::Arc;

use anyhow::{Context, Result};
use headsync_config::Config;
use headsync_github::GitHubClient;
use headsync_model::SourceId;
use headsync_secrets::Secrets;
use headsync_source::{AppApi, Auth};
use reqwest::Method;
use serde_json::Value;

pub struct GitHubSession {
    pub client: GitHubClient,
    pub auth: Auth,
}

impl GitHubSession {
    pub fn new(config: &Config, secrets: &Arc<Secrets>) -> Result<Self> {
        let config =
            config.sources.get(SourceId::GITHUB).cloned().context("the configuration has no [github] table")?;
        Ok(Self { client: GitHubClient::new(Arc::clone(secrets))?, auth: Auth { config, encrypted_token: None } })
    }

    pub fn is_app(&self) -> bool {
        self.auth.config.is_app()
    }

    /// For an App, this creates a token of the installation that has `repo`.
    pub async fn authenticate_for_repo(&self, repo: &str) -> Result<Auth> {
        let auth = self.auth.clone();
        if !self.is_app() {
            return Ok(auth);
        }
        let installation = self.client.find_installation(auth.clone(), repo).await.result?;
        let installation = installation.with_context(|| format!("the App is not installed on {repo}"))?;
        let token = self.client.create_access_token(auth.clone(), installation).await.result?;
        Ok(Auth { encrypted_token: Some(token.encrypted), ..auth })
    }

    pub async fn get_json(&self, path: &str) -> Result<Value> {
        Ok(self.client.send_json_request(&self.auth, Method::GET, path, None).await?)
    }

    pub async fn send_json(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        Ok(self.client.send_json_request(&self.auth, method, path, Some(body)).await?)
    }
}

/// The elements of a JSON array, or none for any other value.
pub fn list_elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
