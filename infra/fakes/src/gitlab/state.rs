//! The fake GitLab's state.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::github::Git;
use crate::gitlab::pipelines::Pipelines;

pub(super) const TOKEN: &str = "glpat-fake-token";

/// The id of the user who owns [`TOKEN`].
pub(super) const USER_ID: u64 = 1;

/// The server's settings, which tests lower.
#[derive(Clone, Debug)]
pub struct GitLabLimits {
    pub max_page_size: usize,
    pub max_diff_files: usize,
    /// At zero, every request gets a 429.
    pub remaining_requests: u32,
    /// Whether a tree is paged in spite of `pagination=none`.
    pub requires_pagination: bool,
    /// False before GitLab 19.0.
    pub has_signing_tokens: bool,
}

impl Default for GitLabLimits {
    fn default() -> Self {
        Self {
            max_page_size: 100,
            max_diff_files: 1000,
            remaining_requests: 1_000_000,
            requires_pagination: false,
            has_signing_tokens: true,
        }
    }
}

pub(super) struct Shared {
    /// The refs of each project are in the git namespace of its id.
    pub git: Mutex<Git>,
    pub state: Mutex<State>,
}

impl Shared {
    pub fn lock_git(&self) -> MutexGuard<'_, Git> {
        self.git.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Call it before [`Self::lock_git`] if both are needed.
    pub fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(super) struct State {
    pub projects: BTreeMap<u64, Project>,
    /// The project of each current or former path, in lower case.
    pub paths: BTreeMap<String, u64>,
    pub project_count: u64,
    pub limits: GitLabLimits,
}

impl State {
    /// `key` is an id, or a current or former path.
    pub fn find_project(&mut self, key: &str) -> Result<&mut Project> {
        let id = key.parse().ok().or_else(|| self.paths.get(&key.to_lowercase()).copied());
        id.and_then(|id| self.projects.get_mut(&id)).with_context(|| format!("the fake GitLab has no project {key}"))
    }
}

#[derive(Default)]
pub(super) struct Project {
    pub id: u64,
    pub path: String,
    pub branches: BTreeMap<String, String>,
    pub merge_requests: Vec<MergeRequest>,
    /// The body that created or last updated each hook.
    pub hooks: BTreeMap<u64, Value>,
    pub hook_count: u64,
    pub pipelines: Pipelines,
    /// The object of each tag, by name.
    pub tags: BTreeMap<String, String>,
}

impl Project {
    pub fn to_json(&self) -> Value {
        json!({
            "id": self.id, "path_with_namespace": self.path, "default_branch": "main", "archived": false,
            "marked_for_deletion_on": null,
        })
    }

    pub fn add_hook(&mut self, settings: Value) -> u64 {
        self.hook_count += 1;
        self.hooks.insert(self.hook_count, settings);
        self.hook_count
    }

    pub fn require_merge_request(&mut self, number: u64) -> Result<&mut MergeRequest> {
        self.find_merge_request(number).with_context(|| format!("the project has no merge request {number}"))
    }

    pub fn find_merge_request(&mut self, number: u64) -> Option<&mut MergeRequest> {
        self.merge_requests.iter_mut().find(|request| request.number == number)
    }
}

/// From a branch of the same project to `main`.
#[derive(Clone, Default)]
pub(super) struct MergeRequest {
    pub number: u64,
    pub branch: String,
    pub head: String,
    pub target_head: String,
    pub is_open: bool,
    pub is_draft: bool,
    pub notes: Vec<Value>,
}

impl MergeRequest {
    pub fn add_note(&mut self, author_id: u64, body: &str) -> Value {
        let note = json!({ "id": self.notes.len() + 1, "body": body, "author": { "id": author_id }, "system": false });
        self.notes.push(note.clone());
        note
    }

    pub fn to_json(&self, project_id: u64) -> Value {
        json!({
            "iid": self.number, "state": if self.is_open { "opened" } else { "closed" }, "sha": self.head,
            "source_branch": self.branch, "target_branch": "main", "source_project_id": project_id,
            "target_project_id": project_id, "draft": self.is_draft, "created_at": "2020-01-01T00:00:00.000Z",
        })
    }
}
