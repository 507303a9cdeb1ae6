//! No ineligible commit is deployed.

use headsync_model::{DeployReason, Release};

use crate::checker::policy::coverage::CoverageMark;
use crate::checker::policy::facts::{BRANCH, RolloutFacts, get_read_interval, get_release, parse_version};

impl RolloutFacts<'_> {
    /// Returns why the call at `index` was allowed, or else what forbade it.
    pub fn check_admission(&self, index: usize) -> Result<CoverageMark, String> {
        let call = self.calls[index];
        if self.is_pinned_call(call) {
            return Ok(CoverageMark::PinnedDeploy);
        }
        if call.payload.reason == DeployReason::Rollback {
            return self.check_automatic_rollback(index).map(|()| CoverageMark::AutomaticRollback);
        }
        let release = get_release(call);
        let interval = get_read_interval(call);
        let policy = self.get_policy_at(call.started_at);
        let is_admissible = |release: &Release| {
            release.tag.as_deref().and_then(parse_version).is_some() == policy.follows_tags
                && self.was_published(release, &interval)
        };
        let cause = if !self.list_possible_releases(index).iter().any(is_admissible) {
            format!("{} does not name it", call.payload.git_ref)
        } else if let Some(gate) = self.find_closed_gate(&release.sha, &interval) {
            format!("the gate `{gate}` was closed under {policy:?}")
        } else if policy.follows_tags {
            return Ok(CoverageMark::TagDeploy);
        } else if policy.has_promotion {
            return Ok(CoverageMark::Promotion);
        } else if self.repo.get_head_at(BRANCH, call.started_at) == Some(&release.sha) {
            return Ok(CoverageMark::HeadDeploy);
        } else {
            return Ok(CoverageMark::DeployBelowHead);
        };
        let is_rebuild = self.find_base_call(index).is_some_and(|base| self.calls[base].payload.sha == release.sha);
        if is_rebuild { Ok(CoverageMark::RebuildOfIneligibleCommit) } else { Err(cause) }
    }

    /// A repeated request keeps its body, so the repeat of a pin's request lacks the tag that has since admitted it.
    fn list_possible_releases(&self, index: usize) -> Vec<Release> {
        let call = self.calls[index];
        let mut releases = vec![get_release(call)];
        if self.calls[..index].iter().any(|other| other.payload.id == call.payload.id && self.is_pinned_call(other)) {
            let sha = &call.payload.sha;
            releases.extend(self.repo.tags.keys().map(|tag| Release { sha: sha.clone(), tag: Some(tag.clone()) }));
        }
        releases
    }

    fn check_automatic_rollback(&self, index: usize) -> Result<(), String> {
        let call = self.calls[index];
        if self.find_base_call(index).is_none_or(|base| self.calls[base].payload.sha != call.payload.sha) {
            return Err("a rollback has to restore the last confirmed commit".into());
        }
        if !self.policies.iter().any(|(applied_at, policy)| *applied_at <= call.started_at && policy.has_auto_rollback)
        {
            return Err("the site has never had `auto_rollback`".into());
        }
        Ok(())
    }
}
