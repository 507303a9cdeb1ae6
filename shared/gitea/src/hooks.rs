//! Lists and creates webhooks.

use headsync_forge_http::{Hook, HookOwner, OptionalEvents, RestSession};
use headsync_source::SourceError;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::api::build_repo_url;

const EVENTS: [&str; 4] = ["push", "delete", "pull_request", "repository"];
const STATUS_EVENT: &str = "status";

/// The first version of Gitea whose API subscribes a hook to [`STATUS_EVENT`].
const STATUS_EVENT_VERSION: [u32; 2] = [1, 24];

#[derive(Deserialize)]
struct HookSettings {
    id: u64,
    active: bool,
    events: Option<Vec<String>>,
    config: HookConfig,
}

#[derive(Deserialize)]
struct HookConfig {
    url: String,
}

impl From<HookSettings> for Hook {
    fn from(HookSettings { id, active, events, config }: HookSettings) -> Self {
        let has_event = |name| events.iter().flatten().any(|event| event == name);
        Self {
            id,
            url: config.url,
            is_active: active,
            has_push_events: has_event("push"),
            has_pull_events: has_event("pull_request") && has_event("pull_request_sync"),
            optional_events: OptionalEvents {
                has_checks: has_event(STATUS_EVENT),
                has_tags: has_event("push") && has_event("delete"),
            },
        }
    }
}

pub(crate) async fn list_hooks(session: &RestSession<'_>, owner: HookOwner<'_>) -> Result<Vec<Hook>, SourceError> {
    let hooks = session.list_all_items::<HookSettings>(build_owner_url(session, owner, &["hooks"])).await?;
    let mut hooks: Vec<_> = hooks.into_iter().map(Hook::from).collect();
    if hooks.iter().any(|hook| !hook.optional_events.has_checks)
        && fetch_version(session).await.is_ok_and(|version| lacks_status_event(&version))
    {
        for hook in &mut hooks {
            hook.optional_events.has_checks = true;
        }
    }
    Ok(hooks)
}

async fn fetch_version(session: &RestSession<'_>) -> Result<String, SourceError> {
    #[derive(Deserialize)]
    struct ServerVersion {
        version: String,
    }
    Ok(session.send_get(session.build_url(["version"], &[])).await?.parse_json::<ServerVersion>()?.version)
}

/// Forgejo's `version` ends in that of the Gitea that it is compatible with, as in `11.0.1+gitea-1.22.0`.
fn lacks_status_event(version: &str) -> bool {
    let numbers = version.rsplit("+gitea-").next().unwrap_or(version).split('.').take(2);
    numbers.map(|number| number.parse().unwrap_or(u32::MAX)).lt(STATUS_EVENT_VERSION)
}

/// An edit cannot change a hook's secret, so this creates a new hook and then deletes the old one.
pub(crate) async fn save_hook(
    session: &RestSession<'_>,
    owner: HookOwner<'_>,
    url: &Url,
    secret: &str,
    optional_events: OptionalEvents,
) -> Result<(), SourceError> {
    let old_hooks = list_hooks(session, owner).await?;
    let config = json!({ "url": url, "content_type": "json", "secret": secret });
    let events: Vec<_> = EVENTS.into_iter().chain(optional_events.has_checks.then_some(STATUS_EVENT)).collect();
    let body = json!({ "type": "gitea", "active": true, "events": events, "config": config });
    let response = session.send_request(Method::POST, build_owner_url(session, owner, &["hooks"]), Some(&body)).await?;
    if response.status != StatusCode::CREATED {
        return Err(response.to_rejection_error());
    }
    for hook in old_hooks.iter().filter(|hook| hook.url == url.as_str()) {
        let hook_url = build_owner_url(session, owner, &["hooks", &hook.id.to_string()]);
        let response = session.send_request(Method::DELETE, hook_url, None).await?;
        if response.status != StatusCode::NO_CONTENT {
            return Err(response.to_rejection_error());
        }
    }
    Ok(())
}

fn build_owner_url(session: &RestSession<'_>, owner: HookOwner<'_>, segments: &[&str]) -> Url {
    match owner {
        HookOwner::Repo(repo) => build_repo_url(session, repo, segments, &[]),
        HookOwner::Organization(name) => {
            session.build_url(["orgs", name].into_iter().chain(segments.iter().copied()), &[])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forgejo_and_old_gitea_lack_the_status_event() {
        let versions = ["11.0.1+gitea-1.22.0", "1.23.8", "1.24.0", "2.0.0", "development"];
        assert_eq!(versions.map(lacks_status_event), [true, true, false, false, false]);
    }
}
