//! Reads the inputs of policies from the source: commits, tags and checks.

use std::collections::BTreeMap;
use std::sync::Arc;

use headsync_config::Site;
use headsync_model::{Release, Sha};
use headsync_source::{Api, ApiCallError, Check, Comparison, InstallationClient, SourceError, Tag, TagList};

use crate::policy::{Candidate, CandidateList, CheckRule, CheckVerdict, CommitGraph};

/// The number of commits that are read after a push.
const LOG_PAGE_SIZE: usize = 50;
const MAX_TAG_PAGES: u32 = 200;

/// Reads one repo. The sites of that repo share each read of its tags, and of a commit's checks.
pub(crate) struct CandidateReader<'a, 'c> {
    client: &'a mut InstallationClient<'c>,
    repo_name: &'a str,
    tags: Option<Vec<Tag>>,
    checks: BTreeMap<Sha, Vec<Check>>,
    graphs: BTreeMap<Sha, Arc<CommitGraph>>,
}

impl<'a, 'c> CandidateReader<'a, 'c> {
    pub fn new(client: &'a mut InstallationClient<'c>, repo_name: &'a str) -> Self {
        Self { client, repo_name, tags: None, checks: BTreeMap::new(), graphs: BTreeMap::new() }
    }

    /// Adds the checks that a batch query has read.
    pub fn with_checks(self, checks: BTreeMap<Sha, Vec<Check>>) -> Self {
        Self { checks, ..self }
    }

    /// Returns `None` if the source does not find the commit. A 404 can be transient, so it is no verdict.
    pub async fn read_checks(&mut self, sha: &Sha) -> Result<Option<&[Check]>, ApiCallError> {
        if !self.checks.contains_key(sha) {
            let repo_name = self.repo_name;
            let checks = self.client.call(Api::Rest, |source, auth| source.list_checks(auth, repo_name, sha)).await?;
            self.checks.extend(checks.map(|checks| (sha.clone(), checks)));
        }
        Ok(self.checks.get(sha).map(Vec::as_slice))
    }

    pub async fn read_verdict(
        &mut self,
        rule: &CheckRule<'_>,
        sha: &Sha,
    ) -> Result<Option<CheckVerdict>, ApiCallError> {
        Ok(self.read_checks(sha).await?.map(|checks| rule.evaluate_checks(checks)))
    }

    pub async fn resolve_tag(&mut self, tag: &str) -> Result<Option<Sha>, ApiCallError> {
        let repo_name = self.repo_name;
        self.client.call(Api::Rest, |source, auth| source.resolve_tag(auth, repo_name, tag)).await
    }

    pub async fn read_all_tags(&mut self) -> Result<&[Tag], ApiCallError> {
        if self.tags.is_none() {
            self.tags = Some(self.read_tag_pages(|_| true).await?.tags);
        }
        Ok(self.tags.as_deref().unwrap_or_default())
    }

    /// Reads the first page, and the others if `should_read_all` accepts the number of pages.
    pub async fn read_tag_pages(&mut self, should_read_all: impl Fn(u32) -> bool) -> Result<TagList, ApiCallError> {
        let repo_name = self.repo_name;
        let mut tags = Vec::new();
        for page_number in 1..=MAX_TAG_PAGES {
            let page = self.client.call(Api::Rest, |source, auth| source.list_tags(auth, repo_name, page_number));
            let Some(page) = page.await? else {
                return Err(self.create_error("the request for its tags returned 404"));
            };
            tags.extend(page.items);
            let is_complete = page_number >= page.page_count;
            if is_complete || page_number == 1 && !should_read_all(page.page_count) {
                return Ok(TagList { tags, is_complete });
            }
        }
        Err(self.create_error(&format!("the list of tags exceeds the limit of {MAX_TAG_PAGES} pages")))
    }

    /// The first parents of `head` that are newer than `base`. `previous` is the site's last list under the same
    /// policy, whose entries are reused.
    pub async fn read_branch_list(
        &mut self,
        site: &Site,
        base: Option<&Release>,
        head: &Sha,
        previous: Option<&CandidateList>,
    ) -> Result<CandidateList, ApiCallError> {
        let known = previous.and_then(|list| list.get_entries_above(base)).unwrap_or_default();
        let entries = self.read_branch_entries(site, base.map(|base| &base.sha), head, known).await?;
        Ok(CandidateList::new(site, base.cloned(), entries))
    }

