//! After the faults stop, a site serves its newest eligible commit, and its row names what blocks a newer one.

use std::cmp::Reverse;

use headsync_app::{SiteState, SiteStatus};
use headsync_deployer::deployment::HistoryEvent;
use headsync_model::{Release, Sha};
use jiff::Timestamp;

use crate::checker::policy::facts::{BRANCH, RolloutFacts, get_release, parse_version};
use crate::checker::policy::gates::GateState;

/// The limit in `docs/policy.md` for a site before its first deploy.
const MAX_INITIAL_CANDIDATES: usize = 20;

impl RolloutFacts<'_> {
    pub fn check_convergence(&self, row: &SiteStatus, served: Option<&Sha>, now: Timestamp) -> Result<(), String> {
        // A blocked row may leave `live` null after an attempt with an unknown outcome.
        if row.live.is_some() && row.live.as_ref() != served || row.live.is_none() && row.state != SiteState::Blocked {
            return Err(format!("the target serves {served:?}"));
        }
        let base = self.iter_confirmations().next_back().map(|(sha, _)| sha);
        let follows_tags = self.get_policy_at(now).follows_tags;
        let candidates =
            if follows_tags { self.list_tag_candidates(row, now) } else { self.list_branch_candidates(base) };
        // To deploy a commit below one that has been sent to the target would be a step backwards.
        let count =
            candidates.iter().position(|release| self.was_sent(&release.sha)).map_or(usize::MAX, |index| index + 1);
        let count = if base.is_none() { count.min(MAX_INITIAL_CANDIDATES) } else { count };
        if let Some(eligible) =
            candidates.iter().take(count).find(|release| self.must_be_eligible(&release.sha, &(now..=now)))
        {
            return Err(format!("{eligible} is eligible and is not deployed"));
        }
        match (&row.blocked_by, row.state, candidates.first()) {
            (None, SiteState::Live, None) => Ok(()),
            (Some(block), SiteState::Blocked, newest) => {
                // After the current tag's deletion, a lower tag is a candidate if it was created later.
                let is_tag_deleted = row.tag.as_ref().is_some_and(|tag| self.repo.get_tag_at(tag, now).is_none());
                if newest.map_or(!is_tag_deleted, |newest| *newest != block.to_release()) {
                    Err(format!("the newest candidate is {newest:?}"))
                } else if self.evaluate_gate(block.gate, &block.sha, now) == GateState::Open {
                    Err(format!("the gate `{}` is open", block.gate))
                } else {
                    Ok(())
                }
            }
            (.., newest) => Err(format!("the state does not match the newest candidate, {newest:?}")),
        }
    }

    /// A worker may have crashed between the start of the attempt and its call.
    fn was_sent(&self, sha: &Sha) -> bool {
        self.history.iter().any(|entry| entry.event == HistoryEvent::Calling && entry.sha.as_ref() == Some(sha))
    }

    /// The head unless it is served, and its first-parent ancestors that `served` does not contain. Newest first.
    fn list_branch_candidates(&self, served: Option<&Sha>) -> Vec<Release> {
        let Some(head) = self.repo.get_head(BRANCH) else { return Vec::new() };
        let is_new =
            |sha: &&Sha| served.is_none_or(|served| *sha != served && (*sha == head || !self.is_ancestor(sha, served)));
        self.host.commits.iter_first_parents(head).take_while(is_new).cloned().map(Release::from).collect()
    }

    /// The tags from the current one upwards, down to the first that names the served commit. Highest first.
    fn list_tag_candidates(&self, row: &SiteStatus, now: Timestamp) -> Vec<Release> {
        // While the base's tag was deleted, a lower tag may have been attempted. It stays in `row`.
        let base_call = self.calls.len().checked_sub(1).and_then(|index| self.find_base_call(index));
        let base_tag = base_call.filter(|_| row.live.is_none()).and_then(|index| get_release(self.calls[index]).tag);
        let base_tag = base_tag.filter(|tag| self.repo.get_tag_at(tag, now).is_some());
        let current_version = row.tag.iter().chain(&base_tag).filter_map(|tag| parse_version(tag)).max().unwrap_or(0);
        let mut tags = self.repo.list_tags_at(now);
        tags.retain(|tag| parse_version(&tag.name).is_some_and(|version| version >= current_version));
        tags.sort_by_key(|tag| Reverse(parse_version(&tag.name)));
        let is_current = |release: &Release| release.tag == row.tag && Some(&release.sha) == row.live.as_ref();
        let releases = tags.into_iter().map(|tag| Release { sha: tag.commit, tag: Some(tag.name) });
        releases.take_while(|release| !is_current(release)).collect()
    }
}
