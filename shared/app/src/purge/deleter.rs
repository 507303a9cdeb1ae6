//! Decides for each stored item whether it holds data of the purged site, and deletes or edits it.

use std::collections::{BTreeMap, BTreeSet};

use headsync_config_store::ActiveConfig;
use headsync_deployer::deployment::RepoNameIndex;
use headsync_deployer::limiter::PermitTicket;
use headsync_deployer::reconciler::SweepOutcome;
use headsync_deployer::repository::{PullId, PullState};
use headsync_model::keys::RecordKind;
use headsync_model::{Key, RepoId, RolloutId, SourceId, StoreError, Task, to_native_id};
use headsync_notifier::{Delivery, Incidents};
use headsync_router::{EventStore, RepoReference};
use headsync_source::Installation;
use headsync_storage::{
    BlobChunk, Corruption, Error, Item, Record, Scheduled, Scheduler, Stored, delete_referenced_blobs,
};
use headsync_targets::{LogKey, remove_site_from_lock};

use super::progress::PurgedRepo;
use crate::access::purge_access_item;
use crate::configuration::Host;
use crate::status::purge_directory_item;

pub(super) struct RecordDeleter<'a> {
    scheduler: &'a Scheduler,
    host: &'a dyn Host,
    site: &'a str,
    /// The names of each repo that no other site uses.
    exclusive_repos: BTreeMap<RepoId, BTreeSet<String>>,
    exclusive_names: BTreeSet<String>,
    shared_repos: BTreeSet<RepoId>,
}

impl<'a> RecordDeleter<'a> {
    pub fn new(
        scheduler: &'a Scheduler,
        host: &'a dyn Host,
        config: &ActiveConfig,
        site: &'a str,
        repos: Vec<PurgedRepo>,
    ) -> Self {
        let is_configured = |repo: &PurgedRepo| {
            let source = SourceId::from_scoped_id(repo.id);
            repo.names.iter().any(|name| config.sites.find_by_repo(source, name).next().is_some())
        };
        let (shared, exclusive): (Vec<_>, Vec<_>) =
            repos.into_iter().partition(|repo| repo.is_shared || is_configured(repo));
        Self {
            scheduler,
            host,
            site,
            exclusive_names: exclusive.iter().flat_map(|repo| &repo.names).cloned().collect(),
            exclusive_repos: exclusive.into_iter().map(|repo| (repo.id, repo.names)).collect(),
            shared_repos: shared.into_iter().map(|repo| repo.id).collect(),
        }
    }

    /// Returns whether `item` was deleted or changed.
    pub async fn purge_item(&self, item: Item) -> Result<bool, Error> {
        if self.is_own_key(&item.key) || self.is_own_content(&item) {
            self.delete_item(&item).await?;
            return Ok(true);
        }
        match self.remove_references(item).await {
            // A corrupt record cannot be attributed, and must not stop every purge.
            Err(Error::CorruptRecord { .. }) => Ok(false),
            result => result,
        }
    }

    fn is_exclusive_repo(&self, id: RepoId) -> bool {
        self.exclusive_repos.contains_key(&id)
    }

    fn is_own_key(&self, key: &Key) -> bool {
        match key.decode_kind() {
            Some(RecordKind::Rollout(RolloutId { site, .. }) | RecordKind::Site(site)) => site == self.site,
            Some(RecordKind::Repo(repo) | RecordKind::PullRequest(repo, _)) => self.is_exclusive_repo(repo),
            _ => false,
        }
    }

    fn is_own_content(&self, item: &Item) -> bool {
        match item.key.decode_kind() {
            Some(RecordKind::Blob) => {
                matches_record(item, |chunk: BlobChunk| chunk.owner.is_some_and(|key| self.is_own_key(&key)))
            }
            Some(RecordKind::Corruption) => matches_record(item, |letter: Option<Corruption>| {
                letter.is_some_and(|letter| self.is_own_key(&letter.key))
            }),
            Some(RecordKind::LimiterTicket) => {
                matches_record(item, |ticket: PermitTicket| ticket.rollout.site == self.site)
            }
            Some(RecordKind::Notification) => matches_record(
                item,
                |delivery: Delivery| matches!(delivery, Delivery::Pending { event, .. } if event.data.site.as_deref() == Some(self.site)),
            ),
            Some(RecordKind::RepoName) => {
                matches_record(item, |index: RepoNameIndex| index.0.is_some_and(|repo| self.is_exclusive_repo(repo)))
            }
            _ => false,
        }
    }

