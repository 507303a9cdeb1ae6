//! The requests of `init` and `doctor`.

use async_trait::async_trait;
use headsync_source::{Auth, SourceError};
use url::Url;

#[async_trait]
pub trait Setup: Send + Sync {
    /// Fails with `Unauthorized` for a wrong token, and with `Forbidden` for one whose scopes cannot read repos.
    async fn verify_token(&self, auth: &Auth) -> Result<(), SourceError>;

    async fn list_hooks(&self, auth: &Auth, owner: HookOwner<'_>) -> Result<Vec<Hook>, SourceError>;

    /// Creates or replaces the hook for `url`, with the events of pushes, deleted branches and pull requests, and `events`.
    async fn save_hook(
        &self,
        auth: &Auth,
        owner: HookOwner<'_>,
        url: &Url,
        secret: &str,
        events: OptionalEvents,
    ) -> Result<(), SourceError>;
}

#[derive(Clone, Copy, Debug)]
pub enum HookOwner<'a> {
    Repo(&'a str),
    /// A Gitea organization or a GitLab group.
    Organization(&'a str),
}

/// A webhook's settings on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub id: u64,
    pub url: String,
    pub is_active: bool,
    pub has_push_events: bool,
    pub has_pull_events: bool,
    /// Includes the events that the host cannot send, since no setting would add them.
    pub optional_events: OptionalEvents,
}

/// The events that only some configurations need.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OptionalEvents {
    pub has_checks: bool,
    pub has_tags: bool,
}
