//! Seeded random histories, with merges, renames, mode changes, submodules, and files that become directories.

use fastrand::Rng;
use headsync_fakes::format_file_change;

use crate::adapter::{Adapter, parse_sha};
use crate::diffs::assert_diff_equals_git;
use crate::drivers::{Driver, REPO};

const SEEDS: std::ops::Range<u64> = 0..3;
const COMMIT_COUNT: usize = 12;
const PAIR_COUNT: usize = 8;

/// Some are a directory in one commit and a file in another.
const PATHS: [&str; 10] =
    ["a", "a/b", "a/b/c.md", "a.md", "docs", "docs/index.md", "docs/ü #1.md", "docs/say \"x\".md", "src/x/y/z.rs", "z"];

pub async fn check_random_histories(driver: &impl Driver, adapter: &Adapter) {
    for seed in SEEDS {
        println!("history seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let commits = create_history(driver, &mut rng);
        // One merge makes every commit reachable, so that one push suffices.
        let merges: String = commits[1..].iter().map(|sha| format!("merge {sha}\n")).collect();
        driver.set_branch(&format!("history-{seed}"), Some(&driver.create_commit(Some(&commits[0]), &merges))).await;

        for _ in 0..PAIR_COUNT {
            let [base, head] = [(); 2].map(|()| &commits[rng.usize(..commits.len())]);
            assert_diff_equals_git(driver, adapter, base, head).await;
            assert_merge_base_equals_git(driver, adapter, base, head).await;
        }
    }
}

/// The branch is longer than a page of Gitea's, and has merged an earlier commit of its base branch.
pub async fn check_long_branch(driver: &impl Driver, adapter: &Adapter) {
    let root = driver.create_commit(None, "");
    let merged = driver.create_commit(Some(&root), "");
    let base = driver.create_commit(Some(&merged), "");
    let start = driver.create_commit(Some(&root), "");
    let merge = driver.create_commit(Some(&start), &format!("merge {merged}\n"));
    let head = (0..55).fold(merge, |parent, _| driver.create_commit(Some(&parent), ""));
    driver.set_branch("long", Some(&driver.create_commit(Some(&head), &format!("merge {base}\n")))).await;
    assert_merge_base_equals_git(driver, adapter, &base, &head).await;
}

async fn assert_merge_base_equals_git<D: Driver>(driver: &D, adapter: &Adapter, base: &str, head: &str) {
    // A shallow fetch has no ancestry.
    if D::KIND == "git" {
        return;
    }
    let [base_sha, head_sha] = [base, head].map(parse_sha);
    let response = adapter.source.compare_commits(adapter.get_auth(), REPO, &base_sha, &head_sha).await;
    let comparison = response.result.unwrap().unwrap();
    let merge_bases = driver.run_git(&["merge-base", "--all", base, head]);
    assert!(merge_bases.contains(comparison.merge_base.as_str()), "{base}..{head}: {comparison:?}");
    assert_eq!(comparison.is_ahead, merge_bases == base && base != head, "{base}..{head}");
}

fn create_history(driver: &impl Driver, rng: &mut Rng) -> Vec<String> {
    let mut commits = vec![driver.create_commit(None, &format_file_change("index.md", "Hello"))];
    while commits.len() < COMMIT_COUNT {
        let parent = &commits[rng.usize(commits.len().saturating_sub(3)..commits.len())];
        let other_parent = &commits[rng.usize(..commits.len())];
        let mut changes = String::new();
        if other_parent != parent && rng.u8(..3) == 0 {
            changes = format!("merge {other_parent}\n");
        }
        for _ in 0..rng.usize(1..6) {
            changes += &create_change(rng);
        }
        commits.push(driver.create_commit(Some(parent), &changes));
    }
    commits
}

fn create_change(rng: &mut Rng) -> String {
    let path = PATHS[rng.usize(..PATHS.len())];
    // There are few contents, so git often finds a rename.
    let write = format_file_change(path, &format!("content {}", rng.u8(..3)));
    match rng.u8(..16) {
        0..=4 => format!("D {path}\n"),
        5 => write.replace("100644", "100755"),
        6 => write.replace("100644", "120000"),
        7 => format!("M 160000 {:040x} {path}\n", rng.u128(1..)),
        _ => write,
    }
}
