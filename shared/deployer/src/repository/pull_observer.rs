//! Reads a pull request from the source.

use async_trait::async_trait;
use headsync_config_store::ActiveConfig;
use headsync_model::{Key, RolloutId, Sha};
use headsync_source::{Api, ApiCallError, ClientFactory, InstallationClient, SourceError};
use headsync_storage::{Error, RecordStore, Stored};

use super::event::decode_events;
use super::head_consistency::check_head_consistency;
use super::observer::Observer;
use super::pull_state::{PullId, PullRead, PullState, get_pull_head};
use super::repo_state::RepoState;

pub(super) struct PullObserver<'a> {
    pub id: PullId,
    pub records: &'a RecordStore,
    pub factory: &'a ClientFactory,
}

#[async_trait]
impl Observer for PullObserver<'_> {
    type State = PullState;

    fn build_rollout_id(&self, site_name: String) -> RolloutId {
        RolloutId { site: site_name, repo: self.id.repo, pull_request: Some(self.id.number) }
    }

    async fn compute_next_state(&self, stored: &Stored<PullState>, config: &ActiveConfig) -> Result<PullState, Error> {
        let mut state = stored.record.clone();
        // A message that arrives after a purge must not create the record again.
        if !stored.exists() {
            return Ok(state);
        }
        let started_at = self.records.now();
        state.apply_events(self.id, decode_events(&stored.inbox).map(Option::unwrap_or_default), started_at);
        if !state.needs_read(started_at) {
            return Ok(state);
        }
        let has_events = !stored.inbox.events.is_empty();
        match self.read_pull(&mut state, config, has_events).await {
            Ok(()) => state.clear_read_failure(),
            Err(ApiCallError::Internal(error)) => return Err(error),
            Err(error) => {
                let PullId { repo, number } = self.id;
                tracing::warn!(repo, number, %error, "the pull request could not be read; retrying after a backoff");
                state.record_read_failure(&error, started_at, self.records.now());
            }
        }
        Ok(state)
    }
}

impl PullObserver<'_> {
    async fn read_pull(
        &self,
        state: &mut PullState,
        config: &ActiveConfig,
        has_events: bool,
    ) -> Result<(), ApiCallError> {
        let PullId { repo: repo_id, number } = self.id;
        let repo_state = self.records.load::<RepoState>(Key::for_repo(repo_id)).await?.record;
        let source = config.sources.find_by_scoped_id(repo_id);
        let (Some(source), Some(repo), None) = (source, repo_state.get_repo(), repo_state.get_access_error()) else {
            // A sweep requests another read once the repo is accessible.
            state.cancel_read();
            return Ok(());
        };

        let mut client = self.factory.open_client(source, repo_state.get_installation()).await?;
        let requested_at = self.records.now();
        let request = client.call(Api::Rest, |source, auth| source.get_pull(auth, &repo.name, repo_id, number)).await?;
        let Some(mut request) = request else {
            state.retry_read(self.records.now());
            return Ok(());
        };

        let tracks_drafts = PullState::tracks_drafts(&repo_state, config, &request.base_branch);
        request.is_draft &= tracks_drafts;

        let head = get_pull_head(&request);
        let consistency =
            check_head_consistency(&mut client, &repo.name, state.get_branch(), &head, requested_at).await?;
        let mut read =
            PullRead { request, repo_name: repo.name.clone(), consistency, requested_at, head_message: None };
        if state.defer_if_lagging(&read, source.get_lag_window(), self.records.now()) {
            return Ok(());
        }
        if read.request.is_open && state.is_lifecycle_change(&read.request) {
            let merge_base = find_merge_base(&mut client, state, &read).await?;
            state.set_merge_base(merge_base);
        }
        let has_skip_markers = (repo_state.get_subscribers().list_preview_sites(config, &read.request.base_branch))
            .any(|(site, _)| !site.skip_markers.is_empty());
        if read.request.is_open && has_skip_markers {
            read.head_message = read_commit_message(&mut client, &repo.name, &read.request.head).await?;
        }

        // A webhook for a change to or from a draft names no commit, so a read that shows no change may be lagging.
        let is_unchanged = read.request.is_open && state.get_request() == Some(&read.request);
        let lag_window = source.get_lag_window();
        state.accept_read(read, &repo_state, config, self.records.now());
        if tracks_drafts && has_events && is_unchanged && !lag_window.is_zero() {
            state.ensure_read_scheduled(self.records.now() + lag_window);
        }
        Ok(())
    }
}

/// `None` if the source does not find the commit, which is then built.
async fn read_commit_message(
    client: &mut InstallationClient<'_>,
    repo_name: &str,
    sha: &Sha,
) -> Result<Option<String>, ApiCallError> {
    let commits = client.call(Api::Rest, |source, auth| source.list_commits(auth, repo_name, sha, 1)).await?;
    Ok(commits.into_iter().flatten().find(|commit| commit.sha == *sha).map(|commit| commit.message))
}

/// Falls back to the head of the base branch, which only makes the first sync larger.
async fn find_merge_base(
    client: &mut InstallationClient<'_>,
    state: &PullState,
    read: &PullRead,
) -> Result<Sha, ApiCallError> {
    let PullRead { request, repo_name, .. } = read;
    let result =
        client.call(Api::Rest, |source, auth| source.compare_commits(auth, repo_name, &request.base, &request.head));
    let comparison = match result.await {
        // A source may time out on a large difference.
        Err(ApiCallError::Source { error: SourceError::Unavailable(_), .. }) if state.has_persistent_read_failure() => {
            None
        }
        result => result?,
    };
    Ok(comparison.map_or_else(|| request.base.clone(), |comparison| comparison.merge_base))
}
