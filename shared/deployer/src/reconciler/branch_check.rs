//! Decides which event, if any, a read of one branch causes.

use std::collections::{BTreeMap, BTreeSet};

use headsync_config::Config;
use headsync_model::RepoId;
use headsync_source::{Head, HeadQuery, Repo};

use crate::repository::{PollResult, RepoEvent, RepoState, SubscriptionPlan};

/// One branch to compare with the source.
#[derive(Clone, Debug)]
pub(super) struct BranchCheck<'a> {
    pub state: &'a RepoState,
    pub repo: &'a Repo,
    pub branch: String,
    /// The repo's subscribers differ from those that the configuration selects.
    is_outdated: bool,
    /// Whether patterns that are new to the repo adopt it.
    adopt: bool,
}

impl<'a> BranchCheck<'a> {
    /// One check for each branch in `plan`. A repo that has left a pattern is still checked, since it may return.
    pub fn list_checks(state: &'a RepoState, plan: &SubscriptionPlan, adopt: bool) -> Vec<Self> {
        let Some(repo) = state.get_repo() else { return Vec::new() };
        let branches: BTreeSet<_> = plan.values().map(|subscription| &subscription.branch).collect();
        let is_outdated = !state.get_subscribers().matches_plan(plan);
        branches.into_iter().map(|branch| Self { state, repo, branch: branch.clone(), is_outdated, adopt }).collect()
    }

    pub fn build_query(&self, config: &Config) -> HeadQuery<'_> {
        let include_pulls = self.state.is_accessible()
            && self.state.get_subscribers().list_preview_sites(config, &self.branch).next().is_some();
        HeadQuery { repo: &self.repo.name, branch: Some(&self.branch), include_pulls, ..HeadQuery::default() }
    }

    /// The event for a read that returned `repo` and `head`. `None` if the stored state agrees with the read.
    pub fn build_event(&self, repo: Option<Repo>, head: Option<Head>) -> Option<RepoEvent> {
        let has_repo_changed = repo.as_ref().is_some_and(|repo| repo != self.repo);
        let has_head_changed = match (self.state.get_branches().get(&self.branch), &head) {
            (Some(branch), Some(head)) => !branch.is_at(head),
            _ => false,
        };
        if !self.is_outdated && !has_repo_changed && !has_head_changed && self.state.is_accessible() {
            return None;
        }
        Some(RepoEvent::Polled(PollResult {
            installation: self.state.get_installation(),
            repo,
            heads: head.map(|head| (self.branch.clone(), head)).into_iter().collect(),
            adopt: self.adopt,
            ..PollResult::default()
        }))
    }

    /// The event for a read that did not find the repo. `None` if the repo is known to be inaccessible.
    pub fn build_not_found_event(&self) -> Option<RepoEvent> {
        self.state.is_accessible().then_some(RepoEvent::VerifyIdentity { locator: None })
    }
}

/// Keeps one event for each repo, so that all its branches are updated in one observation.
pub(super) fn merge_events(events: Vec<(RepoId, RepoEvent)>) -> Vec<(RepoId, RepoEvent)> {
    let mut merged_events = BTreeMap::new();
    for (repo, event) in events {
        match (merged_events.get_mut(&repo), event) {
            (Some(RepoEvent::Polled(merged)), RepoEvent::Polled(mut result)) => {
                // The result of a policy check has nothing but its changes.
                if merged.repo.is_none() && merged.heads.is_empty() {
                    std::mem::swap(merged, &mut result);
                }
                merged.heads.extend(result.heads);
                merged.policy_changes.commits.extend(result.policy_changes.commits);
                merged.policy_changes.tags |= result.policy_changes.tags;
            }
            (_, event) => {
                merged_events.insert(repo, event);
            }
        }
    }
    merged_events.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_event(branches: &[&str]) -> RepoEvent {
        let heads = branches.iter().map(|branch| (branch.to_string(), Head::NoBranch)).collect();
        RepoEvent::Polled(PollResult { heads, ..PollResult::default() })
    }

    #[test]
    fn events_of_one_repo_are_merged() {
        let events = vec![(1, build_event(&["main"])), (2, build_event(&["main"])), (1, build_event(&["next"]))];
        assert_eq!(merge_events(events), [(1, build_event(&["main", "next"])), (2, build_event(&["main"]))]);
    }
}