    /// Deletes the item last, so that a retry after a failure still finds its blobs and its logs.
    async fn delete_item(&self, item: &Item) -> Result<(), Error> {
        let records = &self.scheduler.records;
        delete_referenced_blobs(records, item).await?;
        if let Some(RecordKind::Rollout(RolloutId { site, repo, pull_request })) = item.key.decode_kind()
            && let Some(logs) = self.host.get_command_logs()
        {
            logs.delete_logs(&LogKey { site, repo_id: to_native_id(repo), pull_request })
                .map_err(|error| StoreError::Unavailable(format!("a command's log cannot be deleted: {error}")))?;
        }
        Ok(records.store.delete(&item.key).await?)
    }

    /// For the records that are not the site's alone.
    async fn remove_references(&self, item: Item) -> Result<bool, Error> {
        let Self { scheduler, site, .. } = *self;
        let records = &scheduler.records;
        match item.key.decode_kind() {
            Some(RecordKind::PullRequest(repo, number)) if self.shared_repos.contains(&repo) => {
                scheduler
                    .load_and_update(&PullId { repo, number }, |pull: &mut PullState, _| pull.remove_site(site))
                    .await
            }
            Some(RecordKind::Event) if !self.exclusive_repos.is_empty() => {
                EventStore::new(scheduler.clone()).purge_event(item, &|repo| self.is_exclusive_reference(repo)).await
            }
            Some(RecordKind::Incidents) => {
                records.load_and_update(item.key, |incidents: &mut Incidents, _| incidents.remove_site(site)).await
            }
            Some(RecordKind::Notification) => self.remove_from_summary(item).await,
            Some(RecordKind::Installation(id)) => {
                let mut scheduled = Scheduled::new(records.decode(item).await?, &id);
                scheduler
                    .update(&mut scheduled, |record: &mut Installation, _| self.remove_from_installation(record))
                    .await
            }
            Some(RecordKind::SweepOutcome) => {
                let remove_repos =
                    |outcome: &mut SweepOutcome, _| outcome.remove_repos(|id| self.is_exclusive_repo(id));
                records.update(&mut records.decode(item).await?, remove_repos).await
            }
            Some(RecordKind::WorkflowLock) => remove_site_from_lock(records, item.key, site).await,
            Some(_) => Ok(false),
            None => {
                let is_purged_repo = |name: &str| self.exclusive_names.contains(&name.to_lowercase());
                Ok(purge_directory_item(records, &item, site).await?
                    || purge_access_item(records, &item, site, &is_purged_repo).await?)
            }
        }
    }

    /// For a pending notification that stands for several sites.
    async fn remove_from_summary(&self, item: Item) -> Result<bool, Error> {
        let Some(Task::SendNotification(id)) = item.key.decode_task() else { return Ok(false) };
        let stored = self.scheduler.records.decode::<Delivery>(item).await?;
        let remove_site = |delivery: &mut Delivery| match delivery {
            Delivery::Pending { event, .. } => event.data.sites.extract_if(.., |name| name == self.site).count() > 0,
            _ => false,
        };
        if !remove_site(&mut stored.record.clone()) {
            return Ok(false);
        }
        self.scheduler.load_and_update(&id, |delivery: &mut Delivery, _| remove_site(delivery)).await
    }

    fn remove_from_installation(&self, installation: &mut Installation) -> bool {
        let coverage = installation.coverage.take_if(|coverage| self.is_exclusive_repo(coverage.cursor.0));
        let error = installation.last_error.take_if(|error| {
            let error = error.to_lowercase();
            self.exclusive_names.iter().any(|name| error.contains(name))
        });
        coverage.is_some() || error.is_some()
    }

    /// The ids of two sources can be equal, so outside GitHub the name has to match too.
    fn is_exclusive_reference(&self, reference: &RepoReference) -> bool {
        if reference.is_github {
            return SourceId::GITHUB.scope_id(reference.native_id).is_some_and(|id| self.is_exclusive_repo(id));
        }
        let name = reference.name.to_lowercase();
        self.exclusive_names.contains(&name)
            && self
                .exclusive_repos
                .iter()
                .any(|(id, names)| to_native_id(*id) == reference.native_id && names.contains(&name))
    }
}

fn matches_record<T: Record>(item: &Item, predicate: impl FnOnce(T) -> bool) -> bool {
    Stored::decode(item.clone()).is_ok_and(|stored| predicate(stored.record))
}
