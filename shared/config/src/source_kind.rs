//! The kinds of source, and what each supports.

use serde::Deserialize;
use strum::{Display, IntoStaticStr, VariantArray};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Display, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SourceKind {
    GitHub,
    /// Also Forgejo.
    #[serde(alias = "forgejo")]
    Gitea,
    GitLab,
    /// Any remote that speaks git's protocol version 2 over HTTP.
    Git,
}

/// Code outside an adapter tests these, and never the kind.
#[derive(Debug, PartialEq)]
pub struct Capabilities {
    /// The repos can be listed.
    pub patterns: bool,
    pub previews: bool,
    pub commit_statuses: bool,
    /// The check runs and statuses of a commit can be read.
    pub checks: bool,
    pub deployments: bool,
    /// The `github-workflow` and `repository_dispatch` targets.
    pub workflows: bool,
    pub archives: bool,
    /// One call of the adapter reads the heads of many repos.
    pub batch_reads: bool,
    /// A batch is a single query, so a smaller batch is less likely to time out.
    pub single_query_batches: bool,
    /// One request lists the most recently pushed repos.
    pub recent_pushes: bool,
    /// A read of an unchanged head uses no quota.
    pub conditional_reads: bool,
    /// Statuses must be spaced to stay within a limit on writes.
    pub write_rate_limit: bool,
    /// A repo's path may have more than two segments.
    pub nested_paths: bool,
    /// A repo's path is used exactly as it is written, and may be a single segment.
    pub case_sensitive_paths: bool,
    /// The head of pull request N is `PREFIX/N/head`.
    pub pull_ref_prefix: &'static str,
    /// The webhook header that names the event, in lower case.
    pub event_header: Option<&'static str>,
    /// The webhook headers that identify a delivery, in lower case and in order of preference.
    pub delivery_headers: &'static [&'static str],
}

const GITHUB: Capabilities = Capabilities {
    patterns: true,
    previews: true,
    commit_statuses: true,
    checks: true,
    deployments: true,
    workflows: true,
    archives: true,
    batch_reads: true,
    single_query_batches: true,
    recent_pushes: true,
    conditional_reads: true,
    write_rate_limit: true,
    nested_paths: false,
    case_sensitive_paths: false,
    pull_ref_prefix: "refs/pull",
    event_header: Some("x-github-event"),
    delivery_headers: &["x-github-delivery"],
};

const GITEA: Capabilities = Capabilities {
    deployments: false,
    workflows: false,
    batch_reads: false,
    single_query_batches: false,
    conditional_reads: false,
    write_rate_limit: false,
    event_header: Some("x-gitea-event"),
    delivery_headers: &["x-gitea-delivery"],
    ..GITHUB
};

const GITLAB: Capabilities = Capabilities {
    recent_pushes: false,
    nested_paths: true,
    pull_ref_prefix: "refs/merge-requests",
    event_header: Some("x-gitlab-event"),
    delivery_headers: &["webhook-id", "idempotency-key"],
    ..GITEA
};

const GIT: Capabilities = Capabilities {
    patterns: false,
    previews: false,
    commit_statuses: false,
    checks: false,
    batch_reads: true,
    recent_pushes: false,
    nested_paths: true,
    case_sensitive_paths: true,
    event_header: None,
    delivery_headers: &[],
    ..GITEA
};

impl SourceKind {
    pub fn get_capabilities(self) -> &'static Capabilities {
        match self {
            Self::GitHub => &GITHUB,
            Self::Gitea => &GITEA,
            Self::GitLab => &GITLAB,
            Self::Git => &GIT,
        }
    }

    /// The capabilities of every kind, starting with GitHub's.
    pub fn iter_capabilities() -> impl Iterator<Item = &'static Capabilities> {
        Self::VARIANTS.iter().map(|kind| kind.get_capabilities())
    }
}
