//! The commit graph, and the files of each commit.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use headsync_model::{CommitSummary, PushDetails, Sha};
use headsync_source::{Change, Commit, Comparison, Tree, TreeEntry};

/// Maps each path to a number that stands for the file's content.
pub type Files = BTreeMap<String, u64>;

/// GitHub lists at most this many files in a comparison.
const MAX_COMPARISON_FILES: usize = 300;

const AUTHOR: &str = "Ada Lovelace";
const PUSHER: &str = "ada";

/// A default message has an ordinary length, so that the bill reflects the true size of a rollout.
const DEFAULT_SUBJECTS: [&str; 5] = [
    "Fix the broken link in the installation guide",
    "Upgrade dependencies and regenerate lock file",
    "Add pricing comparison table to landing page",
    "Correct a typo in the September release notes",
    "Move navigation styles into their own module",
];

struct CommitNode {
    /// Increases in the order of creation, so it is greater than that of each parent.
    index: usize,
    parents: Vec<Sha>,
    message: String,
}

#[derive(Default)]
pub struct CommitGraph {
    nodes: BTreeMap<Sha, CommitNode>,
    /// By the id of a commit or a tree. Most simulated commits have no files.
    trees: BTreeMap<Sha, Arc<Files>>,
    pub garbage_collected: BTreeSet<Sha>,
    /// Lowers GitHub's limits on a comparison and on a recursive tree, so that a few files reach them.
    pub listing_limit: Option<usize>,
}

fn compute_object_id(content: &impl Hash) -> Sha {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    Sha::try_from(format!("{:f>40x}", hasher.finish())).expect("the id has 40 hex digits")
}

impl CommitGraph {
    /// The commit `sha` starts with the files of the first of `parents`.
    pub(super) fn add_commit(&mut self, sha: &Sha, parents: Vec<Sha>) {
        if let Some(files) = parents.first().and_then(|parent| self.find_files(parent)) {
            self.trees.insert(sha.clone(), files);
        }
        let index = self.nodes.len() + 1;
        let message = format!("{} (#{index})", DEFAULT_SUBJECTS[index % DEFAULT_SUBJECTS.len()]);
        self.nodes.insert(sha.clone(), CommitNode { index, parents, message });
    }

    /// # Panics
    /// If the commit `sha` was not created.
    pub fn set_message(&mut self, sha: &Sha, message: &str) {
        self.nodes.get_mut(sha).expect("the commit was created").message = message.into();
    }

    pub fn get_message(&self, sha: &Sha) -> &str {
        self.nodes.get(sha).map_or("", |node| &node.message)
    }

    pub fn get_summary(&self, sha: &Sha) -> CommitSummary {
        CommitSummary::new(self.get_message(sha), Some(AUTHOR))
    }

    pub(super) fn describe_push(&self, head: &Sha) -> PushDetails {
        PushDetails { commit: self.get_summary(head), pusher: Some(PUSHER.into()) }
    }

    fn get_parents(&self, sha: &Sha) -> &[Sha] {
        self.nodes.get(sha).map_or(&[], |node| &node.parents)
    }

    /// Writes each of `paths` with `content`, or removes the path if it starts with `-`.
    pub(super) fn write_files(&mut self, sha: &Sha, paths: &[impl AsRef<str>], content: u64) {
        let files = Arc::make_mut(self.trees.entry(sha.clone()).or_default());
        for path in paths.iter().map(AsRef::as_ref) {
            match path.strip_prefix('-') {
                Some(removed) => files.remove(removed),
                None => files.insert(path.to_owned(), content),
            };
        }
    }

    pub fn get_files(&self, id: &Sha) -> Arc<Files> {
        self.find_files(id).unwrap_or_default()
    }

    pub(crate) fn find_files(&self, id: &Sha) -> Option<Arc<Files>> {
        self.trees.get(id).cloned()
    }

    pub fn is_descendant(&self, sha: &Sha, ancestor: &Sha) -> bool {
        self.iter_ancestry(sha).skip(1).any(|sha| sha == ancestor)
    }

    /// Yields `sha`, its first parent, and so on.
    pub fn iter_first_parents<'a>(&'a self, sha: &'a Sha) -> impl Iterator<Item = &'a Sha> {
        std::iter::successors(Some(sha), |sha| self.get_parents(sha).first())
    }

    /// Yields `sha` and all of its ancestors, newest first, as `git log` does.
    pub(crate) fn iter_ancestry<'a>(&'a self, sha: &'a Sha) -> impl Iterator<Item = &'a Sha> {
        let create_entry = |sha: &'a Sha| (self.nodes.get(sha).map_or(0, |node| node.index), sha);
        let mut frontier = BTreeSet::from([create_entry(sha)]);
        std::iter::from_fn(move || {
            let (_, sha) = frontier.pop_last()?;
            frontier.extend(self.get_parents(sha).iter().map(create_entry));
            Some(sha)
        })
    }

    pub(crate) fn list_commits(&self, head: &Sha, limit: usize) -> Option<Vec<Commit>> {
        if !self.nodes.contains_key(head) || self.garbage_collected.contains(head) {
            return None;
        }
        let create_commit = |sha: &Sha| Commit {
            sha: sha.clone(),
            parents: self.get_parents(sha).to_vec(),
            message: self.get_message(sha).into(),
            author: Some(AUTHOR.into()),
        };
        Some(self.iter_ancestry(head).take(limit).map(create_commit).collect())
    }

    pub(crate) fn compare_commits(&self, base: &Sha, head: &Sha) -> Option<Comparison> {
        if self.garbage_collected.contains(base) {
            return None;
        }
        let head_ancestry: Vec<_> = self.iter_ancestry(head).collect();
        let merge_base = self.iter_ancestry(base).find(|sha| head_ancestry.contains(sha))?;
        let old = self.get_files(merge_base);
        let new = self.get_files(head);
        let written = new
            .iter()
            .filter(|(path, content)| old.get(*path) != Some(content))
            .map(|(path, _)| Change::Written(path.clone()));
        let removed = old.keys().filter(|path| !new.contains_key(*path)).cloned().map(Change::Removed);
        let files: Vec<_> = written.chain(removed).collect();
        let limit = self.listing_limit.unwrap_or(usize::MAX).min(MAX_COMPARISON_FILES);
        let is_complete = merge_base == base && files.len() < limit;
        Some(Comparison {
            is_ahead: merge_base == base && base != head,
            merge_base: merge_base.clone(),
            files: is_complete.then_some(files),
        })
    }

    /// Also registers the subtrees that it lists, so that a later call can read them.
    pub(crate) fn get_tree(&mut self, id: &Sha, is_recursive: bool) -> Option<Tree> {
        let mut entries = Vec::new();
        let mut directories = BTreeMap::<String, Files>::new();
        for (path, content) in self.get_files(id).iter() {
            if !is_recursive && let Some((directory, rest)) = path.split_once('/') {
                directories.entry(directory.into()).or_default().insert(rest.into(), *content);
            } else {
                entries.push(TreeEntry { path: path.clone(), mode: "100644".into(), sha: compute_object_id(content) });
            }
        }
        for (path, files) in directories {
            entries.push(TreeEntry { path, mode: "040000".into(), sha: compute_object_id(&files) });
            self.trees.insert(compute_object_id(&files), Arc::new(files));
        }
        let limit = if is_recursive { self.listing_limit.unwrap_or(usize::MAX) } else { usize::MAX };
        let truncated = entries.len() > limit;
        entries.truncate(limit);
        (!self.garbage_collected.contains(id)).then_some(Tree { entries, truncated })
    }
}
