//! Advances a diff by one time slice, with requests to the source.

use std::time::Duration;

use headsync_config::Config;
use headsync_model::{Key, RepoId, Sha, compute_stable_hash};
use headsync_source::{Api, ApiCallError, Change, InstallationClient, SourceError, Tree};
use headsync_storage::{Blob, RecordStore};

use super::diff::{DIFF_RETENTION, DiffState};
use super::error::PlanError;
use super::tree_walk::{AbortReason, DiffQuery, DirectoryPair, TreeWalk};
use crate::repository::RepoClients;

/// After this time a worker stores its progress.
const TIME_SLICE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(super) struct DiffReader {
    pub records: RecordStore,
    pub clients: RepoClients,
}

impl DiffReader {
    /// Returns the finished walk, or [`PlanError::Pending`] if it needs more time.
    pub async fn read_diff(&self, config: &Config, repo: RepoId, query: &DiffQuery) -> Result<TreeWalk, PlanError> {
        let records = &self.records;
        let holder = records.next_random();
        let roots_hash = query.roots.iter().fold(0, |hash, root| compute_stable_hash(&format!("{hash} {root}")));
        let mut stored =
            records.load::<DiffState>(Key::for_diff(repo, query.base.as_ref(), &query.head, roots_hash)).await?;
        records.update(&mut stored, |diff, now| diff.acquire_lease(holder, now)).await??;

        let mut walk = match &stored.record.walk {
            Some(blob) => blob.get(records).await?.unwrap_or_default(),
            None => TreeWalk::default(),
        };
        if walk.is_done() {
            return Ok(walk);
        }
        let error = self.run_time_slice(config, repo, query, &mut walk).await.err();
        let blob = Blob::put_with_owner(records, &walk, records.now() + 2 * DIFF_RETENTION, Some(&stored.key)).await?;
        records
            .update(&mut stored, |diff, now| diff.save_progress(&blob, walk.is_done(), error.as_ref(), now))
            .await??;
        Ok(walk)
    }

    /// After an error, `walk` is consistent and can be resumed.
    async fn run_time_slice(
        &self,
        config: &Config,
        repo: RepoId,
        query: &DiffQuery,
        walk: &mut TreeWalk,
    ) -> Result<(), ApiCallError> {
        let (client, repo) = self.clients.open_client(config, repo).await?;
        let mut reader = TreeReader { client, repo_name: &repo.name, query };
        let deadline = self.records.now() + TIME_SLICE;
        while !walk.is_done() && self.records.now() < deadline {
            match walk.get_next_directory().cloned() {
                Some(directory) => reader.read_directory(&directory, walk).await?,
                None => walk.start(query, reader.compare_commits().await?),
            }
        }
        Ok(())
    }
}

struct TreeReader<'a> {
    client: InstallationClient<'a>,
    repo_name: &'a str,
    query: &'a DiffQuery,
}

impl TreeReader<'_> {
    /// Returns `None` unless the compare API lists all changed files.
    async fn compare_commits(&mut self) -> Result<Option<Vec<Change>>, ApiCallError> {
        let Self { client, repo_name, query } = self;
        let Some(base) = &query.base else { return Ok(None) };
        match client.call(Api::Rest, |source, auth| source.compare_commits(auth, repo_name, base, &query.head)).await {
            // The compare API times out on a large difference, and the tree API does not.
            Err(ApiCallError::Source { error: SourceError::Unavailable(_), .. }) => Ok(None),
            comparison => Ok(comparison?.and_then(|comparison| comparison.files)),
        }
    }

    async fn read_directory(&mut self, directory: &DirectoryPair, walk: &mut TreeWalk) -> Result<(), ApiCallError> {
        for is_recursive in [true, false] {
            let Some(new_tree) = self.get_tree(directory.new.as_ref(), is_recursive).await? else {
                let cause = format!("{} has no commit {}", self.repo_name, self.query.head);
                return Err(self.client.create_error(SourceError::Unavailable(cause)));
            };
            if new_tree.truncated {
                continue;
            }
            // The new tree was readable, so a missing old tree is not a permission error.
            let Some(old_tree) = self.get_tree(directory.old.as_ref(), is_recursive).await? else {
                walk.abort(AbortReason::BaseMissing);
                return Ok(());
            };
            if !old_tree.truncated {
                walk.compare_trees(self.query, &old_tree, &new_tree, is_recursive);
                return Ok(());
            }
        }
        walk.abort(AbortReason::DirectoryTooLarge);
        Ok(())
    }

    /// An `id` of `None` is the empty tree.
    async fn get_tree(&mut self, id: Option<&Sha>, is_recursive: bool) -> Result<Option<Tree>, ApiCallError> {
        let Some(id) = id else { return Ok(Some(Tree::default())) };
        self.client
            .call_with_retry(Api::Rest, |source, auth| source.get_tree(auth, self.repo_name, id, is_recursive))
            .await
    }
}
