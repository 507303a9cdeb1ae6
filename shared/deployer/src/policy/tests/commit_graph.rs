use headsync_source::Commit;

use super::fixtures::{build_sha, get_site, parse_config};
use crate::policy::CommitGraph;

/// Each commit is its number and those of its parents. The first is the head.
fn build_graph(commits: &[(u32, &[u32])]) -> CommitGraph {
    let build_commit = |&(number, parents): &(u32, &[u32])| Commit {
        sha: build_sha(number),
        parents: parents.iter().copied().map(build_sha).collect(),
        message: String::new(),
        author: None,
    };
    CommitGraph::new(&build_sha(commits[0].0), commits.iter().map(build_commit).collect()).unwrap()
}

#[test]
fn commits_of_a_merged_branch_are_no_candidates() {
    let graph = build_graph(&[(4, &[2, 3]), (3, &[1]), (2, &[1])]);
    let config = parse_config("");
    let commits: Vec<_> =
        graph.list_initial_candidates(get_site(&config)).into_iter().map(|entry| entry.release.sha).collect();
    assert_eq!(commits, [4, 2].map(build_sha));
    assert_eq!(graph.find_first_parent(|sha| *sha == build_sha(1)), Some((2, &build_sha(1))));
}

#[test]
fn only_the_merge_descends_from_a_base_that_became_a_second_parent() {
    let graph = build_graph(&[(5, &[4]), (4, &[3, 2]), (3, &[1]), (2, &[1])]);
    assert_eq!(graph.find_first_parent(|sha| *sha == build_sha(2)), None);
    assert_eq!(graph.count_descendants(&build_sha(2)), 2);
}

#[test]
fn cycle_in_a_response_ends_the_chain() {
    let graph = build_graph(&[(1, &[2]), (2, &[1])]);
    assert_eq!(graph.get_oldest_commit(), &build_sha(2));
    assert_eq!(graph.count_descendants(&build_sha(1)), 2);
}
