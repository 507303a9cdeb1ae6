//! Lists, creates and updates webhooks.

use headsync_forge_http::{Hook, HookOwner, OptionalEvents, RestSession};
use headsync_source::SourceError;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::signature::SIGNING_TOKEN_PREFIX;

#[derive(Deserialize)]
struct HookSettings {
    id: u64,
    url: String,
    push_events: bool,
    merge_requests_events: bool,
    #[serde(default)]
    tag_push_events: bool,
    #[serde(default)]
    job_events: bool,
    #[serde(default)]
    pipeline_events: bool,
    /// Not `executable` once GitLab has disabled the hook after failed deliveries.
    alert_status: Option<String>,
    #[serde(default)]
    signing_token_present: bool,
}

impl From<HookSettings> for Hook {
    fn from(hook: HookSettings) -> Self {
        Self {
            id: hook.id,
            url: hook.url,
            is_active: hook.alert_status.is_none_or(|status| status == "executable"),
            has_push_events: hook.push_events,
            has_pull_events: hook.merge_requests_events,
            optional_events: OptionalEvents {
                has_checks: hook.job_events && hook.pipeline_events,
                has_tags: hook.tag_push_events,
            },
        }
    }
}

pub(crate) async fn list_hooks(session: &RestSession<'_>, owner: HookOwner<'_>) -> Result<Vec<Hook>, SourceError> {
    let hooks = session.list_all_items::<HookSettings>(build_hooks_url(session, owner, None)).await?;
    Ok(hooks.into_iter().map(Hook::from).collect())
}

pub(crate) async fn save_hook(
    session: &RestSession<'_>,
    owner: HookOwner<'_>,
    url: &Url,
    secret: &str,
    events: OptionalEvents,
) -> Result<(), SourceError> {
    let hook_id = list_hooks(session, owner).await?.iter().find(|hook| hook.url == url.as_str()).map(|hook| hook.id);
    let is_signed = secret.starts_with(SIGNING_TOKEN_PREFIX);
    let secret_key = if is_signed { "signing_token" } else { "token" };
    let body = json!({
        "url": url, secret_key: secret, "push_events": true, "merge_requests_events": true,
        "tag_push_events": events.has_tags, "job_events": events.has_checks, "pipeline_events": events.has_checks,
    });
    let method = if hook_id.is_some() { Method::PUT } else { Method::POST };
    let response = session.send_request(method, build_hooks_url(session, owner, hook_id), Some(&body)).await?;
    if !response.status.is_success() {
        return Err(response.to_rejection_error());
    }
    if is_signed && !response.parse_json::<HookSettings>()?.signing_token_present {
        return Err(SourceError::Rejected(format!(
            "GitLab before 19.0 cannot sign webhooks: use a `webhook_secret` that does not start with {SIGNING_TOKEN_PREFIX}"
        )));
    }
    Ok(())
}

fn build_hooks_url(session: &RestSession<'_>, owner: HookOwner<'_>, hook_id: Option<u64>) -> Url {
    let segments = match owner {
        HookOwner::Repo(path) => ["projects", path, "hooks"],
        HookOwner::Organization(path) => ["groups", path, "hooks"],
    };
    let hook_id = hook_id.map(|id| id.to_string());
    session.build_url(segments.into_iter().chain(hook_id.as_deref()), &[])
}
