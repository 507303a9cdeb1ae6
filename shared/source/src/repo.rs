//! What a source reports about a repo and its contents.

use std::collections::BTreeMap;

use headsync_model::{RepoId, Sha};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::Check;
use crate::history::TagList;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repo {
    pub id: RepoId,
    /// `owner/name`, in the letter case that the source uses.
    pub name: String,
    pub default_branch: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub archived: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Head {
    At(Sha),
    NoBranch,
}

impl Head {
    pub fn as_sha(&self) -> Option<&Sha> {
        match self {
            Self::At(sha) => Some(sha),
            Self::NoBranch => None,
        }
    }
}

/// The length of a list of recent pushes, for each owner.
pub const RECENT_PUSH_COUNT: usize = 30;

/// A repo with the time of its latest push to any ref.
#[derive(Clone, Debug, PartialEq)]
pub struct RecentPush {
    pub repo: Repo,
    pub pushed_at: Timestamp,
    /// The head of the default branch, if the source lists it.
    pub default_head: Option<Head>,
}

/// One entry of a batch query for heads.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeadQuery<'a> {
    pub repo: &'a str,
    /// `None` selects the default branch.
    pub branch: Option<&'a str>,
    pub include_pulls: bool,
    pub include_tags: bool,
    /// The commits whose checks to read.
    pub check_commits: &'a [Sha],
}

/// The result of one [`HeadQuery`].
#[derive(Clone, Debug, PartialEq)]
pub enum HeadQueryResult {
    Found {
        repo: Repo,
        head: Head,
        /// The open pull requests against the branch, if `include_pulls` was set and all fitted in the response.
        pulls: Option<Vec<OpenPull>>,
        /// The newest tags, if `include_tags` was set and reading them succeeded.
        tags: Option<TagList>,
        /// The checks of each of `check_commits` whose list was read completely.
        checks: BTreeMap<Sha, Vec<Check>>,
    },
    /// The repo has no branches, in which case GraphQL returns no default branch either.
    Empty {
        id: RepoId,
    },
    NotFound,
    /// This entry failed, although the batch succeeded.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OpenPull {
    pub number: u64,
    pub head: Sha,
    pub is_draft: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pub is_open: bool,
    pub head: Sha,
    pub branch: String,
    pub base: Sha,
    pub base_branch: String,
    pub is_fork: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_draft: bool,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// Whether the head descends from the base.
    pub is_ahead: bool,
    pub merge_base: Sha,
    /// `None` unless the list is known to be the complete difference between base and head.
    pub files: Option<Vec<Change>>,
}

/// A changed file. A rename is one `removed` and one `written`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Written(String),
    Removed(String),
}

impl Change {
    pub fn get_path(&self) -> &str {
        let (Self::Written(path) | Self::Removed(path)) = self;
        path
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Tree {
    #[serde(rename = "tree")]
    pub entries: Vec<TreeEntry>,
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TreeEntry {
    pub path: String,
    pub mode: String,
    pub sha: Sha,
}

impl TreeEntry {
    pub fn is_directory(&self) -> bool {
        self.mode.trim_start_matches('0') == "40000"
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}
