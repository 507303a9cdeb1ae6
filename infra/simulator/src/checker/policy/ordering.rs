//! No deploy is a step backwards, unless a force-push, a pin or a rollback explains it.

use headsync_model::{DeployReason, Release};

use crate::checker::policy::coverage::CoverageMark;
use crate::checker::policy::facts::{RolloutFacts, get_read_interval, get_release, parse_version};

impl RolloutFacts<'_> {
    /// Compares the call at `index` with each call since the last confirmed one. Returns the explanation of each
    /// step backwards, or describes the one that has none.
    pub fn check_order(&self, index: usize) -> Result<Vec<CoverageMark>, String> {
        let call = self.calls[index];
        if self.is_pinned_call(call) {
            return Ok(Vec::new());
        }
        let confirmed_index = self.find_base_call(index);
        let rollback_index =
            self.calls[..=index].iter().rposition(|call| call.payload.reason == DeployReason::Rollback);
        let release = get_release(call);
        let is_newer = |earlier_index: &usize| {
            let earlier = self.calls[*earlier_index];
            // A site that follows tags gets a commit without one only from a pin, and may rebuild it after the pin.
            let is_from_pin = release.tag.is_some() && get_release(earlier).tag.is_none();
            !self.is_pinned_call(earlier) && !is_from_pin && self.is_older(&release, &get_release(earlier))
        };
        let explain_step = |earlier_index: usize| {
            let earlier = self.calls[earlier_index];
            self.explain_step_back(earlier_index, index, confirmed_index == Some(earlier_index))
                .ok_or_else(|| format!("the newer {} was deployed at {}", get_release(earlier), earlier.started_at))
        };
        (confirmed_index.max(rollback_index).unwrap_or(0)..index).filter(is_newer).map(explain_step).collect()
    }

    fn is_older(&self, release: &Release, other: &Release) -> bool {
        match (&release.tag, &other.tag) {
            (Some(tag), Some(other_tag)) => release.sha != other.sha && parse_version(tag) < parse_version(other_tag),
            _ => self.is_ancestor(&release.sha, &other.sha),
        }
    }

    fn explain_step_back(&self, newer_index: usize, index: usize, is_confirmed: bool) -> Option<CoverageMark> {
        let (newer_call, call) = (self.calls[newer_index], self.calls[index]);
        let newer = get_release(newer_call);
        let interval = *get_read_interval(newer_call).start()..=call.started_at;
        let tag_targets = newer.tag.as_ref().map(|tag| self.list_tag_targets(tag, &interval)).unwrap_or_default();
        let is_tag_changed = tag_targets.iter().any(|target| *target != Some(&newer.sha));
        // The application saw no success for the newer commit, which then stopped being eligible.
        if !is_confirmed && (is_tag_changed || !self.must_be_eligible(&newer.sha, &interval)) {
            return Some(CoverageMark::StepBackFromWithdrawnCommit);
        }
        let Some((newer_tag, tag)) = newer.tag.as_ref().zip(get_release(call).tag) else {
            return self.was_removed(&newer.sha, call.started_at).then_some(CoverageMark::StepBackAfterForcePush);
        };
        let newer_tag_created_at = self.repo.tags[newer_tag][0].0;
        let is_created_later = self.repo.tags[&tag]
            .iter()
            .any(|(at, target)| newer_tag_created_at <= *at && target.as_ref() == Some(&call.payload.sha));
        let was_deleted =
            self.repo.tags[newer_tag].iter().any(|(at, target)| *at <= call.started_at && target.is_none());
        (was_deleted && is_created_later).then_some(CoverageMark::LowerTagAfterDeletion)
    }
}
