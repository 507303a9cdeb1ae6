//! One page of a branch's log.

use std::collections::{BTreeMap, BTreeSet};

use headsync_config::Site;
use headsync_model::{Release, Sha};
use headsync_source::Commit;

use super::candidates::{Candidate, MAX_INITIAL_CANDIDATES};

pub(crate) struct CommitGraph {
    commits: BTreeMap<Sha, Commit>,
    /// The head and its first parents, newest first. The commits of a merged branch were never the branch's head,
    /// so they are no candidates, although their checks may have passed.
    first_parents: Vec<Sha>,
}

impl CommitGraph {
    /// Returns `None` if `commits` lacks `head`.
    pub fn new(head: &Sha, commits: Vec<Commit>) -> Option<Self> {
        let commits: BTreeMap<_, _> = commits.into_iter().map(|commit| (commit.sha.clone(), commit)).collect();
        let chain = std::iter::successors(Some(commits.get(head)?), |commit| commits.get(commit.parents.first()?));
        // The limit ends a cycle in a malformed response.
        let first_parents = chain.take(commits.len()).map(|commit| commit.sha.clone()).collect();
        Some(Self { commits, first_parents })
    }

    pub fn contains_commit(&self, sha: &Sha) -> bool {
        self.commits.contains_key(sha)
    }

    pub fn get_oldest_commit(&self) -> &Sha {
        self.first_parents.last().expect("the chain starts with the head")
    }

    /// The first commit of the chain that satisfies `predicate`, with the number of commits before it. The chain
    /// includes the parent of its oldest commit.
    pub fn find_first_parent(&self, predicate: impl Fn(&Sha) -> bool) -> Option<(usize, &Sha)> {
        let next_parent = self.commits[self.get_oldest_commit()].parents.first();
        self.first_parents.iter().chain(next_parent).enumerate().find(|(_, sha)| predicate(sha))
    }

    /// How many commits of the chain the page shows to descend from `ancestor`.
    pub fn count_descendants(&self, ancestor: &Sha) -> usize {
        let mut descendants = BTreeSet::new();
        let mut queue = vec![ancestor];
        while let Some(parent) = queue.pop() {
            let children = self.commits.values().filter(|commit| commit.parents.contains(parent));
            queue.extend(children.map(|commit| &commit.sha).filter(|sha| descendants.insert(*sha)));
        }
        self.first_parents.iter().take_while(|sha| descendants.contains(sha)).count()
    }

    /// The newest `count` commits of the chain.
    pub fn list_candidates(&self, site: &Site, count: usize) -> Vec<Candidate> {
        let build_candidate = |sha: &Sha| Candidate {
            skip_marker: site.find_skip_marker(&self.commits[sha].message).map(str::to_owned),
            ..Release::from(sha.clone()).into()
        };
        self.first_parents.iter().take(count).map(build_candidate).collect()
    }

    /// For a site that has no base.
    pub fn list_initial_candidates(&self, site: &Site) -> Vec<Candidate> {
        self.list_candidates(site, MAX_INITIAL_CANDIDATES)
    }
}
