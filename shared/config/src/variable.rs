//! The variables of a template, and their values in a deploy's payload.

use headsync_model::{Entity, Payload};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Variable {
    Type,
    Id,
    Site,
    Source,
    Repo,
    Owner,
    Name,
    RepoId,
    Ref,
    Branch,
    Tag,
    Sha,
    PreviousSha,
    Sequence,
    Reason,
    PullRequest,
    CallbackUrl,
    ArchiveUrl,
    EntityKind,
    /// As a JSON object.
    EntityKeys,
    EntityAction,
    /// As JSON.
    ChangedIds,
}

/// A field that is null in the payload's JSON is the empty string.
pub fn get_variable_value(payload: &Payload, variable: Variable) -> String {
    let (owner, name) = payload.repo.rsplit_once('/').unwrap_or(("", &payload.repo));
    let format_entity = |format: fn(&Entity) -> String| payload.entity.as_ref().map(format).unwrap_or_default();
    match variable {
        Variable::Type => payload.kind.to_string(),
        Variable::Id => payload.id.clone(),
        Variable::Site => payload.site.clone(),
        Variable::Source => payload.get_source_name().to_owned(),
        Variable::Repo => payload.repo.clone(),
        Variable::Owner => owner.into(),
        Variable::Name => name.into(),
        Variable::RepoId => payload.repo_id.to_string(),
        Variable::Ref => payload.git_ref.clone(),
        Variable::Branch => {
            payload.branch.as_deref().or(payload.git_ref.strip_prefix("refs/heads/")).unwrap_or_default().into()
        }
        Variable::Tag => payload.git_ref.strip_prefix("refs/tags/").unwrap_or_default().into(),
        Variable::Sha => payload.sha.to_string(),
        Variable::PreviousSha => payload.previous_sha.as_ref().map(ToString::to_string).unwrap_or_default(),
        Variable::Sequence => payload.sequence.to_string(),
        Variable::Reason => payload.reason.to_string(),
        Variable::PullRequest => payload.pull_request.as_ref().map(ToString::to_string).unwrap_or_default(),
        Variable::EntityKind => format_entity(|entity| entity.kind.clone()),
        Variable::EntityKeys => format_entity(|entity| serde_json::json!(entity.keys).to_string()),
        Variable::EntityAction => format_entity(|entity| entity.action.to_string()),
        Variable::ChangedIds => {
            payload.changed_ids.as_ref().map(|ids| serde_json::json!(ids).to_string()).unwrap_or_default()
        }
        Variable::ArchiveUrl => payload.archive_url.clone().unwrap_or_default(),
        Variable::CallbackUrl => payload.callback_url.clone().unwrap_or_default(),
    }
}
