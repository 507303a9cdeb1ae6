//! Access to repos, pull requests and bindings for other modules. Nothing here calls the source.

use headsync_model::{Key, RepoId, boxed_future};
use headsync_storage::{AppendOutcome, Error, Item, Scheduler};

use super::binding::Binding;
use super::event::{PullEvent, RepoEvent};
use super::pull_state::{PullId, PullState};
use super::repo_state::RepoState;

#[derive(Clone)]
pub struct RepositoryStore {
    scheduler: Scheduler,
}

impl RepositoryStore {
    pub fn new(scheduler: Scheduler) -> Self {
        Self { scheduler }
    }

    #[boxed_future]
    pub async fn load_repo(&self, repo: RepoId) -> Result<RepoState, Error> {
        Ok(self.scheduler.records.load(Key::for_repo(repo)).await?.record)
    }

    pub async fn load_binding(&self, site_name: &str) -> Result<Binding, Error> {
        Ok(self.scheduler.records.load(Key::for_binding(site_name)).await?.record)
    }

    /// Stores `event` and sends `Task::PollRepo`, unless `receipt` already exists.
    #[boxed_future]
    pub async fn append_repo_event(
        &self,
        repo: RepoId,
        event: &RepoEvent,
        receipt: Option<Item>,
    ) -> Result<AppendOutcome, Error> {
        self.scheduler.append_event::<RepoState>(&repo, event, receipt).await
    }

    /// Stores `event` and sends `Task::PollPullRequest`, unless `receipt` already exists.
    #[boxed_future]
    pub async fn append_pull_event(
        &self,
        id: PullId,
        event: &PullEvent,
        receipt: Option<Item>,
    ) -> Result<AppendOutcome, Error> {
        self.scheduler.append_event::<PullState>(&id, event, receipt).await
    }

    /// Requests that a worker reads and publishes every branch of `repo`, including unchanged ones.
    #[boxed_future]
    pub async fn request_repo_recheck(&self, repo: RepoId) -> Result<(), Error> {
        self.append_repo_event(repo, &RepoEvent::Recheck, None).await?;
        Ok(())
    }

    /// Requests that a worker reads and publishes pull request `number`, even if it has not changed.
    pub async fn request_pull_recheck(&self, repo: RepoId, number: u64) -> Result<(), Error> {
        self.append_pull_event(PullId { repo, number }, &PullEvent::default(), None).await?;
        Ok(())
    }

    /// Requests that `repo` is published to `site_name` again, unless the site's subscription has `revision`.
    pub async fn invalidate_other_revision(
        &self,
        repo: RepoId,
        site_name: &str,
        revision: Option<u32>,
    ) -> Result<(), Error> {
        let invalidate = |state: &mut RepoState, _| state.invalidate_other_revision(site_name, revision);
        if self.scheduler.load_and_update(&repo, invalidate).await? {
            self.append_repo_event(repo, &RepoEvent::for_refresh(), None).await?;
        }
        Ok(())
    }

    /// Like a recheck, but publishes to every site even if the source cannot be read.
    #[boxed_future]
    pub async fn republish_repo(&self, repo: RepoId) -> Result<(), Error> {
        self.scheduler.load_and_update(&repo, |state: &mut RepoState, _| state.mark_all_dirty()).await?;
        self.request_repo_recheck(repo).await
    }

    /// Like a recheck, but publishes to every previewing site even if the source cannot be read.
    #[boxed_future]
    pub async fn republish_pull(&self, repo: RepoId, number: u64) -> Result<(), Error> {
        self.scheduler.load_and_update(&PullId { repo, number }, PullState::mark_dirty).await?;
        self.request_pull_recheck(repo, number).await
    }
}
