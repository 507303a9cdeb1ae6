//! Which entities a site was sent for each commit, so that deletes and rollbacks need no source.
//!
//! Each plan adds a revision that points to its parent, and the rollout points to the newest. A
//! revision holds only what changed, except that some also hold a snapshot of all entities.

use std::collections::BTreeMap;
use std::time::Duration;

use headsync_config::Site;
use headsync_config_store::hash_selection;
use headsync_model::{Index, Key, KeyRange, Sha};
use headsync_storage::{Blob, Error, Record, RecordStore};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::plan_builder::{PlanBuilder, SyncScope};
use super::sync_plan::SyncPlan;

/// Every revision whose number is a multiple of this gets a snapshot, and prunes the ledger.
const SNAPSHOT_PERIOD: u64 = 64;

/// Equal to the retention of a site's history.
const ROLLBACK_PERIOD: Duration = Duration::from_hours(30 * 24);
const MAX_ROLLBACK_REVISIONS: usize = 1000;

/// An unreferenced revision that is younger than this may be about to become the tip.
const PRUNE_GRACE_PERIOD: Duration = Duration::from_hours(24);

/// Points to a ledger's newest revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerTip {
    key: Key,
    number: u64,
    /// Without a snapshot, the ledger contains only the entities that have changed.
    pub(super) has_snapshot: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Revision {
    /// The sort key of the parent revision.
    parent: Option<String>,
    commit: Option<Sha>,
    #[serde(rename = "rules")]
    selection_hash: u64,
    changes: Option<Blob<SyncPlan>>,
    /// A plan whose upserts are all entities at `commit`.
    snapshot: Option<Blob<SyncPlan>>,
    created_at: Timestamp,
    expires_at: Timestamp,
}

impl Record for Revision {
    fn get_expiry(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

/// Appends to one rollout's ledger.
pub(super) struct LedgerWriter<'a> {
    pub records: &'a RecordStore,
    pub site: &'a Site,
    pub range: KeyRange,
    pub retention: Duration,
}

impl LedgerWriter<'_> {
    pub async fn append_revision(
        &self,
        tip: Option<&LedgerTip>,
        commit: &Sha,
        changes: Option<Blob<SyncPlan>>,
        snapshot: Option<Blob<SyncPlan>>,
    ) -> Result<LedgerTip, Error> {
        let now = self.records.now();
        let number = tip.map_or(1, |tip| tip.number + 1);
        let mut revision = Revision {
            parent: tip.map(|tip| tip.key.sort.clone()),
            commit: Some(commit.clone()),
            selection_hash: hash_selection(self.site),
            changes,
            snapshot,
            created_at: now,
            expires_at: now + self.retention,
        };
        if let Some(tip) = tip
            && number.is_multiple_of(SNAPSHOT_PERIOD)
        {
            let mut ledger = Ledger::load(self.records, self.site, tip).await?;
            ledger.prune_revisions().await?;
            ledger.revisions.insert(0, revision.clone());
            if revision.snapshot.is_none()
                && let Some(entities) = ledger.get_all_entities(0).await?
            {
                revision.snapshot = Some(
                    Blob::put_with_owner(
                        self.records,
                        &entities,
                        self.records.now() + self.retention,
                        Some(&self.range.build_key("-")),
                    )
                    .await?,
                );
            }
        }
        let has_snapshot = revision.snapshot.is_some() || tip.is_some_and(|tip| tip.has_snapshot);
        let key = self.range.build_key(format!("{number:012}#{:016x}", self.records.next_random()));
        self.records.insert(key.clone(), &revision).await?;
        Ok(LedgerTip { key, number, has_snapshot })
    }
}

pub(super) struct Ledger<'a> {
    records: &'a RecordStore,
    site: &'a Site,
    partition: String,
    /// Newest first, as far back as the site's current rules applied.
    revisions: Vec<Revision>,
    sort_keys: Vec<String>,
    /// By sort key: the revisions of earlier rules or targets, and of plans that were never used.
    unreferenced: BTreeMap<String, Revision>,
}

