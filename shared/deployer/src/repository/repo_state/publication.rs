//! The update that a repo publishes to each site.

use headsync_model::DeployReason;
use headsync_source::{Head, Repo};

use super::RepoState;
use crate::policy::{CandidateList, TAG_PREFIX};
use crate::repository::branch_state::BranchState;
use crate::repository::head_update::{HeadUpdate, Publishable};
use crate::repository::subscribers::{Subscriber, Subscription};

impl RepoState {
    fn build_update(&self, repo: &Repo, site_name: &str, subscriber: &Subscriber) -> HeadUpdate {
        let Subscription { repo_spec, branch, tag, is_outside_pattern, .. } = &subscriber.subscription;
        let (git_ref, head) = match tag {
            Some(pattern) => {
                let get_head = |list: &CandidateList| list.get_head().cloned().map_or(Head::NoBranch, Head::At);
                (format!("{TAG_PREFIX}{pattern}"), self.candidates.get_list(site_name).map(get_head))
            }
            None => (format!("refs/heads/{branch}"), self.branches.get(branch).and_then(BranchState::get_head)),
        };
        let error = if let Some(error) = self.get_access_error() {
            Some(error.describe(&repo.name))
        } else if *is_outside_pattern {
            Some(format!("held: the repo moved to {}, outside of {repo_spec}", repo.name))
        } else if head == Some(Head::NoBranch) && tag.is_some() {
            Some(format!("{} has no tag that matches the site's `tag` and `version`", repo.name))
        } else if head == Some(Head::NoBranch) {
            Some(format!("{} has no branch {branch:?}", repo.name))
        } else {
            None
        };
        let branch_state = self.branches.get(branch).filter(|_| tag.is_none());
        HeadUpdate {
            observation: self.observation,
            repo_name: repo.name.clone(),
            repo_spec: repo_spec.clone(),
            git_ref,
            sha: head.as_ref().and_then(Head::as_sha).cloned(),
            reason: subscriber.reason,
            adopt: subscriber.adopt && subscriber.reason == DeployReason::FirstSight,
            error,
            is_retired: subscriber.is_retired,
            delivery_guid: if subscriber.reason == DeployReason::Webhook { self.delivery_guid.clone() } else { None },
            push: branch_state.and_then(BranchState::get_push).cloned().map(Box::new),
            has_returned: branch_state.is_some_and(BranchState::has_returned),
            preview: None,
            candidates: self.candidates.get_list(site_name).cloned(),
        }
    }
}

impl Publishable for RepoState {
    fn get_observation(&self) -> u64 {
        self.observation
    }

    fn has_unpublished_changes(&self) -> bool {
        self.subscribers.list_dirty().next().is_some()
    }

    fn build_updates(&self) -> Vec<(String, HeadUpdate)> {
        let Some(repo) = &self.repo else { return Vec::new() };
        let dirty = self.subscribers.list_dirty();
        dirty
            .map(|(site_name, subscriber)| (site_name.clone(), self.build_update(repo, site_name, subscriber)))
            .collect()
    }

    fn mark_published(&mut self, observation: u64) {
        if observation == self.observation {
            self.delivery_guid = None;
            self.branches.values_mut().for_each(BranchState::mark_published);
            self.subscribers.mark_published();
        }
    }
}
