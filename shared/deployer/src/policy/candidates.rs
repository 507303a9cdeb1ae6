//! The commits that a site could deploy next.

use headsync_config::Site;
use headsync_model::{Release, Sha, compute_stable_hash};
use serde::{Deserialize, Serialize};

use super::checks::CheckVerdict;

/// A longer list keeps its newest and its oldest entries. The oldest finish their checks and their soak first.
const MAX_CANDIDATES: usize = 200;

/// The number of candidates that are listed for a site that has no base.
pub(super) const MAX_INITIAL_CANDIDATES: usize = 20;

/// Identifies the rules under which a list was built, or a rollout is evaluated.
pub(crate) fn hash_policy(site: &Site) -> u32 {
    compute_stable_hash(&site.describe_policy().unwrap_or_default()) as u32
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub release: Release,
    /// The marker in the commit's message.
    pub skip_marker: Option<String>,
    /// `None` until the commit's checks have been read, and if the site requires none.
    pub checks: Option<CheckVerdict>,
}

impl From<Release> for Candidate {
    fn from(release: Release) -> Self {
        Self { release, skip_marker: None, checks: None }
    }
}

/// The lower bound of a tag site's candidates.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TagCutoff {
    /// The highest tag below the base's. If the base's tag is deleted, only tags above this one are candidates.
    pub tag: Option<Release>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_base_deleted: bool,
}

/// The commits or tags that are newer than a site's base, newest first.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CandidateList {
    policy_hash: u32,
    base: Option<Release>,
    entries: Vec<Candidate>,
    pub(super) tag_cutoff: Option<TagCutoff>,
}

impl CandidateList {
    pub(crate) fn new(site: &Site, base: Option<Release>, mut entries: Vec<Candidate>) -> Self {
        if entries.len() > MAX_CANDIDATES {
            entries.drain(MAX_CANDIDATES / 2..entries.len() - MAX_CANDIDATES / 2);
        }
        Self { policy_hash: hash_policy(site), base, entries, tag_cutoff: None }
    }

    /// The list of a site whose policy needs nothing from the source but `head`.
    pub(crate) fn from_head(site: &Site, base: Option<Release>, head: &Sha) -> Self {
        let is_new = base.as_ref().is_none_or(|base| base.sha != *head);
        let entries = is_new.then(|| Release::from(head.clone()).into()).into_iter().collect();
        Self::new(site, base, entries)
    }

    pub(crate) fn get_base(&self) -> Option<&Release> {
        self.base.as_ref()
    }

    pub(crate) fn get_entries(&self) -> &[Candidate] {
        &self.entries
    }

    /// The newest commit, which is the base if there is no candidate.
    pub(crate) fn get_head(&self) -> Option<&Sha> {
        self.entries.first().map(|entry| &entry.release).or(self.get_base()).map(|release| &release.sha)
    }

    pub(crate) fn has_policy_hash(&self, policy_hash: u32) -> bool {
        self.policy_hash == policy_hash
    }

    /// The entries that are newer than `base`. `None` if the list does not show which those are.
    pub(crate) fn get_entries_above(&self, base: Option<&Release>) -> Option<&[Candidate]> {
        if self.get_base() == base {
            return Some(&self.entries);
        }
        let index = self.entries.iter().position(|entry| Some(&entry.release) == base)?;
        Some(&self.entries[..index])
    }

    pub(crate) fn contains_commit(&self, sha: &Sha) -> bool {
        self.entries.iter().any(|entry| entry.release.sha == *sha)
    }

    /// Whether a candidate's tag is at another commit than in `previous`, or than in the base.
    pub(crate) fn has_moved_tag(&self, previous: &Self) -> bool {
        let known = || previous.entries.iter().map(|entry| &entry.release).chain(self.get_base());
        let has_moved = |release: &Release| {
            known().find(|known| known.tag == release.tag).is_some_and(|known| known.sha != release.sha)
        };
        self.entries.iter().any(|entry| has_moved(&entry.release))
    }

    pub(crate) fn get_verdict(&self, sha: &Sha) -> Option<&CheckVerdict> {
        self.entries.iter().find(|entry| entry.release.sha == *sha)?.checks.as_ref()
    }

    pub(crate) fn set_verdict(&mut self, sha: &Sha, verdict: &CheckVerdict) {
        for entry in self.entries.iter_mut().filter(|entry| entry.release.sha == *sha) {
            entry.checks = Some(verdict.clone());
        }
    }

    /// The candidates whose checks have not passed, and could change the site's decision if they did.
    pub(crate) fn iter_unresolved(&self, site: &Site) -> impl Iterator<Item = &Candidate> + use<'_> {
        let has_later_gate = site.require.approval || site.require.site.is_some();
        let has_passed = |entry: &Candidate| entry.checks == Some(CheckVerdict::Passed);
        let entries = if site.require.checks.is_some() { self.get_entries() } else { &[] };
        entries
            .iter()
            .filter(|entry| entry.skip_marker.is_none())
            .take_while(move |entry| has_later_gate || !has_passed(entry))
            .filter(move |entry| !has_passed(entry))
    }
}
