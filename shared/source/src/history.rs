//! A repo's commits and tags.

use headsync_model::Sha;

/// The number of tags that a batch query returns for a repo.
pub const BATCH_TAG_COUNT: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub sha: Sha,
    /// The first parent comes first.
    pub parents: Vec<Sha>,
    pub message: String,
    /// The author's name.
    pub author: Option<String>,
}

/// A tag of a commit. Git's protocol also lists tags of trees and blobs, for which `resolve_tag` returns `None`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag {
    /// Without `refs/tags/`.
    pub name: String,
    /// Never the id of an annotated tag's own object.
    pub commit: Sha,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagList {
    pub tags: Vec<Tag>,
    /// Whether the repo has no other tag of a commit.
    pub is_complete: bool,
}