    async fn read_branch_entries(
        &mut self,
        site: &Site,
        base: Option<&Sha>,
        head: &Sha,
        known: &[Candidate],
    ) -> Result<Vec<Candidate>, ApiCallError> {
        // The known candidates from `sha` down, if `sha` is one of them or the base.
        let find_known = |sha: &Sha| match known.iter().position(|entry| entry.release.sha == *sha) {
            Some(index) => Some(&known[index..]),
            None => (Some(sha) == base).then_some(&[][..]),
        };
        if let Some(entries) = find_known(head) {
            return Ok(entries.to_vec());
        }
        let graph = self.read_graph(head).await?;
        if let Some((count, sha)) = graph.find_first_parent(|sha| find_known(sha).is_some()) {
            return Ok([&graph.list_candidates(site, count), find_known(sha).unwrap_or_default()].concat());
        }
        let Some(base) = base else { return Ok(graph.list_initial_candidates(site)) };

        // The push had more commits than a page, rewrote the history, or merged the base as a second parent.
        let oldest = graph.get_oldest_commit();
        if let Some(newest_known) = known.first()
            && self.is_ahead(&newest_known.release.sha, oldest).await?
        {
            return Ok([&graph.list_candidates(site, usize::MAX), known].concat());
        }
        let count = match self.find_merge_base(base, head, &graph).await? {
            Some(merge_base) => match graph.count_descendants(&merge_base) {
                0 if merge_base != *head && self.is_ahead(&merge_base, oldest).await? => usize::MAX,
                count => count,
            },
            None => 0,
        };
        // The head is always a candidate, so that a site follows a rewind of its branch.
        Ok(graph.list_candidates(site, count.max(1)))
    }

    /// `graph` is the log of `head`. Without a comparison, which a git remote never has, the two logs are compared.
    async fn find_merge_base(
        &mut self,
        base: &Sha,
        head: &Sha,
        graph: &CommitGraph,
    ) -> Result<Option<Sha>, ApiCallError> {
        if let Some(comparison) = self.compare_commits(base, head).await? {
            return Ok(Some(comparison.merge_base));
        }
        if graph.contains_commit(base) {
            return Ok(Some(base.clone()));
        }
        let Some(base_graph) = self.read_log(base).await? else { return Ok(None) };
        Ok(graph.find_first_parent(|sha| base_graph.contains_commit(sha)).map(|(_, sha)| sha.clone()))
    }

    /// Returns `None` if the source does not find `head`.
    async fn read_log(&mut self, head: &Sha) -> Result<Option<CommitGraph>, ApiCallError> {
        let repo_name = self.repo_name;
        let commits =
            self.client.call(Api::Rest, |source, auth| source.list_commits(auth, repo_name, head, LOG_PAGE_SIZE));
        Ok(CommitGraph::new(head, commits.await?.unwrap_or_default()))
    }

    async fn read_graph(&mut self, head: &Sha) -> Result<Arc<CommitGraph>, ApiCallError> {
        if !self.graphs.contains_key(head) {
            let graph = self.read_log(head).await?.ok_or_else(|| self.create_missing_commit_error(head))?;
            self.graphs.insert(head.clone(), graph.into());
        }
        Ok(self.graphs[head].clone())
    }

    async fn is_ahead(&mut self, base: &Sha, head: &Sha) -> Result<bool, ApiCallError> {
        Ok(self.compare_commits(base, head).await?.is_some_and(|comparison| comparison.is_ahead))
    }

    async fn compare_commits(&mut self, base: &Sha, head: &Sha) -> Result<Option<Comparison>, ApiCallError> {
        let repo_name = self.repo_name;
        self.client.call(Api::Rest, |source, auth| source.compare_commits(auth, repo_name, base, head)).await
    }

    pub fn create_missing_commit_error(&self, sha: &Sha) -> ApiCallError {
        self.create_error(&format!("its commit {} was not found", sha.as_short_str()))
    }

    fn create_error(&self, cause: &str) -> ApiCallError {
        self.client.create_error(SourceError::Unavailable(format!("{}: {cause}", self.repo_name)))
    }
}
