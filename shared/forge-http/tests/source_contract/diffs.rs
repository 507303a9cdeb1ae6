//! Computes a diff from an adapter's results, by the rules that the deployer relies on, and compares it with git's.

use std::collections::BTreeMap;

use headsync_model::Sha;
use headsync_source::{Change, Tree};

use crate::adapter::{Adapter, parse_sha};
use crate::drivers::{Driver, REPO};

pub async fn assert_diff_equals_git(driver: &impl Driver, adapter: &Adapter, base: &str, head: &str) {
    let listing = driver.run_git(&["diff", "--no-renames", "--name-status", "-z", base, head]);
    let fields: Vec<_> = listing.split_terminator('\0').collect();
    let parse_change = |[status, path]: &[&str; 2]| match *status {
        "D" => Change::Removed(path.to_string()),
        _ => Change::Written(path.to_string()),
    };
    let mut expected: Vec<_> = fields.as_chunks::<2>().0.iter().map(parse_change).collect();
    expected.sort();
    assert_eq!(read_diff(adapter, base, head).await, expected, "{base}..{head}");
}

/// Uses the comparison's files if it has them, and otherwise the trees. The result is sorted.
pub async fn read_diff(adapter: &Adapter, base: &str, head: &str) -> Vec<Change> {
    let [base, head] = [base, head].map(parse_sha);
    let comparison = adapter.source.compare_commits(adapter.get_auth(), REPO, &base, &head).await.result.unwrap();
    let mut changes = match comparison.and_then(|comparison| comparison.files) {
        Some(files) => files,
        None => compare_trees(adapter, &base, &head).await,
    };
    changes.sort();
    changes
}

async fn compare_trees(adapter: &Adapter, base: &Sha, head: &Sha) -> Vec<Change> {
    let old_files = list_files(adapter, base).await;
    let new_files = list_files(adapter, head).await;
    let removed = old_files.keys().filter(|path| !new_files.contains_key(*path));
    let written = new_files.keys().filter(|path| old_files.get(*path) != new_files.get(*path));
    removed.cloned().map(Change::Removed).chain(written.cloned().map(Change::Written)).collect()
}

/// The mode and the id of each file. Where a tree is truncated, its directories are read by their ids.
async fn list_files(adapter: &Adapter, commit: &Sha) -> BTreeMap<String, (String, Sha)> {
    let mut files = BTreeMap::new();
    let mut pending_directories = vec![(String::new(), commit.clone())];
    while let Some((prefix, id)) = pending_directories.pop() {
        let mut tree = get_tree(adapter, &id, true).await;
        let must_descend = tree.truncated;
        if must_descend {
            tree = get_tree(adapter, &id, false).await;
            assert!(!tree.truncated, "the directory {prefix:?} is truncated");
        }
        for entry in tree.entries {
            let path = format!("{prefix}{}", entry.path);
            if !entry.is_directory() {
                files.insert(path, (entry.mode, entry.sha));
            } else if must_descend {
                pending_directories.push((path + "/", entry.sha));
            }
        }
    }
    files
}

async fn get_tree(adapter: &Adapter, id: &Sha, is_recursive: bool) -> Tree {
    adapter.source.get_tree(adapter.get_auth(), REPO, id, is_recursive).await.result.unwrap().unwrap()
}
