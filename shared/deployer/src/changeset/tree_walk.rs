//! The resumable state of a comparison between two commits.
//!
//! The compare API is used where its result is certain to be complete. Otherwise the trees are
//! compared, and where GitHub truncates a tree, only the directories that differ are read.

use std::collections::{BTreeMap, BTreeSet};

use headsync_model::Sha;
use headsync_source::{Change, Tree, TreeEntry};
use serde::{Deserialize, Serialize};

/// Limited by a worker's memory.
const MAX_FILES: usize = 500_000;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct DiffQuery {
    /// If `None`, every file of `head` is listed.
    pub base: Option<Sha>,
    pub head: Sha,
    /// The files and directories of interest. The empty path is the whole repo.
    pub roots: BTreeSet<String>,
}

impl DiffQuery {
    /// Whether `path` is a root or is inside one.
    fn contains_path(&self, path: &str) -> bool {
        let ancestors = path.match_indices('/').map(|(end, _)| &path[..end]);
        ["", path].into_iter().chain(ancestors).any(|root| self.roots.contains(root))
    }

    /// Whether `directory` is inside a root or contains one.
    fn overlaps_directory(&self, directory: &str) -> bool {
        let prefix = format!("{directory}/");
        self.contains_path(directory)
            || self.roots.range(prefix.clone()..).next().is_some_and(|root| root.starts_with(&prefix))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TreeWalk {
    pub(super) changes: Vec<Change>,
    /// Why `changes` is not the difference.
    #[serde(rename = "gap")]
    pub(super) abort_reason: Option<AbortReason>,
    is_started: bool,
    #[serde(rename = "folders")]
    pending_directories: Vec<DirectoryPair>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum AbortReason {
    #[serde(rename = "base_gone")]
    BaseMissing,
    #[serde(rename = "folder_too_large")]
    DirectoryTooLarge,
    #[serde(rename = "too_many_files")]
    TooManyFiles,
}

impl AbortReason {
    pub fn describe(self) -> String {
        match self {
            Self::BaseMissing => "the base commit no longer exists".into(),
            Self::DirectoryTooLarge => "a directory has more entries than the source lists".into(),
            Self::TooManyFiles => format!("there are more than {MAX_FILES} files to compare"),
        }
    }
}

/// One directory in both commits. A tree id of `None` is the empty tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct DirectoryPair {
    /// Empty, or ending in a slash.
    path: String,
    pub old: Option<Sha>,
    pub new: Option<Sha>,
}

impl TreeWalk {
    pub(super) fn is_done(&self) -> bool {
        self.is_started && self.pending_directories.is_empty()
    }

    pub(super) fn get_next_directory(&self) -> Option<&DirectoryPair> {
        self.pending_directories.last()
    }

    /// `compared_files` is the compare API's result, if that is complete.
    pub(super) fn start(&mut self, query: &DiffQuery, compared_files: Option<Vec<Change>>) {
        match compared_files {
            Some(files) => self.changes = files,
            None => self.pending_directories.push(DirectoryPair {
                path: String::new(),
                old: query.base.clone(),
                new: Some(query.head.clone()),
            }),
        }
        self.is_started = true;
    }

    pub(super) fn abort(&mut self, reason: AbortReason) {
        *self = Self { abort_reason: Some(reason), is_started: true, ..Self::default() };
    }

    /// Consumes the next directory, given its two trees.
    pub(super) fn compare_trees(&mut self, query: &DiffQuery, old_tree: &Tree, new_tree: &Tree, is_recursive: bool) {
        let Some(directory) = self.pending_directories.pop() else { return };
        // The key includes the type, so a file that became a directory or a submodule is a removal and an addition.
        let mut pairs = BTreeMap::<_, [Option<&TreeEntry>; 2]>::new();
        for (side, tree) in [old_tree, new_tree].into_iter().enumerate() {
            for entry in tree.entries.iter().filter(|entry| !(is_recursive && entry.is_directory())) {
                pairs.entry((&entry.path, entry.is_directory(), entry.is_submodule())).or_default()[side] = Some(entry);
            }
        }
        for ((name, is_directory, is_submodule), [old, new]) in pairs {
            if old == new {
                continue;
            }
            let path = format!("{}{name}", directory.path);
            let is_relevant =
                if is_directory || is_submodule { query.overlaps_directory(&path) } else { query.contains_path(&path) };
            if !is_relevant {
                continue;
            }
            if is_directory {
                let [old, new] = [old, new].map(|entry| entry.map(|entry| entry.sha.clone()));
                self.pending_directories.push(DirectoryPair { path: path + "/", old, new });
                continue;
            }
            // The trailing slash tells a pattern that any file below this path may have changed.
            let path = if is_submodule { path + "/" } else { path };
            self.changes.push(if new.is_some() { Change::Written(path) } else { Change::Removed(path) });
        }
        if self.changes.len() > MAX_FILES {
            self.abort(AbortReason::TooManyFiles);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_tree(entries: &[(&str, &str)]) -> Tree {
        let sha: Sha = "a".repeat(40).try_into().unwrap();
        let entries = entries.iter().map(|(path, mode)| TreeEntry {
            path: (*path).into(),
            mode: (*mode).into(),
            sha: sha.clone(),
        });
        Tree { entries: entries.collect(), ..Tree::default() }
    }

    #[test]
    fn only_changed_directories_that_overlap_a_root_are_read() {
        let head = "b".repeat(40).try_into().unwrap();
        let query = DiffQuery { base: None, head, roots: ["docs".to_owned()].into() };
        let mut walk = TreeWalk::default();
        walk.start(&query, None);
        let new_tree = build_tree(&[("docs", "040000"), ("src", "040000"), ("README", "100644")]);
        walk.compare_trees(&query, &build_tree(&[("docs", "100644")]), &new_tree, false);
        assert_eq!(walk.changes, [Change::Removed("docs".into())]);
        assert_eq!(walk.pending_directories.iter().map(|directory| &*directory.path).collect::<Vec<_>>(), ["docs/"]);
    }
}
