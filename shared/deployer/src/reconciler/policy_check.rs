//! Finds the check results and the tags that changed without a webhook.

use std::collections::{BTreeMap, BTreeSet};

use headsync_config::{Config, Site};
use headsync_model::{Sha, SweepCycle};
use headsync_source::{ApiCallError, Check, HeadQuery, InstallationClient, Repo, TagList};

use super::branch_check::BranchCheck;
use crate::policy::{CandidateList, CheckRule, hash_policy, is_tag_list_outdated};
use crate::repository::{CandidateReader, PolicyChanges, PollResult, RepoEvent};

/// Each sweep reads the checks of this many of a site's newest unresolved candidates, and of as many older ones.
const COMMITS_PER_SWEEP: usize = 4;
/// A batch has only a repo's newest tags, so all of them are read once in this many cycles.
const FULL_TAG_READ_PERIOD: u64 = 180;
/// Without a batch, a repo's tags are read at this average rate.
const TAG_PAGES_PER_CYCLE: u32 = 3;

/// What the batch query returned for a [`PolicyCheck`]. The rest is read through REST.
#[derive(Default)]
pub(super) struct BatchInputs {
    pub tags: Option<TagList>,
    pub checks: BTreeMap<Sha, Vec<Check>>,
}

/// The stored candidates of the sites that subscribe to one branch.
pub(super) struct PolicyCheck<'a> {
    config: &'a Config,
    repo: &'a Repo,
    cycle: SweepCycle,
    lists: Vec<(&'a Site, &'a CandidateList)>,
    /// The commits whose checks this sweep reads.
    commits: Vec<Sha>,
}

impl<'a> PolicyCheck<'a> {
    pub fn new(check: &BranchCheck<'a>, config: &'a Config, cycle: SweepCycle) -> Self {
        let BranchCheck { state, repo, branch, .. } = check;
        let find_list = |site: &'a Site| {
            let list = state.get_candidates().get_list(&site.name)?;
            let has_branch = site.branch.as_ref().unwrap_or(&repo.default_branch) == branch
                && (site.get_tag_selector().is_some() || state.get_site_head(&site.name).is_some());
            let is_current =
                has_branch && state.is_deployable_to(&site.name) && list.has_policy_hash(hash_policy(site));
            is_current.then_some((site, list))
        };
        let lists: Vec<_> = state.list_sites(config).filter_map(find_list).collect();
        let commits: BTreeSet<_> = lists.iter().flat_map(|(site, list)| select_commits(site, list, cycle)).collect();
        Self { config, repo, cycle, lists, commits: commits.into_iter().cloned().collect() }
    }

    /// Adds the tags and the checks to the query for the branch's head.
    pub fn extend_query<'q>(&'q self, query: HeadQuery<'q>) -> HeadQuery<'q> {
        HeadQuery { include_tags: self.has_tag_site(), check_commits: &self.commits, ..query }
    }

    fn has_tag_site(&self) -> bool {
        self.lists.iter().any(|(site, _)| site.get_tag_selector().is_some())
    }

    /// Returns the event for the differences, which after an error has those that were found before it.
    pub async fn find_changes(
        &self,
        client: &mut InstallationClient<'_>,
        inputs: BatchInputs,
    ) -> (Option<RepoEvent>, Result<(), ApiCallError>) {
        let mut reader = CandidateReader::new(client, &self.repo.name).with_checks(inputs.checks);
        let mut policy_changes = PolicyChanges::default();
        let mut result = self.compare_checks(&mut reader, &mut policy_changes).await;
        if result.is_ok() && self.has_tag_site() {
            result =
                self.compare_tags(&mut reader, inputs.tags).await.map(|is_changed| policy_changes.tags = is_changed);
        }
        let is_changed = !policy_changes.is_empty();
        (is_changed.then(|| RepoEvent::Polled(PollResult { policy_changes, ..PollResult::default() })), result)
    }

    async fn compare_checks(
        &self,
        reader: &mut CandidateReader<'_, '_>,
        changes: &mut PolicyChanges,
    ) -> Result<(), ApiCallError> {
        for sha in &self.commits {
            let Some(checks) = reader.read_checks(sha).await? else { continue };
            let is_outdated = |(site, list): &(&Site, &CandidateList)| {
                let rule = CheckRule::new(self.config, site, &self.repo.name).filter(|_| list.contains_commit(sha));
                rule.is_some_and(|rule| list.get_verdict(sha) != Some(&rule.evaluate_checks(checks)))
            };
            if self.lists.iter().any(is_outdated) {
                changes.commits.push(sha.clone());
            }
        }
        Ok(())
    }

    /// Returns whether the tags would change any site's candidates.
    async fn compare_tags(
        &self,
        reader: &mut CandidateReader<'_, '_>,
        batch_tags: Option<TagList>,
    ) -> Result<bool, ApiCallError> {
        let is_due = |period: u64| self.cycle.is_due(self.repo.id, period);
        let TagList { tags, is_complete } = match batch_tags {
            Some(tags) if tags.is_complete || !is_due(FULL_TAG_READ_PERIOD) => tags,
            Some(_) => reader.read_tag_pages(|_| true).await?,
            None => reader.read_tag_pages(|page_count| is_due(page_count.div_ceil(TAG_PAGES_PER_CYCLE).into())).await?,
        };
        Ok(self.lists.iter().any(|(site, list)| {
            site.get_tag_selector()
                .is_some_and(|selector| is_tag_list_outdated(site, selector, list, &tags, is_complete))
        }))
    }
}

/// The newest unresolved candidates, and the older ones in rotation.
fn select_commits<'a>(site: &Site, list: &'a CandidateList, cycle: SweepCycle) -> Vec<&'a Sha> {
    let commits: Vec<_> = list.iter_unresolved(site).map(|entry| &entry.release.sha).collect();
    let mut groups = commits.chunks(COMMITS_PER_SWEEP);
    let newest = groups.next().unwrap_or_default();
    let older = groups.nth(cycle.number as usize % groups.len().max(1)).unwrap_or_default();
    [newest, older].concat()
}