impl<'a> Ledger<'a> {
    pub async fn load(records: &'a RecordStore, site: &'a Site, tip: &LedgerTip) -> Result<Self, Error> {
        let partition = tip.key.partition.clone();
        let stored = records.list::<Revision>(&KeyRange::new(Index::Primary, &partition)).await?;
        let unreferenced = stored.into_iter().map(|stored| (stored.key.sort, stored.record)).collect();
        let mut ledger = Self { records, site, partition, revisions: Vec::new(), sort_keys: Vec::new(), unreferenced };
        let selection_hash = hash_selection(site);
        let mut next = Some(tip.key.sort.clone());
        while let Some(sort_key) = next.take()
            && ledger.unreferenced.get(&sort_key).is_some_and(|revision| revision.selection_hash == selection_hash)
            && let Some(revision) = ledger.unreferenced.remove(&sort_key)
        {
            next.clone_from(&revision.parent);
            ledger.revisions.push(revision);
            ledger.sort_keys.push(sort_key);
        }
        Ok(ledger)
    }

    /// The entities that the target is known to have been sent, as upserts.
    pub async fn get_sent_entities(&self) -> Result<SyncPlan, Error> {
        Ok(self.replay_revisions(0).await?.0)
    }

    /// Adds the steps that return the target to `commit`. Returns `false` if the ledger lacks the data.
    pub async fn plan_rollback(
        &self,
        builder: &mut PlanBuilder<'_>,
        commit: &Sha,
        scope: SyncScope,
    ) -> Result<bool, Error> {
        let Some(index) = self.revisions.iter().position(|revision| revision.commit.as_ref() == Some(commit)) else {
            return Ok(false);
        };
        let Some(entities) = self.get_all_entities(index).await? else { return Ok(false) };
        for blob in self.revisions[..index].iter().filter_map(|revision| revision.changes.as_ref()) {
            let Some(changes) = blob.get(self.records).await? else { return Ok(false) };
            builder.add_uncertain_entities(&changes);
        }
        builder.add_existing_entities(&entities, scope);
        Ok(true)
    }

    async fn get_all_entities(&self, index: usize) -> Result<Option<SyncPlan>, Error> {
        let (entities, is_complete) = self.replay_revisions(index).await?;
        Ok(is_complete.then_some(entities))
    }

    /// The entities as of the revision at `index`, and whether the list is complete.
    async fn replay_revisions(&self, index: usize) -> Result<(SyncPlan, bool), Error> {
        let revisions = &self.revisions[index..];
        let snapshot_index = revisions.iter().position(|revision| revision.snapshot.is_some());
        let snapshot = snapshot_index.and_then(|index| revisions[index].snapshot.as_ref());
        let changes = revisions[..snapshot_index.unwrap_or(revisions.len())].iter().rev();

        let mut builder = PlanBuilder::new(self.site);
        let mut is_complete = snapshot.is_some();
        for blob in snapshot.into_iter().chain(changes.filter_map(|revision| revision.changes.as_ref())) {
            match blob.get(self.records).await? {
                Some(plan) => builder.replay_plan(&plan),
                None => is_complete = false,
            }
        }
        Ok((builder.build(), is_complete))
    }

    /// Deletes the revisions before the newest snapshot that is too old for a rollback.
    async fn prune_revisions(&mut self) -> Result<(), Error> {
        let now = self.records.now();
        let oldest_index = self.revisions.iter().enumerate().position(|(index, revision)| {
            let is_old = index >= MAX_ROLLBACK_REVISIONS || revision.created_at + ROLLBACK_PERIOD < now;
            is_old && revision.snapshot.is_some()
        });
        let kept_count = oldest_index.map_or(self.revisions.len(), |index| index + 1);
        let mut obsolete = std::mem::take(&mut self.unreferenced);
        obsolete.retain(|_, revision| revision.created_at + PRUNE_GRACE_PERIOD < now);
        obsolete.extend(self.sort_keys.drain(kept_count..).zip(self.revisions.drain(kept_count..)));
        for (sort_key, revision) in obsolete {
            for blob in revision.changes.iter().chain(&revision.snapshot) {
                blob.delete(self.records).await?;
            }
            self.records.store.delete(&Key::new(&self.partition, sort_key)).await?;
        }
        Ok(())
    }
}
