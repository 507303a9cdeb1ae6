//! Brings each site's candidates up to date with its branch or the repo's tags, and with their checks.

use headsync_config::{Config, Site, TagSelector};
use headsync_model::{DeployReason, Sha};
use headsync_source::{ApiCallError, InstallationClient, SourceError};
use jiff::Timestamp;

use super::candidate_reader::CandidateReader;
use super::candidate_trackers::{CandidateTracker, ReadRequests};
use super::repo_state::RepoState;
use crate::policy::{CandidateList, CheckRule, build_tag_list, hash_policy};

/// The number of new candidates of one site whose checks one observation reads. Sweeps read the others.
const MAX_INITIAL_CHECK_READS: usize = 8;

pub(super) async fn update_candidates(
    client: &mut InstallationClient<'_>,
    state: &mut RepoState,
    config: &Config,
    repo_name: &str,
) -> Result<(), ApiCallError> {
    let now = client.now();
    let lag_window = client.get_config().get_lag_window();
    let requests = state.get_candidates_mut().begin_reads(now);
    let mut observer = CandidateObserver {
        reader: CandidateReader::new(client, repo_name),
        config,
        repo_name,
        must_repeat_tags: false,
        requests,
        consistent_before: now - lag_window,
    };

    let sites: Vec<_> = state.list_sites(config).filter(|site| state.is_deployable_to(&site.name)).collect();
    let mut first_error = None;
    for site in sites {
        // A permission that one site lacks must not keep the others from being updated.
        match observer.update_site(state, site, now).await {
            Err(error @ ApiCallError::Source { error: SourceError::Rejected(_) | SourceError::Forbidden(_), .. }) => {
                first_error.get_or_insert(error);
            }
            result => result?,
        }
    }
    if let Some(error) = first_error {
        return Err(error);
    }
    if observer.must_repeat_tags {
        state.get_candidates_mut().request_tags(true);
    }
    state.get_candidates_mut().complete_reads(lag_window, now);
    Ok(())
}

struct CandidateObserver<'a, 'c> {
    reader: CandidateReader<'a, 'c>,
    config: &'a Config,
    repo_name: &'a str,
    requests: ReadRequests,
    /// Every read shows the changes from before this time.
    consistent_before: Timestamp,
    must_repeat_tags: bool,
}

impl CandidateObserver<'_, '_> {
    async fn update_site(&mut self, state: &mut RepoState, site: &Site, now: Timestamp) -> Result<(), ApiCallError> {
        let Some(tracker) = state.get_candidates().get_tracker(&site.name) else { return Ok(()) };
        let head = state.get_site_head(&site.name);
        let Some(mut list) = self.read_list(site, tracker, head.as_ref()).await? else { return Ok(()) };
        // The list is kept if its checks cannot be read, so that the site reports which commit waits.
        let result = self.read_verdicts(site, &mut list).await;
        let reason = if self.requests.is_reported { DeployReason::Webhook } else { DeployReason::Reconciler };
        state.accept_candidates(&site.name, list, reason, now);
        result
    }

    /// Returns `None` if the site's branch has no `head`.
    async fn read_list(
        &mut self,
        site: &Site,
        tracker: &CandidateTracker,
        head: Option<&Sha>,
    ) -> Result<Option<CandidateList>, ApiCallError> {
        let previous = tracker.list.as_ref().filter(|list| list.has_policy_hash(hash_policy(site)));
        match (site.get_tag_selector(), head) {
            (Some(selector), _) => self.read_tag_list(site, selector, tracker, previous).await.map(Some),
            (None, Some(head)) => {
                self.reader.read_branch_list(site, tracker.base.as_ref(), head, previous).await.map(Some)
            }
            (None, None) => Ok(None),
        }
    }

    async fn read_tag_list(
        &mut self,
        site: &Site,
        selector: &TagSelector,
        tracker: &CandidateTracker,
        previous: Option<&CandidateList>,
    ) -> Result<CandidateList, ApiCallError> {
        let base = tracker.base.as_ref();
        if let Some(previous) = previous.filter(|list| list.get_base() == base && !self.requests.tags) {
            return Ok(previous.clone());
        }
        let list = build_tag_list(site, selector, base, self.reader.read_all_tags().await?, previous);
        match previous {
            // A lagging read shows a moved tag at its former commit.
            Some(previous) if self.consistent_before < tracker.changed_at && list.has_moved_tag(previous) => {
                self.must_repeat_tags = true;
                Ok(previous.clone())
            }
            _ => Ok(list),
        }
    }

    async fn read_verdicts(&mut self, site: &Site, list: &mut CandidateList) -> Result<(), ApiCallError> {
        let Some(rule) = CheckRule::new(self.config, site, self.repo_name) else { return Ok(()) };
        for sha in &self.requests.commits {
            if list.contains_commit(sha)
                && let Some(verdict) = self.reader.read_verdict(&rule, sha).await?
            {
                list.set_verdict(sha, &verdict);
            }
        }
        for _ in 0..MAX_INITIAL_CHECK_READS {
            let unread = list.iter_unresolved(site).take(MAX_INITIAL_CHECK_READS).find(|entry| entry.checks.is_none());
            let Some(sha) = unread.map(|entry| entry.release.sha.clone()) else { break };
            let Some(verdict) = self.reader.read_verdict(&rule, &sha).await? else { break };
            list.set_verdict(&sha, &verdict);
        }
        Ok(())
    }
}
