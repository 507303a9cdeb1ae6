//! Creates a GitHub App through the manifest flow: a browser posts the manifest to GitHub, and is redirected to this
//! machine with a code, which is exchanged for the App's secrets.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Query;
use axum::response::Html;
use axum::routing::get;
use headsync_config::Config;
use headsync_github::RequiredAccess;
use headsync_server::{LocalAdapters, generate_secret_bytes};
use maud::{DOCTYPE, html};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;

use super::github::GitHubSession;

/// The lifetime of GitHub's code.
const TIMEOUT: Duration = Duration::from_hours(1);

/// The API can change the URL of an App's webhook, but cannot activate a webhook. So it starts active with this URL.
pub const PLACEHOLDER_WEBHOOK_URL: &str = "https://example.invalid/github";

#[derive(Deserialize)]
pub struct CreatedApp {
    pub id: u64,
    pub pem: String,
    pub webhook_secret: Option<String>,
    pub html_url: String,
    #[serde(default)]
    pub owner: serde_json::Value,
}

pub async fn create_app(config: &Config, organization: Option<&str>, webhook_url: Option<&Url>) -> Result<CreatedApp> {
    let github = GitHubSession::new(config, &LocalAdapters::new(".".as_ref())?.secrets)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let state = hex::encode(generate_secret_bytes()?);
    let local_url = format!("http://{}/{state}", listener.local_addr()?);

    let RequiredAccess { permissions, events } = RequiredAccess::new(config, true);
    let webhook_url = webhook_url.map_or(PLACEHOLDER_WEBHOOK_URL, Url::as_str);
    let manifest = json!({
        "name": format!("headsync-{}", &state[..6]),
        "url": webhook_url,
        "public": false,
        "redirect_url": local_url,
        "hook_attributes": { "url": webhook_url },
        "default_permissions": permissions,
        "default_events": events,
    });
    let form = html! {
        (DOCTYPE)
        form method="post" action=(build_form_url(&github.auth.config.url, organization, &state)?) {
            input type="hidden" name="manifest" value=(manifest);
            button { "Create the App on GitHub" }
        }
    };

    eprintln!("To create the App, open {local_url}");
    let code = serve_form_until_redirect(listener, state, form.into_string()).await?;
    let app = github.client.convert_manifest(&github.auth, &code).await?;
    // serde's error is dropped, because it could quote the App's secrets.
    serde_json::from_value(app).ok().context("GitHub's response with the App's credentials is malformed")
}

fn build_form_url(api_url: &Url, organization: Option<&str>, state: &str) -> Result<Url> {
    let mut url = api_url.clone();
    url.set_host(api_url.host_str().map(|host| host.trim_start_matches("api.")))?;
    let owner_segments = organization.into_iter().flat_map(|name| ["organizations", name]);
    url.path_segments_mut()
        .expect("an http URL has a path")
        .clear()
        .extend(owner_segments)
        .extend(["settings", "apps", "new"]);
    url.set_query(Some(&format!("state={state}")));
    Ok(url)
}

/// Returns the `code` of the first request that has the expected `state`.
async fn serve_form_until_redirect(listener: TcpListener, state: String, form: String) -> Result<String> {
    let path = format!("/{state}");
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let handler = async move |Query(query): Query<HashMap<String, String>>| match query.get("code") {
        Some(code) if query.get("state") == Some(&state) => {
            _ = sender.send(code.clone());
            Html("The App was created. Return to your terminal.".into())
        }
        _ => Html(form),
    };
    tokio::spawn(axum::serve(listener, Router::new().route(&path, get(handler))).into_future());
    let code = tokio::time::timeout(TIMEOUT, receiver.recv()).await.ok().flatten();
    code.context("GitHub did not redirect the browser to this machine within an hour")
}
